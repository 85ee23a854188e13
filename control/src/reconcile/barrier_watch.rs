//! Notices when root blocks or unblocks, and when a cut is left in the mesh folder.

use smm_daemon::barriers;
use smm_model::barrier::{Barriers, RootBlock};
use uuid::Uuid;

use super::cuts::Cuts;
use super::folder::MeshFolder;
use crate::error::Result;
use crate::store::Store;

#[derive(Default)]
pub struct BarrierWatch {
    /// `None` until the files have been read. A damaged one is no sign that a block is lifted.
    blocks: Option<Vec<RootBlock>>,
    /// Cuts that the helper still enforces, though control has no more use for them.
    leftovers: Vec<Uuid>,
    is_mesh_disabled: bool,
    are_blocks_recorded: bool,
    has_missed_a_change: bool,
}

impl BarrierWatch {
    /// True if they have changed in a way that only a pass follows.
    pub fn look(&mut self, folder: &MeshFolder, cuts: &Cuts) -> bool {
        let Ok(Barriers { blocks, cuts: on_disk }) = barriers::read(&folder.0) else {
            return false;
        };
        let (blocks, listed) = (Some(blocks), cuts.all());
        let is_left = |id: &Uuid| !listed.iter().any(|(cut, _)| cut.id == *id);
        let leftovers: Vec<Uuid> = on_disk.iter().map(|cut| cut.id).filter(is_left).collect();
        let is_news = (blocks != self.blocks && self.blocks.is_some())
            || leftovers.iter().any(|id| !self.leftovers.contains(id));
        self.are_blocks_recorded &= blocks == self.blocks;
        let was_disabled = std::mem::replace(&mut self.is_mesh_disabled, folder.is_disabled());
        self.are_blocks_recorded &= was_disabled == self.is_mesh_disabled;
        (self.blocks, self.leftovers) = (blocks, leftovers);
        std::mem::take(&mut self.has_missed_a_change) || is_news
    }

    /// A block can come and go between two looks, and a converge may have closed Links for it.
    pub fn compare(&mut self, acted_on: &[RootBlock]) {
        let known = self.blocks.as_deref().unwrap_or_default();
        self.has_missed_a_change |= acted_on.iter().any(|block| !known.contains(block));
    }

    /// Puts what root did in the audit, once.
    pub fn record(&mut self, store: &Store) -> Result<()> {
        let Some(blocks) = &self.blocks else { return Ok(()) };
        if !self.are_blocks_recorded
            && !store.read(|db| db.has_recorded(blocks, self.is_mesh_disabled))?
        {
            store.write(|db| db.record_blocks(blocks, self.is_mesh_disabled))?;
        }
        self.are_blocks_recorded = true;
        Ok(())
    }
}
