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

#[cfg(test)]
mod tests {
    use smm_lab_postgres::ScratchDatabase;

    use super::*;
    use crate::store::postgres::Pool;
    use crate::store::schema::{self, MIGRATIONS};
    use crate::store::server::Server;

    const LATER: &str = "
        -- It's for both.
        CREATE TABLE notes (name TEXT PRIMARY KEY, body BLOB, at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
        ALTER TABLE notes ADD COLUMN is_read INTEGER /* boolean */ NOT NULL DEFAULT false;
        CREATE INDEX notes_unread ON notes (at) WHERE NOT is_read;
        INSERT INTO notes (name, at) SELECT name || ' TEXT?', value FROM counters;";

    /// Gives the version after a database of this release has been given one more migration.
    fn upgrade(database: &ScratchDatabase, later: &str) -> Result<usize> {
        let pool = Pool::new(Server::parse(&database.url())?);
        let to = |all: &[&str]| pool.write(|it| migrate(it, version(it)?, all));
        to(MIGRATIONS)?;
        database.sql("INSERT INTO counters VALUES ('kept', 9000000000)")?;
        to(&[MIGRATIONS, &[later]].concat())?;
        pool.read(version)
    }

    #[test]
    fn a_later_migration_is_written_once_for_both_databases() -> anyhow::Result<()> {
        let (database, folder) = (ScratchDatabase::create()?, tempfile::tempdir()?);
        schema::open(&folder.path().join("control.db"), &[MIGRATIONS, &[LATER]].concat())?;
        assert_eq!(upgrade(&database, LATER)?, MIGRATIONS.len() + 1);
        let stored = database.sql("SELECT name, at, is_read, pg_collation_for(name) FROM notes")?;
        assert_eq!(stored, "kept TEXT?|9000000000|f|\"C\"");
        Ok(())
    }

    #[test]
    fn a_migration_that_fails_changes_nothing() -> anyhow::Result<()> {
        let database = ScratchDatabase::create()?;
        assert!(upgrade(&database, "DELETE FROM counters; SELECT nothing FROM nowhere").is_err());
        let left = database.sql("SELECT name, version FROM counters, schema_version")?;
        assert_eq!(left, format!("kept|{}", MIGRATIONS.len()));
        Ok(())
    }
}
