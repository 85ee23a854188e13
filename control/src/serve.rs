//! `smm-control serve`: starts each part, and stops them on a signal.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use smm_daemon::service;
use tokio::signal::unix::{SignalKind, signal};

use crate::clock::SystemClock;
use crate::hub::{Hub, blocking};
use crate::reconcile::{HelperProcess, MeshFolder, Reconciler};
use crate::settings::{Retention, Settings};
use crate::store::Store;
use crate::{api, listen};

pub fn run(settings: Settings) -> Result<()> {
    service::abort_on_panic();
    let folder = MeshFolder(settings.mesh_folder.clone());
    folder.mesh()?;
    let _only_one = claim(&settings.data_folder)?;
    let store = Arc::new(Store::open(&settings.data_folder, Arc::new(SystemClock))?);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let _within = runtime.enter();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let socket = listen::bind_socket(&settings.socket)?;

    let helper = HelperProcess::new(&settings, runtime.handle().clone());
    let (reconciler, thread) =
        Reconciler::start(store.clone(), folder.clone(), helper, settings.pass_interval)?;
    let hub = Hub { store, reconciler, folder };
    runtime.spawn(listen::serve_socket(socket, api::router(hub.clone())));
    runtime.spawn(keep_house(hub.clone(), settings.retention));
    tracing::info!(socket = %settings.socket.display(), "serving");
    service::ready();

    runtime.block_on(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    service::stopping();
    smm_daemon::file::remove(&settings.socket)?;
    hub.reconciler.stop();
    ensure!(thread.join().is_ok(), "the reconciler failed");
    Ok(())
}

/// Holds the data folder for as long as the file is open.
pub fn claim(folder: &Path) -> Result<File> {
    let lock = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    ensure!(
        lock.try_lock().is_ok(),
        "another `smm-control serve` is already running on {}",
        folder.display()
    );
    Ok(lock)
}

async fn keep_house(hub: Hub, retention: Retention) {
    loop {
        let store = hub.store.clone();
        if let Err(error) = blocking(move || store.enforce(&retention)).await {
            tracing::warn!("cannot delete old records: {error}");
        }
        tokio::time::sleep(Duration::from_hours(1)).await;
    }
}
