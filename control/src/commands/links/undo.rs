//! `smm link undo`: takes a disable back, as far as no other disable has named the same Links.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use smm_api::Selection;
use smm_model::access::BlockKind;

use crate::commands::change::Change;
use crate::commands::grants;
use crate::commands::nodes::lookup;
use crate::error::Result;
use crate::store::describe;

#[derive(Default, Serialize, Deserialize)]
pub struct Undone {
    pub changed: bool,
    pub permits: usize,
    pub grants: usize,
    pub released: usize,
    /// The operands of other disables, and how many of its Links each names.
    pub kept: BTreeMap<String, usize>,
}

/// Jobs' permits do not come back, as their jobs were told that they have ended.
pub fn undo(change: &mut Change<'_>, selection: &Selection) -> Result<Undone> {
    let (mut undone, is_wide) =
        (Undone::default(), matches!(selection, Selection::Node(_) | Selection::All));
    let keys = match selection {
        Selection::Node(node) => {
            lookup::require_known(change, node)?;
            change.withdraw_disable(&selection.operands(None))?
        }
        Selection::All => change.withdraw_disable(&selection.operands(None))?,
        Selection::Links(_) | Selection::Sets(_) => selection.keys()?,
        Selection::Id(id) => vec![change.link(*id)?.key],
    };
    for key in &keys {
        let blocks = if is_wide {
            change.blocks_to_undo(key)?
        } else {
            lookup::require_ends(change, key)?;
            change.withdraw_disables_of(key).and_then(|()| change.blocks_on(key))?
        };
        undone.permits += change.restore_permits(key)?;
        for block in blocks.iter().filter(|block| block.kind == BlockKind::Disable) {
            if let Some(grant) = block.grant {
                undone.grants += usize::from(grants::resume(change, grant)?);
            } else if change.lift_block(block)? {
                change.did("link.release", key.comment(), describe(key))?;
                undone.released += 1;
            }
        }
        change
            .disables_of(key)?
            .into_iter()
            .for_each(|other| *undone.kept.entry(other).or_default() += 1);
    }
    undone.changed =
        (is_wide && !keys.is_empty()) || undone.permits + undone.grants + undone.released > 0;
    if undone.changed {
        let details =
            json!({"permits": undone.permits, "grants": undone.grants, "links": undone.released});
        change.did("link.undo", selection.operands(keys.first()), details)?;
    }
    change.require_room(0).map(|()| undone)
}
