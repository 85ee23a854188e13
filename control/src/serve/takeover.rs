//! Becoming the active hub, and ceasing to be.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use smm_daemon::service::FailureLog;

use super::{history, jobs, lease_job, login_jobs, sso_job};
use crate::commands::hubs;
use crate::failover::{Election, Role, TERM};
use crate::hub::Hub;
use crate::notify;
use crate::reconcile::{Engine, HelperProcess, Work};

const RETRY: Duration = Duration::from_millis(200);
/// Then another hub may try.
const LONGEST_FAILING: Duration = Duration::from_secs(10);

/// For a hub that holds the lease. Gives the reconciler's thread.
pub async fn begin(hub: &Hub, engine: Engine<HelperProcess>) -> Result<JoinHandle<()>> {
    hub.store.hold_epoch(hub.failover.look(|election, _| election.roster().epoch));
    let own = hub.clone();
    let start = move || {
        // The off switch works with a database that will not open.
        let _ = own.store.open_again();
        own.reconciler.start(engine, &own.folder, &own.settings)
    };
    tokio::task::spawn_blocking(start).await?
}

/// Opens the fence once the kernel is equal to the database, and starts the jobs.
pub async fn finish(hub: Hub, background: tokio::runtime::Handle) {
    let is_new = !hub.failover.look(|election, _| election.membership.is_incumbent());
    if is_new && !catch_up(&hub).await {
        return;
    }
    hub.failover.edit(|election, _| election.begin_serving());
    jobs::start(&hub);
    tokio::spawn(lease_job::run(hub.clone()));
    if is_new {
        let noted = hub.run(|hub| hub.flows.note_takeover()).await.map_err(Into::into);
        FailureLog::default().note("note a gap in the flows", noted);
    }
    history::start(&hub);
    login_jobs::start(&hub);
    background.spawn(notify::delivery::run(hub.clone()));
    background.spawn(sso_job::run(hub.in_background()));
    if is_new {
        let announced = hubs::announce_takeover(&hub).await.map_err(Into::into);
        FailureLog::default().note("record the takeover", announced);
    }
}

/// Returns once this hub has given the lease up, and its successor has had time to take it.
pub async fn until_retired(hub: &Hub) {
    let is_retired = |it: &Election, _| matches!(it.role, Role::Retired { .. }).then_some(());
    hub.failover.until(is_retired).await;
    let is_over = |it: &Election, now| {
        let mut words = it.membership.others().filter_map(|hub| it.word_of(&hub.name, now));
        it.is_shut(now) && words.any(|word| word.is_forwarding)
    };
    hub.failover.within(TERM, is_over).await;
    // For the answer to `smm hub promote`.
    tokio::time::sleep(RETRY).await;
}

/// For a service that stops: a standby that is ready takes over at once.
pub async fn hand_over(hub: &Hub) {
    if !hub.failover.look(|election, _| election.membership.is_alone()) {
        // If this fails, the successor has the list of a moment ago.
        let _ = hub.failover.list_connections(&hub.store).await;
    }
    let is_handing = hub.failover.edit(|election, now| {
        let successor =
            election.ready_standby(Duration::ZERO, now).filter(|_| election.is_holding());
        successor.map(|it| election.retire(Some(it))).is_some()
    });
    if is_handing {
        until_retired(hub).await;
    }
}

/// False if it has given up.
async fn catch_up(hub: &Hub) -> bool {
    let (began, mut failures) = (Instant::now(), FailureLog::default());
    while hub.failover.look(|election, _| election.is_holding()) {
        let pass = async {
            hub.run(|hub| Ok(hub.store.open_again()?)).await?;
            hub.failover.copy_root_orders(&hub.helper()).await?;
            hub.failover.connections.take_over(hub.store.clone()).await?;
            let done = hub.reconciler.submit(Work { full_pass: true, ..Work::default() }).await?;
            // A disabled mesh has no table, and comes back with no Link.
            let is_safe = done.is_applied || hub.folder.is_disabled();
            anyhow::ensure!(
                is_safe,
                "{}",
                done.report.error.as_deref().unwrap_or("the helper failed")
            );
            Ok(())
        };
        if failures.note("take over", pass.await).is_some() {
            return true;
        }
        if began.elapsed() > LONGEST_FAILING {
            hub.failover.edit(|election, now| {
                if !election.membership.is_alone() {
                    election.retire(election.ready_standby(Duration::ZERO, now));
                }
            });
        }
        tokio::time::sleep(RETRY).await;
    }
    false
}
