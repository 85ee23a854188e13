//! The policy file's paths with a tag or `*`, and the Links that follow from them as nodes change.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::params;
use smm_model::access::{Fleet, Pattern};
use smm_model::{LinkKey, NodeId};
use smm_policy::Policy;

use super::database::Db;
use super::journal::Author;
use super::row::{Columns, KEY, fields};
use crate::error::Result;

/// A Link in a revision, with the first pattern that selects it.
type Selected = BTreeMap<(LinkKey, u64), Pattern>;

impl Db<'_> {
    /// Each with its reason.
    pub fn patterns_in_force(&self) -> Result<BTreeMap<Pattern, String>> {
        let sql = "SELECT source, target, protocol, port, reason FROM file_patterns WHERE in_force";
        Ok(self.all(sql, [], |row| Ok((row.pattern(0)?, row.get(4)?)))?.into_iter().collect())
    }

    pub(super) fn has_file_patterns(&self) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM file_patterns LIMIT 1", [], |_| Ok(()))?.is_some())
    }

    pub fn add_file_patterns(
        &self,
        revision: u64,
        policy: &Policy,
        by: &Author,
        adopts: bool,
    ) -> Result<()> {
        let sql = "INSERT INTO file_patterns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0)";
        for (pattern, wanted) in &policy.patterns {
            let ((source, target, protocol, port), at) = (fields(pattern), wanted.layer);
            let (layer, now) = (&policy.layers[at].name, self.now.millis());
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
                    wanted.reason,
                    by.actor,
                    by.reason,
                    now,
                    adopts
                ],
            )?;
        }
        Ok(())
    }

    pub fn adopting_patterns(&self, revision: u64) -> Result<Vec<Pattern>> {
        let sql = "SELECT source, target, protocol, port FROM file_patterns WHERE adopts AND revision = ?1";
        self.all(sql, [revision], |row| row.pattern(0))
    }

    /// It selects no further Link, until an apply names it again.
    pub fn retire_file_pattern(&self, pattern: &Pattern) -> Result<()> {
        self.run(
            &format!("UPDATE file_patterns SET in_force = 0, retired = 1 WHERE {KEY}"),
            fields(pattern),
        )
        .map(drop)
    }

    pub fn forget_file_patterns_of(&self, node: &NodeId) -> Result<()> {
        self.run("DELETE FROM file_patterns WHERE ?1 IN (source, target)", [node.as_str()])
            .map(drop)
    }

    /// The Links that the file would no longer permit, if these nodes changed so.
    pub fn unselected_links(
        &self,
        nodes: &[&NodeId],
        before: &Fleet,
        after: &Fleet,
    ) -> Result<BTreeSet<LinkKey>> {
        let (sql, kept) = (
            format!(
                "SELECT 1 FROM file_links WHERE {KEY} AND revision = ?5 AND selected AND in_force"
            ),
            self.selected(nodes, after)?,
        );
        let mut lost = BTreeSet::new();
        for (key, revision) in
            self.selected(nodes, before)?.into_keys().filter(|it| !kept.contains_key(it))
        {
            let (source, target, protocol, port) = fields(&key);
            lost.extend(
                self.one(&sql, (source, target, protocol, port, revision), |_| Ok(()))?
                    .map(|()| key),
            );
        }
        Ok(lost)
    }

    /// For nodes that are new, or whose tags have changed.
    pub(super) fn select_file_links(
        &self,
        nodes: &[&NodeId],
        before: &Fleet,
        after: &Fleet,
    ) -> Result<()> {
        let (had, has) = (self.selected(nodes, before)?, self.selected(nodes, after)?);
        let delete = format!("DELETE FROM file_links WHERE {KEY} AND revision = ?5 AND selected");
        for (key, revision) in had.keys().filter(|it| !has.contains_key(it)) {
            let (source, target, protocol, port) = fields(key);
            self.run(&delete, (source, target, protocol, port, revision))?;
        }
        let insert = format!(
            "INSERT OR IGNORE INTO file_links
             SELECT ?1, ?2, ?3, ?4, revision, layer, position, reason, owner, apply_reason, created_at,
                    in_force AND NOT EXISTS (SELECT 1 FROM file_links WHERE {KEY} AND in_force), 0, 0, 1
             FROM file_patterns
             WHERE (source, target, protocol, port, revision) = (?6, ?7, ?3, ?4, ?5) AND NOT retired"
        );
        for ((key, revision), pattern) in has.iter().filter(|(it, _)| !had.contains_key(it)) {
            let ((source, target, protocol, port), (from, to, ..)) = (fields(key), fields(pattern));
            self.run(&insert, (source, target, protocol, port, revision, from, to))?;
        }
        Ok(())
    }

    fn selected(&self, nodes: &[&NodeId], fleet: &Fleet) -> Result<Selected> {
        let sql = "SELECT source, target, protocol, port, revision FROM file_patterns ORDER BY retired, position, reason DESC";
        let mut selected = Selected::new();
        for (pattern, revision) in self.all(sql, [], |row| Ok((row.pattern(0)?, row.get(4)?)))? {
            let members = nodes.iter().filter(|node| fleet.0.contains_key(node));
            for part in members.flat_map(|node| fleet.narrow(&pattern, &(*node).into())) {
                fleet.expand(&part).for_each(|key| {
                    _ = selected.entry((key, revision)).or_insert_with(|| pattern.clone())
                });
            }
        }
        Ok(selected)
    }
}
