//! The hub's database in PostgreSQL. It may have failed to open, for now.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;

use super::database::{Db, Engine};
use super::hub_lease;
use super::postgres::{self, Pool, Transaction};
use super::schema::{MIGRATIONS, require_known};
use super::server::Server;
use super::witness::Witness;
use crate::clock::{Clock, Reading};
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
    /// Once a later epoch has begun, every write fails. A store that no hub runs on has none.
    pub epoch: Mutex<Option<u64>>,
    /// The least that the former active hub's clock showed, at a moment of this machine's uptime.
    pub former_clock: Mutex<Option<Reading>>,
}

impl Hosted {
    /// Every transaction fails until [`Self::open`] has succeeded.
    pub fn new(server: &Server, clock: Arc<dyn Clock>) -> Self {
        Self {
            clock,
            server: server.clone(),
            pool: Pool::new(server.clone()),
            is_read_only: false,
            is_open: false.into(),
            failure: Mutex::new("this hub has yet to open it".into()),
            epoch: Mutex::default(),
            former_clock: Mutex::default(),
        }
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
            if lock(&self.epoch).is_some() {
                transaction.script(hub_lease::TABLE)?;
            }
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
                match *lock(&self.former_clock) {
                    Some(reading) => db.store_reading(reading)?,
                    None => db.end_deadlines_if_time_is_lost(boot)?,
                }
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
        let Some(epoch) = *lock(&self.epoch) else {
            return transaction
                .settle()
                .map(|()| Db::new(Engine::Postgres(transaction), &*self.clock));
        };
        let later = transaction.ask("SELECT holder FROM hub_lease WHERE epoch > ?1", &[&epoch])?;
        transaction.scan(later, &mut |row| {
            Err(Error::store_failed(format!("{} is the active hub", row.get::<String>(0)?)))
        })?;
        Ok(Db::new(Engine::Postgres(transaction), &*self.clock))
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
