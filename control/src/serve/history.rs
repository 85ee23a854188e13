//! Keeps the records behind `smm access` and `smm flows` up to date.

use std::time::{Duration, Instant};

use smm_daemon::service::FailureLog;

use crate::error::Result;
use crate::flows::Depth;
use crate::hub::Hub;
use crate::store::Closure;

const TICK: Duration = Duration::from_secs(2);
/// How often open connections are looked at, and so what a crash of the hub can lose of them.
const SWEEP: Duration = Duration::from_secs(60);
/// After an event it is sooner, to see which connections were cut before new ones take their ports.
const SOONEST_SWEEP: Duration = Duration::from_secs(5);

pub fn start(hub: &Hub) {
    tokio::spawn(keep_access_history(hub.clone()));
    tokio::spawn(collect_flows(hub.clone()));
    tokio::spawn(delete_old_flows(hub.clone()));
}

async fn keep_access_history(hub: Hub) {
    let mut failures = FailureLog::default();
    loop {
        let caught_up = hub.run(|hub| hub.store.catch_up_access_history()).await;
        if failures
            .note("bring the history of access up to date", caught_up.map_err(Into::into))
            .is_some()
        {
            break;
        }
        tokio::time::sleep(TICK).await;
    }
    loop {
        let noted = hub.run(note_lapsed_nodes).await;
        failures.note("note which nodes have lapsed", noted.map_err(Into::into));
        tokio::time::sleep(TICK).await;
    }
}

async fn collect_flows(hub: Hub) {
    let (mut failures, mut events) = (FailureLog::default(), hub.store.events());
    let mut swept = None::<Instant>;
    loop {
        let pause = if events.has_changed().unwrap_or(false) { SOONEST_SWEEP } else { SWEEP };
        let depth =
            if swept.is_none_or(|at| at.elapsed() >= pause) { Depth::All } else { Depth::Ended };
        if depth == Depth::All {
            events.mark_unchanged();
            swept = Some(Instant::now());
        }
        let collected = hub
            .run(move |hub| {
                hub.flows.collect(depth, hub.mesh().network.hub(), &hub.reconciler.cuts)
            })
            .await;
        failures.note("store flows", collected.map_err(Into::into));
        tokio::time::sleep(TICK).await;
    }
}

async fn delete_old_flows(hub: Hub) {
    let mut failures = FailureLog::default();
    loop {
        let deleted = hub.run(|hub| hub.flows.delete_old().and(hub.direct_intake().tidy())).await;
        failures.note("delete old flows", deleted.map_err(Into::into));
        tokio::time::sleep(Duration::from_hours(1)).await;
    }
}

fn note_lapsed_nodes(hub: &Hub) -> Result<()> {
    let lapsed = hub.store.read(|db| db.lapsed_nodes(hub.settings.certificate_grace))?;
    hub.store.keep_closures(
        |it| !it.is_roots(),
        &Vec::from_iter(lapsed.into_iter().map(Closure::Lapsed)),
    )
}
