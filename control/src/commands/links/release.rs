//! `smm link release`: lifts the blocks that disables have put on the policy file and on wider permits.

use smm_api::Selection;
use smm_model::access::{Block, BlockKind, Pattern, Stops};

use crate::commands::change::Change;
use crate::commands::nodes::lookup;
use crate::error::Result;
use crate::store::describe;

/// Gives the paths that were blocked. Those that are still permitted open again.
pub fn release(change: &mut Change<'_>, selection: &Selection) -> Result<Vec<Pattern>> {
    let (fleet, mut blocks) = (change.fleet()?, change.blocks(None)?);
    let asked = match selection {
        Selection::Id(id) => vec![(&change.link(*id)?.key).into()],
        _ => selection.patterns()?,
    };
    let nodes = if let Selection::Node(nodes) = selection {
        fleet.with_resources(nodes)
    } else {
        Vec::new()
    };
    let is_meant = |Block { paths, .. }: &Block| {
        matches!(selection, Selection::All)
            || nodes
                .iter()
                .any(|it| fleet.includes(it, &paths.source) || fleet.includes(it, &paths.target))
            || paths.pattern().is_some_and(|own| asked.iter().any(|it| fleet.holds(it, &own)))
    };
    // A drain is its order's to lift, while there is one.
    blocks.retain(|it| {
        (it.stops == Stops::File || (it.kind, it.order) == (BlockKind::Drain, None)) && is_meant(it)
    });
    // A block outlives its nodes, so a name is doubted only if it has none.
    let ends = asked.iter().take(1).flat_map(|it| [&it.source, &it.target]).chain(&nodes);
    ends.filter(|_| blocks.is_empty() && !matches!(selection, Selection::Id(_)))
        .try_for_each(|end| lookup::require_selector(change, end))?;
    for block @ Block { paths, .. } in &blocks {
        change.lift_block(block)?;
        match paths.pattern() {
            Some(pattern) => note_release(change, &pattern)?,
            None => change.did("link.release", &paths.target, serde_json::to_value(paths)?)?,
        }
    }
    change.require_room(0)?;
    Ok(blocks.iter().filter_map(|block| block.paths.pattern()).collect())
}

pub(super) fn note_release(change: &Change<'_>, pattern: &Pattern) -> Result<()> {
    change.did(
        "link.release",
        pattern.link().map_or(pattern.to_string(), |key| key.comment()),
        describe(pattern),
    )
}
