//! Files that survive power loss whole.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt;

/// Replaces a file atomically. Its mode is `mode` whatever the umask, and never wider on the way.
pub fn replace(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let write = || {
        let mut options = AtomicWriteFile::options();
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
        let mut file = options.preserve_mode(false).preserve_owner(false).open(path)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(content.as_ref())?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A file's text, or `None` if there is no such file. Bytes that are not UTF-8 become U+FFFD.
pub fn read(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Removes a file for good, and says whether it was there.
pub fn remove(path: &Path) -> Result<bool> {
    match std::fs::remove_file(path).and_then(|()| sync_parent(path)) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot remove {}", path.display())),
    }
}

fn sync_parent(path: &Path) -> std::io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}
