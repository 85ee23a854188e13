//! Files that survive power loss whole.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt;
use nix::unistd::{setfsgid, setfsuid};

pub type Draft = AtomicWriteFile;

/// Replaces a file atomically, keeping its owner, mode and attributes as [`smm_attributes::keep`]
/// does. A new file has `mode`, whatever the umask.
pub fn replace(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let write = || {
        let mut file = draft(path, mode)?;
        file.write_all(content.as_ref())?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// As [`replace`], for content that is streamed: it takes the file's place on `commit`.
pub fn draft(path: &Path, mode: u32) -> std::io::Result<Draft> {
    let mut options = AtomicWriteFile::options();
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    let file = options.preserve_mode(false).preserve_owner(false).open(path)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    // The content may be a closing, which must not fail for a label.
    if let Err(cause) = smm_attributes::keep(path, file.as_file()) {
        tracing::warn!("cannot keep the owner or an attribute of {}: {cause}", path.display());
    }
    Ok(file)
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

/// Does `work` with the file rights of the folder's owner, on this thread alone. So root can use a
/// service's folder, and no link that the service planted there leads anywhere that it could not go.
pub fn as_owner_of<T>(folder: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let owner = folder.metadata().with_context(|| format!("cannot open {}", folder.display()))?;
    let (gid, uid) = (setfsgid(owner.gid().into()), setfsuid(owner.uid().into()));
    let result = work();
    setfsuid(uid);
    setfsgid(gid);
    result
}

/// Makes a folder if need be, and gives it this owner and mode. Its parent must be root's.
pub fn make_folder(path: &Path, (uid, gid): (u32, u32), mode: u32) -> Result<()> {
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        make_folder(parent, (0, 0), 0o755)?;
    }
    std::fs::create_dir_all(path)
        .and_then(|()| std::os::unix::fs::chown(path, Some(uid), Some(gid)))
        .and_then(|()| std::fs::set_permissions(path, Permissions::from_mode(mode)))
        .with_context(|| format!("cannot set up {}", path.display()))
}

/// The ids of a service's user. Where there is no such user, the service runs as root.
pub fn ids_of(user: &str) -> Result<(u32, u32)> {
    let user = nix::unistd::User::from_name(user).context("cannot look up users")?;
    Ok(user.map_or((0, 0), |user| (user.uid.as_raw(), user.gid.as_raw())))
}

fn sync_parent(path: &Path) -> std::io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}
