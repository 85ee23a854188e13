//! One transaction on PostgreSQL. A statement whose answer nobody needs is sent without waiting, and
//! its failure shows at the next one that is waited for, or at the commit.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, TryStreamExt};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, RowStream, Statement};

use super::connection::{Connection, cause, wait};
use super::dialect;
use super::watch::{SILENT, Watch};
use crate::error::{Error, Result};
use crate::store::values::{Param, Row, Sent, sent};

/// After so long without an answer, the server is asked what it is doing.
const QUIET: Duration = Duration::from_millis(500);
/// A connection is dead if the server has said so often that it has nothing to do on it.
const IDLE_REPORTS: u32 = 3;
/// A commit can wait for a disk or a replica without end.
const COMMIT: Duration = Duration::from_secs(5);
const MOST_UNANSWERED: usize = 512;
/// Searches make new statements without end.
const MOST_STATEMENTS: usize = 512;

/// The server would measure a table only after the commit. Until then it may take the wrong index
/// for one that was small, and a large apply would take many times as long.
const MEASURE_GROWN_TABLES: &str = "
    DO $$ DECLARE grown regclass; BEGIN
        FOR grown IN SELECT oid FROM pg_class
            WHERE oid = ANY ('{links, permits, requests, blocks, disables, file_links, access_spans}'::regclass[])
                AND pg_relation_size(oid) / 8192 > 3 * relpages + 3
        LOOP EXECUTE 'ANALYZE (SKIP_LOCKED) ' || grown; END LOOP;
    END $$";
const WRITES_BETWEEN_MEASURES: usize = 500;

type Answer<T> = Pin<Box<dyn Future<Output = std::result::Result<T, tokio_postgres::Error>>>>;

/// A connection, and the statements that are prepared on it.
pub struct Session {
    pub connection: Connection,
    /// What [`Watch::require_up`] gave when it was made.
    pub outages: u64,
    statements: RefCell<HashMap<String, (Vec<Type>, Statement)>>,
    writes: Cell<usize>,
}

pub struct Transaction<'a> {
    session: &'a Session,
    watch: &'a Arc<Watch>,
    /// For one answer, from a server that is at work on it.
    patience: Cell<Duration>,
    unanswered: RefCell<VecDeque<Answer<()>>>,
    is_reading_rows: Cell<bool>,
    has_sent: Cell<bool>,
    /// PostgreSQL takes nothing more after a failure, and answers a commit by rolling back.
    failure: RefCell<Option<Error>>,
}

impl Session {
    pub fn new(connection: Connection, outages: u64) -> Self {
        Self { connection, outages, statements: RefCell::default(), writes: 0.into() }
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(
        session: &'a Session,
        watch: &'a Arc<Watch>,
        patience: Duration,
        begin: &str,
    ) -> Result<Self> {
        session.connection.set_in_transaction(true);
        let (unanswered, is_reading_rows, has_sent, failure) = Default::default();
        let patience = patience.into();
        let transaction =
            Self { session, watch, patience, unanswered, is_reading_rows, has_sent, failure };
        transaction.script(begin).map(|()| transaction)
    }

    /// Any number of statements in PostgreSQL's own words, without waiting.
    pub fn script(&self, sql: &str) -> Result<()> {
        let (client, sql) = (self.client(), sql.to_owned());
        self.post(Box::pin(async move { client.batch_execute(&sql).await }))
    }

    /// Does not wait.
    pub fn run(&self, sql: &str, values: &[&dyn Param]) -> Result<()> {
        self.session.writes.update(|writes| (writes + 1) % WRITES_BETWEEN_MEASURES);
        if self.session.writes.get() == 0 {
            self.script(MEASURE_GROWN_TABLES)?;
        }
        let ((statement, values), client) = (self.bind(sql, values)?, self.client());
        self.post(Box::pin(async move { client.execute_raw(&statement, values).await.map(drop) }))
    }

    pub fn count_changed(&self, sql: &str, values: &[&dyn Param]) -> Result<usize> {
        let ((statement, values), client) = (self.bind(sql, values)?, self.client());
        let answer =
            self.send(Box::pin(async move { client.execute_raw(&statement, values).await }))?;
        self.receive(answer).map(|count| count as usize)
    }

    /// Sends a query. Pass the answers to [`Self::scan`] in the order of asking, with nothing between.
    pub fn ask(&self, sql: &str, values: &[&dyn Param]) -> Result<Answer<RowStream>> {
        let ((statement, values), client) = (self.bind(sql, values)?, self.client());
        self.send(Box::pin(async move { client.query_raw(&statement, values).await }))
    }

    /// Hands over the rows as they come, for as long as `each` says true.
    pub fn scan(
        &self,
        answer: Answer<RowStream>,
        each: &mut dyn FnMut(&Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut rows = pin!(self.receive(answer)?);
        let mut goes_on = Ok(true);
        self.is_reading_rows.set(true);
        // To the end in any case, where a failure may stand.
        while let Some(row) = self.wait(pin!(rows.try_next()))? {
            if matches!(goes_on, Ok(true)) {
                goes_on = each(&Row::Postgres(&row));
            }
        }
        self.is_reading_rows.set(false);
        goes_on.map(drop)
    }

    /// For a migration or a whole copy, which takes as long as it takes.
    pub fn lift_time_limit(&self) -> Result<()> {
        self.patience.set(Duration::MAX);
        self.script("SET LOCAL statement_timeout = 0")
    }

    /// Waits for all that was sent.
    pub fn settle(&self) -> Result<()> {
        self.settle_down_to(0)
    }

    pub(super) fn commit(&self) -> Result<()> {
        // A commit is sent only to a server that has just answered, so that it is seldom in doubt.
        self.settle()?;
        self.patience.set(COMMIT);
        self.script("COMMIT")?;
        self.session.connection.set_in_transaction(false);
        self.settle().map_err(Error::with_unknown_outcome)
    }

    /// False if the connection is of no further use.
    pub(super) fn roll_back(&self) -> bool {
        self.session.connection.set_in_transaction(false);
        self.script("ROLLBACK").is_ok()
    }

    fn client(&self) -> Arc<Client> {
        self.session.connection.client.clone()
    }

    fn bind(&self, sql: &str, values: &[&dyn Param]) -> Result<(Statement, Vec<Sent>)> {
        let types = || values.iter().map(|value| value.column_type());
        let mut statements = self.session.statements.borrow_mut();
        let statement = match statements.get(sql) {
            Some((known, statement)) if types().eq(known.iter().cloned()) => statement.clone(),
            _ => {
                let (client, text, own) =
                    (self.client(), dialect::query(sql), Vec::from_iter(types()));
                let answer =
                    self.send(Box::pin(async move { client.prepare_typed(&text, &own).await }))?;
                let statement = self.receive(answer)?;
                if statements.len() >= MOST_STATEMENTS {
                    statements.clear();
                }
                statements.insert(sql.into(), (types().collect(), statement.clone()));
                statement
            }
        };
        let values = values.iter().zip(statement.params()).map(|(value, kind)| sent(*value, kind));
        let values = values.collect::<std::result::Result<_, _>>()?;
        Ok((statement, values))
    }

    /// The client sends a request when its answer is first polled.
    fn send<T: 'static>(&self, mut answer: Answer<T>) -> Result<Answer<T>> {
        self.require_no_failure()?;
        if self.is_reading_rows.get() {
            return Err(self.fail("a statement was sent while the rows of another were read"));
        }
        self.has_sent.set(true);
        Ok(match answer.as_mut().now_or_never() {
            Some(early) => Box::pin(std::future::ready(early)),
            None => answer,
        })
    }

    fn post(&self, answer: Answer<()>) -> Result<()> {
        let answer = self.send(answer)?;
        self.unanswered.borrow_mut().push_back(answer);
        let is_full = self.unanswered.borrow().len() > MOST_UNANSWERED;
        if is_full { self.settle_down_to(MOST_UNANSWERED / 2) } else { Ok(()) }
    }

    fn receive<T>(&self, mut answer: Answer<T>) -> Result<T> {
        self.settle().and_then(|()| self.wait(answer.as_mut()))
    }

    fn settle_down_to(&self, left: usize) -> Result<()> {
        self.require_no_failure()?;
        let mut unanswered = self.unanswered.borrow_mut();
        let due = unanswered.len().saturating_sub(left);
        unanswered.drain(..due).try_for_each(|mut answer| self.wait(answer.as_mut()))
    }

    fn wait<T>(
        &self,
        mut answer: Pin<
            &mut (impl Future<Output = std::result::Result<T, tokio_postgres::Error>> + ?Sized),
        >,
    ) -> Result<T> {
        self.watch.round_trips.fetch_add(self.has_sent.take().into(), Ordering::Relaxed);
        let (began, patience, mut idle_reports) = (Instant::now(), self.patience.get(), 0);
        loop {
            if let Some(answer) = wait(answer.as_mut(), Instant::now() + QUIET.min(patience)) {
                return answer.map_err(|error| self.fail(&cause(error)));
            }
            if began.elapsed() >= patience {
                return Err(self.fail(&format!("{SILENT} within {patience:?}")));
            }
            if idle_reports == IDLE_REPORTS {
                self.watch.distrust_connections();
                return Err(self.fail(SILENT));
            }
            let is_at_work = self.watch.is_at_work(self.session.connection.process);
            idle_reports =
                if is_at_work.map_err(|cause| self.fail(&cause))? { 0 } else { idle_reports + 1 };
        }
    }

    fn require_no_failure(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    fn fail(&self, cause: &str) -> Error {
        self.failure.borrow_mut().get_or_insert_with(|| Error::store_failed(cause)).clone()
    }
}
