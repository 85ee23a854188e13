//! How the mesh looks to a node.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ring::digest::{SHA256, digest};
use smm_api::{Inquiry, LinkFilter, Reach, RequestState, View};
use smm_model::mesh::Mesh;
use smm_model::{DesiredState, NodeId, Time};

use crate::error::{Error, Kind, Result};
use crate::store::{Db, NodeRow};

pub fn agent_view(
    db: &Db<'_>,
    mesh: &Mesh,
    id: &NodeId,
    inquiries: Vec<Inquiry>,
    task: Option<String>,
    tunnel_created_at: Option<Time>,
) -> Result<View> {
    let (node, requests) = (node(db, id)?, db.open_requests(Some(id))?);
    let ids = |state| requests.iter().filter(|it| it.state == state).map(|it| it.id).collect();
    let inbound = LinkFilter { target_node_id: Some(id.clone()), ..LinkFilter::default() };
    let view = View {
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
        inbound: reaches(db, mesh, inbound)?,
    };
    let version = hex::encode(&digest(&SHA256, &serde_json::to_vec(&view)?).as_ref()[..12]);
    Ok(View { version, ..view })
}

pub fn outbound(db: &Db<'_>, mesh: &Mesh, source: &NodeId) -> Result<Vec<Reach>> {
    reaches(db, mesh, LinkFilter { source_node_id: Some(source.clone()), ..LinkFilter::default() })
}

fn reaches(db: &Db<'_>, mesh: &Mesh, filter: LinkFilter) -> Result<Vec<Reach>> {
    let mut addresses = BTreeMap::from([(NodeId::hub(), mesh.network.hub())]);
    let mut address = |id: &NodeId| -> Result<Ipv4Addr> {
        if !addresses.contains_key(id) {
            addresses.insert(id.clone(), node(db, id)?.address);
        }
        Ok(addresses[id])
    };
    let links =
        db.open_links(LinkFilter { desired_state: Some(DesiredState::Active), ..filter })?;
    let reaches = links.into_iter().map(|link| {
        Ok(Reach {
            source_address: address(link.key.source())?,
            target_address: address(link.key.target())?,
            source_node_id: link.key.source().clone(),
            target_node_id: link.key.target().clone(),
            protocol: link.key.protocol(),
            port: link.key.port(),
            actual_state: link.actual.to_string(),
            expires_at: link.terms.expires_at,
        })
    });
    reaches.collect()
}

fn node(db: &Db<'_>, id: &NodeId) -> Result<NodeRow> {
    db.node(id)?.ok_or_else(|| Error::new(Kind::UnknownNode, format!("no node named \"{id}\"")))
}
