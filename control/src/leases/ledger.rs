//! What is wanted of each direct lane. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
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

pub struct Ledger {
    pub(super) now: Reading,
    pub(super) started_at: Duration,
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

impl Ledger {
    pub(super) fn new(now: Reading, lease: Duration, earlier_end: Duration) -> Self {
        Self {
            now,
            started_at: now.uptime,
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
        (self.now.booted_at() + uptime).rounded_up()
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

    pub(super) fn lanes_under(&self, scope: &CutScope, fleet: &Fleet) -> Vec<Lane> {
        self.entries
            .iter()
            .filter(|(_, it)| scope.covers(&it.key, fleet))
            .map(|(lane, _)| *lane)
            .collect()
    }
}
