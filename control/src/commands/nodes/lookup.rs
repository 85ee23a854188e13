//! Finding the nodes that a request names, with an error that says what was meant.

use smm_model::access::{BlockKind, evaluate};
use smm_model::text::nearest;
use smm_model::{LinkKey, NodeId};

use crate::error::{Error, Kind, Result};
use crate::store::{Db, NodeRow, NodeState};

pub fn require(db: &Db<'_>, id: &NodeId) -> Result<NodeRow> {
    if let Some(node) = db.node(id)? {
        return Ok(node);
    }
    if id.is_hub() {
        return Err(Error::new(Kind::UnknownNode, "\"hub\" is the hub itself, not a node")
            .hint("`smm status` shows it"));
    }
    let nodes = db.nodes()?;
    let near = nearest(id.as_str(), nodes.iter().map(|node| node.id.as_str()));
    let guess = near.map_or(String::new(), |name| format!("did you mean \"{name}\"? "));
    let error = Error::new(Kind::UnknownNode, format!("no node named \"{id}\""));
    Err(error.hint(format!("{guess}`smm node list` shows them all")))
}

/// As [`require`], but the hub passes too.
pub fn require_known(db: &Db<'_>, id: &NodeId) -> Result<Option<NodeRow>> {
    (!id.is_hub()).then(|| require(db, id)).transpose()
}

/// The nodes at the ends of a Link, which are one if the other is the hub.
pub fn require_ends(db: &Db<'_>, key: &LinkKey) -> Result<Vec<NodeRow>> {
    [key.source(), key.target()]
        .into_iter()
        .filter_map(|id| require_known(db, id).transpose())
        .collect()
}

/// As [`require`], for a node that is not on its way out.
pub fn require_present(db: &Db<'_>, id: &NodeId) -> Result<NodeRow> {
    Some(require(db, id)?).filter(|node| node.state != NodeState::Removing).ok_or_else(|| {
        Error::new(Kind::NodeBeingRemoved, format!("{id} is being removed"))
            .hint("that ends once the kernel confirms it; `smm reconcile` tries now")
    })
}

/// For a new permit or grant.
pub fn require_linkable(db: &Db<'_>, key: &LinkKey) -> Result<()> {
    let mut ends = [key.source(), key.target()].into_iter().filter(|id| !id.is_hub());
    ends.try_for_each(|id| require_present(db, id).map(drop))?;
    evaluate(&db.rules([key])?, key, db.now).block(BlockKind::Quarantine).map_or(Ok(()), |block| {
        Err(Error::new(Kind::NodeQuarantined, format!("{} is in quarantine", block.paths.target))
            .hint(format!("`{}` ends it", block.undo())))
    })
}
