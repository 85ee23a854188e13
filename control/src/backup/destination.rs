//! Where a restore or a move puts a database, and the one step that switches to it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use smm_daemon::file::{self, Draft};

use crate::clock::SystemClock;
use crate::store::{self, LOCATION_FILE, Location, Server, SoleUse, Store};

pub const JOURNALS: [&str; 2] = ["control.db-wal", "control.db-shm"];

/// A database that is ready to take the place of the hub's.
pub enum Destination {
    File(Box<Draft>),
    Postgres { server: Server, source: PathBuf, sole_use: Box<SoleUse> },
}

impl Destination {
    /// For the `control.db` in the folder that `source` gives. It changes nothing that a hub runs on.
    pub fn prepare(
        location: &Location,
        data: &Path,
        source: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Self> {
        if let Location::Postgres(server) = location {
            let sole_use = Box::new(SoleUse::take(server)?);
            return Ok(Self::Postgres { server: server.clone(), source: source()?, sole_use });
        }
        let mut database = File::open(source()?.join(store::FILE))?;
        let draft = file::as_owner_of(data, || {
            let mut draft = file::draft(&data.join(store::FILE), 0o600)?;
            io::copy(&mut database, &mut draft).and_then(|_| draft.sync_all())?;
            Ok(draft)
        });
        draft
            .map(|draft| Self::File(draft.into()))
            .with_context(|| format!("cannot write in {}", data.display()))
    }

    /// The last step says where the database is. Until then, a hub that is moving has its old one.
    pub fn commit(self, data: &Path) -> Result<()> {
        match self {
            Self::File(draft) => file::as_owner_of(data, || {
                JOURNALS.iter().try_for_each(|name| file::remove(&data.join(name)).map(drop))?;
                draft.commit()?;
                file::remove(&data.join(LOCATION_FILE)).map(drop)
            }),
            Self::Postgres { server, source, sole_use: _held } => {
                let clock = Arc::new(SystemClock);
                let (source, target) =
                    (Store::open(&source, clock.clone())?, Store::open_postgres(&server, clock)?);
                source.read(|source| target.write(|db| db.fill_from(source)))?;
                server.write(data)
            }
        }
    }
}
