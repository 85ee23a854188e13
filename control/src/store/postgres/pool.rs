//! A hub's connections to PostgreSQL: one writer, and readers beside it. One that breaks is made again
//! when it is next needed.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::transaction::{Session, Transaction};
use super::watch::Watch;
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::store::server::Server;

/// The advisory lock that every write takes first, so that there is one writer at a time among all hubs.
pub const WRITER_LOCK: i64 = i64::from_be_bytes(*b"smmwrite");

/// PostgreSQL allows 100 connections by default, for all hubs together.
const MOST_READERS: usize = 12;
/// For one statement that the server is at work on, and for a turn to read.
const PATIENCE: Duration = Duration::from_secs(30);
const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

pub struct Pool {
    watch: Arc<Watch>,
    writer: Mutex<Option<Session>>,
    idle_readers: Mutex<Vec<Session>>,
    busy_readers: Mutex<usize>,
    turn_ended: Condvar,
}

struct Turn<'a>(&'a Pool);

impl Pool {
    /// It connects at its first use.
    pub fn new(server: Server) -> Self {
        let (writer, idle_readers, busy_readers, turn_ended) = Default::default();
        Self { watch: Watch::new(server), writer, idle_readers, busy_readers, turn_ended }
    }

    /// All of `work` is stored, or none of it.
    pub fn write<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        let mut writer = lock(&self.writer);
        let session = self.session(|| writer.take(), PATIENCE)?;
        // Each statement sees all that was committed before it, and so before the lock was given.
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({WRITER_LOCK})"
        );
        let transaction = Transaction::begin(&session, &self.watch, PATIENCE, &begin)?;
        let result = work(&transaction).and_then(|value| transaction.commit().map(|()| value));
        let is_sound = result.is_ok() || (transaction.roll_back() && transaction.settle().is_ok());
        drop(transaction);
        *writer = is_sound.then_some(session);
        result
    }

    /// Sees one moment's data, and delays no writer.
    pub fn read<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        let _turn = self.turn()?;
        self.read_within(PATIENCE, work)
    }

    /// Fails if the server takes longer than this to answer.
    pub fn require_answer_within(&self, patience: Duration) -> Result<()> {
        self.read_within(patience, |transaction| transaction.settle())
    }

    pub fn round_trips(&self) -> u64 {
        self.watch.round_trips.load(Ordering::Relaxed)
    }

    fn read_within<T>(
        &self,
        patience: Duration,
        work: impl FnOnce(&Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let session = self.session(|| lock(&self.idle_readers).pop(), patience)?;
        let transaction = Transaction::begin(&session, &self.watch, patience, BEGIN_READING)?;
        let result = work(&transaction);
        let is_sound = transaction.roll_back();
        drop(transaction);
        let mut idle = lock(&self.idle_readers);
        if is_sound && idle.len() < MOST_READERS {
            idle.push(session);
        }
        result
    }

    fn session(
        &self,
        idle: impl FnMut() -> Option<Session>,
        patience: Duration,
    ) -> Result<Session> {
        let outages = self.watch.require_up().map_err(Error::store_failed)?;
        let is_sound = |it: &Session| it.outages == outages && !it.connection.client.is_closed();
        match std::iter::from_fn(idle).find(is_sound) {
            Some(session) => Ok(session),
            None => Ok(Session::new(
                self.watch.connect(patience).map_err(Error::store_failed)?,
                outages,
            )),
        }
    }

    fn turn(&self) -> Result<Turn<'_>> {
        let is_full = |busy: &mut usize| *busy >= MOST_READERS;
        let waited =
            self.turn_ended.wait_timeout_while(lock(&self.busy_readers), PATIENCE, is_full);
        let (mut busy, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        if waited.timed_out() {
            return Err(Error::store_failed("every connection to PostgreSQL is busy"));
        }
        *busy += 1;
        Ok(Turn(self))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *lock(&self.0.busy_readers) -= 1;
        self.0.turn_ended.notify_one();
    }
}
