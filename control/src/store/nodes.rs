use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use smm_api::{Job, KeyName, Resource};
use smm_model::access::{Fleet, Member, Paths, Pattern, Tags};
use smm_model::nodes_file::{Peer, PeerStatus};
use smm_model::reconcile::MeshNode;
use smm_model::{NodeId, PublicKey, Time};

use super::database::Db;
use super::row::Columns;
use super::values::{self, Row, params};
use crate::error::Result;

const NODE: &str = "SELECT id, state, address, public_key, created_at,
        (SELECT except_from FROM blocks WHERE source = '*' AND target = nodes.id AND kind = 'quarantine' LIMIT 1), online,
    tags, ephemeral, enrolled_by, job, ends_at, host, via
    FROM nodes WHERE state <> 'removed'";

const MEMBER: &str =
    "SELECT id, state = 'active', tags, via FROM nodes WHERE state IN ('reserved', 'active')";

const AND_ITS_VIA: &str = "id IN (?1, (SELECT via FROM nodes WHERE id = ?1))";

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
    pub tags: Tags,
    pub origin: Origin,
    pub resource: Option<Resource>,
}

/// How a node came to be one. The default is by an operator's hand.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub key: Option<KeyName>,
    pub job: Option<Job>,
    pub is_ephemeral: bool,
    /// It is removed then, whatever it does.
    pub ends_at: Option<Time>,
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

    pub fn ephemeral_nodes(&self) -> Result<Vec<NodeRow>> {
        self.all(&format!("{NODE} AND ephemeral ORDER BY id"), [], node)
    }

    /// Each node, and whether its agent counts as online.
    pub fn presence(&self) -> Result<BTreeMap<NodeId, Option<bool>>> {
        let sql = "SELECT id, online FROM nodes WHERE state <> 'removed'";
        Ok(self.all(sql, [], |row| Ok((row.parsed(0)?, row.get(1)?)))?.into_iter().collect())
    }

    /// Those that are not on their way out.
    pub fn fleet(&self) -> Result<Fleet> {
        Ok(Fleet(self.all(MEMBER, [], member)?.into_iter().collect()))
    }

    /// These alone, and the nodes that serve them.
    pub fn fleet_of<'n>(&self, nodes: impl IntoIterator<Item = &'n NodeId>) -> Result<Fleet> {
        let sql = format!("{MEMBER} AND {AND_ITS_VIA}");
        let ids = BTreeSet::from_iter(nodes).into_iter().map(|id| [id.as_str()]);
        Ok(Fleet(self.all_of_each(&sql, ids, member)?.into_iter().flatten().collect()))
    }

    /// Enough to match these patterns against any other. Only a selector needs every node.
    pub fn fleet_for(&self, patterns: &[Pattern]) -> Result<Fleet> {
        let ends = patterns.iter().flat_map(|it| [it.source.node(), it.target.node()]);
        ends.collect::<Option<Vec<_>>>().map_or_else(|| self.fleet(), |nodes| self.fleet_of(nodes))
    }

    pub fn resources_of(&self, via: &NodeId) -> Result<Vec<NodeRow>> {
        self.all(
            &format!("{NODE} AND via = ?1 AND state = 'active' ORDER BY id"),
            [via.as_str()],
            node,
        )
    }

    pub fn taken_addresses(&self) -> Result<BTreeSet<Ipv4Addr>> {
        Ok(self
            .all("SELECT address FROM nodes WHERE address IS NOT NULL", [], |row| row.parsed(0))?
            .into_iter()
            .collect())
    }

    pub fn node_with_key(&self, key: PublicKey) -> Result<Option<NodeRow>> {
        self.one(&format!("{NODE} AND public_key = ?1"), [key.to_string()], node)
    }

    /// Those whose certificate ended over `grace` ago. The stored end may be that of an earlier
    /// certificate, so a node that reports is never among them.
    pub fn lapsed_nodes(&self, grace: Duration) -> Result<BTreeSet<NodeId>> {
        let sql = "SELECT id FROM nodes JOIN logins ON is_agent = true AND name = id
                   WHERE state = 'active' AND online = false AND NOT revoked AND expires_at < ?1";
        Ok(self.all(sql, [(self.now - grace).millis()], |row| row.parsed(0))?.into_iter().collect())
    }

    /// As the reconciler takes them. One that has lapsed is as one that has yet to join.
    pub fn mesh_nodes(&self, grace: Duration) -> Result<Vec<MeshNode>> {
        Ok(mesh_nodes(self.nodes()?, &self.lapsed_nodes(grace)?))
    }

    /// These alone, and the nodes that serve them.
    pub fn mesh_nodes_of<'n>(
        &self,
        nodes: impl IntoIterator<Item = &'n NodeId>,
        grace: Duration,
    ) -> Result<Vec<MeshNode>> {
        let sql = format!("{NODE} AND {AND_ITS_VIA}");
        let ids = BTreeSet::from_iter(nodes).into_iter().map(|id| [id.as_str()]);
        let mut rows = self.all_of_each(&sql, ids, node)?.concat();
        rows.sort_by(|a, b| a.id.cmp(&b.id));
        rows.dedup();
        let is_any_offline = rows.iter().any(|row| row.online == Some(false));
        let lapsed = if is_any_offline { self.lapsed_nodes(grace)? } else { BTreeSet::new() };
        Ok(mesh_nodes(rows, &lapsed))
    }

    pub fn node_was_removed(&self, id: &NodeId) -> Result<bool> {
        let sql = "SELECT 1 FROM nodes WHERE id = ?1 AND state = 'removed'";
        Ok(self.one(sql, [id.as_str()], |_| Ok(()))?.is_some())
    }

    /// A resource needs no key, and so is active at once.
    pub fn reserve_node(
        &self,
        id: &NodeId,
        address: Ipv4Addr,
        origin: &Origin,
        resource: Option<&Resource>,
    ) -> Result<()> {
        self.run("DELETE FROM nodes WHERE id = ?1 AND state = 'removed'", [id.as_str()])?;
        let sql = "INSERT INTO nodes (id, address, created_at, ephemeral, enrolled_by, job, ends_at, host, via, state)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?9, iif(?9 IS NULL, 'reserved', 'active'))";
        let row = params![
            id.as_str(),
            address.to_string(),
            self.now.millis(),
            origin.is_ephemeral,
            serde_json::to_string(&origin.key)?,
            serde_json::to_string(&origin.job)?,
            origin.ends_at.map(Time::millis),
            resource.map(|it| &it.host),
            resource.map(|it| it.via.as_str()),
        ];
        self.change_members(&[id], || self.run(sql, row))
    }

    pub fn set_tags(&self, all: &BTreeMap<NodeId, Tags>) -> Result<()> {
        let sql = "UPDATE nodes SET tags = ?2 WHERE id = ?1";
        let set = |(id, tags): (&NodeId, &Tags)| {
            self.run(sql, (id.as_str(), serde_json::to_string(tags)?))
        };
        self.change_members(&Vec::from_iter(all.keys()), || all.iter().try_for_each(set))
    }

    pub fn move_resource(&self, id: &NodeId, Resource { host, via }: &Resource) -> Result<()> {
        let sql = "UPDATE nodes SET host = ?2, via = ?3 WHERE id = ?1";
        self.change_members(&[id], || self.run(sql, (id.as_str(), host, via.as_str())))
    }

    /// For a change to what selectors make of these nodes.
    fn change_members(&self, nodes: &[&NodeId], change: impl FnOnce() -> Result<()>) -> Result<()> {
        let before = if self.has_file_patterns()? { self.fleet()? } else { Fleet::default() };
        change()?;
        nodes.iter().try_for_each(|id| self.note_node(id))?;
        let mut after = before.clone();
        after.0.extend(self.fleet_of(nodes.iter().copied())?.0);
        self.select_file_links(nodes, &before, &after)?;
        nodes.iter().try_for_each(|id| self.redecide_paths(&Paths::touching(*id)))
    }

    pub fn set_node(&self, id: &NodeId, state: NodeState, key: Option<PublicKey>) -> Result<()> {
        let sql = "UPDATE nodes SET state = ?2, public_key = ?3, online = NULL WHERE id = ?1";
        self.run(sql, (id.as_str(), <&str>::from(state), key.map(|key| key.to_string())))?;
        self.redecide_paths(&Paths::touching(id))
    }

    pub fn set_online(&self, id: &NodeId, online: Option<bool>) -> Result<()> {
        self.run("UPDATE nodes SET online = ?2 WHERE id = ?1", (id.as_str(), online))
    }

    /// Frees its address. True if it was waiting for that.
    pub fn finish_removal(&self, id: &NodeId) -> Result<bool> {
        let sql = "UPDATE nodes SET state = 'removed', address = NULL, public_key = NULL, tags = '[]', via = NULL
                   WHERE id = ?1 AND state = 'removing' RETURNING ephemeral";
        let was_ephemeral = self.one(sql, [id.as_str()], |row| row.get(0))?;
        if was_ephemeral.is_some() {
            self.run("DELETE FROM handouts WHERE node = ?1", [id.as_str()])?;
        }
        self.note_node(id)?;
        if was_ephemeral == Some(true) {
            self.forget_node(id)?;
        }
        Ok(was_ephemeral.is_some())
    }
}

fn mesh_nodes(rows: Vec<NodeRow>, lapsed: &BTreeSet<NodeId>) -> Vec<MeshNode> {
    let node = |row: NodeRow| {
        let is_member = row.state == NodeState::Active && !lapsed.contains(&row.id);
        let status = if is_member { PeerStatus::Active } else { PeerStatus::Reserved };
        let public_key = row.public_key.filter(|_| is_member);
        let via = row.resource.map(|it| it.via);
        let peer =
            Peer { node: row.id, address: row.address, public_key, status, tags: row.tags, via };
        MeshNode { peer, removing: row.state == NodeState::Removing }
    };
    rows.into_iter().map(node).collect()
}

fn node(row: &Row<'_>) -> values::Result<NodeRow> {
    Ok(NodeRow {
        id: row.parsed(0)?,
        state: row.parsed(1)?,
        address: row.parsed(2)?,
        public_key: row.optional(3)?,
        created_at: row.time(4)?,
        quarantine: row.json(5)?,
        online: row.get(6)?,
        tags: row.json(7)?,
        origin: Origin {
            is_ephemeral: row.get(8)?,
            key: row.json(9)?,
            job: row.json(10)?,
            ends_at: row.optional_time(11)?,
        },
        resource: row
            .get::<Option<String>>(12)?
            .zip(row.optional(13)?)
            .map(|(host, via)| Resource { host, via }),
    })
}

fn member(row: &Row<'_>) -> values::Result<(NodeId, Member)> {
    Ok((
        row.parsed(0)?,
        Member { has_joined: row.get(1)?, tags: row.json(2)?, via: row.optional(3)? },
    ))
}
