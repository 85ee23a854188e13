//! One connection to PostgreSQL. A thread of its own moves its bytes, so any thread can wait for an
//! answer, and dropping it closes the socket whatever is under way.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio_postgres::Client;

use crate::store::server::Server;

/// The server ends the transaction of a hub that has frozen, which frees the writer's lock before
/// a standby takes over.
///
/// The queries are written for their indexes. A plan that was made while a table was small would
/// otherwise read all of it for each of the 10,000 rows that one apply adds.
const SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '3s'; SET idle_session_timeout = 0;
    SET lock_timeout = '2s'; SET statement_timeout = '30s';
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET jit = off; SET max_parallel_workers_per_gather = 0; SET standard_conforming_strings = on";
/// How often a transaction that is busy with other work shows the server that it has not frozen.
const HEARTBEAT: Duration = Duration::from_millis(500);

pub struct Connection {
    pub client: Arc<Client>,
    /// The id of the server's process.
    pub process: i32,
    is_in_transaction: Arc<AtomicBool>,
    _stop: oneshot::Sender<()>,
}

impl Connection {
    /// `None` if the server has said nothing by then.
    pub fn open(server: &Server, until: Instant) -> Option<anyhow::Result<Self>> {
        let ((stop, stopped), (tell, told)) = (oneshot::channel(), mpsc::channel());
        let is_in_transaction = Arc::<AtomicBool>::default();
        let (server, is_busy) = (server.clone(), is_in_transaction.clone());
        let serve = async move {
            match greet(&server).await {
                Ok((client, process)) => {
                    let _ = tell.send(Ok((client.clone(), process)));
                    keep_alive(&client, &is_busy).await;
                }
                Err(error) => _ = tell.send(Err(error)),
            }
        };
        let run = move || {
            let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build()
            else {
                return;
            };
            runtime.block_on(async {
                tokio::select! { _ = stopped => {}, () = serve => {} }
            });
            runtime.shutdown_background();
        };
        if let Err(error) = thread::Builder::new().name("postgres".into()).spawn(run) {
            return Some(Err(error.into()));
        }
        let greeted = told.recv_timeout(until.saturating_duration_since(Instant::now())).ok()?;
        Some(greeted.map(|(client, process)| Self {
            client,
            process,
            is_in_transaction,
            _stop: stop,
        }))
    }

    pub fn set_in_transaction(&self, is_in_transaction: bool) {
        self.is_in_transaction.store(is_in_transaction, Ordering::Relaxed);
    }
}

/// Blocks this thread. `None` if the answer has not come by then.
pub fn wait<F: Future + ?Sized>(mut answer: Pin<&mut F>, until: Instant) -> Option<F::Output> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());
    WAKER.with(|waker| {
        loop {
            if let Poll::Ready(answer) = answer.as_mut().poll(&mut Context::from_waker(waker)) {
                return Some(answer);
            }
            thread::park_timeout(until.checked_duration_since(Instant::now())?);
        }
    })
}

/// The server's own words, without its details, which may quote what was stored.
pub fn cause(error: tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(said) => format!("PostgreSQL says: {}", said.message()),
        None => format!("PostgreSQL: {:#}", anyhow::Error::from(error)),
    }
}

async fn greet(server: &Server) -> anyhow::Result<(Arc<Client>, i32)> {
    let client = server.connect().await?;
    let ((), process) = tokio::try_join!(
        client.batch_execute(SETTINGS),
        client.query_typed_one("SELECT pg_backend_pid()", &[])
    )?;
    Ok((Arc::new(client), process.try_get(0)?))
}

async fn keep_alive(client: &Client, is_in_transaction: &AtomicBool) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        if is_in_transaction.load(Ordering::Relaxed) {
            let _ = tokio::time::timeout(HEARTBEAT, client.check_connection()).await;
        }
    }
}
