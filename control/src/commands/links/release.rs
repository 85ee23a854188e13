//! `smm link release`: lifts the blocks that disables have put on the policy file.

use smm_api::Selection;
use smm_model::LinkKey;
use smm_model::access::{Block, BlockKind, Stops};

use crate::commands::change::Change;
use crate::commands::nodes::lookup;
use crate::error::Result;
use crate::store::describe;

/// Gives the Links that were blocked. Those that the file still wants open again.
pub fn release(change: &mut Change<'_>, selection: &Selection) -> Result<Vec<LinkKey>> {
    let mut blocks = match selection {
        Selection::All => change.blocks(None)?,
        Selection::Node(node) => change.blocks(Some(node))?,
        Selection::Id(id) => change.blocks_on(&change.link(*id)?.key)?,
        Selection::Links(_) | Selection::Sets(_) => {
            let each = selection.keys()?.into_iter().map(|key| change.blocks_on(&key));
            each.collect::<Result<Vec<_>>>()?.concat()
        }
    };
    // A drain is its order's to lift, while there is one.
    blocks.retain(|it| it.stops == Stops::File || (it.kind, it.order) == (BlockKind::Drain, None));
    // A block outlives its nodes, so a name is doubted only if it has none.
    match selection {
        Selection::Node(node) if blocks.is_empty() => drop(lookup::require_known(change, node)?),
        Selection::Links(set) if blocks.is_empty() => {
            drop(lookup::require_ends(change, &set.keys()?[0])?)
        }
        _ => {}
    }
    for block @ Block { paths, .. } in &blocks {
        change.lift_block(block)?;
        match paths.link() {
            Some(key) => change.did("link.release", key.comment(), describe(&key))?,
            None => change.did("link.release", &paths.target, serde_json::to_value(paths)?)?,
        }
    }
    change.require_room(0)?;
    Ok(blocks.iter().filter_map(|block| block.paths.link()).collect())
}
