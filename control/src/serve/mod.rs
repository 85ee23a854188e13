//! `smm-control serve`: starts each part, and stops them on a signal.

mod history;
mod jobs;
mod lease_job;
mod login_jobs;
mod sso_job;
mod standby;
mod takeover;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use smm_daemon::service;
use tokio::signal::unix::{SignalKind, signal};

use crate::clock::SystemClock;
use crate::failover::{self, Exchange, Failover};
use crate::hub::Hub;
use crate::reconcile::{HelperProcess, MeshFolder, Reconciler};
use crate::settings::Settings;
use crate::store::{Store, Witness};
use crate::{api, heap, listen};

/// Threads take jobs in turn, so with a longer life all those of a burst would stay for ever.
const SPARE_THREAD_LIFE: Duration = Duration::from_secs(2);

pub fn run(settings: Settings) -> Result<()> {
    service::abort_on_panic();
    heap::share();
    let folder = MeshFolder(settings.mesh_folder.clone());
    let failover = Arc::new(Failover::read(&settings, &folder.mesh()?)?);
    let _only_one = claim(&settings.data_folder)?;
    let witness = Witness::read(&settings.mesh_folder)?;
    let store = Arc::new(Store::unopened(&settings.data_folder, witness, Arc::new(SystemClock))?);
    // With no other hub to wait for, it serves from the start.
    let is_ready = failover.look(|it, _| it.membership.is_alone() && it.membership.is_incumbent());
    if is_ready {
        store.hold_epoch(failover.look(|election, _| election.roster().epoch));
        store.open_unless_unfit()?;
    }
    // A burst of agents must not delay a remote operator. Anybody can claim to be one, so neither
    // shares a thread with the socket and the helper.
    let start = || {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(1).thread_keep_alive(SPARE_THREAD_LIFE).enable_all().build()
    };
    let (runtime, operators, agents) = (start()?, start()?, start()?);
    let _within = runtime.enter();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let port = operators.block_on(async { listen::tls::bind(&settings) })?;
    let scrapes = settings.metrics_listen.map(|at| agents.block_on(listen::metrics::bind(at)));
    let scrapes = scrapes.transpose()?;
    let socket = listen::socket::bind(&settings.socket)?;

    let helper = HelperProcess::new(&settings, runtime.handle().clone());
    let (reconciler, engine) = Reconciler::new(store.clone(), folder, helper, &settings)?;
    let hub = Hub::new(settings, store, reconciler, failover)?;
    let (mut engine, mut thread) = (Some(engine), None);
    if let Some(engine) = engine.take_if(|_| is_ready) {
        let (started, pass) = runtime.block_on(takeover::begin(&hub, engine))?;
        thread = Some(started);
        runtime.block_on(takeover::finish(hub.clone(), pass, agents.handle().clone()));
    }
    let (router, exchange) = (api::router(&hub)?, exchange(&hub));
    operators.block_on(listen::console::start(hub.clone(), router.clone()));
    runtime.spawn(listen::socket::server(socket, api::relay::around(router.clone(), &hub)));
    let router = router.merge(api::other_hubs::router(&hub, exchange.clone()));
    operators.spawn(listen::tls::server(port, hub.clone(), router, agents.handle().clone())?);
    if let Some(listener) = scrapes {
        agents.spawn(listen::metrics::server(listener, api::metrics::alone(&hub)));
    }
    agents.spawn(heap::keep_trimmed());
    runtime.spawn(failover::start(exchange, hub.settings.clone()));
    tracing::info!(socket = %hub.settings.socket.display(), port = %hub.settings.api_port, "serving");
    service::ready();

    let term = async {
        if let Some(engine) = engine {
            tokio::select! {
                waited = standby::wait(&hub) => waited?,
                // It was the active hub when it last ran, and another has taken over since.
                () = takeover::until_retired(&hub) => return Ok(()),
            }
            let (started, pass) = takeover::begin(&hub, engine).await?;
            thread = Some(started);
            tokio::spawn(takeover::finish(hub.clone(), pass, agents.handle().clone()));
        }
        takeover::until_retired(&hub).await;
        anyhow::Ok(())
    };
    let is_retired = runtime.block_on(async {
        tokio::select! {
            _ = terminate.recv() => Ok(false),
            _ = interrupt.recv() => Ok(false),
            ended = term => ended.map(|()| true),
        }
    })?;
    if !is_retired {
        service::stopping();
        runtime.block_on(takeover::hand_over(&hub));
        smm_daemon::file::remove(&hub.settings.socket)?;
    }
    hub.reconciler.stop();
    let _no_pass = standby::end_passes();
    ensure!(thread.is_none_or(|thread| thread.join().is_ok()), "the reconciler failed");
    // The log holds whatever this leaves undone.
    let _ = (hub.store.settle(), hub.metrics.settle(), hub.flows.database.settle());
    // A signal that came meanwhile would be lost with this process.
    let is_stopped = terminate.recv().now_or_never().or(interrupt.recv().now_or_never()).is_some();
    if is_retired && !is_stopped { start_afresh() } else { Ok(()) }
}

/// Holds the data folder for as long as the file is open.
pub fn claim(folder: &Path) -> Result<File> {
    let lock = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    ensure!(
        service::take_lock(&lock),
        "another `smm-control serve` is already running on {}",
        folder.display()
    );
    Ok(lock)
}

fn exchange(hub: &Hub) -> Arc<Exchange> {
    Arc::new(Exchange {
        failover: hub.failover.clone(),
        store: hub.store.clone(),
        authority: hub.authority.clone(),
        cuts: hub.reconciler.cuts.clone(),
        helper: hub.helper(),
        known_cuts: Default::default(),
        cutting: Default::default(),
    })
}

/// As a standby, with nothing in memory of its time as the active hub.
fn start_afresh() -> Result<()> {
    tracing::warn!("this hub is no longer active, and starts afresh as a standby");
    let mut arguments = std::env::args_os();
    let program = arguments.next().context("it was started with no name")?;
    Err(Command::new(program).args(arguments).exec()).context("cannot start afresh")
}
