//! Tells a server that is busy from one that has fallen silent, and remembers the latter, so that
//! only the first caller waits for it.

use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio_postgres::types::Type;

use super::connection::{Connection, wait};
use crate::lock::lock;
use crate::store::server::Server;

/// A server that cannot answer the simplest question within this is taken to be gone.
const SILENCE: Duration = Duration::from_millis(1500);
/// For a new connection, with its TLS and its password.
const GREETING: Duration = Duration::from_secs(2);
const NEXT_TRY: Duration = Duration::from_millis(100);
pub const SILENT: &str = "PostgreSQL does not answer";

pub struct Watch {
    /// How often a transaction has sent something, and then waited.
    pub round_trips: AtomicU64,
    server: Server,
    outages: Mutex<Outages>,
    /// For asking about the others.
    spare: Mutex<Option<Connection>>,
}

#[derive(Default)]
struct Outages {
    count: u64,
    is_on: bool,
}

impl Watch {
    pub fn new(server: Server) -> Arc<Self> {
        Arc::new(Self {
            round_trips: 0.into(),
            server,
            outages: Mutex::default(),
            spare: Mutex::default(),
        })
    }

    /// Fails during an outage. Otherwise gives how many there have been: a connection from before
    /// the last may be dead without a sign.
    pub fn require_up(&self) -> Result<u64, String> {
        let outages = lock(&self.outages);
        if outages.is_on { Err(SILENT.into()) } else { Ok(outages.count) }
    }

    /// A caller's own shorter patience says nothing about the server.
    pub fn connect(self: &Arc<Self>, patience: Duration) -> Result<Connection, String> {
        match Connection::open(&self.server, Instant::now() + patience.min(GREETING)) {
            Some(opened) => opened.map_err(|error| format!("{error:#}")),
            None if patience < GREETING => Err(SILENT.into()),
            None => Err(self.begin_outage()),
        }
    }

    /// Whether the server says that this process of its own is at work, and not waiting for us.
    pub fn is_at_work(self: &Arc<Self>, process: i32) -> Result<bool, String> {
        let mut spare = lock(&self.spare);
        self.require_up()?;
        let until = Instant::now() + SILENCE;
        let kept = spare.take().filter(|it| !it.client.is_closed());
        let opened = kept.map(Ok).or_else(|| Connection::open(&self.server, until));
        let Ok(connection) = opened.ok_or_else(|| self.begin_outage())? else { return Ok(false) };
        let sql = "SELECT 1 FROM pg_stat_activity WHERE pid = $1 AND wait_event_type IS DISTINCT FROM 'Client'";
        let found =
            wait(pin!(connection.client.query_typed(sql, &[(&process, Type::INT4)])), until);
        let found = found.ok_or_else(|| self.begin_outage())?;
        *spare = Some(connection);
        Ok(found.is_ok_and(|rows| !rows.is_empty()))
    }

    /// For a connection that went dead without a sign, as the others then may have too.
    pub fn distrust_connections(&self) {
        lock(&self.outages).count += 1;
    }

    fn begin_outage(self: &Arc<Self>) -> String {
        let (mut outages, watch) = (lock(&self.outages), Arc::downgrade(self));
        if !outages.is_on {
            outages.count += 1;
            outages.is_on = std::thread::Builder::new().spawn(move || await_return(&watch)).is_ok();
        }
        SILENT.into()
    }
}

/// A refusal ends the outage too, since callers then fail at once by themselves, and learn why.
fn await_return(watch: &Weak<Watch>) {
    while let Some(watch) = watch.upgrade() {
        if let Some(opened) = Connection::open(&watch.server, Instant::now() + GREETING) {
            *lock(&watch.spare) = opened.ok();
            lock(&watch.outages).is_on = false;
            return;
        }
        std::thread::sleep(NEXT_TRY);
    }
}
