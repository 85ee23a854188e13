//! `smm-control serve`: starts each part, and stops them on a signal.

mod history;
mod jobs;
mod lease_job;
mod login_jobs;
mod sso_job;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use smm_daemon::service;
use tokio::signal::unix::{SignalKind, signal};

use crate::clock::SystemClock;
use crate::hub::Hub;
use crate::reconcile::{HelperProcess, MeshFolder, Reconciler};
use crate::settings::Settings;
use crate::store::{Store, Witness};
use crate::{api, heap, listen, notify};

pub fn run(settings: Settings) -> Result<()> {
    service::abort_on_panic();
    heap::share();
    let folder = MeshFolder(settings.mesh_folder.clone());
    folder.mesh()?;
    let _only_one = claim(&settings.data_folder)?;
    let witness = Witness::read(&settings.mesh_folder)?;
    let store = Arc::new(Store::of_hub(&settings.data_folder, witness, Arc::new(SystemClock))?);
    // A burst of agents must not delay a remote operator. Anybody can claim to be one, so neither
    // shares a thread with the socket and the helper.
    let start =
        || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let (runtime, operators, agents) = (start()?, start()?, start()?);
    let _within = runtime.enter();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let port = operators.block_on(async { listen::tls::bind(&settings) })?;
    let scrapes = settings.metrics_listen.map(|at| agents.block_on(listen::metrics::bind(at)));
    let scrapes = scrapes.transpose()?;
    let socket = listen::socket::bind(&settings.socket)?;

    let helper = HelperProcess::new(&settings, runtime.handle().clone());
    let (reconciler, thread) = Reconciler::start(store.clone(), folder, helper, &settings)?;
    let hub = Hub::new(settings, store, reconciler)?;
    let router = api::router(&hub)?;
    operators.block_on(listen::console::start(hub.clone(), router.clone()));
    runtime.spawn(listen::socket::server(socket, router.clone()));
    operators.spawn(listen::tls::server(port, hub.clone(), router, agents.handle().clone())?);
    if let Some(listener) = scrapes {
        agents.spawn(listen::metrics::server(listener, api::metrics::alone(&hub)));
    }
    agents.spawn(heap::keep_trimmed());
    agents.spawn(notify::delivery::run(hub.clone()));
    jobs::start(&hub);
    history::start(&hub);
    tokio::spawn(lease_job::run(hub.clone()));
    login_jobs::start(&hub);
    agents.spawn(sso_job::run(hub.in_background()));
    tracing::info!(socket = %hub.settings.socket.display(), port = %hub.settings.api_port, "serving");
    service::ready();

    runtime.block_on(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    service::stopping();
    smm_daemon::file::remove(&hub.settings.socket)?;
    hub.reconciler.stop();
    ensure!(thread.join().is_ok(), "the reconciler failed");
    // The log holds whatever this leaves undone.
    let _ = (hub.store.settle(), hub.metrics.settle(), hub.flows.database.settle());
    Ok(())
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
