//! The hub's database, in `control.db` or in PostgreSQL. Its commits are on disk before they return.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use rusqlite::TransactionBehavior;
use smm_model::NodeId;
use tokio::sync::watch;

use super::database::{self, Database, Db};
use super::hosted::Hosted;
use super::location::Location;
use super::schema::{self, Unfit};
use super::server::Server;
use super::witness::Witness;
use crate::clock::{Clock, Reading};
use crate::error::{Error, Result};
use crate::lock::lock;

pub const FILE: &str = "control.db";

pub struct Store {
    place: Place,
    /// `None` for a copy, which no hub runs on, and on a standby.
    witness: Option<Arc<Witness>>,
    events: watch::Sender<()>,
    news: Mutex<BTreeMap<String, watch::Sender<()>>>,
}

enum Place {
    File(Box<Database>),
    Postgres(Box<Hosted>),
}

impl Store {
    /// Creates or migrates a `control.db` that no hub runs on. One from a newer release is refused untouched.
    pub fn open(folder: &Path, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let open = |path: &Path| schema::open(path, schema::MIGRATIONS);
        let store =
            Self::new(Place::File(Database::new(folder.join(FILE), clock, open).into()), None);
        store.open_again().map(|()| store)
    }

    /// As [`Self::open`], in PostgreSQL.
    pub fn open_postgres(server: &Server, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let store = Self::new(Place::Postgres(Hosted::new(server, clock).into()), None);
        store.open_again().map(|()| store)
    }

    /// For a standby. It migrates nothing and keeps to its own clock, and every write fails. It
    /// connects at its first read, and a read fails unless the schema is just this release's.
    pub fn read_only(location: &Location, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let server = location.server().context("a standby needs the database in PostgreSQL")?;
        Ok(Self::new(Place::Postgres(Hosted::read_only(server, clock).into()), None))
    }

    /// The hub's own. It fails only for a database that is [`Unfit`]: the off switch must work with
    /// one that is locked, damaged, out of room or out of reach, and [`Self::open_again`] may succeed later.
    pub fn of_hub(folder: &Path, witness: Witness, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let store = Self::unopened(folder, witness, clock)?;
        store.open_unless_unfit().map(|()| store)
    }

    /// As [`Self::of_hub`], for a hub that may be a standby. Every transaction fails until it is opened.
    pub fn unopened(
        folder: &Path,
        witness: Witness,
        clock: Arc<dyn Clock>,
    ) -> anyhow::Result<Self> {
        let witness = Arc::new(witness);
        let place = match Location::read(folder)? {
            Location::File => Place::File(hubs_file(folder, witness.clone(), clock).into()),
            Location::Postgres(server) => Place::Postgres(Hosted::new(&server, clock).into()),
        };
        Ok(Self::new(place, Some(witness)))
    }

    pub fn open_unless_unfit(&self) -> anyhow::Result<()> {
        self.open_again().or_else(|error| if error.is::<Unfit>() { Err(error) } else { Ok(()) })
    }

    /// From now on, a write fails if another hub has begun a later epoch. Call it before opening.
    pub fn hold_epoch(&self, epoch: u64) {
        if let Place::Postgres(hosted) = &self.place {
            *lock(&hosted.epoch) = Some(epoch);
        }
    }

    /// For a hub that takes over, before it opens the store. The deadlines are on this clock.
    pub fn follow_clock(&self, former: Reading) {
        if let Place::Postgres(hosted) = &self.place {
            *lock(&hosted.former_clock) = Some(former);
        }
    }

    /// The newest audit record that a caller may have heard of.
    pub fn acknowledged(&self) -> u64 {
        self.witness.as_ref().map_or(0, |witness| witness.acknowledged())
    }

    /// For one that a caller of another hub may have heard of.
    pub fn raise_acknowledged(&self, record: u64) {
        let behind = self.witness.as_ref().filter(|witness| witness.acknowledged() < record);
        behind.inspect(|witness| witness.note(record, None));
    }

    fn new(place: Place, witness: Option<Arc<Witness>>) -> Self {
        Self { place, witness, events: watch::Sender::new(()), news: Mutex::default() }
    }

    pub fn open_again(&self) -> anyhow::Result<()> {
        match &self.place {
            Place::File(file) => file.open(),
            Place::Postgres(hosted) => hosted.open(self.witness.as_deref()),
        }
    }

    /// See [`Database::settle`].
    pub fn settle(&self) -> Result<()> {
        self.file().map_or(Ok(()), Database::settle)
    }

    pub fn clock(&self) -> &dyn Clock {
        match &self.place {
            Place::File(file) => &*file.clock,
            Place::Postgres(hosted) => &*hosted.clock,
        }
    }

    /// For a caller that cannot wait the seconds that it takes to be sure that a server is gone.
    pub fn require_answer_within(&self, patience: Duration) -> Result<()> {
        match &self.place {
            Place::File(_) => Ok(()),
            Place::Postgres(hosted) => hosted.require_answer_within(patience),
        }
    }

    /// How often it has waited for PostgreSQL so far.
    pub fn round_trips(&self) -> u64 {
        match &self.place {
            Place::File(_) => 0,
            Place::Postgres(hosted) => hosted.round_trips(),
        }
    }

    /// All of `work` is stored, or none of it.
    pub fn write<T>(&self, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let path = self.file().map(|file| file.path.as_path());
        let watched = |db: &mut Db<'_>| {
            if let Some(witness) = &self.witness {
                path.map_or(Ok(()), |it| witness.require_same_file(it))
                    .map_err(Error::store_failed)?;
                witness.require_reached(witness.acknowledged(), db)?;
                db.move_deadlines_with_clock()?;
            }
            Ok((work(db)?, db.take_mentioned()?, db.newest_record()?))
        };
        let (value, mentioned, newest) = match &self.place {
            Place::File(file) => file.write(watched),
            Place::Postgres(hosted) => hosted.write(watched),
        }?;
        self.witness.as_ref().inspect(|witness| witness.note(newest, path));
        if !mentioned.is_empty() {
            self.events.send_replace(());
            let news = lock(&self.news);
            mentioned
                .iter()
                .filter_map(|name| news.get(name))
                .for_each(|node| node.send_replace(()));
        }
        Ok(value)
    }

    /// Sees one moment's data, and delays no writer.
    pub fn read<T>(&self, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let witness = self.witness.as_ref().map(|witness| (witness, witness.acknowledged()));
        let watched = |db: &mut Db<'_>| {
            if let Some((witness, acknowledged)) = witness {
                witness.require_reached(acknowledged, db)?;
                db.keep_to_stored_clock()?;
            }
            work(db)
        };
        match &self.place {
            Place::File(file) => file.read(watched),
            Place::Postgres(hosted) => hosted.read(watched),
        }
    }

    /// Changes whenever an event is committed.
    pub fn events(&self) -> watch::Receiver<()> {
        self.events.subscribe()
    }

    /// Has every event stream check its caller again.
    pub fn wake_streams(&self) {
        self.events.send_replace(());
    }

    /// Changes whenever an event that mentions this node is committed.
    pub fn news_of(&self, node: &NodeId) -> watch::Receiver<()> {
        lock(&self.news).entry(node.to_string()).or_default().subscribe()
    }

    /// Forgets the nodes whose views nobody waits for.
    pub fn tidy_news(&self) {
        lock(&self.news).retain(|_, news| !news.is_closed());
    }

    /// Has the node's view looked at again, for news that is not in the database.
    pub fn wake(&self, node: &NodeId) {
        lock(&self.news).get(node.as_str()).inspect(|news| news.send_replace(()));
    }

    fn file(&self) -> Option<&Database> {
        match &self.place {
            Place::File(file) => Some(file),
            Place::Postgres(_) => None,
        }
    }
}

fn hubs_file(folder: &Path, witness: Arc<Witness>, clock: Arc<dyn Clock>) -> Database {
    Database::new(folder.join(FILE), clock.clone(), move |path: &Path| {
        witness.require_current(path)?;
        let mut writer = schema::open(path, schema::MIGRATIONS)?;
        let (behavior, boot) = (TransactionBehavior::Deferred, witness.boot());
        let newest = database::transact(&mut writer, &*clock, behavior, |db| {
            db.end_deadlines_if_time_is_lost(boot).and_then(|()| db.newest_record())
        })?;
        // If this fails, the next start takes itself for a reboot, which errs on the safe side.
        let _ = database::transact(&mut writer, &*clock, behavior, |db| db.note_boot(boot));
        witness.note(newest, Some(path));
        Ok(writer)
    })
}
