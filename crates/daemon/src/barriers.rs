//! The mesh folder's files of barriers. Root writes them, and control reads them.

use std::path::Path;

use anyhow::Result;
use smm_model::barrier::{Barriers, Cut, CutScope, RootBlock};
use smm_model::copies::OrderId;
use smm_model::direct::Lifted;
use smm_model::mesh::files;

use crate::{copies, reserved_file};

const MODE: u32 = 0o640;

pub fn reserve(folder: &Path) -> Result<()> {
    reserved_file::reserve::<Vec<RootBlock>>(&folder.join(files::BLOCKS), MODE)?;
    reserved_file::reserve::<Lifted>(&folder.join(files::LIFTED), MODE)?;
    reserved_file::reserve::<Vec<Cut>>(&folder.join(files::CUTS), MODE)
}

pub fn read(folder: &Path) -> Result<Barriers> {
    Ok(Barriers { blocks: blocks(folder)?, cuts: cuts(folder)? })
}

/// Those of this hub, and for every other subject one copy from another hub.
pub fn blocks(folder: &Path) -> Result<Vec<RootBlock>> {
    let mut blocks = own_blocks(folder)?;
    for copy in copies::read(folder)?.blocks() {
        if !blocks.iter().any(|block| block.subject == copy.subject) {
            blocks.push(copy);
        }
    }
    Ok(blocks)
}

pub fn own_blocks(folder: &Path) -> Result<Vec<RootBlock>> {
    reserved_file::read(&folder.join(files::BLOCKS))
}

/// What root has blocked and disabled on this very hub.
pub fn own_orders(folder: &Path) -> Result<Vec<OrderId>> {
    Ok(own_blocks(folder)?.iter().map(OrderId::from).chain(copies::own_disable(folder)).collect())
}

pub fn cuts(folder: &Path) -> Result<Vec<Cut>> {
    reserved_file::read(&folder.join(files::CUTS))
}

pub fn lifted(folder: &Path) -> Result<Lifted> {
    reserved_file::read(&folder.join(files::LIFTED))
}

/// Call it before lifting, and hold the gate's lock.
pub fn note_lifting(folder: &Path, scope: CutScope) -> Result<()> {
    let mut lifted = lifted(folder)?;
    lifted.add(scope);
    reserved_file::write(&folder.join(files::LIFTED), &lifted, MODE)
}

/// This hub's own. True if `edit` changed them. Hold the gate's lock.
pub fn edit_blocks(
    folder: &Path,
    edit: impl FnOnce(&mut Vec<RootBlock>) -> Result<()>,
) -> Result<bool> {
    edit_list(&folder.join(files::BLOCKS), edit)
}

/// True if `edit` changed them. Hold the gate's lock.
pub fn edit_cuts(folder: &Path, edit: impl FnOnce(&mut Vec<Cut>) -> Result<()>) -> Result<bool> {
    edit_list(&folder.join(files::CUTS), edit)
}

fn edit_list<T>(path: &Path, edit: impl FnOnce(&mut Vec<T>) -> Result<()>) -> Result<bool>
where
    T: Clone + PartialEq + serde::Serialize + serde::de::DeserializeOwned,
{
    let before: Vec<T> = reserved_file::read(path)?;
    let mut after = before.clone();
    edit(&mut after)?;
    if after != before {
        reserved_file::write(path, &after, MODE)?;
    }
    Ok(after != before)
}
