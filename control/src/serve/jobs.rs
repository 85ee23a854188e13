//! What control does by itself, apart from reconciling.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use smm_daemon::service::FailureLog;
use smm_model::Time;

use crate::commands::orders::hub_tasks;
use crate::commands::{Ask, Patience, ca_rotation, nodes, presence, requests, waiting_cuts};
use crate::hub::Hub;
use crate::store::{Author, Db};

/// So that a disable never waits long for the writer.
const REMOVALS_AT_ONCE: usize = 20;
const ORDERS_TICK: Duration = Duration::from_millis(100);

pub fn start(hub: &Hub) {
    tokio::spawn(run_orders(hub.clone()));
    tokio::spawn(recover(hub.clone()));
    tokio::spawn(follow_ca_rotation(hub.in_background()));
    tokio::spawn(keep_house(hub.clone()));
    tokio::spawn(watch_presence(hub.clone()));
    tokio::spawn(watch_ephemeral_nodes(hub.clone()));
    tokio::spawn(watch_requests(hub.clone()));
    tokio::spawn(watch_sessions(hub.clone()));
}

/// With no order under way it sleeps.
async fn run_orders(hub: Hub) {
    let mut failures = FailureLog::default();
    loop {
        let began = Instant::now();
        let step = async {
            let reports = hub.run(|hub| hub_tasks::finished(&hub.store, &hub.orders)).await?;
            let ask = Ask::by(Author::named("smm:orders")).waiting(Patience::None);
            Ok(ask.run(&hub, move |_, change| hub_tasks::step(change, &reports)).await?.value)
        };
        match failures.note("run change orders", step.await) {
            Some(false) => hub.orders.news.notified().await,
            _ => tokio::time::sleep(ORDERS_TICK.max(began.elapsed())).await,
        }
    }
}

/// Opens a database that would not open, and stores the cuts that have waited for it.
async fn recover(hub: Hub) {
    let [mut of_cuts, mut of_metrics] = <[FailureLog; 2]>::default();
    loop {
        let stored = hub.run(|hub| {
            hub.store.open_again()?;
            waiting_cuts::store(hub)
        });
        of_cuts.note("use the database", stored.await.map_err(Into::into));
        waiting_cuts::confirm(&hub).await;
        let opened = hub.run(|hub| Ok(hub.metrics.open_again()?));
        of_metrics.note("open the metrics", opened.await.map_err(Into::into));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Takes a step that a crash or a full disk has left undone.
async fn follow_ca_rotation(hub: Hub) {
    let (mut news, mut failures) = (hub.store.events(), FailureLog::default());
    loop {
        news.mark_unchanged();
        let done = hub.run(ca_rotation::catch_up).await.map_err(Into::into);
        if failures.note("rotate the CA", done).is_some() {
            let _ = news.changed().await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn keep_house(hub: Hub) {
    let (retention, mut failures) = (hub.settings.retention, FailureLog::default());
    loop {
        let deleted = hub.run(move |hub| {
            hub.store.enforce(&retention).and(hub.metrics.enforce(retention.metrics))
        });
        failures.note("delete old records", deleted.await.map_err(Into::into));
        tokio::time::sleep(Duration::from_hours(1)).await;
    }
}

async fn watch_presence(hub: Hub) {
    let (patience, since, mut failures) =
        (hub.settings.offline_after, Time::now(), FailureLog::default());
    let (grace, mut lapsed) = (hub.settings.certificate_grace, BTreeSet::new());
    loop {
        tokio::time::sleep((patience / 4).min(Duration::from_secs(5))).await;
        let swept = hub.run(move |hub| presence::sweep(hub, patience, since));
        failures.note("tell which nodes are offline", swept.await.map_err(Into::into));
        if let Ok(now) = hub.read(move |db| db.lapsed_nodes(grace)).await
            && now != lapsed
        {
            lapsed = now;
            hub.reconciler.ask_for_pass();
        }
    }
}

async fn watch_ephemeral_nodes(hub: Hub) {
    let (tick, mut failures) =
        ((hub.settings.ephemeral_life / 4).min(Duration::from_secs(5)), FailureLog::default());
    loop {
        let asleep = Instant::now();
        tokio::time::sleep(tick).await;
        if asleep.elapsed() > 2 * tick || failures.current().is_some() {
            hub.silence.start_afresh();
        }
        let swept = async {
            for some in
                hub.run(presence::overdue_nodes).await?.chunks(REMOVALS_AT_ONCE).map(<[_]>::to_vec)
            {
                let by = Author {
                    reason: "it is ephemeral, and fell silent or its time is up".into(),
                    ..Author::named("smm:ephemeral")
                };
                let removed =
                    Ask::by(by).waiting(Patience::UntilTried).run(&hub, move |hub, change| {
                        let still = presence::overdue_nodes(hub)?;
                        some.iter()
                            .filter(|id| still.contains(id))
                            .try_for_each(|id| nodes::remove(change, id).map(drop))
                    });
                removed.await?;
            }
            Ok(())
        };
        failures.note("remove ephemeral nodes", swept.await);
    }
}

/// Silence counts only from the start: while control was down, no lease could be renewed.
async fn watch_requests(hub: Hub) {
    let (life, since, mut failures) =
        (hub.settings.lease_life, Instant::now(), FailureLog::default());
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let silence = move |db: &Db<'_>| match since.elapsed() > life {
            true => db.now - life,
            false => Time::from_millis(0),
        };
        let swept = async {
            if !hub.read(move |db| db.overdue_requests(silence(db))).await?.is_empty() {
                let ask =
                    Ask::by(Author::named(requests::LAST_REQUEST)).waiting(Patience::UntilTried);
                ask.run(&hub, move |_, change| requests::sweep(change, silence(change))).await?;
            }
            Ok(())
        };
        failures.note("end requests that are overdue", swept.await);
    }
}

/// Forgets the console's sessions that are over, and has their streams notice.
async fn watch_sessions(hub: Hub) {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        if !hub.sessions.is_empty()
            && let Ok(true) = hub.run(|hub| Ok(hub.sessions.sweep(Time::now()))).await
        {
            hub.store.wake_streams();
        }
    }
}
