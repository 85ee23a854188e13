//! How a node looks to an operator, and how the mesh looks to a node.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::Ipv4Addr;

use ring::digest::{SHA256, digest};
use smm_api::{Inquiry, LinkFilter, Node, NodeStatus, Reach, RequestState, View};
use smm_model::mesh::Mesh;
use smm_model::{DesiredState, NodeId, Time};

use super::require;
use crate::error::Result;
use crate::store::{Db, NodeRow, NodeState, Report};

pub fn status(row: &NodeRow) -> NodeStatus {
    match (row.state, row.online) {
        (NodeState::Removing, _) => NodeStatus::Removing,
        _ if row.quarantine.is_some() => NodeStatus::Quarantined,
        (NodeState::Reserved, _) => NodeStatus::Reserved,
        (NodeState::Active, None) => NodeStatus::Active,
        (NodeState::Active, Some(true)) => NodeStatus::Online,
        (NodeState::Active, Some(false)) => NodeStatus::Offline,
    }
}

pub fn for_operator(row: NodeRow, report: Option<Report>) -> Node {
    Node {
        status: status(&row),
        node_id: row.id,
        address: row.address,
        public_key: row.public_key,
        created_at: row.created_at,
        except_from: row.quarantine.into_iter().flatten().collect(),
        last_seen_at: report.as_ref().map(|report| report.seen_at),
        clock_skew_seconds: report.as_ref().map(|report| report.skew_seconds),
        agent_version: report.as_ref().map(|report| report.agent_version.clone()),
        latest_sample: report.and_then(|report| report.sample),
        renewable_until: None,
        faults: Vec::new(),
    }
}

pub fn for_agent(
    db: &Db<'_>,
    mesh: &Mesh,
    id: &NodeId,
    inquiries: Vec<Inquiry>,
    task: Option<String>,
    tunnel_created_at: Option<Time>,
) -> Result<View> {
    let requests = db.open_requests(Some(id))?;
    let ids = |state| requests.iter().filter(|r| r.state == state).map(|r| r.id).collect();
    let node = require(db, id)?;
    let mut view = View {
        version: String::new(),
        approved: ids(RequestState::Approved),
        pending: ids(RequestState::Pending),
        inquiries,
        task,
        tunnel_created_at,
        node_id: node.id,
        address: node.address,
        mesh: mesh.clone(),
        quarantined: node.quarantine.is_some(),
        outbound: outbound(db, mesh, id)?,
        inbound: reaches(
            db,
            mesh,
            LinkFilter { target_node_id: Some(id.clone()), ..LinkFilter::default() },
        )?,
    };
    for byte in &digest(&SHA256, &serde_json::to_vec(&view)?).as_ref()[..12] {
        let _ = write!(view.version, "{byte:02x}");
    }
    Ok(view)
}

pub fn outbound(db: &Db<'_>, mesh: &Mesh, source: &NodeId) -> Result<Vec<Reach>> {
    reaches(db, mesh, LinkFilter { source_node_id: Some(source.clone()), ..LinkFilter::default() })
}

fn reaches(db: &Db<'_>, mesh: &Mesh, filter: LinkFilter) -> Result<Vec<Reach>> {
    let mut addresses = BTreeMap::from([(NodeId::hub(), mesh.network.hub())]);
    let mut address = |id: &NodeId| -> Result<Ipv4Addr> {
        if !addresses.contains_key(id) {
            addresses.insert(id.clone(), require(db, id)?.address);
        }
        Ok(addresses[id])
    };
    let links =
        db.open_links(LinkFilter { desired_state: Some(DesiredState::Active), ..filter })?;
    let reaches = links.into_iter().map(|link| {
        Ok(Reach {
            source_address: address(&link.source_node_id)?,
            target_address: address(&link.target_node_id)?,
            source_node_id: link.source_node_id,
            target_node_id: link.target_node_id,
            protocol: link.protocol,
            port: link.port,
            actual_state: link.actual_state.to_string(),
            expires_at: link.expires_at,
        })
    });
    reaches.collect()
}
