//! What a file keeps when smm replaces it. These run as root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use smm_daemon::file;
use tempfile::TempDir;

const ACL: &str = "system.posix_acl_access";

fn existing(owner: (u32, u32), mode: u32) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, "old").unwrap();
    chown(&path, Some(owner.0), Some(owner.1)).expect("this test needs root");
    fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
    (folder, path)
}

fn rights(path: &Path) -> (u32, u32, u32) {
    let file = path.symlink_metadata().unwrap();
    (file.uid(), file.gid(), file.mode() & 0o777)
}

/// In the kernel's form: the owner writes, user 77 reads, and nobody else does either.
fn acl() -> Vec<u8> {
    let entries: [(u16, u16, u32); 5] =
        [(1, 6, !0), (2, 4, 77), (4, 0, !0), (0x10, 4, !0), (0x20, 0, !0)];
    let entry = |(tag, rights, id): (u16, u16, u32)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    [2u32.to_le_bytes().to_vec(), entries.map(entry).concat()].concat()
}

#[test]
fn the_owner_the_mode_the_acl_and_the_labels_stay() {
    let (_folder, path) = existing((12, 34), 0o600);
    xattr::set(&path, "user.label", b"kept").unwrap();
    xattr::set(&path, ACL, &acl()).unwrap();
    file::replace(&path, "new", 0o600).unwrap();
    assert_eq!((rights(&path), fs::read(&path).unwrap()), ((12, 34, 0o640), b"new".into()));
    assert_eq!(xattr::get(&path, "user.label").unwrap().unwrap(), b"kept");
    assert_eq!(xattr::get(&path, ACL).unwrap(), Some(acl()));
}

#[test]
fn a_folders_default_acl_lets_nobody_new_in() {
    let (folder, path) = existing((0, 0), 0o640);
    xattr::set(folder.path(), "system.posix_acl_default", &acl()).unwrap();
    file::replace(&path, "new", 0o640).unwrap();
    assert_eq!(xattr::get(&path, ACL).unwrap(), None);
}

#[test]
fn a_secret_that_everyone_could_read_is_closed_again() {
    let (_folder, path) = existing((0, 0), 0o644);
    file::replace(&path, "new", 0o600).unwrap();
    assert_eq!(rights(&path), (0, 0, 0o600));
}

#[test]
fn a_shared_file_that_its_group_could_not_read_is_mended() {
    for (owner, mode) in [((0, 0), 0o600), ((0, 34), 0o640)] {
        let (_folder, path) = existing(owner, mode);
        file::replace(&path, "new", 0o640).unwrap();
        assert_eq!(rights(&path), (0, 0, 0o640));
    }
}

#[test]
fn a_writer_that_cannot_keep_the_group_gives_its_rights_to_no_other() {
    let (folder, path) = existing((12, 34), 0o640);
    chown(folder.path(), Some(12), Some(12)).unwrap();
    file::as_owner_of(folder.path(), || file::replace(&path, "new", 0o600)).unwrap();
    assert_eq!(rights(&path), (12, 12, 0o600));
}

#[test]
fn a_symbolic_link_lends_nothing() {
    let (folder, path) = existing((12, 34), 0o660);
    let link = folder.path().join("link");
    symlink(&path, &link).unwrap();
    file::replace(&link, "new", 0o600).unwrap();
    assert_eq!((rights(&link), fs::read(&path).unwrap()), ((0, 0, 0o600), b"old".into()));
}
