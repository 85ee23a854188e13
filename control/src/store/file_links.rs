//! The Links of the policy file's revisions, and which revision is in force on each.

use std::collections::{BTreeMap, BTreeSet};

use smm_model::{LinkKey, NodeId, Time};
use smm_policy::{EntryInForce, Policy};

use super::database::Db;
use super::journal::Author;
use super::revisions::FILE_OF;
use super::row::{Columns, KEY, fields};
use super::values::{Params, params};
use crate::error::Result;

/// The same entry in another revision.
pub(super) const OTHER_ROW: &str = "other.revision <> f.revision AND other.file = f.file AND other.ends_at IS NOT DISTINCT FROM f.ends_at
    AND (other.source, other.target, other.protocol, other.port) = (f.source, f.target, f.protocol, f.port)";

/// Where an apply or its rollback leads: to this revision, or back to what was in force before it.
#[derive(Clone, Copy)]
pub struct Towards {
    pub revision: u64,
    pub is_rollback: bool,
}

impl Db<'_> {
    pub fn entries_in_force(&self, file: &NodeId) -> Result<BTreeMap<LinkKey, EntryInForce>> {
        let sql = "SELECT source, target, protocol, port, layer, position, reason, unchecked, selected, named_ends_at, direct
                   FROM file_links WHERE in_force AND file = ?1 AND coalesce(ends_at > ?2, true)";
        let rows = self.all(sql, (file.as_str(), self.now.millis()), |row| {
            let (layer, position, reason) = (row.get(4)?, row.get(5)?, row.get(6)?);
            let named_until = (!row.get::<bool>(8)?).then_some(row.optional_time(9)?);
            Ok((
                row.link_key(0)?,
                EntryInForce {
                    layer,
                    position,
                    reason,
                    unchecked: row.get(7)?,
                    named_until,
                    is_direct: row.get(10)?,
                },
            ))
        })?;
        Ok(rows.into_iter().collect())
    }

    /// Those that are in force, or that an order could put in force: a node's, or all.
    pub fn file_keys(&self, node: Option<&NodeId>) -> Result<BTreeSet<LinkKey>> {
        match node {
            Some(node) => self.keys_where("source = ?1 OR target = ?1", [node.as_str()]),
            None => self.keys_where("true", []),
        }
    }

    /// Those that the newest revision lacks, and that an earlier one still permits.
    pub fn dropped_keys(&self) -> Result<BTreeSet<LinkKey>> {
        let condition = "in_force AND coalesce(ends_at > ?1, true) AND revision < (SELECT max(number) FROM revisions WHERE name = file_links.file)";
        self.keys_where(condition, [self.now.millis()])
    }

    /// Those whose record the kernel has yet to confirm.
    pub fn drifted_file_keys(&self) -> Result<BTreeSet<LinkKey>> {
        let sql = "SELECT source, target, protocol, port FROM links WHERE open AND manager = 'file'
                   AND actual IN ('Connecting', 'Disconnecting', 'Failed', 'Partial')";
        Ok(self.all(sql, [], |row| row.link_key(0))?.into_iter().collect())
    }

    /// For when no order can put them in force any more.
    pub fn forget_former_file_links(&self, file: &NodeId) -> Result<()> {
        self.run("DELETE FROM file_links WHERE NOT in_force AND file = ?1", [file.as_str()])?;
        self.run(
            "UPDATE file_patterns SET retired = true WHERE NOT in_force AND file = ?1",
            [file.as_str()],
        )?;
        let sql = "DELETE FROM file_patterns WHERE retired
                   AND NOT EXISTS (SELECT 1 FROM file_links f WHERE f.in_force AND f.revision = file_patterns.revision)";
        self.run(sql, [])
    }

    /// None is in force yet.
    pub fn add_file_links(&self, revision: u64, policy: &Policy, by: &Author) -> Result<()> {
        self.forget_former_file_links(&policy.name)?;
        let sql = "INSERT INTO file_links VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, false, false, false, ?, ?, ?, ?, ?, ?)";
        for (key, wanted) in &policy.links {
            let ((source, target, protocol, port), at) = (fields(key), wanted.layer);
            let (layer, now) = (&policy.layers[at].name, self.now.millis());
            let (reason, Author { actor, reason: own, .. }) = (&wanted.reason, by);
            self.run(
                sql,
                params![
                    source,
                    target,
                    protocol,
                    port,
                    revision,
                    layer,
                    at,
                    reason,
                    actor,
                    own,
                    now,
                    wanted.is_selected,
                    policy.name.as_str(),
                    wanted.until.map(Time::millis),
                    wanted.named_until.map(Time::millis),
                    wanted.is_direct(),
                    wanted.is_named_direct
                ],
            )?;
        }
        let sql = format!(
            "UPDATE file_links AS f SET owner = other.owner, apply_reason = other.apply_reason,
                 created_at = other.created_at, unchecked = other.unchecked
             FROM file_links AS other WHERE f.revision = ?1 AND {OTHER_ROW}"
        );
        self.run(&sql, [revision])
    }

    /// Moves every Link but those that `is_timed` leaves to an order's tasks.
    pub fn shift_file_links(&self, to: Towards, is_timed: impl Fn(&LinkKey) -> bool) -> Result<()> {
        let values = (to.revision, to.is_rollback);
        self.run(
            &format!("UPDATE file_patterns SET in_force = (revision = ?1) <> ?2 WHERE NOT retired AND file = {FILE_OF}"),
            values,
        )?;
        // Where both sides have the same entry, as most do, the Link needs no second look.
        let sql = format!(
            "UPDATE file_links AS f SET in_force = (revision = ?1) <> ?2 WHERE file = {FILE_OF} AND EXISTS (
                 SELECT 1 FROM file_links AS other WHERE {OTHER_ROW} AND (other.reason, other.direct) = (f.reason, f.direct))"
        );
        self.run(&sql, values)?;
        let rest = self.keys_where(
            &format!("file = {FILE_OF} AND in_force <> ((revision = ?1) <> ?2)"),
            values,
        )?;
        rest.iter().filter(|key| !is_timed(key)).try_for_each(|key| self.shift_file_link(to, key))
    }

    pub fn shift_file_link(&self, to: Towards, key: &LinkKey) -> Result<()> {
        let (source, target, protocol, port) = fields(key);
        let sql = format!(
            "UPDATE file_links SET in_force = (revision = ?5) <> ?6
                           WHERE {KEY} AND file = {}",
            FILE_OF.replace("?1", "?5")
        );
        self.run(&sql, (source, target, protocol, port, to.revision, to.is_rollback))?;
        self.redecide([key.clone()])
    }

    /// For a rollback, which makes the former revision's file the newest again.
    pub fn renumber_file_links(&self, former: u64, newest: u64) -> Result<()> {
        self.run("UPDATE file_patterns SET revision = ?2 WHERE revision = ?1", (former, newest))?;
        self.run("UPDATE file_links SET revision = ?2 WHERE revision = ?1", (former, newest))
    }

    /// Of one file, or of all. Neither a release nor a rollback brings it back. Only an apply does.
    pub fn forget_file_link(&self, key: &LinkKey, file: Option<&NodeId>) -> Result<()> {
        let (source, target, protocol, port) = fields(key);
        let sql = format!("DELETE FROM file_links WHERE {KEY} AND file = coalesce(?5, file)");
        self.run(&sql, (source, target, protocol, port, file.map(NodeId::as_str)))?;
        self.redecide([key.clone()])
    }

    pub fn set_unchecked(&self, key: &LinkKey, unchecked: bool) -> Result<()> {
        let sql = format!("UPDATE file_links SET unchecked = {unchecked} WHERE {KEY}");
        self.run(&sql, fields(key))
    }

    /// Of the newest revision.
    pub fn set_adopting(&self, key: &LinkKey) -> Result<()> {
        let sql = format!(
            "UPDATE file_links SET adopts = true WHERE {KEY} AND revision = (SELECT max(number) FROM revisions)"
        );
        self.run(&sql, fields(key))
    }

    pub fn adopting_keys(&self, revision: u64) -> Result<BTreeSet<LinkKey>> {
        self.keys_where("adopts AND revision = ?1", [revision])
    }

    fn keys_where(&self, condition: &str, values: impl Params) -> Result<BTreeSet<LinkKey>> {
        let sql =
            format!("SELECT source, target, protocol, port FROM file_links WHERE {condition}");
        Ok(self.all(&sql, values, |row| row.link_key(0))?.into_iter().collect())
    }
}
