//! The policy file's revisions and Links.

use std::collections::BTreeMap;

use rusqlite::{Row, params};
use smm_api::Revision;
use smm_model::{LinkKey, NodeId};
use smm_policy::Policy;

use super::Db;
use super::policies::{KEY, fields};
use super::row::Columns;
use crate::error::{Error, Result};

const REVISIONS_KEPT: u64 = 200;
const REVISION: &str = "SELECT number, applied_by, applied_at, opened, adopted, closed, reason";
const FILE_LINK: &str = "SELECT source, target, protocol, port, layer, position, reason, wanted, held_by, unchecked FROM file_links";

#[derive(Clone, Debug, Default)]
pub struct FileLink {
    pub layer: String,
    pub position: usize,
    pub reason: String,
    pub wanted: bool,
    pub held_by: Option<String>,
    pub unchecked: bool,
}

impl Db<'_> {
    /// 0 before the first.
    pub fn newest_revision(&self) -> Result<u64> {
        let sql = "SELECT coalesce(max(number), 0) FROM revisions";
        Ok(self.one(sql, [], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn revisions(&self) -> Result<Vec<Revision>> {
        self.all(&format!("{REVISION}, NULL FROM revisions ORDER BY number DESC"), [], revision)
    }

    pub fn revision(&self, number: u64) -> Result<Revision> {
        let sql = format!("{REVISION}, file FROM revisions WHERE number = ?1");
        self.one(&sql, [i64::try_from(number).unwrap_or(0)], revision)?.ok_or_else(|| {
            Error::not_found("unknown-revision", format!("there is no revision {number}"))
                .hint("`smm policy history` lists those that are kept")
        })
    }

    pub fn add_revision(
        &self,
        [opened, adopted, closed]: [usize; 3],
        file: &str,
        actor: &str,
        reason: &str,
    ) -> Result<u64> {
        let number = self.newest_revision()? + 1;
        let row = (number, actor, self.now.millis(), opened, adopted, closed, reason, file);
        self.run("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        self.run("DELETE FROM revisions WHERE number + ?1 <= ?2", (REVISIONS_KEPT, number))?;
        Ok(number)
    }

    /// Those at either end of a node, or all.
    pub fn file_links(&self, node: Option<&NodeId>) -> Result<BTreeMap<LinkKey, FileLink>> {
        let sql = format!("{FILE_LINK} WHERE ?1 IS NULL OR ?1 IN (source, target)");
        Ok(self.all(&sql, [node.map(NodeId::as_str)], file_link)?.into_iter().collect())
    }

    pub fn file_link(&self, key: &LinkKey) -> Result<Option<FileLink>> {
        Ok(self.one(&format!("{FILE_LINK} WHERE {KEY}"), fields(key), file_link)?.map(|row| row.1))
    }

    /// The Links that were wanted before keep their rows, until [`Self::forget_unwanted`].
    pub fn want(&self, policy: &Policy) -> Result<()> {
        self.run("UPDATE file_links SET was_wanted = wanted, wanted = 0", [])?;
        let sql = "INSERT INTO file_links VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 1, NULL, 0, 0)
                   ON CONFLICT DO UPDATE SET layer = ?5, position = ?6, reason = ?7, wanted = 1";
        policy.links.iter().try_for_each(|(key, wanted)| {
            let ((source, target, protocol, port), layer) =
                (fields(key), &policy.layers[wanted.layer]);
            let row =
                params![source, target, protocol, port, layer.name, wanted.layer, wanted.reason];
            self.run(sql, row).map(drop)
        })
    }

    pub fn want_as_before(&self) -> Result<()> {
        self.run("UPDATE file_links SET wanted = was_wanted", []).map(drop)
    }

    /// But not one that an order which ended early has left open.
    pub fn forget_unwanted(&self) -> Result<()> {
        let sql = "DELETE FROM file_links AS f WHERE NOT wanted AND held_by IS NULL AND NOT EXISTS (
                       SELECT 1 FROM policies p WHERE effective AND desired = 'Active' AND manager = 'file'
                           AND (p.source, p.target, p.protocol, p.port) = (f.source, f.target, f.protocol, f.port))";
        self.run(sql, []).map(drop)
    }

    /// A hold outlives its node.
    pub fn forget_file_links(&self, node: &NodeId) -> Result<()> {
        self.run(
            "DELETE FROM file_links WHERE ?1 IN (source, target) AND held_by IS NULL",
            [node.as_str()],
        )
        .map(drop)
    }

    pub fn set_unchecked(&self, key: &LinkKey, unchecked: bool) -> Result<()> {
        let (source, target, protocol, port) = fields(key);
        let sql = format!("UPDATE file_links SET unchecked = ?5 WHERE {KEY}");
        self.run(&sql, (source, target, protocol, port, unchecked)).map(drop)
    }

    pub fn set_hold(&self, key: &LinkKey, actor: Option<&str>) -> Result<()> {
        let (source, target, protocol, port) = fields(key);
        let sql = format!("UPDATE file_links SET held_by = ?5 WHERE {KEY}");
        self.run(&sql, (source, target, protocol, port, actor)).map(drop)
    }
}

fn revision(row: &Row<'_>) -> rusqlite::Result<Revision> {
    Ok(Revision {
        number: row.get(0)?,
        applied_by: row.get(1)?,
        applied_at: row.time(2)?,
        opened: row.get(3)?,
        adopted: row.get(4)?,
        closed: row.get(5)?,
        reason: row.get(6)?,
        file: row.get(7)?,
    })
}

fn file_link(row: &Row<'_>) -> rusqlite::Result<(LinkKey, FileLink)> {
    let key = row.link_key(0)?;
    let link = FileLink {
        layer: row.get(4)?,
        position: row.get(5)?,
        reason: row.get(6)?,
        wanted: row.get(7)?,
        held_by: row.get(8)?,
        unchecked: row.get(9)?,
    };
    Ok((key, link))
}
