//! What the agent's tasks share, from a join to a leave. They all run on one thread.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use ipnet::Ipv4Net;
use smm_api::{AccessRequest, HubAddress, MAX_HUBS, Roster, View};
use smm_client::{Client, Credentials};
use smm_daemon::service::FailureLog;
use smm_daemon::wireguard::PrivateKey;
use smm_model::{PublicKey, Time};
use tokio::sync::{Notify, Semaphore, watch};
use uuid::Uuid;

use super::hubs::Hubs;
use super::liveness::Liveness;
use super::withdrawals::Withdrawals;
use crate::direct::{Lease, Place};
use crate::direct_reports::Reports;
use crate::health::Buffer;
use crate::resources::{Bounds, Standing};
use crate::state::{HUB_ADDRESS, MEMBERSHIP, Membership, State, VIEW};

/// How many calls for local users are under way at once. Each takes a connection, and the hub
/// closes the oldest of an agent that has over 16.
const CALLS_FOR_USERS: usize = 4;

pub struct Session {
    pub member: RefCell<Membership>,
    pub key: PrivateKey,
    pub public_key: PublicKey,
    pub view: RefCell<Option<View>>,
    /// Where the hub may be, the likeliest first.
    pub hub_addresses: RefCell<Vec<IpAddr>>,
    pub hubs: Hubs,
    /// Replaced when the certificate or the hub's address changes, which ends the calls under way.
    pub client: watch::Sender<Client>,
    pub buffer: RefCell<Buffer>,
    pub report_interval: Duration,
    /// Wakes the round that mends the tunnel, the resources and the names.
    pub news: Notify,
    /// Wakes the reporter.
    pub report_due: Notify,
    pub lookup_due: Notify,
    /// Has a sample taken ahead of its time.
    pub sample_due: Notify,
    pub inquiry_due: Notify,
    /// How serving each resource goes.
    pub resources: RefCell<Vec<Standing>>,
    pub lease: Lease,
    pub direct_reports: Reports,
    /// The requests that local users are waiting on or holding.
    pub holds: RefCell<BTreeMap<Uuid, watch::Sender<AccessRequest>>>,
    pub withdrawals: Withdrawals,
    pub renewal_due: Notify,
    pub task_due: Notify,
    pub turns: Semaphore,
    /// When a call for a local user last went unanswered.
    pub timed_out: Cell<Option<Instant>>,
    /// By this and the count of reports, the hub tells this agent from a copy of it.
    pub run: Uuid,
    pub reports_sent: Cell<u64>,
    pub is_cloned: Cell<bool>,
    pub liveness: RefCell<Liveness>,
    pub last_handshake: Cell<Option<Time>>,
    /// A handshake from before this is with an interface that the hub no longer has.
    pub hub_tunnel_since: Cell<Option<Time>>,
    pub last_report: Cell<Option<Time>>,
    /// How many milliseconds the hub's clock is ahead.
    pub skew: Cell<i64>,
    pub troubles: RefCell<Troubles>,
    state: State,
    /// The files that are behind memory. On a full disk they stay so, and the node works on.
    unstored: RefCell<BTreeSet<&'static str>>,
}

#[derive(Default)]
pub struct Troubles {
    pub dns: FailureLog,
    pub endpoint: FailureLog,
    pub hub: FailureLog,
    /// What to do about `hub`.
    pub advice: Option<String>,
    pub disk: FailureLog,
    pub buffer: FailureLog,
}

impl Session {
    pub fn new(member: Membership, state: State, report_interval: Duration) -> Result<Self> {
        let key = member.key()?;
        let hub_addresses: Vec<IpAddr> = state.read(HUB_ADDRESS).ok().flatten().unwrap_or_default();
        Ok(Self {
            public_key: key.public(),
            key,
            client: watch::Sender::new(member.credentials.client_at(&hub_addresses)?),
            member: member.into(),
            view: state.view().ok().flatten().into(),
            hub_addresses: hub_addresses.into(),
            hubs: Hubs::default(),
            buffer: Buffer::new(state.clone()).into(),
            report_interval,
            news: Notify::new(),
            report_due: Notify::new(),
            lookup_due: Notify::new(),
            sample_due: Notify::new(),
            inquiry_due: Notify::new(),
            resources: RefCell::default(),
            lease: Lease::default(),
            direct_reports: Reports::default(),
            holds: RefCell::default(),
            withdrawals: Withdrawals::load(state.clone())?,
            renewal_due: Notify::new(),
            task_due: Notify::new(),
            turns: Semaphore::new(CALLS_FOR_USERS),
            timed_out: Cell::default(),
            run: Uuid::new_v4(),
            reports_sent: Cell::default(),
            is_cloned: Cell::default(),
            liveness: RefCell::default(),
            last_handshake: Cell::default(),
            hub_tunnel_since: Cell::default(),
            last_report: Cell::default(),
            skew: Cell::default(),
            troubles: RefCell::default(),
            state,
            unstored: RefCell::default(),
        })
    }

    pub fn hub_time(&self) -> Time {
        Time::from_millis(Time::now().millis() + self.skew.get())
    }

    pub fn bounds(&self, networks: &[Ipv4Net]) -> Bounds {
        Bounds { networks: networks.into(), mesh: self.member.borrow().mesh.network.net() }
    }

    pub fn place(&self) -> Place {
        let Membership { address, mesh, .. } = &*self.member.borrow();
        Place { own: *address, mesh: mesh.network.net(), hub_key: mesh.hub_public_key }
    }

    pub fn credentials(&self) -> Credentials {
        self.member.borrow().credentials.clone()
    }

    pub fn set_credentials(&self, credentials: Credentials) -> Result<(), smm_client::Error> {
        self.client.send_replace(credentials.client_at(&self.hub_addresses.borrow())?);
        self.member.borrow_mut().credentials = credentials;
        self.changed(MEMBERSHIP);
        Ok(())
    }

    /// Takes the hub's word for where it and this node are, and for the node's name.
    pub fn relocate(&self, view: &View, url: String) -> Result<(), smm_client::Error> {
        if self.credentials().url != url {
            self.hub_addresses.take();
            self.lookup_due.notify_one();
        }
        self.member.borrow_mut().node_id = view.node_id.clone();
        self.member.borrow_mut().mesh = view.mesh.clone();
        self.member.borrow_mut().address = view.address;
        self.set_credentials(Credentials { url, ..self.credentials() })
    }

    /// Takes the tunnel and every conversation to the roster's active hub.
    pub fn move_to(&self, roster: Roster) {
        let Some(hub) = roster.active_hub().cloned() else { return };
        tracing::info!(hub = %hub.name, epoch = roster.epoch, "following the active hub");
        let before = self.member.borrow().mesh.endpoint.clone();
        if before.host() != hub.endpoint.host() {
            let mut known = self.hubs.addresses.borrow_mut();
            let left =
                self.hub_addresses.replace(known.remove(hub.endpoint.host()).unwrap_or_default());
            known.extend((!left.is_empty()).then(|| (before.host().into(), left)));
            self.changed(HUB_ADDRESS);
        }
        self.member.borrow_mut().credentials.url = hub.url();
        self.member.borrow_mut().mesh.endpoint = hub.endpoint;
        self.set_roster(roster);
        self.hubs.is_tunnel_behind.set(true);
        self.hubs.refused_epoch.set(None);
        self.hubs.doubt(false);
        self.timed_out.set(None);
        // The tunnel's round is woken first, and so runs before the handshakes of TLS.
        self.news.notify_one();
        self.hubs.moves.send_replace(());
        self.reconnect();
        for due in [&self.lookup_due, &self.renewal_due, &self.task_due] {
            due.notify_one();
        }
    }

    pub fn set_roster(&self, roster: Roster) {
        if self.member.borrow().roster != roster {
            self.member.borrow_mut().roster = roster;
            self.hubs.roster_changed.notify_one();
            self.changed(MEMBERSHIP);
        }
    }

    /// Those that a standby knows of. Only the active hub's word takes one away.
    pub fn add_hubs(&self, mut hubs: Vec<HubAddress>) {
        let mut roster = self.member.borrow().roster.clone();
        hubs.retain(|hub| !roster.hubs.iter().any(|known| known.api == hub.api));
        roster.hubs.extend(hubs);
        roster.hubs.truncate(2 * MAX_HUBS);
        self.set_roster(roster);
    }

    /// A wait between tries, which ends when there is a new hub or a new way to it.
    pub async fn pause(&self, span: Duration) {
        let _ = tokio::time::timeout(span, self.client.subscribe().changed()).await;
    }

    pub fn set_view(&self, view: View) {
        if self.view.borrow().as_ref() != Some(&view) {
            self.view.replace(Some(view));
            self.changed(VIEW);
            self.task_due.notify_one();
            self.inquiry_due.notify_one();
            self.lease.ask_due.notify_one();
        }
    }

    /// The address in use stays first for as long as the name has it.
    pub fn set_hub_addresses(&self, mut found: Vec<IpAddr>) {
        let known = self.hub_addresses.borrow().clone();
        if found.iter().collect::<BTreeSet<_>>() == known.iter().collect() {
            return;
        }
        found.sort_by_key(|address| Some(address) != known.first());
        tracing::info!(addresses = ?found, "found the hub");
        self.hub_addresses.replace(found);
        self.reconnect();
        self.changed(HUB_ADDRESS);
    }

    /// Starts the calls under way again, on new connections, and reports.
    pub fn reconnect(&self) {
        if let Ok(client) = self.credentials().client_at(&self.hub_addresses.borrow()) {
            self.client.send_replace(client);
        }
        self.report_due.notify_one();
    }

    /// A join may have stored another proxy, or `agent.env` may name one.
    pub fn follow_proxy(&self) {
        if let Ok(client) = self.credentials().client_at(&self.hub_addresses.borrow())
            && !client.has_proxy_of(&self.client.borrow())
        {
            self.client.send_replace(client);
            self.report_due.notify_one();
        }
    }

    pub fn api_answers(&self) -> bool {
        self.last_report.get().is_some() && self.troubles.borrow().hub.current().is_none()
    }

    /// Hold the state's lock.
    pub fn store(&self) {
        let mut stored = Ok(());
        self.unstored.borrow_mut().retain(|name| {
            let written = match *name {
                MEMBERSHIP => self.state.write(name, &*self.member.borrow()),
                VIEW => self.state.write(name, &*self.view.borrow()),
                _ => self.state.write(name, &*self.hub_addresses.borrow()),
            };
            written.map_err(|cause| stored = Err(cause)).is_err()
        });
        self.troubles.borrow_mut().disk.note("store the node's state", stored);
    }

    pub fn save_samples(&self) {
        let mut buffer = self.buffer.borrow_mut();
        // After a leave, no file is to come back.
        if buffer.has_unsaved() && self.state.path(MEMBERSHIP).exists() {
            self.troubles
                .borrow_mut()
                .buffer
                .note("keep samples on disk", buffer.save(Time::now()));
        }
    }

    pub fn changed(&self, file: &'static str) {
        if self.unstored.borrow_mut().insert(file) || file != MEMBERSHIP {
            self.news.notify_one();
        }
    }
}
