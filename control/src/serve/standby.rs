//! What control does while another hub is active: it keeps its kernel ready.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use smm_daemon::service::{self, FailureLog};
use tokio::task::spawn_blocking;

use crate::clock::SystemClock;
use crate::failover::{Election, Role};
use crate::hub::Hub;
use crate::lock::lock;
use crate::reconcile::rehearse;
use crate::store::{Location, Store};

const TICK: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// It rests at least so many times as long as its last pass took.
const REST_FACTOR: u32 = 5;

/// Held during a pass.
static PASSING: Mutex<()> = Mutex::new(());

/// For a service that stops. No pass begins while the result lives.
pub fn end_passes() -> MutexGuard<'static, ()> {
    lock(&PASSING)
}

/// Returns once this hub holds the lease, with no pass under way.
pub async fn wait(hub: &Hub) -> Result<()> {
    let (mut failures, mut last, mut earliest) = (FailureLog::default(), None, Instant::now());
    let location = Location::read(&hub.settings.data_folder)?;
    let store = Store::read_only(&location, Arc::new(SystemClock)).ok().map(Arc::new);
    while !hub.failover.within(TICK, Election::is_in_term).await {
        let (name, obstacle) =
            hub.failover.look(|it, now| (it.address.name.clone(), it.obstacle(now)));
        service::alive(&format!("Standby {name}: {}", obstacle.as_deref().unwrap_or("ready")));
        let (folder, cuts) = (&hub.folder, hub.reconciler.cuts.all());
        let state = (hub.store.acknowledged(), folder.marker(), folder.barriers(), cuts);
        let rest = if last.as_ref() == Some(&state) { LONGEST_REST } else { Duration::ZERO };
        let is_due = earliest + rest <= Instant::now()
            && hub.failover.look(|it, _| it.role == Role::Standby && it.database.cause.is_none());
        let Some(store) = store.clone().filter(|_| is_due) else { continue };
        let (began, own) = (Instant::now(), hub.clone());
        let outcome = spawn_blocking(move || pass(&own, &store)).await?;
        earliest = Instant::now() + (began.elapsed() * REST_FACTOR).min(LONGEST_REST);
        let record = failures.note("ready the kernel", outcome.context("its last pass failed"));
        last = record.is_some().then_some(state);
        hub.failover.edit(|election, now| {
            election.rehearsal.note(failures.current().map(Into::into), now);
            if let Some(record) = record {
                election.membership.rehearsed = record;
            }
        });
    }
    Ok(())
}

/// Gives the record that the kernel has reached, or `None` where a takeover must start cold.
fn pass(hub: &Hub, store: &Store) -> Result<Option<u64>> {
    let Ok(_turn) = PASSING.try_lock() else { bail!("control is stopping") };
    // This release reads no older schema, and migrates it once it is active.
    if hub.folder.is_disabled() || hub.failover.look(|election, _| election.needs_migration()) {
        return Ok(None);
    }
    let (cuts, grace) = (&hub.reconciler.cuts, hub.settings.certificate_grace);
    rehearse(store, &hub.folder, &mut hub.helper(), cuts, || hub.store.acknowledged(), grace)
        .map(Some)
}
