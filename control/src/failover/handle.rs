//! The election as control's threads share it, with its file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use ring::digest::{SHA256, digest};
use smm_api::{ActiveHub, HubAddress, HubInfo};
use smm_daemon::clock::uptime;
use smm_daemon::service::FailureLog;
use smm_model::NodeId;
use smm_model::copies::Copies;
use smm_model::mesh::Mesh;
use tokio::sync::watch;
use uuid::Uuid;

use super::connections::{Connections, HandedList, ListStamp};
use super::election::{Election, Role};
use super::given_leases::GivenLeases;
use super::greeting::Greeting;
use super::membership::Membership;
use super::root_orders::RootOrders;
use crate::error::{Error, Kind, Result};
use crate::lock::lock;
use crate::reconcile::HelperProcess;
use crate::settings::Settings;
use crate::store::Store;

/// For another hub to answer what a command waits on.
const PATIENCE: Duration = Duration::from_secs(1);
/// Time alone changes some answers.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

pub struct Failover {
    /// Held while a hub joins or leaves.
    pub roster_turn: tokio::sync::Mutex<()>,
    election: Mutex<(Election, FailureLog)>,
    /// The last greeting of each other hub.
    pub(super) greetings: Mutex<BTreeMap<NodeId, Greeting>>,
    pub connections: Connections,
    /// Held by whoever copies the active hub's leases.
    copying_leases: Mutex<FailureLog>,
    mesh_folder: PathBuf,
    pub(super) root_orders: RootOrders,
    known: watch::Sender<ActiveHub>,
    edits: watch::Sender<()>,
    /// Rings when the other hubs should be greeted at once.
    pub(super) news: watch::Sender<()>,
    data_folder: PathBuf,
}

impl Failover {
    pub fn read(settings: &Settings, mesh: &Mesh) -> anyhow::Result<Self> {
        let membership = Membership::read(&settings.data_folder)?;
        let address = Self::address(membership.name.clone(), settings, mesh);
        let election = Election::new(membership, address, uptime());
        Ok(Self {
            known: watch::Sender::new(known(&election)),
            election: Mutex::new((election, FailureLog::default())),
            roster_turn: Default::default(),
            greetings: Mutex::default(),
            connections: Connections::new(&settings.mesh_folder),
            copying_leases: Mutex::default(),
            mesh_folder: settings.mesh_folder.clone(),
            root_orders: RootOrders::new(&settings.mesh_folder),
            edits: watch::Sender::new(()),
            news: watch::Sender::new(()),
            data_folder: settings.data_folder.clone(),
        })
    }

    pub fn address(name: NodeId, settings: &Settings, mesh: &Mesh) -> HubAddress {
        let (endpoint, api) = (mesh.endpoint.clone(), mesh.api_endpoint(settings.api_port));
        let console = settings.console.as_ref().map(|it| it.origin(endpoint.host()));
        HubAddress { name, endpoint, api, console }
    }

    /// Changes with the epoch and the list of hubs, and when this hub begins or ceases to forward.
    pub fn active_hub(&self) -> watch::Receiver<ActiveHub> {
        self.known.subscribe()
    }

    pub fn look<T>(&self, read: impl FnOnce(&Election, Duration) -> T) -> T {
        read(&lock(&self.election).0, uptime())
    }

    /// What must outlive control is on the disk before anybody else sees it.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Election, Duration) -> T) -> T {
        let (election, failures) = &mut *lock(&self.election);
        let (membership, stance) = (election.membership.clone(), election.stance(uptime()));
        let value = change(election, uptime());
        if election.membership != membership || !election.is_saved {
            let written = election.membership.write(&self.data_folder);
            election.is_saved = failures.note("note which hub is active", written).is_some();
        }
        let now = known(election);
        self.known.send_if_modified(|was| std::mem::replace(was, now.clone()) != now);
        if election.stance(uptime()) != stance {
            self.tell_others();
        }
        self.edits.send_replace(());
        value
    }

    /// Waits until `found` gives something.
    pub async fn until<T>(&self, found: impl Fn(&Election, Duration) -> Option<T>) -> T {
        let mut edits = self.edits.subscribe();
        loop {
            if let Some(value) = self.look(&found) {
                return value;
            }
            let is_lone = self.look(|it, _| it.roster().hubs.is_empty());
            let pause = if is_lone { Duration::MAX } else { LOOK_AGAIN };
            let _ = tokio::time::timeout(pause, edits.changed()).await;
        }
    }

    /// Gives whether that came to hold in time.
    pub async fn within(
        &self,
        patience: Duration,
        holds: impl Fn(&Election, Duration) -> bool,
    ) -> bool {
        let held = self.until(|election, now| holds(election, now).then_some(()));
        tokio::time::timeout(patience, held).await.is_ok()
    }

    pub fn hubs(&self) -> Vec<HubInfo> {
        self.look(Election::hub_list)
    }

    pub fn is_active(&self) -> bool {
        self.look(Election::is_forwarding)
    }

    pub fn require_active(&self) -> Result<()> {
        self.look(|election, now| {
            let Membership { name, roster, .. } = &election.membership;
            let why = match roster.active_hub().filter(|active| active.name != *name) {
                _ if election.is_forwarding(now) => return Ok(()),
                Some(active) => {
                    format!("the last active hub is {}, at {}", active.name, active.api)
                }
                None => election.obstacle(now).unwrap_or("it is a standby".into()),
            };
            Err(Error::new(Kind::NotActive, format!("{name} is not the active hub: {why}"))
                .hint("on any hub, `sudo smm hub list` shows the state of each"))
        })
    }

    /// Whether a caller has shown the hubs' secret.
    pub fn is_a_hub(&self, secret: &str) -> bool {
        // Comparing hashes takes no time that depends on the secret.
        let hash = |text: &str| digest(&SHA256, text.as_bytes());
        self.look(|election, _| {
            let own = &election.membership.secret;
            !own.is_empty() && hash(own).as_ref() == hash(secret).as_ref()
        })
    }

    pub fn tell_others(&self) {
        self.news.send_replace(());
    }

    /// Waits until every hub in reach knows that the database has come so far. Then none of them
    /// takes over from a replica that lacks this record.
    pub async fn share_record(&self, record: u64) {
        let lacks = |election: &Election, now| {
            let behind = self.lacking(election, |greeting| greeting.acknowledged >= record);
            behind.iter().any(|name| election.word_of(name, now).is_some())
        };
        if self.look(lacks) {
            self.tell_others();
            self.within(PATIENCE, |election, now| !lacks(election, now)).await;
        }
    }

    /// The other hubs that lack this cut after a moment's wait. `is_over` says that it needs no copy.
    pub async fn share_cut(&self, id: Uuid, is_over: impl Fn() -> bool) -> Vec<NodeId> {
        let has_it = |greeting: &Greeting| {
            is_over() || greeting.cuts.iter().any(|(cut, is_made)| cut.id == id && *is_made)
        };
        self.tell_others();
        self.within(PATIENCE, |election, _| self.lacking(election, has_it).is_empty()).await;
        self.look(|election, _| self.lacking(election, has_it))
    }

    /// Has the kernel enforce all that root is known to have done on the other hubs.
    pub async fn copy_root_orders(&self, helper: &HelperProcess) -> anyhow::Result<()> {
        let name = self.look(|election, _| election.membership.name.clone());
        self.root_orders.copy(&name, helper, || self.tell_others()).await
    }

    /// Keeps what a takeover needs of a greeting. Call it before the election hears of a handover.
    pub(super) fn note(&self, greeting: &Greeting) {
        let from = &greeting.stance.from.name;
        if self.look(|election, _| election.roster().hub(from).is_some()) {
            self.root_orders.hear(from, &greeting.root);
            let is_own_newest = self.look(|election, _| election.role == Role::Serving);
            if let Some(list) = greeting.list.as_ref().filter(|_| !is_own_newest) {
                self.connections.hear(list, greeting.stance.is_holding);
            }
        }
    }

    /// On the active hub, lists the live connections for the next greetings.
    pub async fn list_connections(&self, store: &Store) -> anyhow::Result<()> {
        match self.look(|it, now| it.is_forwarding(now).then_some(it.roster().epoch)) {
            Some(epoch) => self.connections.list(epoch, store).await,
            None => Ok(()),
        }
    }

    pub(super) fn list_to_hand(&self) -> (Option<ListStamp>, Option<HandedList>) {
        let list = self.connections.newest();
        let stamp = list.as_ref().map(|list| list.stamp);
        let is_wanted = self.look(|election, now| {
            let has_it = |greeting: &Greeting| match election.is_holding() {
                true => greeting.list_stamp == stamp,
                false => greeting.list_stamp >= stamp,
            };
            self.lacking(election, has_it).iter().any(|name| election.word_of(name, now).is_some())
        });
        (stamp, list.filter(|_| is_wanted))
    }

    pub(super) fn given_leases(&self) -> Option<GivenLeases> {
        let is_holding = self.look(|election, _| election.is_holding());
        is_holding.then(|| GivenLeases::read(&self.mesh_folder).ok()).flatten()
    }

    pub(super) fn take_given_leases(&self, leases: GivenLeases, root: &Copies) {
        let mut failures = lock(&self.copying_leases);
        if !self.look(|election, _| election.is_holding()) {
            let written = leases.write(&self.mesh_folder, root);
            failures.note("note the leases of direct Links", written);
        }
    }

    fn lacking(&self, election: &Election, has: impl Fn(&Greeting) -> bool) -> Vec<NodeId> {
        let (greetings, names) = (lock(&self.greetings), election.membership.others());
        names
            .map(|hub| hub.name.clone())
            .filter(|it| !greetings.get(it).is_some_and(&has))
            .collect()
    }
}

fn known(election: &Election) -> ActiveHub {
    ActiveHub { is_here: election.is_forwarding(uptime()), roster: election.roster().clone() }
}
