//! The mesh folder's files of barriers. Root writes them, and control reads them.

use std::path::Path;

use anyhow::Result;
use smm_model::barrier::{Barriers, Cut, CutScope, RootBlock};
use smm_model::direct::Lifted;
use smm_model::mesh::files;

use crate::reserved_file;

const MODE: u32 = 0o640;

pub fn reserve(folder: &Path) -> Result<()> {
    reserved_file::reserve::<Vec<RootBlock>>(&folder.join(files::BLOCKS), MODE)?;
    reserved_file::reserve::<Lifted>(&folder.join(files::LIFTED), MODE)?;
    reserved_file::reserve::<Vec<Cut>>(&folder.join(files::CUTS), MODE)
}

pub fn read(folder: &Path) -> Result<Barriers> {
    Ok(Barriers { blocks: blocks(folder)?, cuts: cuts(folder)? })
}

pub fn blocks(folder: &Path) -> Result<Vec<RootBlock>> {
    reserved_file::read(&folder.join(files::BLOCKS))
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

/// True if `edit` changed them. Hold the gate's lock.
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
