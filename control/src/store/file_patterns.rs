//! The policy file's paths with a tag or `*`, and the Links that follow from them as nodes change.

use std::collections::{BTreeMap, BTreeSet};

use smm_model::access::{Fleet, Pattern};
use smm_model::{LinkKey, NodeId, Time};
use smm_policy::Policy;

use super::database::Db;
use super::file_links::OTHER_ROW;
use super::journal::Author;
use super::row::{Columns, KEY, fields};
use super::values::params;
use crate::error::Result;

/// A Link in a revision, with the first pattern that selects it, the latest end that any gives it, and
/// whether one that lasts so long is direct.
type Selected = BTreeMap<(LinkKey, u64), (Pattern, Option<Time>, bool)>;

impl Db<'_> {
    /// Of one file or of all, each with its end.
    pub fn patterns_in_force(
        &self,
        file: Option<&NodeId>,
    ) -> Result<BTreeMap<Pattern, Option<Time>>> {
        let sql = "SELECT source, target, protocol, port, ends_at FROM file_patterns
                   WHERE in_force AND file = coalesce(?1, file) AND coalesce(ends_at > ?2, true)";
        let values = (file.map(NodeId::as_str), self.now.millis());
        Ok(self
            .all(sql, values, |row| Ok((row.pattern(0)?, row.optional_time(4)?)))?
            .into_iter()
            .collect())
    }

    pub fn direct_patterns_in_force(&self, file: &NodeId) -> Result<BTreeSet<Pattern>> {
        let sql = "SELECT source, target, protocol, port FROM file_patterns
                   WHERE in_force AND direct AND file = ?1 AND coalesce(ends_at > ?2, true)";
        Ok(self
            .all(sql, (file.as_str(), self.now.millis()), |row| row.pattern(0))?
            .into_iter()
            .collect())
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
        let sql = "INSERT INTO file_patterns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, false, false, ?, ?, ?)";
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
                    adopts,
                    policy.name.as_str(),
                    wanted.until.map(Time::millis),
                    wanted.is_direct()
                ],
            )?;
        }
        let sql = format!(
            "UPDATE file_patterns AS f SET owner = other.owner, created_at = other.created_at
             FROM file_patterns AS other WHERE f.revision = ?1 AND other.in_force AND {OTHER_ROW}"
        );
        self.run(&sql, [revision])
    }

    pub fn adopting_patterns(&self, revision: u64) -> Result<Vec<Pattern>> {
        let sql = "SELECT source, target, protocol, port FROM file_patterns WHERE adopts AND revision = ?1
                   ORDER BY source, target, protocol, port";
        self.all(sql, [revision], |row| row.pattern(0))
    }

    /// It selects no further Link, until an apply names it again.
    pub fn retire_file_pattern(&self, pattern: &Pattern, file: &NodeId) -> Result<()> {
        let (source, target, protocol, port) = fields(pattern);
        let sql = format!(
            "UPDATE file_patterns SET in_force = false, retired = true WHERE {KEY} AND file = ?5"
        );
        self.run(&sql, (source, target, protocol, port, file.as_str()))
    }

    pub fn forget_file_patterns_of(&self, node: &NodeId) -> Result<()> {
        self.run("DELETE FROM file_patterns WHERE ?1 IN (source, target)", [node.as_str()])
    }

    /// The Links that a file would no longer permit, each with that file, if these nodes changed so.
    pub fn unselected_links(
        &self,
        nodes: &[&NodeId],
        before: &Fleet,
        after: &Fleet,
    ) -> Result<BTreeSet<(LinkKey, NodeId)>> {
        let (sql, kept) = (
            format!(
                "SELECT file FROM file_links WHERE {KEY} AND revision = ?5 AND (selected OR named_ends_at <= ?6) AND in_force"
            ),
            self.selected(nodes, after)?,
        );
        let mut lost = BTreeSet::new();
        let is_over =
            |now: &(Pattern, Option<Time>, bool)| now.1.is_some_and(|end| end <= self.now);
        let had = self.selected(nodes, before)?.into_iter();
        for ((key, revision), _) in
            had.filter(|(it, was)| kept.get(it).is_none_or(|now| now != was && is_over(now)))
        {
            let (source, target, protocol, port) = fields(&key);
            lost.extend(
                self.one(
                    &sql,
                    (source, target, protocol, port, revision, self.now.millis()),
                    |row| row.parsed(0),
                )?
                .map(|file| (key, file)),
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
        let restore = format!(
            "UPDATE file_links SET ends_at = named_ends_at, direct = named_direct WHERE {KEY} AND revision = ?5"
        );
        for (key, revision) in had.keys().filter(|it| !has.contains_key(it)) {
            let (source, target, protocol, port) = fields(key);
            self.run(&delete, (&source, &target, &protocol, port, revision))?;
            self.run(&restore, (source, target, protocol, port, revision))?;
        }
        let insert = format!(
            "INSERT INTO file_links
             SELECT ?1, ?2, ?3, ?4, revision, layer, position, reason, owner, apply_reason, created_at,
                    in_force AND NOT EXISTS (SELECT 1 FROM file_links WHERE {KEY} AND in_force AND file = file_patterns.file),
                    false, false, true, file, ends_at, NULL, direct, false
             FROM file_patterns
             WHERE (source, target, protocol, port, revision) = (?6, ?7, ?3, ?4, ?5) AND NOT retired
             ON CONFLICT DO NOTHING"
        );
        // `max` is NULL if either is, and that is no end.
        let set_end = format!(
            "UPDATE file_links SET ends_at = iif(selected, ?6, max(named_ends_at, ?6)),
                 direct = (?7 AND (selected OR ?6 IS NOT DISTINCT FROM max(named_ends_at, ?6)))
                     OR (named_direct AND NOT selected AND named_ends_at IS NOT DISTINCT FROM max(named_ends_at, ?6))
             WHERE {KEY} AND revision = ?5"
        );
        for (place @ (key, revision), (pattern, end, is_direct)) in
            has.iter().filter(|(it, now)| had.get(it) != Some(now))
        {
            let ((source, target, protocol, port), (from, to, ..)) = (fields(key), fields(pattern));
            if !had.contains_key(place) {
                self.run(&insert, (&source, &target, &protocol, port, revision, from, to))?;
            }
            self.run(
                &set_end,
                (source, target, protocol, port, revision, end.map(Time::millis), is_direct),
            )?;
        }
        Ok(())
    }

    fn selected(&self, nodes: &[&NodeId], fleet: &Fleet) -> Result<Selected> {
        let sql = "SELECT source, target, protocol, port, revision, iif(retired, 0, ends_at), direct FROM file_patterns
                   ORDER BY retired, position, reason DESC, source, target, protocol, port, revision";
        let mut selected = Selected::new();
        for (pattern, revision, end, is_direct) in self.all(sql, [], |row| {
            Ok((row.pattern(0)?, row.get(4)?, row.optional_time(5)?, row.get(6)?))
        })? {
            let members = nodes.iter().filter(|node| fleet.0.contains_key(node));
            for part in members.flat_map(|node| fleet.narrow(&pattern, &(*node).into())) {
                fleet.expand(&part).for_each(|key| {
                    let (_, latest, direct) = selected
                        .entry((key, revision))
                        .or_insert_with(|| (pattern.clone(), end, is_direct));
                    if (end.unwrap_or(Time::MAX), is_direct)
                        > (latest.unwrap_or(Time::MAX), *direct)
                    {
                        (*latest, *direct) = (end, is_direct);
                    }
                });
            }
        }
        Ok(selected)
    }
}
