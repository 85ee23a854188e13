//! Permits, wherever each kind is kept, and the rules that `evaluate` takes.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Params, Row};
use smm_model::access::{Permit, Rules};
use smm_model::{LinkKey, NodeId, Time};
use uuid::Uuid;

use super::database::Db;
use super::journal::Author;
use super::nodes::NodeState;
use super::row::{Columns, KEY, fields};
use crate::error::Result;

/// Beyond this many Links it is quicker to read all the rules than to look each up.
const MOST_LOOKUPS: usize = 2048;

impl Db<'_> {
    /// All that bears on these Links.
    pub fn rules<'k>(&self, keys: impl IntoIterator<Item = &'k LinkKey>) -> Result<Rules> {
        let keys = BTreeSet::from_iter(keys);
        if keys.len() > MOST_LOOKUPS {
            return self.all_rules();
        }
        let (mut permits, mut blocks) = (Vec::new(), self.wide_blocks()?);
        for key in &keys {
            permits.extend(self.permits_on(key)?);
            blocks.extend(self.blocks_on(key)?);
        }
        let ends = BTreeSet::from_iter(keys.iter().flat_map(|key| [key.source(), key.target()]));
        let nodes = ends.into_iter().filter_map(|id| self.node(id).transpose());
        let nodes = nodes.map(|node| node.map(|node| (node.id, node.state)));
        Ok(Rules::new(joined(nodes.collect::<Result<Vec<_>>>()?), permits, blocks))
    }

    pub fn all_rules(&self) -> Result<Rules> {
        let nodes = self.nodes()?.into_iter().map(|node| (node.id, node.state));
        Ok(Rules::new(joined(nodes), self.permits(None)?, self.blocks(None)?))
    }

    /// The live ones that name a node at either end, or all.
    pub fn permits(&self, node: Option<&NodeId>) -> Result<Vec<Permit>> {
        let Some(node) = node else { return self.live_permits("true", []) };
        let of = |end| self.live_permits(end, [node.as_str()]);
        Ok([of("source = ?1")?, of("target = ?1")?].concat())
    }

    pub fn permits_on(&self, key: &LinkKey) -> Result<Vec<Permit>> {
        self.live_permits(KEY, fields(key))
    }

    pub fn find_permit(&self, id: &str) -> Result<Option<Permit>> {
        Ok(self.live_permits("id = ?1", [id])?.pop())
    }

    /// Makes or restates the author's own. One that is live keeps its id, and its reason unless there is a new one.
    pub fn put_permit(&self, key: &LinkKey, by: &Author, ends_at: Option<Time>) -> Result<()> {
        let sql = "INSERT INTO permits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET
                       id = iif(ends_at <= excluded.created_at OR set_aside, excluded.id, id),
                       reason = iif(excluded.reason <> '' OR ends_at <= excluded.created_at OR set_aside,
                           excluded.reason, reason),
                       created_at = excluded.created_at, ends_at = excluded.ends_at, set_aside = 0";
        let ((source, target, protocol, port), id) = (fields(key), Uuid::new_v4().to_string());
        let (now, end) = (self.now.millis(), ends_at.map(Time::millis));
        self.run(sql, (source, target, protocol, port, &by.actor, id, &by.reason, now, end))?;
        self.redecide([key.clone()])
    }

    /// For an operator's, as is [`Self::delete_permit`].
    pub fn shorten_permit(&self, permit: &Permit, end: Time) -> Result<()> {
        self.run("UPDATE permits SET ends_at = ?2 WHERE id = ?1", (&permit.id, end.millis()))?;
        self.redecide(permit.paths.link())
    }

    pub fn delete_permit(&self, permit: &Permit) -> Result<()> {
        self.run("DELETE FROM permits WHERE id = ?1", [&permit.id])?;
        self.redecide(permit.paths.link())
    }

    fn live_permits(&self, condition: &str, values: impl Params) -> Result<Vec<Permit>> {
        let sql = format!(
            "SELECT * FROM (
                 SELECT source, target, protocol, port, id, 'operator', owner, NULL, NULL, reason, created_at, ends_at
                 FROM permits WHERE NOT set_aside
             UNION ALL
                 SELECT source, target, protocol, port, id, 'request', local_user || '@' || source, decided_by,
                     NULL, reason, created_at, ends_at
                 FROM requests WHERE open AND state = 'approved'
             UNION ALL
                 SELECT source, target, protocol, port, concat_ws(':', 'file', source, target, protocol, port),
                     'file', owner, NULL, revision, iif(reason = '', apply_reason, reason), created_at, NULL
                 FROM file_links WHERE in_force
             ) WHERE {condition}"
        );
        let mut permits = self.all(&sql, values, permit)?;
        permits.retain(|permit| permit.is_live(self.now));
        Ok(permits)
    }
}

fn joined(nodes: impl IntoIterator<Item = (NodeId, NodeState)>) -> BTreeMap<NodeId, bool> {
    let present = nodes.into_iter().filter(|(_, state)| *state != NodeState::Removing);
    present.map(|(id, state)| (id, state == NodeState::Active)).collect()
}

fn permit(row: &Row<'_>) -> rusqlite::Result<Permit> {
    Ok(Permit {
        paths: (&row.link_key(0)?).into(),
        id: row.get(4)?,
        kind: row.parsed(5)?,
        owner: row.get(6)?,
        approved_by: row.get(7)?,
        revision: row.get(8)?,
        reason: row.get(9)?,
        created_at: row.time(10)?,
        ends_at: row.optional_time(11)?,
    })
}
