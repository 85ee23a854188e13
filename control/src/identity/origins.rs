//! Which node a call comes from, as far as addresses tell.

use std::collections::BTreeSet;
use std::net::IpAddr;

use smm_model::access::BlockKind;

use crate::error::{Error, Result};
use crate::store::{Db, LoginRow, NodeRow};

/// Its mesh address, and where its agent enrolled and last reported from.
pub fn addresses(db: &Db<'_>, node: &NodeRow) -> Result<BTreeSet<IpAddr>> {
    let agent = db.agent_login(&node.id)?;
    Ok(agent.iter().flat_map(LoginRow::addresses).chain([node.address.into()]).collect())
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
