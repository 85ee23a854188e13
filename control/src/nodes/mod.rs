//! What an operator can do to nodes. Each stores intent only; the reconciler touches the kernel.

pub mod clones;
pub mod presence;
pub mod quarantine;
pub mod standing;
pub mod view;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde_json::json;
use smm_api::{NodeRemoved, RequestState, Selection};
use smm_model::mesh::Mesh;
use smm_model::reconcile::is_barred;
use smm_model::text::nearest;
use smm_model::{DesiredState, LinkKey, NodeId, PublicKey};
use uuid::Uuid;

use crate::access::{grants, requests};
use crate::error::{Error, Result};
use crate::identity::enrolment::{self, Registrar, Ticket};
use crate::links::{self, Author};
use crate::store::{Db, NodeRow, NodeState, Rights};

/// Reserves an address, and with a key activates the node. True if anything changed.
pub fn add(
    db: &Db<'_>,
    by: Author<'_>,
    mesh: &Mesh,
    id: &NodeId,
    key: Option<PublicKey>,
) -> Result<bool> {
    if id.is_hub() {
        return Err(Error::invalid("the name \"hub\" is reserved for the hub itself"));
    }
    let existing = db.node(id)?;
    match &existing {
        Some(node) if node.state == NodeState::Removing => return Err(being_removed(id)),
        Some(node)
            if node.state == NodeState::Active && key.is_some() && key != node.public_key =>
        {
            return Err(Error::conflict("node-has-key", format!("{id} already has another key"))
                .hint(format!(
                    "`smm node replace {id}` revokes it, and keeps the address and Links"
                )));
        }
        Some(_) => {}
        None => {
            let address = free_address(db, mesh)?;
            db.reserve_node(id, address)?;
            db.emit("node.added", id, &json!({"address": address}))?;
            by.did(db, "node.add", id, json!({"address": address}))?;
        }
    }
    let is_active = existing.as_ref().is_some_and(|node| node.state == NodeState::Active);
    match key.filter(|_| !is_active) {
        Some(key) => {
            db.revoke(&Rights::of_agent(id.clone()))?;
            activate(db, by, mesh, id, key).map(|()| true)
        }
        None => Ok(existing.is_none()),
    }
}

/// Disables its Links, and leaves the rest to the reconciler.
pub fn remove(db: &Db<'_>, by: Author<'_>, id: &NodeId) -> Result<NodeRemoved> {
    let mut removed = NodeRemoved { node_id: id.clone(), changed: false, disabled_links: 0 };
    if !needs_removing(db, id)? {
        return Ok(removed);
    }
    db.forget_file_links(id)?;
    removed.disabled_links = links::disable(db, by, &Selection::Node(id.clone()))?.changed.len();
    removed.changed = true;
    db.set_node(id, NodeState::Removing, None)?;

    enrolment::revoke(db, by, true, id)?;
    // Whatever was granted to this name must not pass to a later node of the same name.
    for automation in
        db.devices()?.into_iter().filter(|device| device.rights.source.as_ref() == Some(id))
    {
        enrolment::revoke(db, by, false, &automation.rights.name)?;
    }
    end_requests(db, id, "its node was removed")?;
    for grant in db.grants()? {
        if grant.key()?.touches(id) {
            grants::remove(db, by, grant.id)?;
        }
    }
    for other in db.nodes()? {
        if let Some(mut except) = other.quarantine
            && except.remove(id)
        {
            db.set_quarantine(&other.id, Some(&except))?;
        }
    }
    by.did(db, "node.remove", id, json!({"disabledLinks": removed.disabled_links}))?;
    Ok(removed)
}

/// False if it is gone already, or on its way.
pub fn needs_removing(db: &Db<'_>, id: &NodeId) -> Result<bool> {
    if id.is_hub() {
        let hint = "`sudo smm-firewall disable` takes the whole mesh down";
        return Err(Error::invalid("the hub cannot be removed").hint(hint));
    }
    Ok(!db.node_was_removed(id)? && require(db, id)?.state != NodeState::Removing)
}

/// A join code, if the node is waiting for one.
pub fn invite(
    db: &Db<'_>,
    by: Author<'_>,
    registrar: &Registrar<'_>,
    id: &NodeId,
    request: Uuid,
    seconds: Option<u64>,
) -> Result<Option<Ticket>> {
    if require(db, id)?.state != NodeState::Reserved {
        return Ok(None);
    }
    let rights = Rights::of_agent(id.clone());
    if db.identity(true, id)?.is_none_or(|identity| identity.revoked) {
        db.invite(&rights)?;
    }
    registrar.issue(db, by, &rights, request, seconds).map(Some)
}

/// Revokes the node's keys and codes, and makes it reserved again. Its permanent Links wait for the
/// next holder of the name; timed ones were lent to this machine, and end. True if it was active.
pub fn reset(db: &Db<'_>, by: Author<'_>, id: &NodeId, event: &str) -> Result<bool> {
    let was_active = require_present(db, id)?.state == NodeState::Active;
    enrolment::revoke(db, by, true, id)?;
    if !was_active {
        return Ok(false);
    }
    db.set_node(id, NodeState::Reserved, None)?;
    end_requests(db, id, "its node was replaced, or left")?;
    for link in
        db.links_of(id)?.into_iter().filter(|link| link.desired_state == DesiredState::Active)
    {
        match link.expires_at {
            Some(_) => links::end(db, by, &link)?,
            None => db.withdraw_policy(link.id)?,
        }
    }
    db.emit(event, id, &json!({}))?;
    by.did(db, event, id, json!({})).map(|()| true)
}

/// The node, or an error that suggests the name that was meant.
pub fn require(db: &Db<'_>, id: &NodeId) -> Result<NodeRow> {
    if let Some(node) = db.node(id)? {
        return Ok(node);
    }
    if id.is_hub() {
        return Err(Error::not_found("unknown-node", "\"hub\" is the hub itself, not a node")
            .hint("`smm status` shows it"));
    }
    let nodes = db.nodes()?;
    let near = nearest(id.as_str(), nodes.iter().map(|node| node.id.as_str()));
    let guess = near.map_or(String::new(), |name| format!("did you mean \"{name}\"? "));
    let error = Error::not_found("unknown-node", format!("no node named \"{id}\""));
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
    Some(require(db, id)?)
        .filter(|node| node.state != NodeState::Removing)
        .ok_or_else(|| being_removed(id))
}

pub fn require_linkable(db: &Db<'_>, key: &LinkKey) -> Result<()> {
    for NodeRow { id, state, quarantine, .. } in require_ends(db, key)? {
        if state == NodeState::Removing {
            return Err(being_removed(&id));
        }
        if is_barred(key.source(), &id, quarantine.as_ref()) {
            let error = Error::conflict("node-quarantined", format!("{id} is in quarantine"));
            return Err(error.hint(format!("`smm node release {id}` ends it")));
        }
    }
    Ok(())
}

pub fn are_present(db: &Db<'_>, key: &LinkKey) -> Result<bool> {
    let is_present = |id: &NodeId| {
        db.node(id)
            .map(|row| id.is_hub() || row.is_some_and(|row| row.state != NodeState::Removing))
    };
    Ok(is_present(key.source())? && is_present(key.target())?)
}

pub fn activate(
    db: &Db<'_>,
    by: Author<'_>,
    mesh: &Mesh,
    id: &NodeId,
    key: PublicKey,
) -> Result<()> {
    let holder = db.node_with_key(key)?.map(|node| node.id);
    if let Some(holder) = holder.or((key == mesh.hub_public_key).then(NodeId::hub)) {
        return Err(Error::conflict("key-in-use", format!("{holder} already has this public key"))
            .hint("each node needs a key of its own; `wg genkey` makes one"));
    }
    db.set_node(id, NodeState::Active, Some(key))?;
    db.emit("node.activated", id, &json!({"publicKey": key}))?;
    by.did(db, "node.activate", id, json!({"publicKey": key}))
}

fn end_requests(db: &Db<'_>, id: &NodeId, note: &str) -> Result<()> {
    let mut open = db.open_requests(None)?;
    open.retain(|request| request.key().is_ok_and(|key| key.touches(id)));
    requests::end_all(db, open, RequestState::Ended, note).map(drop)
}

fn free_address(db: &Db<'_>, mesh: &Mesh) -> Result<Ipv4Addr> {
    let taken: BTreeSet<Ipv4Addr> = db.nodes()?.iter().map(|node| node.address).collect();
    mesh.network.node_addresses().find(|address| !taken.contains(address)).ok_or_else(|| {
        Error::conflict("network-full", format!("every address of {} is taken", mesh.network))
            .hint("`smm node remove` frees one")
    })
}

fn being_removed(id: &NodeId) -> Error {
    Error::conflict("node-being-removed", format!("{id} is being removed"))
        .hint("that ends once the kernel confirms it; `smm reconcile` tries now")
}
