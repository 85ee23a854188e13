//! `smm link undo`: takes a disable back, as far as no other disable has named the same Links.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use smm_api::Selection;
use smm_model::access::{BlockKind, Pattern};

use super::release::note_release;
use crate::commands::change::Change;
use crate::commands::grants;
use crate::commands::nodes::lookup;
use crate::error::Result;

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
    let link = if let Selection::Id(id) = selection { Some(change.link(*id)?.key) } else { None };
    let (operands, asked) = (
        selection.operands(link.as_ref()),
        link.map_or(selection.patterns()?, |key| vec![(&key).into()]),
    );
    let ends = asked.iter().flat_map(|it| [&it.source, &it.target]);
    let nodes = if let Selection::Node(nodes) = selection { Some(nodes) } else { None };
    BTreeSet::from_iter(ends.chain(nodes))
        .into_iter()
        .try_for_each(|end| lookup::require_selector(change, end))?;
    let mut keys = BTreeSet::from_iter(asked.iter().cloned());
    let is_wide = is_wide || asked.iter().any(Pattern::is_broad);
    if is_wide {
        keys.extend(change.withdraw_disable(&operands)?);
    }
    for key in &keys {
        let blocks = if !asked.contains(key) {
            change.blocks_to_undo(key)?
        } else {
            change.withdraw_disables_of(key).and_then(|()| change.blocks_on(key))?
        };
        undone.permits += change.restore_permits(key)?;
        for block in blocks.iter().filter(|block| block.kind == BlockKind::Disable) {
            if let Some(grant) = block.grant {
                undone.grants += usize::from(grants::undo_block(change, block, grant)?);
            } else if change.lift_block(block)? {
                note_release(change, key)?;
                undone.released += 1;
            }
        }
        change
            .disables_of(key)?
            .into_iter()
            .for_each(|other| *undone.kept.entry(other).or_default() += 1);
    }
    undone.changed = (is_wide && keys.len() > asked.len())
        || undone.permits + undone.grants + undone.released > 0;
    if undone.changed {
        let details =
            json!({"permits": undone.permits, "grants": undone.grants, "links": undone.released});
        change.did("link.undo", operands, details)?;
    }
    change.require_room(0).map(|()| undone)
}
