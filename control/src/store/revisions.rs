//! The policy file's revisions.

use rusqlite::Row;
use smm_api::Revision;
use smm_model::NodeId;
use smm_policy::Policy;

use super::database::Db;
use super::journal::Author;
use super::row::Columns;
use crate::error::{Error, Kind, Result};

const REVISIONS_KEPT: u64 = 200;
const REVISION: &str = "SELECT number, applied_by, applied_at, opened, adopted, closed, reason";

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
            Error::new(Kind::UnknownRevision, format!("there is no revision {number}"))
                .hint("`smm policy history` lists those that are kept")
        })
    }

    /// Whether the newest file has this name, or the one that an order under way could go back to.
    pub fn file_names(&self, name: &NodeId) -> Result<bool> {
        let oldest =
            self.newest_revision()?.saturating_sub(self.apply_under_way()?.is_some().into());
        let sql = "SELECT file FROM revisions WHERE number >= ?1 AND instr(lower(file), ?2)";
        let files: Vec<String> = self.all(sql, (oldest, name.as_str()), |row| row.get(0))?;
        Ok(files
            .iter()
            .any(|file| Policy::read(file).map_or(true, |it| it.every_name.contains(name))))
    }

    pub fn add_revision(
        &self,
        [opened, adopted, closed]: [usize; 3],
        file: &str,
        Author { actor, reason, .. }: &Author,
    ) -> Result<u64> {
        let number = self.newest_revision()? + 1;
        let row = (number, actor, self.now.millis(), opened, adopted, closed, reason, file);
        self.run("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        self.run("DELETE FROM revisions WHERE number + ?1 <= ?2", (REVISIONS_KEPT, number))?;
        Ok(number)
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
