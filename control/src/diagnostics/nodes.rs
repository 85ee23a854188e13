//! Nodes with their health, and with whatever is wrong with their identities.

use smm_api::{Node, clone_fault, lapse_fix};
use smm_model::NodeId;
use smm_model::check::Check;

use crate::commands::nodes::lookup;
use crate::error::Result;
use crate::hub::Hub;
use crate::store::Db;
use crate::views;

/// Without their health if that cannot be read, so that no node command fails for it.
pub fn all(hub: &Hub) -> Result<Vec<Node>> {
    let mut reports = hub.metrics.reports(None).unwrap_or_default();
    hub.store.read(|db| {
        let nodes = db.nodes()?.into_iter().map(|row| (reports.remove(&row.id), row));
        nodes.map(|(report, row)| assess(hub, db, views::node(row, report))).collect()
    })
}

pub fn one(hub: &Hub, id: &NodeId) -> Result<Node> {
    let report = hub.metrics.reports(Some(id)).unwrap_or_default().remove(id);
    hub.store.read(|db| assess(hub, db, views::node(lookup::require(db, id)?, report)))
}

fn assess(hub: &Hub, db: &Db<'_>, mut node: Node) -> Result<Node> {
    let id = &node.node_id;
    let Some(identity) = db.identity(true, id)?.filter(|it| it.enrolment.is_some()) else {
        return Ok(node);
    };
    node.faults.extend(hub.clones.addresses(id, identity.enrolment).map(|at| clone_fault(id, &at)));
    // The stored end may be that of an earlier certificate, and no expired one reports.
    let end = identity.expires_at.max(node.last_seen_at);
    node.renewable_until = end.map(|end| end + hub.settings.certificate_grace);
    if let Some(last) = node.renewable_until.filter(|last| *last < db.now) {
        let detail = format!(
            "{id} has been away too long: its certificate could be renewed until {last:.0}, \
             so it has no tunnel and no Link passes"
        );
        node.faults.push(Check::fault("certificate", detail, lapse_fix(id)));
    }
    Ok(node)
}
