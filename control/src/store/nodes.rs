use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use rusqlite::Row;
use smm_model::nodes_file::{Peer, PeerStatus};
use smm_model::reconcile::MeshNode;
use smm_model::{NodeId, PublicKey, Time};

use super::database::Db;
use super::row::Columns;
use crate::error::Result;

const NODE: &str = "SELECT id, state, address, public_key, created_at,
        (SELECT except_from FROM blocks WHERE source = '*' AND target = nodes.id AND kind = 'quarantine'), online
    FROM nodes WHERE state <> 'removed'";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeRow {
    pub id: NodeId,
    pub state: NodeState,
    pub address: Ipv4Addr,
    pub public_key: Option<PublicKey>,
    pub created_at: Time,
    /// In quarantine, with the sources that are excepted. It is read from that block.
    pub quarantine: Option<BTreeSet<NodeId>>,
    /// `None` without an agent.
    pub online: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum NodeState {
    Reserved,
    Active,
    Removing,
}

impl Db<'_> {
    /// In order of name.
    pub fn nodes(&self) -> Result<Vec<NodeRow>> {
        self.all(&format!("{NODE} ORDER BY id"), [], node)
    }

    pub fn node(&self, id: &NodeId) -> Result<Option<NodeRow>> {
        self.one(&format!("{NODE} AND id = ?1"), [id.as_str()], node)
    }

    pub fn node_with_key(&self, key: PublicKey) -> Result<Option<NodeRow>> {
        self.one(&format!("{NODE} AND public_key = ?1"), [key.to_string()], node)
    }

    /// Those whose certificate ended over `grace` ago. The stored end may be that of an earlier
    /// certificate, so a node that reports is never among them.
    pub fn lapsed_nodes(&self, grace: Duration) -> Result<BTreeSet<NodeId>> {
        let sql = "SELECT id FROM nodes JOIN identities ON is_agent AND name = id
                   WHERE state = 'active' AND online = 0 AND enrolment IS NOT NULL AND expires_at < ?1";
        Ok(self.all(sql, [(self.now - grace).millis()], |row| row.parsed(0))?.into_iter().collect())
    }

    /// As the reconciler takes them. One that has lapsed is as one that has yet to join.
    pub fn mesh_nodes(&self, grace: Duration) -> Result<Vec<MeshNode>> {
        let lapsed = self.lapsed_nodes(grace)?;
        let node = |row: NodeRow| {
            let is_member = row.state == NodeState::Active && !lapsed.contains(&row.id);
            let status = if is_member { PeerStatus::Active } else { PeerStatus::Reserved };
            let public_key = row.public_key.filter(|_| is_member);
            let peer = Peer { node: row.id, address: row.address, public_key, status };
            MeshNode { peer, removing: row.state == NodeState::Removing }
        };
        Ok(self.nodes()?.into_iter().map(node).collect())
    }

    pub fn node_was_removed(&self, id: &NodeId) -> Result<bool> {
        let sql = "SELECT 1 FROM nodes WHERE id = ?1 AND state = 'removed'";
        Ok(self.one(sql, [id.as_str()], |_| Ok(()))?.is_some())
    }

    pub fn reserve_node(&self, id: &NodeId, address: Ipv4Addr) -> Result<()> {
        self.run("DELETE FROM nodes WHERE id = ?1 AND state = 'removed'", [id.as_str()])?;
        let sql =
            "INSERT INTO nodes (id, state, address, created_at) VALUES (?1, 'reserved', ?2, ?3)";
        self.run(sql, (id.as_str(), address.to_string(), self.now.millis())).map(drop)
    }

    pub fn set_node(&self, id: &NodeId, state: NodeState, key: Option<PublicKey>) -> Result<()> {
        let sql = "UPDATE nodes SET state = ?2, public_key = ?3, online = NULL WHERE id = ?1";
        self.run(sql, (id.as_str(), <&str>::from(state), key.map(|key| key.to_string())))?;
        self.redecide(self.open_keys(Some(id))?)
    }

    pub fn set_online(&self, id: &NodeId, online: Option<bool>) -> Result<()> {
        self.run("UPDATE nodes SET online = ?2 WHERE id = ?1", (id.as_str(), online)).map(drop)
    }

    /// Frees its address. True if it was waiting for that.
    pub fn finish_removal(&self, id: &NodeId) -> Result<bool> {
        let sql = "UPDATE nodes SET state = 'removed', address = NULL, public_key = NULL
                   WHERE id = ?1 AND state = 'removing'";
        Ok(self.run(sql, [id.as_str()])? > 0)
    }
}

fn node(row: &Row<'_>) -> rusqlite::Result<NodeRow> {
    Ok(NodeRow {
        id: row.parsed(0)?,
        state: row.parsed(1)?,
        address: row.parsed(2)?,
        public_key: row.optional(3)?,
        created_at: row.time(4)?,
        quarantine: row.json(5)?,
        online: row.get(6)?,
    })
}
