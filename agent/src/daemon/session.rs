//! What the agent's tasks share, from a join to a leave. They all run on one thread.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use smm_client::{Client, Credentials};
use smm_daemon::service::Trouble;
use smm_model::api::View;
use smm_model::{PublicKey, Time};
use smm_wireguard::PrivateKey;
use tokio::sync::{Notify, watch};

use crate::health::Buffer;
use crate::state::{HUB_ADDRESS, MEMBERSHIP, Membership, State, VIEW};

pub struct Session {
    pub member: RefCell<Membership>,
    pub key: PrivateKey,
    pub public_key: PublicKey,
    pub view: RefCell<Option<View>>,
    /// Where the hub may be, the likeliest first.
    pub hub_addresses: RefCell<Vec<IpAddr>>,
    /// Replaced when the certificate or the hub's address changes, which ends the calls under way.
    pub client: watch::Sender<Client>,
    pub buffer: RefCell<Buffer>,
    pub report_interval: Duration,
    /// Wakes the round that mends the tunnel and the names.
    pub news: Notify,
    /// Wakes the reporter.
    pub report_due: Notify,
    pub last_handshake: Cell<Option<Time>>,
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
    pub dns: Trouble,
    pub hub: Trouble,
    /// What to do about `hub`.
    pub advice: Option<String>,
    pub disk: Trouble,
    pub buffer: Trouble,
}

impl Session {
    pub fn new(member: Membership, state: State, report_interval: Duration) -> Result<Self> {
        let key = member.key()?;
        Ok(Self {
            public_key: key.public(),
            key,
            client: watch::Sender::new(member.credentials.client()?),
            member: member.into(),
            view: state.view().ok().flatten().into(),
            hub_addresses: RefCell::new(state.read(HUB_ADDRESS).ok().flatten().unwrap_or_default()),
            buffer: Buffer::new(state.clone()).into(),
            report_interval,
            news: Notify::new(),
            report_due: Notify::new(),
            last_handshake: Cell::default(),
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

    pub fn credentials(&self) -> Credentials {
        self.member.borrow().credentials.clone()
    }

    pub fn set_credentials(&self, credentials: Credentials) -> Result<(), smm_client::Error> {
        self.client.send_replace(credentials.client()?);
        self.member.borrow_mut().credentials = credentials;
        self.changed(MEMBERSHIP);
        Ok(())
    }

    pub fn set_view(&self, view: View) -> Result<(), smm_client::Error> {
        let mut member = self.member.borrow().clone();
        if (&member.mesh, member.address) != (&view.mesh, view.address) {
            let api_port =
                member.credentials.url.rsplit(':').next().and_then(|port| port.parse().ok());
            if let Some(port) = api_port {
                member.credentials.url = format!("https://{}", view.mesh.endpoint.with_port(port));
            }
            (member.mesh, member.address) = (view.mesh.clone(), view.address);
            self.member.replace(member);
            self.set_credentials(self.credentials())?;
        }
        if self.view.borrow().as_ref() != Some(&view) {
            self.view.replace(Some(view));
            self.changed(VIEW);
        }
        Ok(())
    }

    /// The address in use stays first for as long as the name has it.
    pub fn set_hub_addresses(&self, mut found: Vec<IpAddr>) {
        let known = self.hub_addresses.borrow().clone();
        if found.iter().collect::<BTreeSet<_>>() == known.iter().collect() {
            return;
        }
        found.sort_by_key(|address| Some(address) != known.first());
        if known.first().is_some_and(|old| Some(old) != found.first()) {
            tracing::info!(address = %found[0], "the hub has moved");
            // A new client has no connection to the old address.
            if let Ok(client) = self.member.borrow().credentials.client() {
                self.client.send_replace(client);
            }
        }
        self.hub_addresses.replace(found);
        self.changed(HUB_ADDRESS);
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

    fn changed(&self, file: &'static str) {
        self.unstored.borrow_mut().insert(file);
        self.news.notify_one();
    }
}
