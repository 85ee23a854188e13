//! What an operator can do to nodes. Each stores intent only; the reconciler touches the kernel.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde_json::json;
use smm_model::api::{Node, NodeRemoved, NodeStatus, Selection};
use smm_model::mesh::Mesh;
use smm_model::text::nearest;
use smm_model::{LinkKey, NodeId, PublicKey};

use crate::error::{Error, Result};
use crate::links::{self, Author};
use crate::store::{Db, NodeRow, NodeState};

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
                .hint(format!("`smm node remove {id}` frees the name")));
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
        Some(key) => activate(db, by, mesh, id, key).map(|()| true),
        None => Ok(existing.is_none()),
    }
}

/// Disables its Links, and leaves the rest to the reconciler.
pub fn remove(db: &Db<'_>, by: Author<'_>, id: &NodeId) -> Result<NodeRemoved> {
    let mut removed = NodeRemoved { node_id: id.clone(), changed: false, disabled_links: 0 };
    if id.is_hub() {
        let hint = "`sudo smm-firewall disable` takes the whole mesh down";
        return Err(Error::invalid("the hub cannot be removed").hint(hint));
    }
    if db.node_was_removed(id)? || require(db, id)?.state == NodeState::Removing {
        return Ok(removed);
    }
    removed.disabled_links = links::disable(db, by, &Selection::Node(id.clone()))?.changed.len();
    removed.changed = true;
    db.set_node(id, NodeState::Removing, None)?;
    by.did(db, "node.remove", id, json!({"disabledLinks": removed.disabled_links}))?;
    Ok(removed)
}

pub fn view(row: NodeRow) -> Node {
    Node {
        node_id: row.id,
        address: row.address,
        status: match row.state {
            NodeState::Reserved => NodeStatus::Reserved,
            NodeState::Active => NodeStatus::Active,
            NodeState::Removing => NodeStatus::Removing,
        },
        public_key: row.public_key,
        agent_version: None,
        last_seen_at: None,
        created_at: row.created_at,
    }
}

/// The node, or an error that suggests the name that was meant.
pub fn require(db: &Db<'_>, id: &NodeId) -> Result<NodeRow> {
    if let Some(node) = db.node(id)? {
        return Ok(node);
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

pub fn require_linkable(db: &Db<'_>, key: &LinkKey) -> Result<()> {
    match require_ends(db, key)?.iter().find(|node| node.state == NodeState::Removing) {
        Some(node) => Err(being_removed(&node.id)),
        None => Ok(()),
    }
}

fn activate(db: &Db<'_>, by: Author<'_>, mesh: &Mesh, id: &NodeId, key: PublicKey) -> Result<()> {
    let holder = db.node_with_key(key)?.map(|node| node.id);
    if let Some(holder) = holder.or((key == mesh.hub_public_key).then(NodeId::hub)) {
        return Err(Error::conflict("key-in-use", format!("{holder} already has this public key"))
            .hint("each node needs a key of its own; `wg genkey` makes one"));
    }
    db.set_node(id, NodeState::Active, Some(key))?;
    db.emit("node.activated", id, &json!({"publicKey": key}))?;
    by.did(db, "node.activate", id, json!({"publicKey": key}))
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
