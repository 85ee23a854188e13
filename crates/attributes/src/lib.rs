//! Carries a file's owner, mode and extended attributes over to the draft that will replace it.
//!
//! It is apart from `smm-daemon` because `smm` needs it too, and also runs on macOS.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use xattr::FileExt;

const ACL: &str = "system.posix_acl_access";
/// These vouch for the former content.
const OF_CONTENT: [&str; 3] = ["security.ima", "security.evm", "security.capability"];

/// For a file of somebody else's. After an error the draft may have some of them.
pub fn copy(former: &Path, draft: &File) -> io::Result<()> {
    copy_labels(former, draft).and(copy_rights(former, draft))
}

/// For one of smm's own files, whose draft has the mode that smm would give a new one.
///
/// Rights that can only be an accident are mended instead: a secret that everyone may read, or a
/// file that the group for which smm writes it may not. So are rights that this process cannot
/// give, and it is then an error, though the draft is fit for use.
pub fn keep(former: &Path, draft: &File) -> io::Result<()> {
    let was = match former.symlink_metadata() {
        Ok(was) if was.is_file() => was,
        Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
        _ => return Ok(()),
    };
    let own = draft.metadata()?;
    let is_exposed = own.mode() & 0o077 == 0 && was.mode() & 0o007 != 0;
    let group_reads = was.mode() & if was.gid() == own.gid() { 0o040 } else { 0o004 } != 0;
    let is_withheld = own.mode() & 0o044 == 0o040 && !group_reads;
    let labels = copy_labels(former, draft);
    if !is_exposed
        && !is_withheld
        && let Err(cause) = copy_rights(former, draft)
    {
        return draft.set_permissions(own.permissions()).and(Err(cause));
    }
    labels
}

/// Goes on past one that cannot be set.
fn copy_labels(former: &Path, draft: &File) -> io::Result<()> {
    let mut outcome = Ok(());
    for name in unless_unsupported(xattr::list(former).map(Vec::from_iter))? {
        if name != ACL && !OF_CONTENT.iter().any(|bound| name == *bound) {
            outcome = outcome.and(copy_attribute(former, draft, &name));
        }
    }
    outcome
}

/// The group comes before the rights that are meant for it, and the owner last, since only the
/// owner may set the rest.
fn copy_rights(former: &Path, draft: &File) -> io::Result<()> {
    let (was, own) = (former.symlink_metadata()?, draft.metadata()?);
    if was.gid() != own.gid() {
        fchown(draft, None, Some(was.gid()))?;
    }
    unless_unsupported(copy_attribute(former, draft, ACL.as_ref()))?;
    draft.set_permissions(Permissions::from_mode(was.mode() & 0o777))?;
    if was.uid() != own.uid() {
        fchown(draft, Some(was.uid()), None)?;
    }
    Ok(())
}

/// Setting a label takes a right even where it changes nothing.
fn copy_attribute(former: &Path, draft: &File, name: &std::ffi::OsStr) -> io::Result<()> {
    match (xattr::get(former, name)?, draft.get_xattr(name)?) {
        (wanted, present) if wanted == present => Ok(()),
        (Some(value), _) => draft.set_xattr(name, &value),
        (None, _) => draft.remove_xattr(name),
    }
}

fn unless_unsupported<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::Unsupported => Ok(T::default()),
        outcome => outcome,
    }
}
