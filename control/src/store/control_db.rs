//! `control.db`, whose commits are on disk before they return.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rusqlite::TransactionBehavior;
use smm_model::NodeId;
use tokio::sync::watch;

use super::database::{self, Database, Db};
use super::schema::{self, Unfit};
use super::witness::Witness;
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::lock::lock;

pub const FILE: &str = "control.db";

pub struct Store {
    database: Database,
    /// `None` for a copy, which no hub runs on.
    witness: Option<Arc<Witness>>,
    events: watch::Sender<()>,
    news: Mutex<BTreeMap<String, watch::Sender<()>>>,
}

impl Store {
    /// Creates or migrates a database that no hub runs on. One from a newer release is refused untouched.
    pub fn open(folder: &Path, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let open = |path: &Path| schema::open(path, schema::MIGRATIONS);
        let store = Self::new(Database::new(folder.join(FILE), clock, open), None);
        store.database.open().map(|()| store)
    }

    /// The hub's own. It fails only for a database that is [`Unfit`]: the off switch must work with
    /// one that is locked, damaged or out of room, and [`Self::open_again`] may succeed later.
    pub fn of_hub(folder: &Path, witness: Witness, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let witness = Arc::new(witness);
        let (own_witness, own_clock) = (witness.clone(), clock.clone());
        let open = move |path: &Path| {
            own_witness.require_current(path)?;
            let mut writer = schema::open(path, schema::MIGRATIONS)?;
            let (behavior, boot) = (TransactionBehavior::Deferred, own_witness.boot());
            let newest = database::transact(&mut writer, &*own_clock, behavior, |db| {
                db.end_deadlines_if_time_is_lost(boot).and_then(|()| db.newest_record())
            })?;
            // If this fails, the next start takes itself for a reboot, which errs on the safe side.
            let _ = database::transact(&mut writer, &*own_clock, behavior, |db| db.note_boot(boot));
            own_witness.note(newest, path);
            Ok(writer)
        };
        let store = Self::new(Database::new(folder.join(FILE), clock, open), Some(witness));
        match store.database.open() {
            Err(error) if error.is::<Unfit>() => Err(error),
            _ => Ok(store),
        }
    }

    fn new(database: Database, witness: Option<Arc<Witness>>) -> Self {
        Self { database, witness, events: watch::Sender::new(()), news: Mutex::default() }
    }

    pub fn open_again(&self) -> anyhow::Result<()> {
        self.database.open()
    }

    /// See [`Database::settle`].
    pub fn settle(&self) -> Result<()> {
        self.database.settle()
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.database.clock
    }

    /// All of `work` is stored, or none of it.
    pub fn write<T>(&self, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let (value, mentioned, newest) = self.database.write(|db| {
            if let Some(witness) = &self.witness {
                witness.require_same_file(&self.database.path).map_err(Error::store_failed)?;
                witness.require_reached(witness.acknowledged(), db)?;
                db.move_deadlines_with_clock()?;
            }
            Ok((work(db)?, db.take_mentioned()?, db.newest_record()?))
        })?;
        self.witness.as_ref().inspect(|witness| witness.note(newest, &self.database.path));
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
        self.database.read(|db| {
            if let Some((witness, acknowledged)) = witness {
                witness.require_reached(acknowledged, db)?;
                db.keep_to_stored_clock()?;
            }
            work(db)
        })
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
}
