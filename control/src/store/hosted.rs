//! The hub's database in PostgreSQL. It may have failed to open, for now.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;

use super::database::{Db, Engine};
use super::postgres::{self, Pool, Transaction};
use super::schema::{MIGRATIONS, require_known};
use super::server::Server;
use super::witness::Witness;
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::lock::lock;

pub struct Hosted {
    pub clock: Arc<dyn Clock>,
    server: Server,
    pool: Pool,
    is_read_only: bool,
    is_open: AtomicBool,
    /// Why it is not open.
    failure: Mutex<String>,
}

impl Hosted {
    /// Every transaction fails until [`Self::open`] has succeeded.
    pub fn new(server: &Server, clock: Arc<dyn Clock>) -> Self {
        let (pool, (is_open, failure)) = (Pool::new(server.clone()), Default::default());
        Self { clock, server: server.clone(), pool, is_read_only: false, is_open, failure }
    }

    /// It needs no opening. Each read checks the schema, which the active hub may change at any time.
    pub fn read_only(server: &Server, clock: Arc<dyn Clock>) -> Self {
        Self { is_read_only: true, is_open: true.into(), ..Self::new(server, clock) }
    }

    /// Creates or migrates it, unless it is from a newer release or has gone back. Does nothing if it is open.
    pub fn open(&self, witness: Option<&Witness>) -> anyhow::Result<()> {
        if !self.is_open.load(Ordering::SeqCst) {
            let opened = self.try_open(witness);
            opened.inspect_err(|error| *lock(&self.failure) = format!("{error:#}"))?;
            self.is_open.store(true, Ordering::SeqCst);
        }
        Ok(())
    }

    /// All of `work` is stored, or none of it.
    pub fn write<T>(&self, work: impl FnOnce(&mut Db<'_>) -> Result<T>) -> Result<T> {
        self.require_open()?;
        if self.is_read_only {
            return Err(Error::store_failed("a standby only reads it"));
        }
        self.pool.write(|transaction| work(&mut self.db(transaction)?))
    }

    /// Sees one moment's data, and delays no writer.
    pub fn read<T>(&self, work: impl FnOnce(&mut Db<'_>) -> Result<T>) -> Result<T> {
        self.require_open()?;
        self.pool.read(|transaction| {
            if self.is_read_only {
                require_same_schema(postgres::schema::version(transaction)?)?;
            }
            work(&mut Db::new(Engine::Postgres(transaction), &*self.clock))
        })
    }

    pub fn require_answer_within(&self, patience: Duration) -> Result<()> {
        self.require_open().and_then(|()| self.pool.require_answer_within(patience))
    }

    pub fn round_trips(&self) -> u64 {
        self.pool.round_trips()
    }

    fn try_open(&self, witness: Option<&Witness>) -> anyhow::Result<()> {
        let cannot_open = || format!("cannot open {}", self.server);
        let opened = self.pool.write(|transaction| {
            let (found, db) = (postgres::schema::version(transaction)?, self.db(transaction)?);
            if let Err(newer) = require_known(found, MIGRATIONS.len()) {
                return Ok(Err(newer.context(cannot_open())));
            }
            let newest = (found > 0).then(|| db.newest_record()).transpose()?;
            if let Some(Err(older)) = witness.map(|it| it.require_record(&self.server, newest)) {
                return Ok(Err(older));
            }
            postgres::schema::migrate(transaction, found, MIGRATIONS)?;
            if let Some(boot) = witness.map(Witness::boot) {
                db.end_deadlines_if_time_is_lost(boot)?;
                db.note_boot(boot)?;
            }
            Ok(Ok(newest.unwrap_or(0)))
        });
        let newest = opened.map_err(|error| anyhow::Error::msg(error.cause().to_owned()));
        let newest = newest.with_context(cannot_open)??;
        witness.inspect(|witness| witness.note(newest, None));
        Ok(())
    }

    /// For a writer, whose time is that at which it got the lock.
    fn db<'a>(&self, transaction: &'a Transaction<'a>) -> Result<Db<'a>> {
        transaction.settle().map(|()| Db::new(Engine::Postgres(transaction), &*self.clock))
    }

    fn require_open(&self) -> Result<()> {
        match self.is_open.load(Ordering::SeqCst) {
            true => Ok(()),
            false => Err(Error::store_failed(&*lock(&self.failure))),
        }
    }
}

fn require_same_schema(found: usize) -> Result<()> {
    let known = MIGRATIONS.len();
    let hint = match found.cmp(&known) {
        std::cmp::Ordering::Equal => return Ok(()),
        std::cmp::Ordering::Less => "a hub of this release migrates it when it becomes active",
        std::cmp::Ordering::Greater => "upgrade smm on this hub",
    };
    Err(Error::store_failed(format!("it has schema {found}, and this smm reads schema {known}"))
        .hint(hint))
}
