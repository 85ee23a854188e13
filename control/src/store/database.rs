//! A transaction on either database, and one SQLite file: one writer, and readers beside it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, TransactionBehavior, params_from_iter};
use smm_model::access::Paths;
use smm_model::{LinkKey, Time};

use super::postgres::Transaction;
use super::schema;
use super::values::{self, Param, Params, Row};
use crate::clock::{Clock, Reading};
use crate::error::{Error, Result};
use crate::lock::lock;

/// So many queries are sent to PostgreSQL before the first answer is waited for.
pub const AT_ONCE: usize = 500;
const IDLE_READERS: usize = 4;

type Opener = Box<dyn Fn(&Path) -> anyhow::Result<Connection> + Send + Sync>;

/// It may have failed to open, for now.
pub struct Database {
    pub path: PathBuf,
    pub clock: Arc<dyn Clock>,
    opener: Opener,
    writer: OnceLock<Mutex<Connection>>,
    /// Why there is no writer.
    failure: Mutex<String>,
    readers: Mutex<Vec<Connection>>,
}

/// One transaction. Its methods are in the file of the table that they touch.
pub struct Db<'a> {
    pub(super) engine: Engine<'a>,
    /// On the clock that the stored deadlines are on.
    pub now: Time,
    pub(super) reading: Reading,
    /// The names that this transaction's events mention.
    pub(super) mentioned: RefCell<BTreeSet<String>>,
    /// Some Links, and the paths on which any Link is meant.
    pub(super) undecided: RefCell<(BTreeSet<LinkKey>, BTreeSet<Paths>)>,
}

#[derive(Clone, Copy)]
pub(super) enum Engine<'a> {
    Sqlite(&'a Connection),
    Postgres(&'a Transaction<'a>),
}

impl Database {
    /// Every transaction fails until [`Self::open`] has succeeded.
    pub fn new(
        path: PathBuf,
        clock: Arc<dyn Clock>,
        opener: impl Fn(&Path) -> anyhow::Result<Connection> + Send + Sync + 'static,
    ) -> Self {
        let (writer, failure, readers) = Default::default();
        Self { path, clock, opener: Box::new(opener), writer, failure, readers }
    }

    /// Does nothing if it is open.
    pub fn open(&self) -> anyhow::Result<()> {
        if self.writer.get().is_none() {
            let opened = (self.opener)(&self.path);
            let writer = opened.inspect_err(|error| *lock(&self.failure) = format!("{error:#}"))?;
            let _ = self.writer.set(Mutex::new(writer));
        }
        Ok(())
    }

    /// All of `work` is stored, or none of it.
    pub fn write<T>(&self, work: impl FnOnce(&mut Db<'_>) -> Result<T>) -> Result<T> {
        transact(&mut lock(self.writer()?), &*self.clock, TransactionBehavior::Immediate, work)
    }

    /// Sees one moment's data, and delays no writer.
    pub fn read<T>(&self, work: impl FnOnce(&mut Db<'_>) -> Result<T>) -> Result<T> {
        self.writer()?;
        let idle = lock(&self.readers).pop();
        let mut connection = idle.map_or_else(|| schema::reader(&self.path), Ok)?;
        let result = transact(&mut connection, &*self.clock, TransactionBehavior::Deferred, work);
        let mut readers = lock(&self.readers);
        if readers.len() < IDLE_READERS {
            readers.push(connection);
        }
        result
    }

    /// For a service that stops. The file then holds everything by itself, and its two companions
    /// stay, empty, because making them anew would fail on a full disk.
    pub fn settle(&self) -> Result<()> {
        let writer = lock(self.writer()?);
        writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
    }

    /// Gives the room of deleted rows back to the disk.
    pub fn vacuum(&self) -> Result<()> {
        Ok(lock(self.writer()?).execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    fn writer(&self) -> Result<&Mutex<Connection>> {
        self.writer.get().ok_or_else(|| Error::store_failed(&*lock(&self.failure)))
    }
}

pub(super) fn transact<T>(
    connection: &mut Connection,
    clock: &dyn Clock,
    behavior: TransactionBehavior,
    work: impl FnOnce(&mut Db<'_>) -> Result<T>,
) -> Result<T> {
    let transaction = connection.transaction_with_behavior(behavior)?;
    let value = work(&mut Db::new(Engine::Sqlite(&transaction), clock))?;
    transaction.commit()?;
    Ok(value)
}

impl<'a> Db<'a> {
    pub(super) fn new(engine: Engine<'a>, clock: &dyn Clock) -> Self {
        let (reading, (mentioned, undecided)) = (clock.read(), Default::default());
        Self { engine, now: reading.time, reading, mentioned, undecided }
    }

    /// On PostgreSQL it does not wait, and its failure is that of a later call or of the commit.
    pub(super) fn run(&self, sql: &str, values: impl Params) -> Result<()> {
        match self.engine {
            Engine::Sqlite(_) => self.count_changed(sql, values).map(drop),
            Engine::Postgres(transaction) => values.with(|values| transaction.run(sql, values)),
        }
    }

    /// As [`Self::run`], but it waits, and gives the number of rows changed.
    pub(super) fn count_changed(&self, sql: &str, values: impl Params) -> Result<usize> {
        values.with(|values| match self.engine {
            Engine::Sqlite(it) => Ok(it.prepare_cached(sql)?.execute(params_from_iter(values))?),
            Engine::Postgres(transaction) => transaction.count_changed(sql, values),
        })
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        values: impl Params,
        mut read: impl FnMut(&Row<'_>) -> values::Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.scan(sql, values, |row| {
            all.push(read(row)?);
            Ok(true)
        })?;
        Ok(all)
    }

    /// As [`Self::all`] for each set of values, without a round trip for each.
    pub(super) fn all_of_each<T>(
        &self,
        sql: &str,
        each: impl IntoIterator<Item: Params>,
        mut read: impl FnMut(&Row<'_>) -> values::Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let Engine::Postgres(transaction) = self.engine else {
            return each.into_iter().map(|values| self.all(sql, values, &mut read)).collect();
        };
        let (mut each, mut all) = (each.into_iter().peekable(), Vec::new());
        while each.peek().is_some() {
            let asked = each
                .by_ref()
                .take(AT_ONCE)
                .map(|it| it.with(|values| transaction.ask(sql, values)));
            for answer in asked.collect::<Result<Vec<_>>>()? {
                let mut rows = Vec::new();
                transaction.scan(answer, &mut |row| {
                    rows.push(read(row)?);
                    Ok(true)
                })?;
                all.push(rows);
            }
        }
        Ok(all)
    }

    /// Hands over one row at a time, for as long as `each` says true. On PostgreSQL, `each` cannot
    /// use this transaction.
    pub(super) fn scan(
        &self,
        sql: &str,
        values: impl Params,
        mut each: impl FnMut(&Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        values.with(|values| self.scan_rows(sql, values, &mut each))
    }

    /// It has no type parameter, so that it is compiled once and not for each query.
    fn scan_rows(
        &self,
        sql: &str,
        values: &[&dyn Param],
        each: &mut dyn FnMut(&Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        match self.engine {
            Engine::Sqlite(connection) => {
                let mut statement = connection.prepare_cached(sql)?;
                let mut rows = statement.query(params_from_iter(values))?;
                while rows.next()?.map_or(Ok(false), |row| each(&Row::Sqlite(row)))? {}
                Ok(())
            }
            Engine::Postgres(transaction) => transaction.scan(transaction.ask(sql, values)?, each),
        }
    }

    pub(super) fn one<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> values::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, values, read)?.pop())
    }

    pub fn counter(&self, name: &str) -> Result<u64> {
        let sql = "SELECT value FROM counters WHERE name = ?1";
        Ok(self.one(sql, [name], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn set_counter(&self, name: &str, value: u64) -> Result<()> {
        self.run(
            "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2",
            (name, value),
        )
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::store_failed(error)
    }
}
