//! Nodes with their health, and with whatever is wrong with their identities.

use std::collections::BTreeMap;

use smm_api::{Node, NodeStatus, clone_fault, lapse_fix};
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
        let mut nodes: Vec<Node> = nodes
            .map(|(report, row)| assess(hub, db, views::node(row, report)))
            .collect::<Result<_>>()?;
        let vias = nodes.iter().filter_map(|it| {
            nodes.binary_search_by_key(&&it.resource.as_ref()?.via, |node| &node.node_id).ok()
        });
        let vias =
            BTreeMap::from_iter(vias.map(|at| (nodes[at].node_id.clone(), nodes[at].clone())));
        for node in &mut nodes {
            if let Some(via) = node.resource.as_ref().and_then(|it| vias.get(&it.via)) {
                follow_via(node, via);
            }
        }
        Ok(nodes)
    })
}

pub fn one(hub: &Hub, id: &NodeId) -> Result<Node> {
    let report = hub.metrics.reports(Some(id)).unwrap_or_default().remove(id);
    let mut node =
        hub.store.read(|db| assess(hub, db, views::node(lookup::require(db, id)?, report)))?;
    if let Some(resource) = node.resource.clone().filter(|_| node.status != NodeStatus::Removing) {
        follow_via(&mut node, &one(hub, &resource.via)?);
    }
    Ok(node)
}

/// A resource reports nothing, so the node that serves it speaks for it.
fn follow_via(node: &mut Node, via: &Node) {
    let reports = via.latest_sample.iter().flat_map(|sample| &sample.health.resources);
    let report = reports.into_iter().find(|it| it.node_id == node.node_id);
    if node.status == NodeStatus::Active {
        node.status = via.status;
    }
    node.resolved = report.and_then(|it| it.resolved);
    if let Some(fault) = report.and_then(|it| it.fault.as_ref()) {
        if node.resolved.is_none() && node.status == NodeStatus::Online {
            node.status = NodeStatus::Offline;
        }
        let via = &via.node_id;
        node.faults.push(Check::fault(
            "resource",
            format!("{via} reports of {}: {fault}", node.node_id),
            format!("on {via}: sudo smm-agent doctor"),
        ));
    }
}

fn assess(hub: &Hub, db: &Db<'_>, mut node: Node) -> Result<Node> {
    let id = &node.node_id;
    let Some(login) = db.agent_login(id)? else { return Ok(node) };
    node.faults
        .extend(hub.clones.addresses(id, Some(login.enrolment)).map(|at| clone_fault(id, &at)));
    // The stored end may be that of an earlier certificate, and no expired one reports.
    let end = Some(login.expires_at).max(node.last_seen_at);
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
