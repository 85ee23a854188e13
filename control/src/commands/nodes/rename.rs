//! `smm node rename`

use serde_json::json;
use smm_model::NodeId;
use smm_model::access::BlockKind;

use super::lookup;
use crate::commands::change::Change;
use crate::error::{Error, Kind, Result};

/// False if it has that name already.
pub fn rename(change: &mut Change<'_>, from: &NodeId, to: &NodeId) -> Result<bool> {
    if from == to || change.former_names()?.get(from) == Some(&Some(to.clone())) {
        lookup::require_present(change, to)?;
        return change.confirm_node(to).map(|()| false);
    }
    lookup::require_present(change, from)?;
    if to.is_hub() || change.node(to)?.is_some() {
        return Err(Error::new(Kind::NameTaken, format!("the name {to} is taken")));
    }
    if change.former_names()?.get(to) != Some(&Some(from.clone())) {
        lookup::require_free_of_rules(change, to)?;
    }
    // An order's tasks name their nodes.
    if let Some(order) = change.open_orders()?.first() {
        let detail = format!("change order {} is under way", order.id);
        return Err(
            Error::new(Kind::OrderUnderWay, detail).hint("wait for it, or `smm change abort` it")
        );
    }
    if let Some(drain) =
        change.blocks(Some(from))?.iter().find(|block| block.kind == BlockKind::Drain)
    {
        return Err(
            Error::new(Kind::OrderUnderWay, drain).hint(format!("`{}` lifts that", drain.undo()))
        );
    }
    change.rename_node(from, to)?;
    change.emit("node.renamed", from, &json!({"newNodeId": to}))?;
    change.did("node.rename", to, json!({"formerName": from}))?;
    // The views of the nodes that it has Links with name it too.
    change.confirm_node(to)?;
    change.resources_of(to)?.iter().for_each(|it| change.confirm_peer(&it.id));
    change.links.keys().for_each(|key| change.mention([key.source(), key.target()]));
    Ok(true)
}
