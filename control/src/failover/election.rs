//! Decides whether this hub may forward, and whether it may take over. Times are on its boot clock.
//!
//! The active hub forwards for [`OPEN`] from when it last *asked* for a renewal that was given: by
//! the database, or by a promise of every other hub. Another takes over only once it has watched the
//! database's lease stand still for [`TERM`], and its own promise is as old. So no two forward at once.

use std::collections::BTreeMap;
use std::time::Duration;

use smm_api::{HubAddress, Roster};
use smm_model::NodeId;

use super::fence::FenceOrder;
use super::greeting::Stance;
use super::membership::Membership;
use crate::store::LeaseRow;

/// TCP tries again 6.2 s into a silence, and next at 12.6 s. A takeover must fit before the first.
pub const TERM: Duration = Duration::from_secs(4);
pub const OPEN: Duration = Duration::from_millis(3500);
pub const BEAT: Duration = Duration::from_millis(500);
/// A hub that has not been heard for so long is taken for unreachable.
const SILENCE: Duration = Duration::from_secs(2);

pub struct Election {
    pub membership: Membership,
    pub role: Role,
    /// As this hub's own files and settings have it.
    pub address: HubAddress,
    pub peers: BTreeMap<NodeId, Peer>,
    /// It enters the roster once this hub's fence has a timeout.
    pub joining: Option<HubAddress>,
    /// It leaves the roster once the database no longer lets it take over.
    pub leaving: Option<NodeId>,
    /// The roster that this hub last stored with the lease.
    pub published: Option<Roster>,
    /// `hubs.json` equals `membership`.
    pub is_saved: bool,
    pub database: Trouble,
    pub fence: Trouble,
    pub rehearsal: Trouble,
    /// Why its kernel lacks some of what root did on other hubs.
    pub copying: Option<String>,
    /// The last order that the kernel has confirmed.
    pub fenced: Option<FenceOrder>,
    /// The fence may be open until then, by an order that was sent.
    open_at_most: Duration,
    promised_until: Duration,
    renewed_at: Option<Duration>,
    /// The lease, and since when it has stood still.
    watched: Option<(LeaseRow, Duration)>,
    /// The epoch that its holder has handed to this hub.
    bequeathed: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Standby,
    /// The database may already have it as the holder.
    Claiming,
    /// It holds the lease. Unless it is the incumbent, its fence is shut until its kernel is up to date.
    Preparing,
    Serving,
    /// It will start afresh as a standby.
    Retired {
        successor: Option<NodeId>,
    },
}

#[derive(Default)]
pub struct Peer {
    pub heard: Option<(Stance, Duration)>,
    /// Why the last greeting got no answer.
    pub failure: Option<String>,
    /// When this hub asked for the last promise that it got.
    promised_at: Option<Duration>,
    ready_since: Option<Duration>,
}

/// Whether something works, and since when that has been so.
pub struct Trouble {
    pub cause: Option<String>,
    since: Duration,
}

impl Election {
    pub fn new(membership: Membership, address: HubAddress, now: Duration) -> Self {
        let resumes =
            membership.is_incumbent() || (membership.is_last_active() && membership.is_alone());
        let role = if resumes { Role::Preparing } else { Role::Standby };
        let starting = || Trouble { cause: Some("it is starting".into()), since: now };
        Self {
            membership,
            role,
            address,
            peers: BTreeMap::new(),
            joining: None,
            leaving: None,
            published: None,
            is_saved: true,
            database: starting(),
            fence: starting(),
            rehearsal: starting(),
            copying: None,
            fenced: None,
            // An earlier run may have given an order, or a promise, a moment ago.
            open_at_most: now + OPEN,
            promised_until: now + TERM,
            renewed_at: None,
            watched: None,
            bequeathed: None,
        }
    }

    pub fn roster(&self) -> &Roster {
        &self.membership.roster
    }

    pub fn is_holding(&self) -> bool {
        matches!(self.role, Role::Preparing | Role::Serving)
    }

    /// Whether it can be sure that no other hub has taken over.
    pub fn is_in_term(&self, now: Duration) -> bool {
        self.term_end(now).is_some_and(|end| now < end)
    }

    pub fn is_forwarding(&self, now: Duration) -> bool {
        self.role == Role::Serving
            && (self.membership.is_alone()
                || matches!(self.fenced, Some(FenceOrder::OpenUntil(end)) if now < end))
    }

    /// What the fence should be told. With `None` it keeps what it has.
    pub fn fence_order(&self, now: Duration) -> Option<FenceOrder> {
        if self.roster().hubs.is_empty() {
            None
        } else if !self.is_holding() || !self.membership.is_incumbent() {
            Some(FenceOrder::Closed)
        } else if self.membership.is_alone() && self.joining.is_none() {
            Some(FenceOrder::Alone)
        } else {
            self.term_end(now).filter(|end| now < *end).map(FenceOrder::OpenUntil)
        }
    }

    /// The order to send. One that gets no answer may be obeyed all the same.
    pub fn next_order(&mut self, now: Duration) -> Option<FenceOrder> {
        let order = self.fence_order(now)?;
        if let FenceOrder::OpenUntil(end) = order {
            self.open_at_most = self.open_at_most.max(end);
        }
        if order != FenceOrder::Closed {
            self.fenced.take_if(|was| *was == FenceOrder::Closed);
        }
        Some(order)
    }

    pub fn note_fenced(&mut self, order: FenceOrder) {
        self.fenced = Some(order);
        if matches!(order, FenceOrder::OpenUntil(_)) {
            self.membership.roster.hubs.extend(self.joining.take());
        }
    }

    pub fn awaits_lone_fence(&self) -> bool {
        self.membership.is_alone() && self.fenced != Some(FenceOrder::Alone)
    }

    pub fn move_to(&mut self, address: HubAddress) {
        let is_holding = self.is_holding();
        let own = self.membership.roster.hubs.iter_mut().find(|hub| hub.name == address.name);
        own.filter(|_| is_holding).into_iter().for_each(|own| own.clone_from(&address));
        self.address = address;
    }

    /// A hub that is alone, and has stored that, has no lease to keep.
    pub fn needs_database(&self) -> bool {
        !self.membership.is_alone() || self.published.as_ref() != Some(self.roster())
    }

    /// The roster to store with the next renewal.
    pub fn proposal(&self) -> Roster {
        let mut roster = self.roster().clone();
        roster.hubs.retain(|hub| Some(&hub.name) != self.leaving.as_ref());
        roster
    }

    pub fn note_renewed(&mut self, stored: Roster, asked_at: Duration) {
        if let Some(gone) = self.leaving.take_if(|name| stored.hub(name).is_none()) {
            self.membership.roster.hubs.retain(|hub| hub.name != gone);
            self.peers.remove(&gone);
        }
        (self.published, self.renewed_at) = (Some(stored), Some(asked_at));
    }

    /// Takes in the lease as it was just read, or as it stood in the way of a renewal.
    pub fn watch(&mut self, row: LeaseRow, now: Duration) {
        let own = self.roster();
        let is_another = row.roster.active != own.active || !self.is_holding();
        if row.roster.epoch > own.epoch || (row.roster.epoch == own.epoch && is_another) {
            self.adopt(row.roster.clone());
        }
        let since = self.watched.take().filter(|(was, _)| was.is_unmoved(&row)).map(|it| it.1);
        self.watched = Some((row, since.unwrap_or(now)));
    }

    /// The next server may be a replica that has missed the last renewals, so watching begins anew.
    pub fn lose_database(&mut self) {
        self.watched = None;
        if self.role == Role::Claiming {
            self.role = Role::Standby;
        }
    }

    /// If this hub may take over: the lease to replace, how long it stood still, and the new roster.
    pub fn claim(&mut self, now: Duration) -> Option<(LeaseRow, Duration, Roster)> {
        let (row, since) = self.watched.clone()?;
        let has_lapsed = since + TERM <= now && self.promised_until <= now;
        let may = self.role == Role::Standby
            && (has_lapsed || self.is_heir())
            && row.roster.hub(&self.membership.name).is_some()
            && self.hard_obstacle().is_none();
        may.then(|| {
            self.role = Role::Claiming;
            let (epoch, active) = (self.roster().epoch + 1, Some(self.membership.name.clone()));
            (row, now - since, Roster { epoch, active, hubs: self.roster().hubs.clone() })
        })
    }

    /// `won` is the roster that was stored, unless the lease had moved.
    pub fn note_claimed(&mut self, won: Option<Roster>, asked_at: Duration) {
        self.role = Role::Standby;
        if let Some(roster) = won.filter(|it| it.epoch > self.roster().epoch || it == self.roster())
        {
            (self.membership.roster, self.role) = (roster.clone(), Role::Preparing);
            self.note_renewed(roster, asked_at);
        }
    }

    pub fn needs_migration(&self) -> bool {
        self.watched.as_ref().is_some_and(|(row, _)| row.needs_migration())
    }

    pub fn is_heir(&self) -> bool {
        self.bequeathed == Some(self.roster().epoch)
    }

    pub fn begin_serving(&mut self) {
        if self.role == Role::Preparing {
            self.role = Role::Serving;
            if !self.membership.is_incumbent() {
                (self.membership.served, self.membership.rehearsed) =
                    (Some(self.roster().epoch), None);
            }
        }
    }

    pub fn retire(&mut self, successor: Option<NodeId>) {
        if self.is_holding() {
            (self.role, self.membership.served) = (Role::Retired { successor }, None);
            self.membership.invitations.clear();
        }
    }

    pub fn is_shut(&self, now: Duration) -> bool {
        self.fenced == Some(FenceOrder::Closed) || self.open_at_most <= now
    }

    /// Gives whether this hub now promises the sender not to take over for a term.
    pub fn hear(&mut self, stance: &Stance, now: Duration) -> bool {
        let (name, epoch) = (&stance.from.name, stance.roster.epoch);
        if self.roster().hub(name).is_none() {
            return false;
        }
        let is_current = epoch == self.roster().epoch && !self.is_holding();
        if epoch > self.roster().epoch || (is_current && stance.is_holding) {
            self.adopt(stance.roster.clone());
        }
        let is_holding = self.is_holding();
        let Some(entry) = self.membership.roster.hubs.iter_mut().find(|it| it.name == *name) else {
            return false;
        };
        if is_holding {
            entry.clone_from(&stance.from);
        }
        let peer = self.peers.entry(name.clone()).or_default();
        let is_ready = !stance.is_holding && stance.obstacle.is_none();
        peer.ready_since = is_ready.then(|| peer.ready_since.unwrap_or(now));
        peer.heard = Some((stance.clone(), now));
        if self.role != Role::Standby || epoch != self.roster().epoch {
            return false;
        }
        if stance.hands_over_to.as_ref() == Some(&self.membership.name) {
            self.bequeathed = Some(epoch);
        }
        let promises = stance.is_holding && !self.is_heir();
        if promises {
            self.promised_until = now + TERM;
        }
        promises
    }

    pub fn note_promise(&mut self, by: &NodeId, asked_at: Duration) {
        self.peers.entry(by.clone()).or_default().promised_at = Some(asked_at);
    }

    pub fn stance(&self, now: Duration) -> Stance {
        let hands_over_to = match &self.role {
            // Unless that is stored, its next start would resume the epoch.
            Role::Retired { successor } if self.is_saved && self.is_shut(now) => successor.clone(),
            _ => None,
        };
        Stance {
            from: self.address.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            roster: self.roster().clone(),
            is_holding: self.is_holding(),
            is_forwarding: self.is_forwarding(now),
            hands_over_to,
            obstacle: self.obstacle(now),
        }
    }

    /// The other hub that says that it forwards.
    pub fn active_elsewhere(&self, now: Duration) -> Option<&HubAddress> {
        let forwards =
            |hub: &&HubAddress| self.word_of(&hub.name, now).is_some_and(|it| it.is_forwarding);
        self.membership.others().find(forwards)
    }

    /// What the hub last said, unless it has fallen silent.
    pub fn word_of(&self, name: &NodeId, now: Duration) -> Option<&Stance> {
        let (stance, at) = self.peers.get(name)?.heard.as_ref()?;
        (now < *at + SILENCE).then_some(stance)
    }

    /// One that has been ready for so long.
    pub fn ready_standby(&self, long: Duration, now: Duration) -> Option<NodeId> {
        let mut names = self.membership.others().map(|hub| &hub.name);
        let is_ready = |name: &&NodeId| {
            self.word_of(name, now).is_some()
                && self.peers[*name].ready_since.is_some_and(|since| since + long <= now)
        };
        names.find(is_ready).cloned()
    }

    /// An active hub that cannot do its work makes way for one that can. A database that has just
    /// come back is no reason: the standby may merely have noticed first.
    pub fn make_way_if_unfit(&mut self, now: Duration) {
        let is_unfit = self.fence.has_lasted(SILENCE, now) || self.database.has_lasted(TERM, now);
        if is_unfit && let Some(successor) = self.ready_standby(TERM, now) {
            self.retire(Some(successor));
        }
    }

    /// Why it does not forward, or could not take over.
    pub fn obstacle(&self, now: Duration) -> Option<String> {
        match &self.role {
            Role::Serving if self.is_forwarding(now) => None,
            Role::Serving if self.is_in_term(now) => {
                self.fence.cause.clone().or(Some("it is opening its fence".into()))
            }
            Role::Serving => Some("neither the database nor every standby renews its lease".into()),
            Role::Claiming | Role::Preparing => Some("it is taking over".into()),
            Role::Retired { .. } => Some("it is stepping down".into()),
            Role::Standby => {
                self.hard_obstacle().or(self.copying.clone()).or(self.rehearsal.cause.clone())
            }
        }
    }

    fn hard_obstacle(&self) -> Option<String> {
        let is_removed = self.roster().hub(&self.membership.name).is_none();
        let removed = is_removed.then(|| "it has been removed from the mesh".into());
        removed.or(self.database.cause.clone()).or(self.fence.cause.clone())
    }

    fn term_end(&self, now: Duration) -> Option<Duration> {
        let promised = self.membership.others().map(|hub| self.peers.get(&hub.name)?.promised_at);
        let renewed = self.renewed_at.max(promised.min().unwrap_or(Some(now)));
        renewed.filter(|_| self.is_holding()).map(|at| at + OPEN)
    }

    fn adopt(&mut self, roster: Roster) {
        self.retire(None);
        if let Role::Retired { successor } = &mut self.role
            && roster.active.as_ref() != Some(&self.membership.name)
        {
            *successor = None;
        }
        self.membership.roster = roster;
    }
}

impl Trouble {
    pub fn note(&mut self, cause: Option<String>, now: Duration) {
        if cause.is_some() != self.cause.is_some() {
            self.since = now;
        }
        self.cause = cause;
    }

    fn has_lasted(&self, long: Duration, now: Duration) -> bool {
        self.cause.is_some() && self.since + long <= now
    }
}
