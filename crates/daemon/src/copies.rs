//! The mesh folder's files of what root did on other hubs. A hub that never had a standby has none.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use smm_model::Time;
use smm_model::copies::{Copies, OrderId};
use smm_model::mesh::files;

use crate::reserved_file;

const MODE: u32 = 0o640;

pub fn reserve(folder: &Path) -> Result<()> {
    reserved_file::reserve::<Copies>(&folder.join(files::COPIES), MODE)
}

pub fn read(folder: &Path) -> Result<Copies> {
    reserved_file::read(&folder.join(files::COPIES))
}

/// Hold the gate's lock.
pub fn edit(folder: &Path, edit: impl FnOnce(&mut Copies) -> Result<()>) -> Result<()> {
    let before = read(folder)?;
    let mut after = before.clone();
    edit(&mut after)?;
    if after == before {
        return Ok(());
    }
    reserved_file::write(&folder.join(files::COPIES), &after, MODE)
}

/// The `smm-firewall disable` that stands on this very hub.
pub fn own_disable(folder: &Path) -> Option<OrderId> {
    let flag = folder.join(files::DISABLED).metadata().ok()?;
    let at = Time::from_millis(flag.mtime() * 1000 + flag.mtime_nsec() / 1_000_000);
    Some(OrderId { subject: None, at })
}

/// When root disabled the mesh, here or on another hub. While the copies are damaged, no Link opens.
pub fn disabled_at(folder: &Path) -> Option<Time> {
    let copied = || Some(read(folder).ok()?.disable()?.id.clone());
    own_disable(folder).or_else(copied).map(|id| id.at)
}
