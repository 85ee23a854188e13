//! Each node's name, address and tags over time. They outlive the node.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use smm_api::PastNode;
use smm_model::access::Tag;
use smm_model::{NodeId, Time};

use super::database::Db;
use super::row::Columns;
use super::values::{self, Row};
use crate::error::Result;

const SPAN: &str = "SELECT sequence, began_at, ends_at, node FROM node_spans";

#[derive(Clone, Debug)]
pub struct NodeSpan {
    pub sequence: i64,
    pub began_at: Time,
    pub ends_at: Time,
    pub node: PastNode,
}

impl Db<'_> {
    /// Every method that changes what [`PastNode`] holds calls this.
    pub(super) fn note_node(&self, name: &NodeId) -> Result<()> {
        let present = self.node(name)?.map(|row| PastNode {
            name: Some(row.id),
            address: Some(row.address),
            added_at: Some(row.created_at),
            tags: row.tags,
            via: row.resource.as_ref().map(|it| it.via.clone()),
            host: row.resource.map(|it| it.host),
            enrolled_by: row.origin.key,
            job: row.origin.job,
            name_now: None,
        });
        let (now, never) = (self.now.millis(), Time::MAX.millis());
        let sql = format!("{SPAN} WHERE name = ?1 AND ends_at = ?2");
        match self.one(&sql, (name.as_str(), never), span)? {
            Some(last) if Some(&last.node) == present.as_ref() => return Ok(()),
            Some(last) => {
                let sql = "UPDATE node_spans SET ends_at = ?2 WHERE sequence = ?1";
                self.run(sql, (last.sequence, now))?;
            }
            None => {}
        }
        let Some(node) = present else { return Ok(()) };
        let (address, json) =
            (node.address.map(|it| it.to_string()), serde_json::to_string(&node)?);
        let sql = "INSERT INTO node_spans (name, address, began_at, ends_at, node) VALUES (?, ?, ?, ?, ?)";
        self.run(sql, (name.as_str(), address, now, never, json))
    }

    pub(super) fn note_rename(&self, from: &NodeId, to: &NodeId) -> Result<()> {
        self.end_access_of(from)?;
        let served = self.resources_of(to)?;
        [from, to]
            .into_iter()
            .chain(served.iter().map(|it| &it.id))
            .try_for_each(|it| self.note_node(it))
    }

    /// Every node, and every name that the history has as taken.
    pub(super) fn nodes_to_note(&self) -> Result<Vec<NodeId>> {
        let sql = "SELECT id FROM nodes WHERE state <> 'removed' UNION SELECT name FROM node_spans WHERE ends_at = ?1 ORDER BY 1";
        self.all(sql, [Time::MAX.millis()], |row| row.parsed(0))
    }

    /// The nodes that have not been removed.
    pub fn present_nodes(&self) -> Result<Vec<PastNode>> {
        let sql = "SELECT node FROM node_spans WHERE ends_at = ?2 AND name IN (SELECT id FROM nodes WHERE state <> ?1)";
        self.all(sql, ("removed", Time::MAX.millis()), |row| row.json(0))
    }

    /// What had this name at any moment of this time, the earliest first.
    pub fn nodes_named(&self, name: &NodeId, since: Time, until: Time) -> Result<Vec<NodeSpan>> {
        let sql = format!(
            "{SPAN} WHERE name = ?1 AND ends_at > ?2 AND began_at <= ?3 ORDER BY ends_at, sequence"
        );
        self.all(&sql, (name.as_str(), since.millis(), until.millis()), span)
    }

    /// A node is known from before its first span, if the history began after it was added.
    pub fn holder_of(&self, address: Ipv4Addr, at: Time) -> Result<Option<NodeSpan>> {
        let sql = format!(
            "{SPAN} WHERE address = ?1 AND ends_at > ?2 ORDER BY ends_at, sequence LIMIT 1"
        );
        let next = self.one(&sql, (address.to_string(), at.millis()), span)?;
        Ok(next.filter(|it| it.began_at <= at || it.node.added_at <= Some(at)))
    }

    /// All that this node has had.
    pub fn names_of_node(&self, node: &PastNode) -> Result<BTreeSet<NodeId>> {
        let sql = format!("{SPAN} WHERE address = ?1 AND ends_at >= ?2");
        let values = (node.address.map(|it| it.to_string()), node.added_at.map(Time::millis));
        let spans = self.all(&sql, values, span)?.into_iter();
        Ok(spans.filter(|it| it.node.is(node)).filter_map(|it| it.node.name).collect())
    }

    /// Those of the nodes that have had this tag at any time.
    pub fn names_ever_tagged(&self, tag: &Tag) -> Result<BTreeSet<NodeId>> {
        let sql = "SELECT name FROM node_spans
                   WHERE instr(node, json_quote(?1)) > 0 AND instr(node -> 'tags', json_quote(?1)) > 0";
        Ok(self.all(sql, [tag.as_str()], |row| row.parsed(0))?.into_iter().collect())
    }

    pub fn was_ever_named(&self, name: &NodeId) -> Result<bool> {
        let sql = "SELECT 1 FROM node_spans WHERE name = ?1 LIMIT 1";
        Ok(self.one(sql, [name.as_str()], |_| Ok(()))?.is_some())
    }
}

fn span(row: &Row<'_>) -> values::Result<NodeSpan> {
    Ok(NodeSpan {
        sequence: row.get(0)?,
        began_at: row.time(1)?,
        ends_at: row.time(2)?,
        node: row.json(3)?,
    })
}
