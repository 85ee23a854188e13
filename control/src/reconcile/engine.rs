//! Chooses what the reconciler does next: a disable, a pass, the marker, or any other request.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use smm_daemon::service;
use smm_model::helper::Listing;
use smm_model::reconcile::{PassEnd, Retry, RuleHandles, Schedule};
use smm_model::{ActualState, LinkKey, NodeId, Time};
use tokio::sync::watch;

use super::barrier_watch::BarrierWatch;
use super::converge::Converger;
use super::cuts::Cuts;
use super::folder::{MeshFolder, NodesStamp};
use super::health::{Health, HealthWatch};
use super::helper::{Helper, HelperError};
use super::inbox::{Done, Inbox, Message, Request, Seen, answer};
use super::record::report;
use crate::counters;
use crate::leases::Leases;
use crate::settings::Settings;
use crate::store::{Db, Store};

/// The longest sleep: it feeds the watchdog, and bounds what a step of the wall clock can delay.
const TICK: Duration = Duration::from_millis(500);

pub struct Engine<H> {
    store: Arc<Store>,
    folder: MeshFolder,
    converger: Converger<H>,
    barriers: BarrierWatch,
    inbox: Inbox,
    schedule: Schedule,
    /// A pass was due on the last turn, and disables went ahead of it.
    pass_is_waiting: bool,
    retry: Retry,
    next_deadline: Option<Time>,
    nodes_stamp: NodesStamp,
    watch: HealthWatch,
}

impl<H: Helper> Engine<H> {
    pub fn new(
        store: Arc<Store>,
        folder: MeshFolder,
        helper: H,
        settings: &Settings,
        inbox: Receiver<Message>,
    ) -> anyhow::Result<Self> {
        let converger = Converger {
            store: store.clone(),
            folder: folder.clone(),
            cuts: Arc::new(Cuts::new(folder.barriers().cuts)),
            leases: Arc::new(Leases::new(store.clone(), folder.0.clone(), settings)),
            network: folder.mesh()?.network,
            certificate_grace: settings.certificate_grace,
            failed_repairs: BTreeSet::new(),
            handles: RuleHandles::default(),
            agreed_nodes: None,
            helper,
        };
        Ok(Self {
            nodes_stamp: folder.nodes_stamp(),
            barriers: BarrierWatch::default(),
            schedule: Schedule::new(settings.pass_interval, store.clock().instant()),
            next_deadline: None,
            inbox: Inbox::new(inbox),
            pass_is_waiting: false,
            watch: HealthWatch::default(),
            store,
            folder,
            converger,
            retry: Retry::default(),
        })
    }

    /// Takes up what the last run, or the last active hub, has left. Call it before the first turn.
    pub fn resume(&mut self) {
        // A disable that is unconfirmed must not depend on the first pass succeeding.
        let unconfirmed = self.store.read(|db| db.unconfirmed_keys()).unwrap_or_default();
        self.retry.tried(!unconfirmed.is_empty(), self.store.clock().instant());
        self.next_deadline = self.store.read(|db| db.next_deadline()).unwrap_or_default();
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.watch.health.subscribe()
    }

    pub fn cuts(&self) -> Arc<Cuts> {
        self.converger.cuts.clone()
    }

    pub fn leases(&self) -> Arc<Leases> {
        self.converger.leases.clone()
    }

    pub fn run(mut self) {
        while !self.inbox.is_stopping {
            let sleep = self.turn();
            service::alive(&self.watch.summary());
            self.inbox.collect(sleep.unwrap_or_default());
        }
    }

    /// Does one job. If there is none, says how long there will be none.
    pub fn turn(&mut self) -> Option<Duration> {
        self.inbox.collect(Duration::ZERO);
        if self.inbox.waiting.is_empty() {
            self.watch.probe_store(&self.store, &mut self.schedule);
        }
        self.follow_barriers_and_clock();
        let (now, marker) = (self.store.clock().instant(), self.folder.marker());
        let pass_due = self.schedule.due(marker.as_deref());
        // While the outcome cannot be stored, the kernel's own timeouts end timed Links.
        let deadline = self.next_deadline.filter(|_| !self.watch.has_store_failed());
        let until_deadline = deadline.map(|deadline| deadline.since(self.store.clock().now()));
        let asked = self.inbox.waiting.iter().any(|request| request.work.full_pass);
        let stamp = self.folder.nodes_stamp();

        // Disables go first. Only if they never stop does a pass begin, and it lets them in again.
        if !std::mem::take(&mut self.pass_is_waiting) && self.serve_disables().is_some() {
            self.pass_is_waiting = pass_due <= now;
            return None;
        }
        if pass_due <= now || asked {
            self.pass(marker, now);
        } else if !self.inbox.waiting.is_empty()
            || until_deadline == Some(Duration::ZERO)
            || self.retry.is_due(now)
            || stamp != self.nodes_stamp
        {
            // Damage to the file, between control's reading and the helper's, fails a connect.
            let has_failed =
                |db: &Db<'_>| Ok(db.open_link_counts()?.contains_key(&ActualState::Failed));
            if stamp != self.nodes_stamp && self.store.read(has_failed).unwrap_or(false) {
                self.schedule.hasten(now);
            }
            self.nodes_stamp = stamp;
            let requests = std::mem::take(&mut self.inbox.waiting);
            self.serve(requests);
        } else {
            let times = [Some(pass_due), self.retry.due()].into_iter().flatten();
            return times.map(|due| due - now).chain(until_deadline).chain([TICK]).min();
        }
        None
    }

    fn pass(&mut self, marker: Option<String>, started: Instant) {
        let started_at = self.store.clock().now();
        self.schedule.started(marker.as_deref(), started);
        // Requests from before the listing are answered by this pass, which examines their keys too.
        let requests = self.inbox.take(false);
        let listing = self.converger.helper.list();
        self.watch.note_firewall(listing.as_ref().err(), &self.store, &mut self.schedule);
        let cut = self.serve_disables();
        let mut done = match listing {
            Ok(mut listing) => {
                let seen = |key: &LinkKey| Some(cut.as_ref()?.seen.get(key)?.state);
                listing.links.retain(|fact| seen(&fact.key) != Some(ActualState::Disabled));
                self.converge(&requests, BTreeSet::new(), Some(listing))
            }
            Err(error) => Done {
                unavailable: error == HelperError::FirewallUnavailable,
                ..Done::failed(started_at, error)
            },
        };
        if let Some(marker) = marker.filter(|_| done.report.is_clean()) {
            self.serve_disables();
            done.report.error = self.consume(&marker).err();
        }
        let ended = self.store.clock().instant();
        done.report.started_at = started_at;
        done.report.duration_ms = u64::try_from((ended - started).as_millis()).unwrap_or(u64::MAX);
        self.conclude(&done, ended);

        // A pass that broke off has recorded nothing, so its requests get a converge of their own.
        let broke_off = done.report.error.is_some();
        let (again, answered) =
            requests.into_iter().partition(|request| broke_off && !request.work.full_pass);
        answer(answered, done);
        if !Vec::is_empty(&again) {
            self.serve_disables();
            self.serve(again);
        }
    }

    fn conclude(&mut self, done: &Done, now: Instant) {
        let report = &done.report;
        let end = match report.is_clean() {
            true => PassEnd::Clean,
            false if done.unavailable => PassEnd::FirewallUnavailable,
            false => PassEnd::Failed,
        };
        counters::pass(end, Duration::from_millis(report.duration_ms));
        if self.schedule.ended(end, now) {
            let (links, error) = (report.failed_ids.join(","), report.error.as_deref());
            tracing::warn!(
                links,
                error,
                "3 passes failed in a row; passes are now at the regular interval"
            );
        } else if report.changed > 0 || end == PassEnd::Failed {
            let (changed, failed, error) = (report.changed, report.failed, report.error.as_deref());
            tracing::info!(examined = report.examined, changed, failed, error, "pass");
        }
        self.watch.health.send_modify(|health| health.last_pass = Some(report.clone()));
    }

    fn consume(&mut self, marker: &str) -> Result<(), String> {
        let generation = marker.parse().map_err(|_| "the marker holds no generation")?;
        self.converger.helper.consume_marker(generation).map_err(|error| error.to_string())?;
        match self.folder.marker().as_deref() == Some(marker) {
            true => Err("the helper reported the marker consumed, but it stands".into()),
            false => Ok(()),
        }
    }

    fn serve_disables(&mut self) -> Option<Arc<Done>> {
        self.inbox.collect(Duration::ZERO);
        let requests = self.inbox.take(true);
        (!requests.is_empty()).then(|| self.serve(requests))
    }

    /// One converge for these requests, and for whatever has expired or is due another try.
    fn serve(&mut self, requests: Vec<Request>) -> Arc<Done> {
        let retrying = self.retry.is_due(self.store.clock().instant());
        let due = self.store.read(|db| {
            let partial = if retrying { db.unconfirmed_keys()? } else { Vec::new() };
            Ok([db.expired_keys()?, partial].concat())
        });
        let due = due.into_iter().flatten().collect();
        let done = self.converge(&requests, due, None);
        let now = self.store.clock().instant();
        if retrying {
            let left = self.store.read(|db| db.unconfirmed_keys());
            self.retry.tried(left.map_or(true, |left| !left.is_empty()), now);
        }
        if done.report.error.is_some() && !done.unavailable {
            self.schedule.doubt(now);
        }
        answer(requests, done)
    }

    fn converge(
        &mut self,
        requests: &[Request],
        mut keys: BTreeSet<LinkKey>,
        listing: Option<Listing>,
    ) -> Done {
        keys.extend(requests.iter().flat_map(|request| request.work.keys.clone()));
        let peers: BTreeSet<NodeId> =
            requests.iter().flat_map(|request| request.work.peers.clone()).collect();
        let started_at = self.store.clock().now();
        let converged = match self.converger.run(&keys, listing, &peers) {
            Ok(converged) => converged,
            Err(error) => {
                self.watch.note_store(Err(error.clone()), &self.store, &mut self.schedule);
                return Done::failed(started_at, error);
            }
        };
        self.barriers.compare(&converged.blocks);
        let mut report = report(&converged.plan, &converged.judgement, started_at);
        let unavailable = converged.call == Some(Err(HelperError::FirewallUnavailable));
        if let Some(call) = &converged.call {
            self.watch.note_firewall(call.as_ref().err(), &self.store, &mut self.schedule);
        }
        if let Some(error) = &converged.unrecorded {
            report.error = Some(error.to_string());
            self.watch.note_store(Err(error.clone()), &self.store, &mut self.schedule);
        }
        // With no table, a connect waits for the marker that its return brings.
        let has_newly_failed = converged.verdicts().any(|(step, verdict)| {
            let was = step.record.as_ref().map(|record| record.actual);
            (verdict.state == ActualState::Partial
                || (verdict.state == ActualState::Failed && !unavailable))
                && was.is_some_and(|was| was != verdict.state || self.retry.due().is_none())
        });
        if has_newly_failed {
            self.retry.arm(self.store.clock().instant());
        }
        let asked = converged.verdicts().filter(|(step, _)| keys.contains(&step.key));
        let seen = asked.filter_map(|(step, verdict)| {
            let (record, desired) = step.record.as_ref().map(|it| (it.id, it.desired))?;
            let (state, error) = (verdict.state, verdict.error.clone());
            Some((
                step.key.clone(),
                Seen { record, desired, state, error, at: converged.judged_at },
            ))
        });
        let seen = seen.collect();
        self.next_deadline = self.store.read(|db| db.next_deadline()).unwrap_or(self.next_deadline);
        Done {
            report,
            peer_errors: converged.judgement.peer_errors,
            seen,
            is_applied: !matches!(converged.call, Some(Err(_))),
            awaited: converged.awaited,
            unavailable,
        }
    }

    fn follow_barriers_and_clock(&mut self) {
        if self.barriers.look(&self.folder, &self.converger.cuts) {
            self.schedule.hasten(self.store.clock().instant());
        }
        if self.watch.has_store_failed() {
            return;
        }
        let followed = self.barriers.record(&self.store).and_then(|()| {
            if self.next_deadline.is_some() && self.store.read(|db| db.clock_is_stale())? {
                // Any write stores the clock, and moves the deadlines if it was set back.
                self.store.write(|_| Ok(()))?;
            }
            self.store.read(|db| db.next_deadline())
        });
        match followed {
            Ok(deadline) => self.next_deadline = deadline,
            Err(error) => self.watch.note_store(Err(error), &self.store, &mut self.schedule),
        }
    }
}
