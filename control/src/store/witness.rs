//! Notices a database that has gone back: removed, emptied, or replaced by an older copy.
//!
//! Every change that is acknowledged writes an audit record, so the newest record's number says how
//! far the database has come. It is kept in root's mesh folder, out of reach of whatever befalls
//! control's own.

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use smm_daemon::file;
use smm_daemon::service::FailureLog;
use smm_model::mesh::files;

use super::database::Db;
use super::numbers::LAST_IN_SQLITE;
use super::schema::{self, Unfit};
use crate::error::Error;
use crate::lock::lock;

const WAY_OUT: &str =
    "put the right file back, or run `sudo smm-control restore FILE` with a backup";

pub struct Witness {
    path: PathBuf,
    /// The mesh has nodes, so there was a database, whatever the file says.
    has_nodes: bool,
    acknowledged: AtomicU64,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The newest record in the database's main file. A newer log laid over an older file would
    /// hide that it is older.
    in_main_file: u64,
    /// The main file's inode and time of change when that was read.
    main_file: Option<(u64, SystemTime)>,
    written: [u64; 2],
    failures: FailureLog,
}

impl Witness {
    pub fn read(mesh_folder: &Path) -> Result<Self> {
        let path = mesh_folder.join(files::ACKNOWLEDGED);
        let text = file::read(&path)?.unwrap_or_default();
        let mut numbers = text.split_whitespace().map(str::parse::<u64>);
        let mut next = || numbers.next().unwrap_or(Ok(0));
        let written = next().and_then(|first| Ok([first, next()?])).with_context(|| {
            format!("{} is damaged; if the database is the newest, empty it", path.display())
        })?;
        let nodes = file::read(&mesh_folder.join(files::NODES))?.unwrap_or_default();
        Ok(Self {
            path,
            has_nodes: !nodes.trim().is_empty(),
            acknowledged: written[0].into(),
            seen: Mutex::new(Seen { in_main_file: written[1], written, ..Seen::default() }),
        })
    }

    /// A number for this boot of the machine, as `smm-firewall` has noted it.
    pub(super) fn boot(&self) -> Option<u64> {
        let noted = file::read(&self.path.with_file_name(files::BOOT_ID)).ok()??;
        Some(uuid::Uuid::try_parse(noted.trim()).ok()?.as_u64_pair().0 >> 1)
    }

    /// The number of the newest audit record that a caller may have heard of.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(Ordering::SeqCst)
    }

    /// Fails with [`Unfit`] if the database has gone back, and changes nothing in it.
    pub fn require_current(&self, database: &Path) -> Result<()> {
        if self.is_of_new_hub() {
            return Ok(());
        }
        let unfit = |how: &str| unfit(&database.display(), how);
        ensure!(database.try_exists()?, unfit("is missing"));
        ensure!(database.metadata()?.len() > 0, unfit("is empty"));
        let is_older =
            newest_in_main_file(database).is_some_and(|it| it < lock(&self.seen).in_main_file);
        ensure!(!is_older, unfit("is an older copy"));
        let read = || {
            let reader = schema::reader(database)?;
            let is_blank = schema::version(&reader)? == 0;
            (!is_blank).then(|| newest(&reader)).transpose()
        };
        let newest = read().with_context(|| format!("cannot read {}", database.display()))?;

        self.require_record(&database.display(), newest)
    }

    /// As [`Self::require_current`], given the database's newest record, or `None` if it has no tables.
    pub fn require_record(&self, database: &dyn Display, newest: Option<u64>) -> Result<()> {
        let acknowledged = self.acknowledged();
        match newest {
            None if !self.is_of_new_hub() => Err(unfit(database, "is empty").into()),
            Some(newest) if newest < acknowledged => {
                Err(unfit(database, &older(newest, acknowledged)).into())
            }
            _ => Ok(()),
        }
    }

    fn is_of_new_hub(&self) -> bool {
        self.acknowledged() == 0 && !self.has_nodes
    }

    /// For a database that is swapped while control runs. Read `acknowledged` before `db` begins.
    pub(super) fn require_reached(
        &self,
        acknowledged: u64,
        db: &Db<'_>,
    ) -> crate::error::Result<()> {
        match db.newest_record()? {
            newest if newest >= acknowledged => Ok(()),
            newest => {
                Err(Error::store_failed(format!("it {}", older(newest, acknowledged)))
                    .hint(WAY_OUT))
            }
        }
    }

    /// SQLite would go on writing to a file that has lost its name.
    pub(super) fn require_same_file(&self, database: &Path) -> Result<()> {
        let (was, is) = (lock(&self.seen).main_file, identity(database));
        let is_same = was.is_none_or(|(inode, _)| is.is_some_and(|is| is.0 == inode));
        ensure!(is_same, "{} was removed or replaced; {WAY_OUT}", database.display());
        Ok(())
    }

    /// Call it once the record is on disk, and before the caller is told. PostgreSQL has no file.
    pub fn note(&self, newest: u64, database: Option<&Path>) {
        let mut seen = lock(&self.seen);
        self.acknowledged.fetch_max(newest, Ordering::SeqCst);
        let main_file = database.and_then(identity);
        let is_same = |was: (u64, SystemTime)| main_file.is_some_and(|is| is.0 == was.0);
        if main_file != seen.main_file && seen.main_file.is_none_or(is_same) {
            seen.main_file = main_file;
            seen.in_main_file =
                database.and_then(newest_in_main_file).unwrap_or(0).min(self.acknowledged());
        }
        let numbers = [self.acknowledged(), seen.in_main_file];
        if numbers != seen.written {
            let written = self.write(numbers);
            if seen.failures.note("note how far the database has come", written).is_some() {
                seen.written = numbers;
            }
        }
    }

    /// In place and within one sector, so that it needs no room and a power cut cannot tear it.
    fn write(&self, [acknowledged, in_main_file]: [u64; 2]) -> Result<()> {
        let line = format!("{acknowledged:020} {in_main_file:020}\n");
        let file = File::options().write(true).open(&self.path);
        file.and_then(|file| file.write_all_at(line.as_bytes(), 0).and_then(|()| file.sync_data()))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl Db<'_> {
    /// The highest number that an audit record has had.
    pub fn newest_record(&self) -> crate::error::Result<u64> {
        self.last_number("audit")
    }
}

fn unfit(database: &dyn Display, how: &str) -> Unfit {
    Unfit(format!(
        "{database} {how}. Control opens nothing from it, and leaves the kernel as it is; {WAY_OUT}"
    ))
}

pub(super) fn older(newest: u64, acknowledged: u64) -> String {
    format!(
        "is an older copy: its audit ends at record {newest}, but {acknowledged} was acknowledged"
    )
}

fn newest(connection: &Connection) -> rusqlite::Result<u64> {
    connection.query_row(LAST_IN_SQLITE, ["audit"], |row| row.get(0))
}

/// `None` where the file makes no sense without its log.
fn newest_in_main_file(database: &Path) -> Option<u64> {
    schema::reader_without_log(database).and_then(|reader| newest(&reader)).ok()
}

fn identity(database: &Path) -> Option<(u64, SystemTime)> {
    let file = database.metadata().ok()?;
    Some((file.ino(), file.modified().ok()?))
}
