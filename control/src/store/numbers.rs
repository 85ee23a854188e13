//! The numbers of audit records, events and orders. They have no gaps, roll back with their
//! transaction, and are never given again, even when their rows are deleted.

use super::database::{Db, Engine};
use crate::error::Result;

pub(super) const LAST_IN_SQLITE: &str =
    "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?1";

impl Db<'_> {
    /// The highest that a row of `audit`, `events` or `orders` has had.
    pub(super) fn last_number(&self, table: &str) -> Result<u64> {
        let sql = match self.engine {
            Engine::Sqlite(_) => LAST_IN_SQLITE,
            Engine::Postgres(_) => "SELECT last_number(?1)",
        };
        Ok(self.one(sql, [table], |row| row.get(0))?.unwrap_or(0))
    }

    /// No later row of that table gets this number or a lower one.
    pub(super) fn number_after(&self, table: &str, number: u64) -> Result<()> {
        let number = number.max(self.last_number(table)?);
        let spent = match self.engine {
            Engine::Sqlite(_) => "sqlite_sequence",
            Engine::Postgres(_) => "spent_numbers",
        };
        self.run(&format!("DELETE FROM {spent} WHERE name = ?1"), [table])?;
        self.run(&format!("INSERT INTO {spent} VALUES (?1, ?2)"), (table, number))
    }
}
