//! `smm node add --address --via`

use serde_json::json;
use smm_api::{MAX_RESOURCES, Resource};
use smm_model::NodeId;
use smm_model::mesh::{Endpoint, Mesh};
use smm_model::text::quoted;

use super::add::reserve;
use super::lookup;
use crate::commands::change::Change;
use crate::error::{Error, Kind, Result};
use crate::store::{Db, Origin};

/// Adds it, or gives it another host or node. True if anything changed.
pub fn add_resource(
    change: &mut Change<'_>,
    mesh: &Mesh,
    id: &NodeId,
    resource: &Resource,
) -> Result<bool> {
    let is_news = check_resource(change, id, resource)?;
    match change.node(id)?.and_then(|node| node.resource) {
        None => reserve(change, mesh, id, &Origin::default(), Some(resource))?,
        Some(former) if is_news => {
            change.move_resource(id, resource)?;
            change.mention([&former.via, &resource.via]);
            change.announce(
                "node.moved",
                "node.move",
                id,
                json!({"resource": resource, "former": former}),
            )?;
        }
        Some(_) => {}
    }
    if is_news {
        change.note_handout(id, None, &change.by.actor)?;
    }
    change.confirm_node(id).map(|()| is_news)
}

/// False if it is so already.
pub fn check_resource(db: &Db<'_>, id: &NodeId, resource: &Resource) -> Result<bool> {
    let Resource { host, via } = resource;
    if host.contains(':') || host.parse::<Endpoint>().is_err() {
        return Err(Error::invalid(format!(
            "invalid address {}: give a DNS name or an IPv4 address, with no port",
            quoted(host)
        )));
    }
    match db
        .node(id)?
        .map(|_| lookup::require_present(db, id))
        .transpose()?
        .map(|node| node.resource)
    {
        Some(Some(same)) if same == *resource => return Ok(false),
        Some(None) => {
            return Err(Error::new(
                Kind::NameTaken,
                format!("{id} is a node already, and no resource"),
            ));
        }
        _ => {}
    }
    let server = lookup::require_present(db, via)?;
    let (kind, flaw) = match server.online {
        _ if server.resource.is_some() => (Kind::ResourceRefused, "is a resource itself".into()),
        _ if server.origin.is_ephemeral => {
            (Kind::ResourceRefused, "is ephemeral, and would take it along when it goes".into())
        }
        _ if server.quarantine.is_some() => (Kind::NodeQuarantined, "is in quarantine".into()),
        None => (Kind::NoAgent, "has no agent".into()),
        _ if db.resources_of(via)?.iter().filter(|it| it.id != *id).count() >= MAX_RESOURCES => {
            (Kind::ResourceRefused, format!("serves {MAX_RESOURCES} already, which is the limit"))
        }
        Some(_) => return Ok(true),
    };
    Err(Error::new(kind, format!("{via} cannot serve a resource: it {flaw}"))
        .hint("name a node with an agent that can reach the machine"))
}
