//! Notices when root blocks or unblocks, and when a cut is left in the mesh folder.

use smm_model::barrier::{Barriers, Block};
use uuid::Uuid;

use super::{Cuts, MeshFolder};
use crate::error::Result;
use crate::store::Store;

#[derive(Default)]
pub struct BarrierWatch {
    blocks: Vec<Block>,
    /// Cuts that the helper still enforces, though control has no more use for them.
    leftovers: Vec<Uuid>,
    are_blocks_recorded: bool,
}

impl BarrierWatch {
    /// True if they have changed in a way that only a pass follows.
    pub fn look(&mut self, folder: &MeshFolder, cuts: &Cuts) -> bool {
        let (Barriers { blocks, cuts: on_disk }, listed) = (folder.barriers(), cuts.all());
        let is_left = |id: &Uuid| !listed.iter().any(|(cut, _)| cut.id == *id);
        let leftovers: Vec<Uuid> = on_disk.iter().map(|cut| cut.id).filter(is_left).collect();
        let is_news =
            blocks != self.blocks || leftovers.iter().any(|id| !self.leftovers.contains(id));
        self.are_blocks_recorded &= blocks == self.blocks;
        (self.blocks, self.leftovers) = (blocks, leftovers);
        is_news
    }

    /// Puts what root did in the audit, once.
    pub fn record(&mut self, store: &Store) -> Result<()> {
        if !self.are_blocks_recorded && !store.read(|db| db.has_recorded(&self.blocks))? {
            store.write(|db| db.record_blocks(&self.blocks))?;
        }
        self.are_blocks_recorded = true;
        Ok(())
    }
}
