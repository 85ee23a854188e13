//! A JSON value in a file whose room is taken beforehand, so that it can change on a full disk.
//!
//! The file is overwritten in place. It holds the value twice, each with its length and checksum,
//! and the copies are written in turn, so a power cut tears at most one.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::file;

const COPY: usize = 256 << 10;
/// Six digits of length, a space, sixteen of checksum and a newline.
const HEADING: usize = 24;

/// Makes the file if there is none.
pub fn reserve<T: Serialize + Default>(path: &Path, mode: u32) -> Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    let mut copy = encode(&T::default())?;
    copy.resize(COPY, b'\n');
    file::replace(path, copy.repeat(2), mode)
}

/// With no file, the value is the default.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
        file => file.with_context(|| format!("cannot read {}", path.display()))?,
    };
    // A reader holds no lock, so it may meet each copy as it is being written.
    let whole = [0, 1, 0, 1].into_iter().find_map(|number| read_copy(&file, number));
    match whole.and_then(|copy| serde_json::from_slice(&copy[HEADING..]).ok()) {
        Some(value) => Ok(value),
        None => {
            bail!("{} is damaged; remove it, and repeat the commands that it held", path.display())
        }
    }
}

/// The value is on disk when this returns. Only one program may write at a time.
pub fn write<T: Serialize + Default>(path: &Path, value: &T, mode: u32) -> Result<()> {
    let write = || -> Result<()> {
        let new = encode(value)?;
        reserve::<T>(path, mode)?;
        let file = File::options().read(true).write(true).open(path)?;
        let put = |number: usize, copy: &[u8]| {
            file.write_all_at(copy, (number * COPY) as u64).and_then(|()| file.sync_data())
        };
        // After a write that broke off, the second copy could not stand in for the first.
        if let Some(first) =
            read_copy(&file, 0).filter(|it| read_copy(&file, 1).as_ref() != Some(it))
        {
            put(1, &first)?;
        }
        Ok(put(0, &new).and_then(|()| put(1, &new))?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let body = serde_json::to_vec(value)?;
    ensure!(HEADING + body.len() <= COPY, "its {} KiB are full", COPY >> 10);
    Ok([heading(&body).into_bytes(), body].concat())
}

fn heading(body: &[u8]) -> String {
    let sum: String = Sha256::digest(body)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{:06} {sum}\n", body.len())
}

fn read_copy(file: &File, number: usize) -> Option<Vec<u8>> {
    let (start, mut digits) = ((number * COPY) as u64, [0; 6]);
    file.read_exact_at(&mut digits, start).ok()?;
    let mut copy = vec![0; HEADING + str::from_utf8(&digits).ok()?.parse::<usize>().ok()?];
    file.read_exact_at(&mut copy, start).ok()?;
    (copy[..HEADING] == *heading(&copy[HEADING..]).as_bytes()).then_some(copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tear(path: &Path, number: usize) {
        let file = File::options().write(true).open(path).unwrap();
        file.write_all_at(b"?", (number * COPY + HEADING + 1) as u64).unwrap();
    }

    #[test]
    fn either_copy_may_be_torn_but_not_both() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("value");
        assert_eq!(read::<String>(&path).unwrap(), "");
        for (number, value) in ["first", "second"].map(String::from).iter().enumerate() {
            write(&path, value, 0o600).unwrap();
            tear(&path, number);
            assert_eq!(&read::<String>(&path).unwrap(), value);
        }
        tear(&path, 0);
        assert!(read::<String>(&path).unwrap_err().to_string().contains("is damaged"));
    }

    #[test]
    fn the_file_never_grows_and_a_value_too_long_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (path, longest) = (folder.path().join("value"), "x".repeat(COPY - HEADING - 2));
        write(&path, &longest, 0o600).unwrap();
        assert!(write(&path, &format!("{longest}x"), 0o600).is_err());
        assert_eq!(read::<String>(&path).unwrap(), longest);
        assert_eq!(path.metadata().unwrap().len(), 2 * COPY as u64);
    }
}
