//! Notices when root blocks or unblocks, and when a cut is left in the mesh folder.

use smm_daemon::barriers;
use smm_model::Time;
use smm_model::barrier::{Barriers, CutScope, RootBlock};
use smm_model::mesh::Network;
use uuid::Uuid;

use super::cuts::Cuts;
use super::folder::MeshFolder;
use crate::error::Result;
use crate::leases::Ledger;
use crate::store::{Closure, Store};

#[derive(Default)]
pub struct BarrierWatch {
    /// `None` until the files have been read. A damaged one is no sign that a block is lifted.
    blocks: Option<Vec<RootBlock>>,
    /// Cuts that the helper still enforces, though control has no more use for them.
    leftovers: Vec<Uuid>,
    mesh_disabled_at: Option<Time>,
    are_blocks_recorded: bool,
    has_missed_a_change: bool,
}

/// Takes from the nodes the direct Links that root has blocked or disabled, if only for a while.
pub fn cut_as_root_did(ledger: &mut Ledger, folder: &MeshFolder, network: Network) {
    let lifted = ledger.follow(&barriers::lifted(&folder.0).unwrap_or_default());
    if ledger.is_empty() {
        return;
    }
    let blocks = barriers::blocks(&folder.0).unwrap_or_default();
    let scopes = blocks.iter().map(|block| CutScope::from(&block.subject));
    let scopes =
        Vec::from_iter(scopes.chain(lifted).chain(folder.is_disabled().then_some(CutScope::All)));
    if !scopes.is_empty() {
        ledger.cut_under(&CutScope::Several(scopes), &folder.nodes(network).fleet());
    }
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
        let was_disabled_at = std::mem::replace(&mut self.mesh_disabled_at, folder.disabled_at());
        self.are_blocks_recorded &= was_disabled_at == self.mesh_disabled_at;
        (self.blocks, self.leftovers) = (blocks, leftovers);
        std::mem::take(&mut self.has_missed_a_change) || is_news
    }

    /// A block can come and go between two looks, and a converge may have closed Links for it.
    pub fn compare(&mut self, acted_on: &[RootBlock]) {
        let known = self.blocks.as_deref().unwrap_or_default();
        self.has_missed_a_change |= acted_on.iter().any(|block| !known.contains(block));
    }

    /// Puts what root did in the audit and the history of access, once.
    pub fn record(&mut self, store: &Store) -> Result<()> {
        let Some(blocks) = self.blocks.as_ref().filter(|_| !self.are_blocks_recorded) else {
            return Ok(());
        };
        let is_disabled = self.mesh_disabled_at.is_some();
        if !store.read(|db| db.has_recorded(blocks, is_disabled))? {
            store.write(|db| db.record_blocks(blocks, is_disabled))?;
        }
        // A block is the same one on whichever hub is active.
        let closures =
            blocks.iter().map(|block| Closure::Root(RootBlock { made_on: None, ..block.clone() }));
        let closures = Vec::from_iter(closures.chain(self.mesh_disabled_at.map(Closure::Mesh)));
        store.keep_closures(Closure::is_roots, &closures)?;
        self.are_blocks_recorded = true;
        Ok(())
    }
}
