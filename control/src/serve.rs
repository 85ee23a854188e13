//! `smm-control serve`: starts each part, and stops them on a signal.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use smm_daemon::service::{self, FailureLog};
use smm_model::Time;
use tokio::signal::unix::{SignalKind, signal};

use crate::access::requests;
use crate::clock::SystemClock;
use crate::hub::{Hub, Parts};
use crate::identity::authority::Authority;
use crate::nodes::presence;
use crate::reconcile::{HelperProcess, MeshFolder, Reconciler};
use crate::settings::Settings;
use crate::store::{Db, Metrics, Store, Witness};
use crate::{api, heap, listen, orders};

pub fn run(settings: Settings) -> Result<()> {
    service::abort_on_panic();
    heap::share();
    let folder = MeshFolder(settings.mesh_folder.clone());
    let mesh = folder.mesh()?.into();
    let _only_one = claim(&settings.data_folder)?;
    let witness = Witness::read(&settings.mesh_folder)?;
    let store = Arc::new(Store::of_hub(&settings.data_folder, witness, Arc::new(SystemClock))?);
    let metrics = Metrics::open(&settings.data_folder, Arc::new(SystemClock));
    let is_new = store.read(|db| db.has_identities()).is_ok_and(|has_any| !has_any);
    let authority = Authority::open(&settings.data_folder, is_new, Time::now())?;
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
    let (reconciler, thread) = Reconciler::start(store.clone(), folder.clone(), helper, &settings)?;
    let hub = Hub::new(Parts { settings, store, metrics, authority, reconciler, folder, mesh });
    let router = api::router(&hub)?;
    operators.block_on(listen::console::start(hub.clone(), router.clone()));
    runtime.spawn(listen::socket::server(socket, router.clone()));
    operators.spawn(listen::tls::server(port, hub.clone(), router, agents.handle().clone())?);
    if let Some(listener) = scrapes {
        agents.spawn(listen::metrics::server(listener, api::metrics::alone(&hub)));
    }
    agents.spawn(heap::keep_trimmed());
    runtime.spawn(orders::run(hub.clone()));
    runtime.spawn(recover(hub.clone()));
    runtime.spawn(keep_house(hub.clone()));
    runtime.spawn(watch_presence(hub.clone()));
    runtime.spawn(watch_requests(hub.clone()));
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
    let _ = (hub.store.settle(), hub.metrics.settle());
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

/// Opens a database that would not open, and stores the cuts that have waited for it.
async fn recover(hub: Hub) {
    let [mut of_cuts, mut of_metrics] = <[FailureLog; 2]>::default();
    loop {
        let stored = hub.run(|hub| {
            hub.store.open_again()?;
            hub.store_waiting_cuts()
        });
        of_cuts.note("use the database", stored.await.map_err(Into::into));
        hub.confirm_waiting_cuts().await;
        let opened = hub.run(|hub| Ok(hub.metrics.open_again()?));
        of_metrics.note("open the metrics", opened.await.map_err(Into::into));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn keep_house(hub: Hub) {
    let (retention, mut trouble) = (hub.settings.retention, FailureLog::default());
    loop {
        let deleted = hub.run(move |hub| {
            hub.store.enforce(&retention).and(hub.metrics.enforce(retention.metrics))
        });
        trouble.note("delete old records", deleted.await.map_err(Into::into));
        tokio::time::sleep(Duration::from_hours(1)).await;
    }
}

async fn watch_presence(hub: Hub) {
    let (patience, since, mut trouble) =
        (hub.settings.offline_after, Time::now(), FailureLog::default());
    let (grace, mut lapsed) = (hub.settings.certificate_grace, BTreeSet::new());
    loop {
        tokio::time::sleep((patience / 4).min(Duration::from_secs(5))).await;
        let swept = hub.run(move |hub| presence::sweep(&hub.store, &hub.metrics, patience, since));
        trouble.note("tell which nodes are offline", swept.await.map_err(Into::into));
        if let Ok(now) = hub.read(move |db| db.lapsed_nodes(grace)).await
            && now != lapsed
        {
            lapsed = now;
            hub.reconciler.ask_for_pass();
        }
    }
}

/// Silence counts only from the start: while control was down, no lease could be renewed.
async fn watch_requests(hub: Hub) {
    let (life, since, mut trouble) =
        (hub.settings.lease_life, Instant::now(), FailureLog::default());
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let silence = move |db: &Db<'_>| match since.elapsed() > life {
            true => db.now - life,
            false => Time::from_millis(0),
        };
        let swept = async {
            if hub.read(move |db| requests::need_sweeping(db, silence(db))).await? {
                hub.try_change_links(move |db| Ok(((), requests::sweep(db, silence(db))?))).await?;
            }
            Ok(())
        };
        trouble.note("end requests that are overdue", swept.await);
    }
}
