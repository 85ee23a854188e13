//! Bringing the schema in PostgreSQL up to date.

use super::dialect;
use super::transaction::Transaction;
use crate::error::{Error, Result};

/// The schema that SQLite has after so many migrations. Those that follow are for both.
const FIRST: (usize, &str) = (14, include_str!("../migrations/postgres-14.sql"));

/// The number of migrations applied. It is 0 for a database that smm has not used.
pub fn version(transaction: &Transaction<'_>) -> Result<usize> {
    match number(transaction, "SELECT to_regclass('schema_version') IS NOT NULL")? {
        0 => Ok(0),
        _ => number(transaction, "SELECT version FROM schema_version"),
    }
}

/// From the version that it has. They take effect together, with the transaction.
pub fn migrate(transaction: &Transaction<'_>, found: usize, migrations: &[&str]) -> Result<()> {
    if found >= migrations.len() {
        return Ok(());
    }
    transaction.lift_time_limit()?;
    if found == 0 {
        if number(
            transaction,
            "SELECT current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')",
        )? == 0
        {
            return Err(Error::store_failed(
                "it cannot hold all text; create it with ENCODING 'UTF8'",
            ));
        }
        transaction.script(FIRST.1)?;
    }
    for sql in &migrations[found.max(FIRST.0)..] {
        transaction.script(&dialect::migration(sql))?;
    }
    transaction.script(&format!("UPDATE schema_version SET version = {}", migrations.len()))
}

fn number(transaction: &Transaction<'_>, sql: &str) -> Result<usize> {
    let mut number = 0;
    transaction.scan(transaction.ask(sql, &[])?, &mut |row| {
        number = row.get(0)?;
        Ok(false)
    })?;
    Ok(number)
}
