//! What is wanted of each direct lane, and which closings are not confirmed. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::Ipv4Addr;
use std::time::Duration;

use smm_daemon::clock::Reading;
use smm_model::access::Fleet;
use smm_model::barrier::CutScope;
use smm_model::direct::Lane;
use smm_model::{LinkKey, NodeId, PublicKey, Time};

use uuid::Uuid;

use super::entry::{Entry, Row, SOURCE, TARGET, Wish};
use super::tenant::Tenant;

/// How long a node has to confirm a closing, before that is `Partial`.
pub const PATIENCE: Duration = Duration::from_secs(2);

pub struct Ledger {
    pub(super) now: Reading,
    pub(super) lease: Duration,
    pub(super) entries: BTreeMap<Lane, Entry>,
    pub(super) by_key: BTreeMap<LinkKey, Lane>,
    pub(super) tenants: BTreeMap<Ipv4Addr, Tenant>,
    /// The names of those that are in the mesh.
    pub(super) members: BTreeSet<NodeId>,
    pub(super) last_version: u64,
    /// When the leases of earlier runs end.
    pub(super) earlier_end: Duration,
    /// The keys that those runs had the hub look out for.
    pub(super) earlier_keys: BTreeSet<PublicKey>,
    pub(super) is_loaded: bool,
    /// Since the first pass, it knows which Links are open.
    pub(super) ready_at: Option<Duration>,
    /// Root can read that leases are being given.
    pub(super) is_announced: bool,
    /// How many of root's liftings it has taken account of.
    pub(super) followed: u64,
    /// Why it cannot be stored.
    pub(super) failure: Option<String>,
    pub(super) unsaved: BTreeSet<Lane>,
    /// The Links that a converge has left unconfirmed: what it asked of each, and if that was overdue.
    pub(super) doubted: BTreeMap<LinkKey, (Duration, bool)>,
    /// Direct Links whose lanes still belong to those of an earlier node with the same address.
    pub(super) queued: BTreeMap<LinkKey, Lane>,
    /// The lanes on which the hub refuses unknown connections, as last seen or set.
    pub(super) refusing: Vec<Lane>,
    /// The nodes whose views are to be looked at again.
    pub(super) to_wake: Vec<NodeId>,
    pub(super) has_news: bool,
}

/// A node may go on passing what has been taken from it.
#[derive(Clone, Debug)]
pub struct Doubt {
    pub node: NodeId,
    pub until: Time,
    pub is_overdue: bool,
}

impl Ledger {
    pub(super) fn new(now: Reading, lease: Duration, earlier_end: Duration) -> Self {
        Self {
            now,
            lease,
            entries: BTreeMap::new(),
            by_key: BTreeMap::new(),
            tenants: BTreeMap::new(),
            members: BTreeSet::new(),
            // So that no version of an earlier run comes again, whatever the clock has done.
            last_version: Uuid::new_v4().as_u64_pair().1 % (1 << 52) + 1,
            earlier_end,
            earlier_keys: BTreeSet::new(),
            is_loaded: false,
            ready_at: None,
            is_announced: false,
            followed: 0,
            failure: None,
            unsaved: BTreeSet::new(),
            doubted: BTreeMap::new(),
            queued: BTreeMap::new(),
            refusing: Vec::new(),
            to_wake: Vec::new(),
            has_news: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    pub fn has_node(&self, node: &NodeId) -> bool {
        self.members.contains(node)
    }

    /// Cuts what the scope covers. The word of a target that is itself being cut off counts for nothing.
    pub fn cut_under(&mut self, scope: &CutScope, fleet: &Fleet) {
        for lane in self.lanes_under(scope, fleet) {
            let Some(Entry { key, .. }) = self.entries.get(&lane) else { continue };
            let is_cut_off = [key.source(), key.target()].map(|node| scope.isolates(node, fleet));
            self.cut(lane, is_cut_off);
        }
    }

    /// About a Link that is closed on the hub.
    pub fn doubt_about(&self, key: &LinkKey) -> Option<Doubt> {
        self.doubt(*self.by_key.get(key)?, Duration::ZERO)
    }

    /// The longest about the Links that a cut covers.
    pub fn doubt_under(&self, scope: &CutScope, fleet: &Fleet) -> Option<Doubt> {
        if !self.is_loaded && self.earlier_end > self.now.uptime {
            return Some(Doubt {
                node: NodeId::hub(),
                until: self.on_wall(self.earlier_end),
                is_overdue: true,
            });
        }
        // One that is open again, and whose ends have cut, passes under its new Link.
        let is_owed = |lane: &Lane| {
            self.entries
                .get(lane)
                .is_some_and(|it| it.ends.iter().any(|end| end.owes_cut.is_some()))
        };
        let lanes = self.lanes_under(scope, fleet).into_iter().filter(is_owed);
        let doubts = lanes.filter_map(|lane| self.doubt(lane, Duration::ZERO));
        doubts.max_by_key(|doubt| (!doubt.is_overdue, doubt.until))
    }

    /// Whether a node still has time to confirm one of these.
    pub fn awaits(&self, keys: &BTreeSet<LinkKey>) -> bool {
        let mut own = self.doubted.iter().filter(|(key, _)| keys.contains(key));
        own.any(|(key, (limit, _))| self.doubt_by_key(key, *limit).is_some_and(|it| !it.is_overdue))
    }

    /// The Links that a converge would now judge otherwise, or on which it would pick connections up again.
    pub(super) fn take_stale(&mut self) -> BTreeSet<LinkKey> {
        let (doubted, unsettled) = (std::mem::take(&mut self.doubted), self.unsettled());
        let (same, stale): (BTreeMap<_, _>, _) =
            doubted.into_iter().partition(|(key, (limit, was_overdue))| {
                self.doubt_by_key(key, *limit).is_some_and(|it| it.is_overdue == *was_overdue)
            });
        self.doubted = same;
        let settled = self.refusing.iter().filter(|lane| unsettled.binary_search(lane).is_err());
        let settled = settled.filter_map(|lane| Some(self.entries.get(lane)?.key.clone()));
        let free = self.queued.extract_if(.., |_, lane| !self.entries.contains_key(lane));
        stale.into_keys().chain(settled).chain(free.map(|(key, _)| key)).collect()
    }

    /// The open lanes on which the hub cannot tell a connection that was cut from one that has moved.
    pub(super) fn unsettled(&self) -> Vec<Lane> {
        self.entries
            .iter()
            .filter(|(_, it)| it.is_unsettled && it.is_opening)
            .map(|(lane, _)| *lane)
            .collect()
    }

    /// If a judge may pass the lane's traffic after `limit`.
    pub(super) fn doubt(&self, lane: Lane, limit: Duration) -> Option<Doubt> {
        let (entry, now) = (self.entries.get(&lane)?, self.now.uptime);
        let judges = [SOURCE, TARGET].into_iter().filter(|end| entry.is_judge(*end));
        let (until, end) = judges.map(|end| (self.passes_until(lane, entry, end), end)).max()?;
        (until > limit.max(now)).then(|| Doubt {
            node: [entry.key.source(), entry.key.target()][end].clone(),
            until: self.on_wall(until),
            is_overdue: now >= entry.narrowed_at + PATIENCE,
        })
    }

    pub(super) fn passes_until(&self, lane: Lane, entry: &Entry, end: usize) -> Duration {
        let tenant = self.tenants.get(&[lane.from, lane.to][end]);
        entry.ends[end].passes_until(tenant.map_or(Duration::ZERO, |it| it.lease_end))
    }

    pub(super) fn add(&mut self, lane: Lane, entry: Entry) {
        self.by_key.insert(entry.key.clone(), lane);
        self.entries.insert(lane, entry);
        for address in [lane.from, lane.to] {
            let new = || Tenant { since: self.now.uptime, ..Tenant::default() };
            self.tenants.entry(address).or_insert_with(new).lanes.insert(lane);
        }
        self.touch(lane);
    }

    pub(super) fn wish(&mut self, lane: Lane, wish: Wish) {
        let Some(entry) = self.entries.get_mut(&lane).filter(|it| it.wish != wish) else { return };
        if wish.direct_until < entry.wish.direct_until {
            entry.narrowed_at = self.now.uptime;
        }
        if entry.wish.open_until.is_zero() {
            entry.is_cut_off = [false; 2];
        }
        if entry.wish.record != wish.record {
            self.unsaved.insert(lane);
        }
        entry.wish = wish;
        self.touch(lane);
    }

    /// `is_cut_off` says of each end whether the node itself is being cut off.
    pub(super) fn cut(&mut self, lane: Lane, is_cut_off: [bool; 2]) {
        let Some(entry) = self.entries.get_mut(&lane) else { return };
        for (known, is_now) in entry.is_cut_off.iter_mut().zip(is_cut_off) {
            self.unsaved.extend((is_now && !std::mem::replace(known, true)).then_some(lane));
        }
        if entry.wish.open_until.is_zero() {
            return;
        }
        // A connection can have gone directly only if both ends were given the lane.
        entry.is_unsettled |= entry.ends.iter().all(|end| end.has_connections);
        for end in &mut entry.ends {
            end.installed_until = Duration::ZERO;
            end.owes_cut = end.owes_cut.or(end.has_connections.then_some(self.last_version + 1));
        }
        self.unsaved.insert(lane);
        self.wish(lane, Wish::default());
    }

    /// Gives both ends new terms.
    pub(super) fn touch(&mut self, lane: Lane) {
        let has_offer = |address| self.tenants.get(&address).is_some_and(|it| it.offer.is_some());
        if has_offer(lane.from)
            && has_offer(lane.to)
            && let Some(entry) = self.entries.get_mut(&lane).filter(|it| it.row == Row::Unneeded)
        {
            entry.row = Row::Needed;
            self.unsaved.insert(lane);
        }
        [lane.from, lane.to].into_iter().for_each(|address| self.ring(address));
    }

    pub(super) fn ring(&mut self, address: Ipv4Addr) {
        (self.last_version, self.has_news) = (self.last_version + 1, true);
        self.tenants.get(&address).inspect(|it| _ = it.version.send_replace(self.last_version));
    }

    /// Ends what has run out, and forgets the lanes and nodes of which nothing is left.
    pub(super) fn tidy(&mut self) {
        let (now, mut over, mut done) = (self.now.uptime, Vec::new(), Vec::new());
        for (lane, entry) in &self.entries {
            let is_done = |end: usize| {
                !entry.ends[end].has_connections && self.passes_until(*lane, entry, end) <= now
            };
            match entry.wish.direct_until {
                Duration::ZERO
                    if is_done(SOURCE)
                        && is_done(TARGET)
                        && self.refusing.binary_search(lane).is_err() =>
                {
                    done.push(*lane)
                }
                Duration::ZERO => {}
                until => over.extend((until <= now).then_some((*lane, entry.wish))),
            }
        }
        over.into_iter().for_each(|(lane, wish)| {
            self.wish(lane, Wish { direct_until: Duration::ZERO, ..wish })
        });
        done.into_iter().for_each(|lane| self.forget(lane));
    }

    /// Rounded up, as it is shown to the second.
    pub(super) fn on_wall(&self, uptime: Duration) -> Time {
        Time::from_millis(((self.now.booted_at() + uptime).millis() + 999) / 1000 * 1000)
    }

    fn forget(&mut self, lane: Lane) {
        self.touch(lane);
        let Some(entry) = self.entries.remove(&lane) else { return };
        if self.by_key.get(&entry.key) == Some(&lane) {
            self.by_key.remove(&entry.key);
        }
        self.unsaved.extend((entry.row != Row::Unneeded).then_some(lane));
        for address in [lane.from, lane.to] {
            let Some(tenant) = self.tenants.get_mut(&address) else { continue };
            tenant.lanes.remove(&lane);
            if tenant.lanes.is_empty() {
                let member = self.tenants.remove(&address).and_then(|it| it.member);
                self.to_wake.extend(member.and_then(|(name, _)| self.members.take(&name)));
            }
        }
    }

    fn doubt_by_key(&self, key: &LinkKey, limit: Duration) -> Option<Doubt> {
        self.doubt(*self.by_key.get(key)?, limit)
    }

    fn lanes_under(&self, scope: &CutScope, fleet: &Fleet) -> Vec<Lane> {
        self.entries
            .iter()
            .filter(|(_, it)| scope.covers(&it.key, fleet))
            .map(|(lane, _)| *lane)
            .collect()
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { node, until, .. } = self;
        match node.is_hub() {
            true => {
                write!(f, "any direct traffic can go on until the last lease ends at {until:.0}")
            }
            false => write!(
                f,
                "{node} does not answer, so direct traffic can go on until its lease ends at {until:.0}"
            ),
        }
    }
}
