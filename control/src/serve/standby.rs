//! What control does while another hub is active: it keeps its kernel ready.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use smm_daemon::service::{self, FailureLog};
use tokio::task::spawn_blocking;

use crate::clock::SystemClock;
use crate::failover::Election;
use crate::hub::Hub;
use crate::reconcile::rehearse;
use crate::store::{Location, OtherSchema, Store};

const TICK: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// It rests at least so many times as long as its last pass took.
const REST_FACTOR: u32 = 5;

/// Returns once this hub holds the lease, with no pass under way.
pub async fn wait(hub: &Hub) -> Result<()> {
    let (mut failures, mut last) = (FailureLog::default(), None);
    let (mut store, mut earliest) = (None, Instant::now());
    while !hub.failover.within(TICK, Election::is_in_term).await {
        let (name, obstacle) = hub.failover.look(|it, now| (it.address.name.clone(), it.obstacle(now)));
        service::alive(&format!("Standby {name}: {}", obstacle.as_deref().unwrap_or("ready")));
        let state = (hub.store.acknowledged(), hub.folder.marker(), hub.folder.barriers());
        let is_fresh = last.as_ref().is_some_and(|it| *it == (state.clone(), hub.reconciler.cuts.all()));
        let rest = if is_fresh { LONGEST_REST } else { Duration::ZERO };
        // A pass that waits for the database must not hold a takeover up.
        let is_idle = hub.failover.look(|it, now| {
            it.database.cause.is_none() && it.membership.others().any(|hub| it.word_of(&hub.name, now).is_some())
        });
        if Instant::now() < earliest + rest || (!is_idle && last.is_some()) {
            continue;
        }
        let (began, own, cuts) = (Instant::now(), hub.clone(), hub.reconciler.cuts.all());
        let outcome;
        (outcome, store) = spawn_blocking(move || (pass(&own, &mut store), store)).await?;
        earliest = Instant::now() + began.elapsed() * REST_FACTOR;
        let record = failures.note("ready the kernel", outcome.context("its last pass failed"));
        last = record.is_some().then_some((state, cuts));
        hub.failover.edit(|election, now| {
            election.rehearsal.note(failures.current().map(Into::into), now);
            election.membership.rehearsed = record.flatten();
        });
    }
    Ok(())
}

/// Gives the record that the kernel has reached, or `None` where a takeover must start cold.
fn pass(hub: &Hub, kept: &mut Option<Store>) -> Result<Option<u64>> {
    if hub.folder.is_disabled() {
        return Ok(None);
    }
    let open = || Store::read_only(Location::read(&hub.settings.data_folder)?, Arc::new(SystemClock));
    let store = match kept.take().map_or_else(open, Ok) {
        // It is for this release to migrate, once it is active.
        Err(error) if error.is::<OtherSchema>() => return Ok(None),
        store => store?,
    };
    let (cuts, grace) = (&hub.reconciler.cuts, hub.settings.certificate_grace);
    let record = rehearse(&store, &hub.folder, &mut hub.helper(), cuts, || hub.store.acknowledged(), grace)?;
    *kept = Some(store);
    Ok(Some(record))
}
