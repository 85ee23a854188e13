//! Which node a call comes from, as far as addresses tell.

use std::collections::BTreeSet;
use std::net::IpAddr;

use smm_model::NodeId;
use smm_model::access::BlockKind;

use crate::error::{Error, Result};
use crate::store::{Db, LoginRow, NodeRow};

/// Its mesh address, and where its agent enrolled and last reported from.
pub fn addresses(db: &Db<'_>, node: &NodeRow) -> Result<BTreeSet<IpAddr>> {
    let agent = db.agent_login(&node.id)?;
    Ok(agent.iter().flat_map(LoginRow::addresses).chain([node.address.into()]).collect())
}

/// Whether any of these addresses is this node's, and no other's. Nodes behind one NAT share theirs.
pub fn is_only_at(db: &Db<'_>, id: &NodeId, places: impl Iterator<Item = IpAddr>) -> Result<bool> {
    let own = db.node(id)?.map(|node| addresses(db, &node)).transpose()?.unwrap_or_default();
    let mut places = BTreeSet::from_iter(places.filter(|it| !it.is_loopback() && own.contains(it)));
    if !places.is_empty() {
        for other in db.nodes()?.iter().filter(|node| node.id != *id) {
            places = &places - &addresses(db, other)?;
        }
    }
    Ok(!places.is_empty())
}

/// For an operator's change, or the enrolling of a login.
pub fn refuse_quarantined(db: &Db<'_>, origin: Option<IpAddr>) -> Result<()> {
    let Some(origin) = origin.filter(|origin| !origin.is_loopback()) else { return Ok(()) };
    for block in db.wide_blocks()?.iter().filter(|block| block.kind == BlockKind::Quarantine) {
        let node = block.paths.target.node().map(|id| db.node(id)).transpose()?.flatten();
        if let Some(node) = node
            && addresses(db, &node)?.contains(&origin)
        {
            let detail =
                format!("this call comes from an address of {}, which is in quarantine", node.id);
            return Err(Error::forbidden(detail)
                .hint("run the command on the hub, or from another address"));
        }
    }
    Ok(())
}
