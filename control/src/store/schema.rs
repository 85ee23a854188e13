//! Opening a database, and bringing its schema up to date.

use std::fs::OpenOptions;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, lchown};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use rusqlite_migration::{M, Migrations};

/// A released migration never changes; the schema's version is the number applied.
/// PostgreSQL runs those after the 14th too, as `postgres::dialect::migration` words them.
pub const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1-links.sql"),
    include_str!("migrations/2-identities.sql"),
    include_str!("migrations/3-requests.sql"),
    include_str!("migrations/4-policy-file.sql"),
    include_str!("migrations/5-orders.sql"),
    include_str!("migrations/6-permits.sql"),
    include_str!("migrations/7-fleets.sql"),
    include_str!("migrations/8-rights.sql"),
    include_str!("migrations/9-policy-files.sql"),
    include_str!("migrations/10-logins.sql"),
    include_str!("migrations/11-notifications.sql"),
    include_str!("migrations/12-access-history.sql"),
    include_str!("migrations/13-direct-permits.sql"),
    include_str!("migrations/14-direct-lanes.sql"),
];

/// How long another program's lock is waited for.
const BUSY: Duration = Duration::from_secs(1);

/// A database that control must not run on, however long it waits.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(pub String);

pub fn open(path: &Path, migrations: &[&'static str]) -> Result<Connection> {
    try_open(path, migrations).with_context(|| format!("cannot open {}", path.display()))
}

/// For records that no Link depends on. A damaged file is set aside.
pub fn open_expendable(path: &Path, migrations: &[&'static str]) -> Result<Connection> {
    let writer = open(path, migrations).or_else(|error| {
        let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        if !matches!(code, Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)) {
            return Err(error);
        }
        let aside = path.with_extension("db.damaged");
        tracing::warn!("{error:#}; it is set aside as {}", aside.display());
        std::fs::rename(path, aside)?;
        smm_daemon::file::remove(&path.with_extension("db-wal"))?;
        open(path, migrations)
    })?;
    // A power cut may lose the last records, which is cheaper than a disk flush for each.
    writer.pragma_update(None, "synchronous", "NORMAL")?;
    Ok(writer)
}

pub fn require_known(found: usize, known: usize) -> Result<()> {
    ensure!(
        found <= known,
        Unfit(format!(
            "it is from a newer smm (schema {found}, and this one knows {known}); upgrade smm-control"
        ))
    );
    Ok(())
}

pub fn reader(path: &Path) -> rusqlite::Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// Sees the main file alone, without the commits that are still in its log.
pub fn reader_without_log(path: &Path) -> rusqlite::Result<Connection> {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    let escaped: String = bytes.map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)
}

/// The number of migrations applied.
pub fn version(connection: &Connection) -> rusqlite::Result<usize> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// A new database that needs no file but its own, and so can be filled with fewer rights.
pub fn blank(path: &Path) -> Result<Connection> {
    create(path)?;
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.pragma_update(None, "journal_mode", "OFF")?;
    Ok(connection)
}

/// For a new file, so that one run as root does not lock the service's user out.
pub fn give_to_folder_owner(path: &Path) -> Result<()> {
    if nix::unistd::Uid::effective().is_root() {
        let folder = path.parent().context("it has no folder")?.metadata()?;
        lchown(path, Some(folder.uid()), Some(folder.gid()))?;
    }
    Ok(())
}

fn try_open(path: &Path, migrations: &[&'static str]) -> Result<Connection> {
    create(path)?;
    let (found, known) = (version(&reader(path)?)?, migrations.len());
    require_known(found, known)?;
    let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "foreign_keys", true)?;
    if (1..known).contains(&found) {
        let copy = path.with_extension(format!("db.schema-{found}"));
        create(&copy)?;
        connection
            .backup("main", &copy, None::<fn(_)>)
            .context("cannot copy it before migrating")?;
    }
    if found < known {
        Migrations::from_iter(migrations.iter().map(|sql| M::up(sql)))
            .to_latest(&mut connection)?;
    }
    Ok(connection)
}

fn connect(path: &Path, access: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY)?;
    connection.set_prepared_statement_cache_capacity(128);
    // Otherwise SQLite plans a statement anew whenever a parameter changes.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // In KiB. There are ten connections, and the kernel caches the file already.
    connection.pragma_update(None, "cache_size", -256)?;
    Ok(connection)
}

fn create(path: &Path) -> Result<()> {
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Ok(_) => give_to_folder_owner(path),
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error.into()),
        Err(_) if path.is_symlink() => bail!("it is a symbolic link"),
        Err(_) => Ok(()),
    }
}
