//! How the mesh looks to a node.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ring::digest::{SHA256, digest};
use smm_api::{
    Inquiry, LinkFilter, Reach, RequestState, ResourceInquiry, Roster, ServedResource, View,
};
use smm_model::mesh::Mesh;
use smm_model::{DesiredState, NodeId, Time};

use crate::error::{Error, Kind, Result};
use crate::store::{Db, NodeRow};

/// What a view has from outside the database.
#[derive(Default)]
pub struct Extras {
    pub inquiries: (Vec<Inquiry>, Vec<ResourceInquiry>),
    pub task: Option<String>,
    /// It is to ask for leases.
    pub direct: bool,
    pub tunnel_created_at: Option<Time>,
    pub roster: Roster,
    /// The agent can read Links that are not of one port.
    pub reads_wide: bool,
}

pub fn agent_view(db: &Db<'_>, mesh: &Mesh, id: &NodeId, extras: Extras) -> Result<View> {
    let Extras {
        inquiries: (inquiries, resource_inquiries),
        task,
        direct,
        tunnel_created_at,
        roster,
        reads_wide,
    } = extras;
    let (node, requests) = (node(db, id)?, db.open_requests(Some(id))?);
    let ids = |state| requests.iter().filter(|it| it.state == state).map(|it| it.id).collect();
    let inbound = |id: &NodeId| {
        reaches(db, mesh, LinkFilter { target_node_id: Some(id.into()), ..LinkFilter::default() })
    };
    let readable = |links: Vec<Reach>| {
        links.into_iter().filter(|it| reads_wide || it.port.single().is_some()).collect()
    };
    let served = |NodeRow { id, address, resource, .. }| {
        let host = resource.map(|it| it.host).unwrap_or_default();
        Ok(ServedResource { links: inbound(&id)?, node_id: id, address, host })
    };
    let view = View {
        version: String::new(),
        approved: ids(RequestState::Approved),
        pending: ids(RequestState::Pending),
        inquiries,
        resources: db.resources_of(id)?.into_iter().map(served).collect::<Result<_>>()?,
        resource_inquiries,
        ephemeral: node.origin.is_ephemeral,
        direct,
        task,
        tunnel_created_at,
        roster,
        node_id: node.id,
        address: node.address,
        mesh: mesh.clone(),
        quarantined: node.quarantine.is_some(),
        outbound: readable(outbound(db, mesh, id)?),
        inbound: readable(inbound(id)?),
    };
    let version = hex::encode(&digest(&SHA256, &serde_json::to_vec(&view)?).as_ref()[..12]);
    Ok(View { version, ..view })
}

pub fn outbound(db: &Db<'_>, mesh: &Mesh, source: &NodeId) -> Result<Vec<Reach>> {
    reaches(db, mesh, LinkFilter { source_node_id: Some(source.into()), ..LinkFilter::default() })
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
            except: link.terms.holes,
            actual_state: link.actual.to_string(),
            expires_at: link.terms.expires_at,
        })
    });
    reaches.collect()
}

fn node(db: &Db<'_>, id: &NodeId) -> Result<NodeRow> {
    db.node(id)?.ok_or_else(|| Error::new(Kind::UnknownNode, format!("no node named \"{id}\"")))
}
