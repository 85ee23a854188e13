//! `control.db`: one writer, whose commits are on disk before they return, and readers beside it.

mod access;
mod copy;
mod idempotency;
mod identities;
mod journal;
mod metrics;
mod nodes;
mod orders;
mod pairs;
mod policies;
mod policy_file;
mod retention;
mod row;
mod schema;

pub use copy::snapshot;
pub use identities::{Identity, Rights, StoredCode};
pub use metrics::{Metrics, Report};
pub use nodes::{NodeRow, NodeState};
pub use policies::NewPolicy;
pub use policy_file::FileLink;
pub use schema::give_to_folder_owner;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, Params, Row, TransactionBehavior};
use smm_model::{NodeId, Time};
use tokio::sync::watch;

use crate::clock::Clock;
use crate::error::Result;

pub const FILE: &str = "control.db";
const IDLE_READERS: usize = 4;

pub struct Store {
    path: PathBuf,
    clock: Arc<dyn Clock>,
    writer: Mutex<Connection>,
    readers: Mutex<Vec<Connection>>,
    events: watch::Sender<()>,
    news: Mutex<BTreeMap<String, watch::Sender<()>>>,
}

/// One transaction. Its methods are in the file of the table that they touch.
pub struct Db<'a> {
    connection: &'a Connection,
    pub now: Time,
    /// The names that this transaction's events mention.
    mentioned: RefCell<BTreeSet<String>>,
}

impl Store {
    /// Creates or migrates the database. One from a newer release is refused untouched.
    pub fn open(folder: &Path, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let path = folder.join(FILE);
        let writer = schema::open(&path, schema::MIGRATIONS)?;
        Ok(Self::new(path, writer, clock))
    }

    fn new(path: PathBuf, writer: Connection, clock: Arc<dyn Clock>) -> Self {
        let (writer, events) = (Mutex::new(writer), watch::Sender::new(()));
        Self { path, clock, writer, readers: Mutex::default(), events, news: Mutex::default() }
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    /// All of `work` is stored, or none of it.
    pub fn write<T>(&self, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        self.transact(&mut lock(&self.writer), TransactionBehavior::Immediate, work)
    }

    /// Sees one moment's data, and delays no writer.
    pub fn read<T>(&self, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let idle = lock(&self.readers).pop();
        let mut connection = idle.map_or_else(|| schema::reader(&self.path), Ok)?;
        let result = self.transact(&mut connection, TransactionBehavior::Deferred, work);
        let mut readers = lock(&self.readers);
        if readers.len() < IDLE_READERS {
            readers.push(connection);
        }
        result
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

    /// Has the node's view looked at again, for news that is not in the database.
    pub fn wake(&self, node: &NodeId) {
        lock(&self.news).get(node.as_str()).inspect(|news| news.send_replace(()));
    }

    fn transact<T>(
        &self,
        connection: &mut Connection,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Db<'_>) -> Result<T>,
    ) -> Result<T> {
        let transaction = connection.transaction_with_behavior(behavior)?;
        let db =
            Db { connection: &transaction, now: self.clock.now(), mentioned: RefCell::default() };
        let value = work(&db)?;
        let mentioned = db.mentioned.take();
        transaction.commit()?;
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
}

impl Db<'_> {
    /// Gives the number of rows changed.
    pub(crate) fn run(&self, sql: &str, values: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(values)?)
    }

    pub(crate) fn all<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.query_map(values, read)?.collect::<rusqlite::Result<_>>()?)
    }

    pub(crate) fn one<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, values, read)?.pop())
    }

    pub fn counter(&self, name: &str) -> Result<u64> {
        let sql = "SELECT value FROM counters WHERE name = ?1";
        Ok(self.one(sql, [name], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn set_counter(&self, name: &str, value: u64) -> Result<()> {
        self.run("REPLACE INTO counters VALUES (?1, ?2)", (name, value)).map(drop)
    }
}

/// A panic ends the process, so no lock is ever seen poisoned.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
