//! Feeds the election from the database, the fence and the other hubs, and acts on what it says.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use smm_api::HubAddress;
use smm_daemon::clock::uptime;
use smm_daemon::service::FailureLog;
use smm_model::NodeId;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::election::{BEAT, Election, Role};
use super::exchange::{self, Exchange};
use super::fence::{Fence, FenceOrder};
use super::handle::Failover;
use crate::clock::Reading;
use crate::reconcile::MeshFolder;
use crate::settings::Settings;
use crate::store::{HubLease, Location, Store};

/// How often a standby reads the lease.
const WATCH: Duration = Duration::from_millis(200);
/// How often the active hub lists its connections.
const LISTING: Duration = Duration::from_secs(1);
const DATABASE_PATIENCE: Duration = Duration::from_secs(2);
/// The least time between two greetings to one hub.
const GATHERING: Duration = Duration::from_millis(5);

/// On a hub that has never had a standby, it only waits for one.
pub async fn start(exchange: Arc<Exchange>, settings: Settings) {
    let failover = exchange.failover.clone();
    failover.until(|election, _| election.roster().hubs.first().map(drop)).await;
    tokio::spawn(keep_fence(failover.clone(), Fence::new(&settings.mesh_folder)));
    tokio::spawn(keep_lease(failover.clone(), exchange.store.clone(), settings.clone()));
    tokio::spawn(keep_root_orders(exchange.clone()));
    tokio::spawn(keep_listing(exchange.clone()));
    let (folder, mut greeters) = (MeshFolder(settings.mesh_folder.clone()), BTreeMap::new());
    loop {
        let mesh = folder.mesh();
        let others = failover.edit(|election, now| {
            if let Ok(mesh) = &mesh {
                election.move_to(Failover::address(election.address.name.clone(), &settings, mesh));
            }
            election.make_way_if_unfit(now);
            Vec::from_iter(election.membership.others().map(|hub| hub.name.clone()))
        });
        greeters.retain(|_, greeter: &mut JoinHandle<()>| !greeter.is_finished());
        for name in others {
            let greet = || tokio::spawn(keep_greeting(exchange.clone(), name.clone()));
            greeters.entry(name.clone()).or_insert_with(greet);
        }
        sleep(WATCH).await;
    }
}

async fn keep_fence(failover: Arc<Failover>, fence: Fence) {
    let (mut failures, mut sent_at) = (FailureLog::default(), Duration::ZERO);
    loop {
        let is_due = |election: &Election, now| match (election.fence_order(now)?, election.fenced)
        {
            (FenceOrder::Alone, Some(FenceOrder::Alone)) => None,
            (FenceOrder::OpenUntil(end), Some(FenceOrder::OpenUntil(was))) => {
                (end >= was + BEAT / 2 || now >= sent_at + 2 * BEAT).then_some(())
            }
            (order, was) => (Some(order) != was || now >= sent_at + 2 * BEAT).then_some(()),
        };
        failover.until(is_due).await;
        let Some(order) = failover.edit(Election::next_order) else { continue };
        sent_at = uptime();
        let outcome = fence.set(order).await.context("smm-firewall does not take its orders");
        let is_done = failures.note("set the fence", outcome).is_some();
        failover.edit(|election, now| {
            election.fence.note(failures.current().map(Into::into), now);
            is_done.then(|| election.note_fenced(order));
        });
        if !is_done {
            sleep(WATCH).await;
        }
    }
}

async fn keep_lease(failover: Arc<Failover>, store: Arc<Store>, settings: Settings) {
    let Ok(Location::Postgres(server)) = Location::read(&settings.data_folder) else { return };
    let (mut failures, mut lease) = (FailureLog::default(), None);
    loop {
        failover.until(|election, _| election.needs_database().then_some(())).await;
        let step = async {
            let connection = match lease.take() {
                Some(connection) => connection,
                None => HubLease::connect(&server).await?,
            };
            let beaten = beat(&failover, &store, &connection).await;
            beaten.map(|()| lease = Some(connection))
        };
        let outcome = timeout(DATABASE_PATIENCE, step).await.context("it gives no answer");
        let outcome = outcome.flatten().context("it cannot use the database");
        if failures.note("keep the hub lease", outcome).is_none() {
            failover.edit(|election, now| {
                election.lose_database();
                election.database.note(failures.current().map(Into::into), now);
            });
        }
        let (is_holding, proposal) = failover.look(|it, _| (it.is_holding(), it.proposal()));
        let is_urgent = |election: &Election, _| match election.role {
            Role::Standby => election.is_heir() && election.database.cause.is_none(),
            _ => election.proposal() != proposal,
        };
        sleep(GATHERING).await;
        failover.within(if is_holding { BEAT } else { WATCH }, is_urgent).await;
    }
}

/// Renews the lease, or watches it and claims it.
async fn beat(failover: &Failover, store: &Store, lease: &HubLease) -> Result<()> {
    let (role, proposal) = failover.look(|it, _| (it.role.clone(), it.proposal()));
    let (asked_at, acknowledged) = (uptime(), store.acknowledged());
    // A hub that is still preparing has not yet put the stored deadlines on its own clock.
    let time = (role == Role::Serving).then(|| store.clock().now());
    if matches!(role, Role::Preparing | Role::Serving) && lease.renew(&proposal, time).await? {
        failover.edit(|election, now| {
            election.database.note(None, now);
            election.note_renewed(proposal, asked_at);
        });
        return Ok(());
    }
    let Some(row) = lease.read().await? else { bail!("no hub has ever been active on it") };
    let unfit = row.unfit_for(acknowledged);
    let claim = failover.edit(|election, now| {
        election.database.note(unfit, now);
        election.watch(row, now);
        election.claim(now)
    });
    if let Some((row, stood, roster)) = claim {
        let asked_at = uptime();
        let is_won = lease.claim(&row, &roster).await?;
        if is_won {
            store.follow_clock(Reading { time: row.least_time(stood), uptime: asked_at });
            tracing::warn!(epoch = roster.epoch, "this hub is taking over");
        }
        failover.edit(|election, _| election.note_claimed(is_won.then_some(roster), asked_at));
    }
    Ok(())
}

async fn keep_listing(exchange: Arc<Exchange>) {
    let (failover, mut failures) = (&exchange.failover, FailureLog::default());
    loop {
        failover
            .until(|it, now| (it.is_forwarding(now) && !it.membership.is_alone()).then_some(()))
            .await;
        let listed = failover.list_connections(&exchange.store).await;
        failures.note("hand the live connections to the standbys", listed);
        failover.tell_others();
        sleep(LISTING).await;
    }
}

async fn keep_root_orders(exchange: Arc<Exchange>) {
    let (failover, mut failures) = (&exchange.failover, <[FailureLog; 2]>::default());
    loop {
        let copied = failover.copy_root_orders(&exchange.helper).await;
        let copied = copied.context("it lacks some of what root did on another hub");
        let is_copied = failures[0].note("copy root's blocks", copied).is_some();
        let cause = failures[0].current().map(String::from);
        if failover.look(|election, _| election.copying != cause) {
            failover.edit(|election, _| election.copying = cause);
        }
        let others = failover
            .look(|it, _| Vec::from_iter(it.membership.others().map(|hub| hub.name.clone())));
        let written = failover.root_orders.write_receipts(&others).await;
        failures[1].note("tell root which hubs have its blocks", written);
        if is_copied { failover.root_orders.rest().await } else { sleep(BEAT).await }
    }
}

/// Ends once that hub has left the roster.
async fn keep_greeting(exchange: Arc<Exchange>, name: NodeId) {
    let (failover, job) = (&exchange.failover, format!("reach {name}"));
    let (mut news, mut failures) = (failover.news.subscribe(), FailureLog::default());
    let mut client = None;
    let address = |election: &Election, _| election.roster().hub(&name).cloned();
    while let Some::<HubAddress>(hub) = failover.look(address) {
        news.mark_unchanged();
        let greeted = async {
            let ca = exchange.authority.file().current.der.clone();
            let (_, own) = match client.take().filter(|(made_for, _)| *made_for == ca) {
                Some(kept) => client.insert(kept),
                None => client.insert((ca.clone(), exchange::client(ca)?)),
            };
            exchange.greet(own, &hub).await
        };
        let outcome = greeted.await.map_err(|error| anyhow::anyhow!("{}", error.root_cause()));
        let is_heard = failures.note(&job, outcome).is_some();
        let failure = failures.current().map(Into::into);
        failover
            .edit(|election, _| election.peers.entry(name.clone()).or_default().failure = failure);
        sleep(if is_heard { GATHERING } else { WATCH / 2 }).await;
        let _ = timeout(BEAT, news.changed()).await;
    }
}
