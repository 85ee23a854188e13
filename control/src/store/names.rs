//! Renaming a node, and the names that nodes no longer have.

use std::collections::BTreeMap;

use smm_model::NodeId;
use smm_model::access::Paths;
use smm_policy::FormerNames;

use super::database::Db;
use super::row::Columns;
use crate::error::Result;

/// Every column that names a node, with the rows in which it does.
const COLUMNS: [(&str, &str, &str); 8] = [
    ("handouts", "node", "true"),
    ("nodes", "via", "true"),
    ("suspended_keys", "node", "true"),
    ("nodes", "id", "true"),
    ("identities", "name", "is_agent"),
    ("identities", "source", "true"),
    ("suspended_logins", "node", "true"),
    ("former_names", "node", "true"),
];
/// Where a row with the new name may be left over, and gives way: the table, the column, the rest of
/// its key, and the rows that have that key.
const RIVALS: [(&str, &str, &str, &str); 9] = [
    ("handouts", "node", "tag", "true"),
    ("suspended_keys", "node", "kind, name", "true"),
    ("suspended_logins", "node", "enrolment", "true"),
    ("file_links", "source", "target, protocol, port, revision", "true"),
    ("file_links", "target", "source, protocol, port, revision", "true"),
    ("file_patterns", "source", "target, protocol, port, revision", "true"),
    ("file_patterns", "target", "source, protocol, port, revision", "true"),
    (
        "grants",
        "source",
        "target, protocol, port, coalesce(local_group, ''), coalesce(file, '')",
        "removed_at IS NULL",
    ),
    (
        "grants",
        "target",
        "source, protocol, port, coalesce(local_group, ''), coalesce(file, '')",
        "removed_at IS NULL",
    ),
];
const PATHS: [&str; 8] =
    ["disables", "links", "permits", "file_links", "file_patterns", "requests", "grants", "blocks"];

impl Db<'_> {
    /// No node may have the new name, but one that was removed may have had it.
    pub fn rename_node(&self, from: &NodeId, to: &NodeId) -> Result<()> {
        let (names, new) = ((from.as_str(), to.as_str()), [to.as_str()]);
        self.run("DELETE FROM nodes WHERE id = ?1 AND state = 'removed'", new)?;
        self.run("DELETE FROM identities WHERE is_agent AND name = ?1", new)?;
        self.run("DELETE FROM disables WHERE ?1 IN (source, target)", new)?;
        self.run("DELETE FROM permits WHERE ?1 IN (source, target)", new)?;
        self.run("UPDATE links SET effective = false WHERE ?1 IN (source, target)", new)?;
        // A code holds the name, and a Link between the two names would be from a node to itself.
        self.run("DELETE FROM codes WHERE is_agent AND name = ?1", [from.as_str()])?;
        for table in PATHS {
            self.run(
                &format!("DELETE FROM {table} WHERE source IN (?1, ?2) AND target IN (?1, ?2)"),
                names,
            )?;
        }
        for (table, column, rest, rows) in RIVALS {
            let sql = format!(
                "DELETE FROM {table} WHERE {column} = ?2 AND {rows}
                 AND ({rest}) IN (SELECT {rest} FROM {table} WHERE {column} = ?1 AND {rows})"
            );
            self.run(&sql, names)?;
        }
        let ends =
            PATHS.iter().flat_map(|table| ["source", "target"].map(|end| (*table, end, "true")));
        for (table, column, rows) in ends.chain(COLUMNS) {
            self.run(
                &format!("UPDATE {table} SET {column} = ?2 WHERE {column} = ?1 AND {rows}"),
                names,
            )?;
        }
        self.run(
            "UPDATE blocks SET except_from = replace(except_from, json_quote(?1), json_quote(?2))",
            names,
        )?;
        self.run(
            "UPDATE disables SET operands = '--node ' || ?2 WHERE operands = '--node ' || ?1",
            names,
        )?;
        self.run(
            "INSERT INTO former_names VALUES (?, ?, ?)",
            (names.0, names.1, self.now.millis()),
        )?;
        self.note_rename(from, to)?;
        self.follow_in_scopes(from, Some(to))?;
        self.redecide_paths(&Paths::touching(to))
    }

    /// Whether a node has it, or a permit, a grant or the policy file names it.
    pub fn is_name_taken(&self, name: &NodeId) -> Result<bool> {
        let sql = "SELECT 1 FROM permits WHERE (source = ?1 OR target = ?1) AND coalesce(ends_at > ?2, true)
                   UNION ALL SELECT 1 FROM grants WHERE ?1 IN (source, target) AND removed_at IS NULL";
        Ok(name.is_hub()
            || self.node(name)?.is_some()
            || self.one(sql, (name.as_str(), self.now.millis()), |_| Ok(()))?.is_some()
            || self.file_names(name)?)
    }

    /// For an ephemeral node that is gone. Only its events and the audit still know it, and the policy
    /// file if that names it.
    pub(super) fn forget_node(&self, id: &NodeId) -> Result<()> {
        let rows = [
            "links WHERE NOT open AND ?1 IN (source, target)",
            "requests WHERE NOT open AND ?1 IN (source, target)",
            "permits WHERE source = ?1 OR target = ?1",
            // A machine could otherwise shake off a disable by leaving and joining again.
            "blocks WHERE ?1 IN (source, target) AND kind <> 'never' AND (stops <> 'file' OR (SELECT job <> 'null' FROM nodes WHERE id = ?1))",
            "disables WHERE ?1 IN (source, target)",
            "identities WHERE is_agent AND name = ?1",
        ];
        let own = (!self.file_names(id)?).then_some("nodes WHERE id = ?1");
        rows.into_iter()
            .chain(own)
            .try_for_each(|rows| self.run(&format!("DELETE FROM {rows}"), [id.as_str()]))
    }

    /// A name that several nodes have had is left out, as nobody can tell which is meant.
    pub fn former_names(&self) -> Result<FormerNames> {
        let sql = "SELECT id, NULL FROM nodes WHERE state IN ('removing', 'removed')
                   UNION ALL
                   SELECT name, (SELECT id FROM nodes WHERE id = node AND state IN ('reserved', 'active'))
                   FROM (SELECT name, min(node) AS node FROM former_names WHERE name NOT IN (SELECT id FROM nodes)
                         GROUP BY name HAVING count(DISTINCT node) = 1) AS renamed";
        Ok(self.all(sql, [], |row| Ok((row.parsed(0)?, row.optional(1)?)))?.into_iter().collect())
    }

    /// A JSON object of the name itself and those that its node had before, each with its last moment.
    /// For a tag it has that tag's nodes.
    pub(super) fn names_of(&self, name: &str) -> Result<String> {
        let sql = "SELECT name, max(ended_at) FROM former_names WHERE node = ?1 GROUP BY name
                   UNION ALL SELECT id, NULL FROM nodes WHERE instr(tags, json_quote(?2)) > 0 AND ?2 IS NOT NULL";
        let others = self.all(sql, (name, name.strip_prefix("tag:")), |row| row.try_into())?;
        let names = others.into_iter().chain([(name.into(), None)]);
        Ok(serde_json::to_string(&BTreeMap::<String, Option<i64>>::from_iter(names))?)
    }
}
