//! `smm link undo`: takes a disable back, as far as no other disable has named the same Links.

use serde::{Deserialize, Serialize};
use smm_api::Selection;
use smm_model::access::BlockKind;

use crate::commands::change::Change;
use crate::commands::grants;
use crate::commands::nodes::lookup;
use crate::error::Result;
use crate::store::describe;

#[derive(Default, Serialize, Deserialize)]
pub struct Undone {
    pub permits: usize,
    pub grants: usize,
    pub released: usize,
}

/// Jobs' permits do not come back, as their jobs were told that they have ended.
pub fn undo(change: &mut Change<'_>, selection: &Selection) -> Result<Undone> {
    let (mut undone, operands) = (Undone::default(), selection.operands(None));
    let keys = match selection {
        Selection::Node(node) => {
            lookup::require_known(change, node).and_then(|_| change.keys_set_aside(&operands))?
        }
        Selection::All => change.keys_set_aside(&operands)?,
        Selection::Links(set) => set.keys()?,
        Selection::Id(id) => vec![change.link(*id)?.key],
    };
    let blocks = match selection {
        Selection::Node(_) | Selection::All => change.blocks_of_disable(&operands)?,
        _ => keys.iter().map(|key| change.blocks_on(key)).collect::<Result<Vec<_>>>()?.concat(),
    };
    for key in &keys {
        lookup::require_ends(change, key)?;
        undone.permits += change.restore_permits(key)?;
    }
    for block in blocks.iter().filter(|block| block.kind == BlockKind::Disable) {
        if let Some(grant) = block.grant {
            undone.grants += usize::from(grants::resume(change, grant)?);
        } else if let (true, Some(key)) = (change.lift_block(block)?, block.paths.link()) {
            change.did("link.release", key.comment(), describe(&key))?;
            undone.released += 1;
        }
    }
    if undone.permits + undone.grants + undone.released > 0 {
        change.did(
            "link.undo",
            selection.operands(keys.first()),
            serde_json::to_value(&undone)?,
        )?;
    }
    change.require_room(0).map(|()| undone)
}
