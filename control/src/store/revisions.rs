//! The policy file's revisions.

use smm_api::Revision;
use smm_model::NodeId;
use smm_policy::Policy;

use super::database::Db;
use super::journal::Author;
use super::row::{ALL, Columns};
use super::values::{self, Row};
use crate::error::{Error, Kind, Result};

/// The name of the file that the revision `?1` is of.
/// By the index, as the row has its name behind the whole file.
pub(super) const FILE_OF: &str =
    "(SELECT name FROM revisions INDEXED BY revisions_name WHERE number = ?1)";
/// Of each file.
const REVISIONS_KEPT: u64 = 200;
const REVISION: &str =
    "SELECT number, applied_by, applied_at, opened, adopted, closed, reason, name";
const MAX_FILES: usize = 100;

impl Db<'_> {
    /// 0 before the first.
    pub fn newest_revision(&self, file: &NodeId) -> Result<u64> {
        let sql = "SELECT coalesce(max(number), 0) FROM revisions WHERE name = ?1";
        Ok(self.one(sql, [file.as_str()], |row| row.get(0))?.unwrap_or(0))
    }

    /// Of the same file; 0 if there is none.
    pub fn revision_before(&self, number: u64) -> Result<u64> {
        let sql = format!(
            "SELECT coalesce(max(number), 0) FROM revisions WHERE name = {FILE_OF} AND number < ?1"
        );
        Ok(self.one(&sql, [number], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn file_of(&self, number: u64) -> Result<NodeId> {
        Ok(self.revision(number)?.name.parse()?)
    }

    pub fn revisions(&self) -> Result<Vec<Revision>> {
        self.all(&format!("{REVISION}, NULL FROM revisions ORDER BY number DESC"), [], revision)
    }

    pub fn revision(&self, number: u64) -> Result<Revision> {
        let sql = format!("{REVISION}, file FROM revisions WHERE number = ?1");
        self.one(&sql, [i64::try_from(number).unwrap_or(0)], revision)?.ok_or_else(|| {
            Error::new(Kind::UnknownRevision, format!("there is no revision {number}"))
                .hint("`smm policy history` lists those that are kept")
        })
    }

    /// Whether any file has this name, or the one that an order under way could go back to.
    pub fn file_names(&self, name: &NodeId) -> Result<bool> {
        let under_way = self.open_orders()?.into_iter().filter_map(|order| order.revision);
        let former =
            under_way.map(|number| self.revision_before(number)).collect::<Result<Vec<_>>>()?;
        let sql = "SELECT file FROM revisions WHERE number IN (SELECT max(number) FROM revisions GROUP BY name UNION SELECT CAST(value AS BIGINT) FROM json_each(?1))
                   AND instr(lower(file), ?2) > 0";
        let files: Vec<String> =
            self.all(sql, (serde_json::to_string(&former)?, name.as_str()), |row| row.get(0))?;
        Ok(files
            .iter()
            .any(|file| Policy::read(file).map_or(true, |it| it.every_name.contains(name))))
    }

    /// The one that has been empty for longest, with its revisions. False if none is empty.
    fn forget_an_empty_file(&self, but: &NodeId) -> Result<bool> {
        let sql = "DELETE FROM revisions WHERE name = (
                       SELECT name FROM revisions WHERE name <> ?1 AND name NOT IN (
                           SELECT file FROM file_links UNION SELECT file FROM file_patterns
                           UNION SELECT file FROM blocks WHERE file IS NOT NULL
                           UNION SELECT file FROM grants WHERE file IS NOT NULL AND removed_at IS NULL)
                       GROUP BY name ORDER BY max(number) LIMIT 1)";
        Ok(self.count_changed(sql, [but.as_str()])? > 0)
    }

    pub fn add_revision(
        &self,
        [opened, adopted, closed]: [usize; 3],
        name: &NodeId,
        file: &str,
        Author { actor, reason, .. }: &Author,
    ) -> Result<u64> {
        let sql =
            "SELECT coalesce(max(number), 0) + 1, count(DISTINCT nullif(name, ?1)) FROM revisions";
        let (number, others): (u64, usize) =
            self.one(sql, [name.as_str()], |row| row.try_into())?.unwrap_or((1, 0));
        if others >= MAX_FILES && !self.forget_an_empty_file(name)? {
            return Err(Error::invalid(format!("a hub holds at most {MAX_FILES} policy files"))
                .hint("`smm policy history` shows their names; one that is empty makes room"));
        }
        let row = (
            number,
            actor,
            self.now.millis(),
            opened,
            adopted,
            closed,
            reason,
            file,
            name.as_str(),
        );
        self.run("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        let sql = "DELETE FROM revisions WHERE number IN (SELECT number FROM revisions WHERE name = ?1 ORDER BY number DESC LIMIT ?3 OFFSET ?2)";
        self.run(sql, (name.as_str(), REVISIONS_KEPT, ALL))?;
        Ok(number)
    }
}

fn revision(row: &Row<'_>) -> values::Result<Revision> {
    Ok(Revision {
        number: row.get(0)?,
        applied_by: row.get(1)?,
        applied_at: row.time(2)?,
        opened: row.get(3)?,
        adopted: row.get(4)?,
        closed: row.get(5)?,
        reason: row.get(6)?,
        name: row.get(7)?,
        file: row.get(8)?,
    })
}
