//! Answers an agent: takes its word for what it has installed, and gives it a lease.
//!
//! An agent cuts the connections of every lane that its terms lack. So a lane that was cut stays out
//! of them, even if it is open again, until the agent has confirmed terms without it.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use smm_api::{DirectPeer, DirectStanding, Lease, LeaseAsk, LeaseTerms, LeasedLink};
use smm_model::PublicKey;
use smm_model::direct::Lane;
use tokio::sync::watch;

use super::entry::{Entry, Row, SOURCE, TARGET};
use super::ledger::Ledger;

/// After a start, how long a node's answer waits for its peers to be heard, lest it lose them.
const WARM_UP: Duration = Duration::from_secs(3);

pub struct Given {
    pub lease: Lease,
    /// Changes with the node's terms.
    pub news: Option<watch::Receiver<u64>>,
}

impl Ledger {
    /// `is_trusted` is false if the word may come from a copy of the node.
    pub fn hear(&mut self, address: Ipv4Addr, ask: LeaseAsk, is_trusted: bool) {
        let Some(tenant) = self.tenants.get_mut(&address) else { return };
        tenant.asked_at = Some(self.now.uptime);
        let confirmed = ask
            .installed
            .filter(|it| is_trusted && Some(*it) == tenant.given && Some(*it) != tenant.confirmed);
        confirmed.into_iter().for_each(|version| self.confirm(address, version));
        ask.standing.into_iter().for_each(|standing| self.take_standing(address, standing));
    }

    /// Whether terms given now would lack Links only because control has just started.
    pub fn is_warming_up(&self, address: Ipv4Addr) -> bool {
        let Some(ready_at) = self.ready_at else { return true };
        let Some(tenant) =
            self.tenants.get(&address).filter(|_| self.now.uptime < ready_at + WARM_UP)
        else {
            return false;
        };
        let entries =
            || tenant.lanes.iter().filter_map(|lane| Some((lane, self.entries.get(lane)?)));
        let is_unheard =
            |address| self.tenants.get(&address).is_some_and(|it| it.asked_at.is_none());
        let is_in_use = |entry: &Entry| {
            !entry.ends[TARGET].installed_until.min(entry.wish.direct_until).is_zero()
        };
        !entries().any(|(lane, it)| it.ends[end_of(lane, address)].owes_cut.is_some())
            && entries().any(|(lane, it)| {
                is_in_use(it)
                    && (is_unheard(lane.from) || is_unheard(lane.to) || !self.is_announced)
            })
    }

    /// `None` until it knows which Links are open.
    pub fn give(&mut self, address: Ipv4Addr, installed: Option<u64>) -> Option<Given> {
        self.ready_at?;
        let news = self.tenants.get(&address).map(|it| it.version.subscribe());
        let version = news.as_ref().map_or(0, |it| *it.borrow());
        let terms = (installed != Some(version)).then(|| self.hand_out(address));
        if let Some(tenant) = self.tenants.get_mut(&address) {
            (tenant.given, tenant.lease_end) = (Some(version), self.now.uptime + self.lease);
        }
        Some(Given { lease: Lease { seconds: self.lease.as_secs(), version, terms }, news })
    }

    /// Where the hub has seen the nodes' tunnels. It forgets them in a reboot, and they stay as they were.
    pub(super) fn see(&mut self, sightings: &BTreeMap<PublicKey, SocketAddr>) {
        let mut moved = Vec::new();
        for (address, tenant) in &mut self.tenants {
            let seen_at = tenant.key().and_then(|key| sightings.get(&key).copied());
            if seen_at.is_some() && std::mem::replace(&mut tenant.seen_at, seen_at) != seen_at {
                moved.push(*address);
            }
        }
        moved.into_iter().for_each(|address| self.touch_all_of(address));
    }

    pub(super) fn touch_all_of(&mut self, address: Ipv4Addr) {
        self.lanes_of(address).into_iter().for_each(|lane| self.touch(lane));
    }

    pub(super) fn lanes_of(&self, address: Ipv4Addr) -> Vec<Lane> {
        self.tenants.get(&address).map(|it| it.lanes.iter().copied().collect()).unwrap_or_default()
    }

    fn confirm(&mut self, address: Ipv4Addr, version: u64) {
        for lane in self.lanes_of(address) {
            let Some(entry) = self.entries.get_mut(&lane) else { continue };
            let is_judge = entry.is_judge(end_of(&lane, address));
            let end = &mut entry.ends[end_of(&lane, address)];
            end.earlier_until = Duration::ZERO;
            if end.owes_cut.take_if(|since| *since <= version).is_some() {
                end.has_connections = false;
                entry.is_unsettled &= !is_judge;
                self.unsaved.insert(lane);
                if !entry.wish.open_until.is_zero() {
                    self.ring(address);
                }
            } else if end.owes_cut.is_none()
                && std::mem::replace(&mut end.installed_until, end.given_until) != end.given_until
                && lane.to == address
            {
                self.ring(lane.from);
            }
        }
        self.tenants.entry(address).and_modify(|it| it.confirmed = Some(version));
        self.has_news = true;
    }

    fn take_standing(&mut self, address: Ipv4Addr, standing: DirectStanding) {
        let key = standing.offer.as_ref().map(|offer| offer.key);
        let is_new_key =
            key.is_some() && self.tenants.get(&address).is_some_and(|it| it.key() != key);
        let is_taken = is_new_key && self.tenants.values().any(|other| other.key() == key);
        let Some(tenant) = self.tenants.get_mut(&address) else { return };
        let before = (tenant.offer.clone(), tenant.taken_key);
        tenant.hear(standing);
        if is_new_key {
            tenant.seen_at = None;
            tenant.taken_key = tenant.offer.take_if(|_| is_taken).map(|offer| offer.key);
        }
        if (&tenant.offer, tenant.taken_key) != (&before.0, before.1) {
            self.touch_all_of(address);
        }
    }

    /// Makes a node's terms, and notes that it may have them from now on.
    fn hand_out(&mut self, address: Ipv4Addr) -> LeaseTerms {
        let (now, mut terms, mut peers) = (self.now.uptime, LeaseTerms::default(), BTreeMap::new());
        let lease_end = self.tenants.get(&address).map_or(Duration::ZERO, |it| it.lease_end);
        for lane in self.lanes_of(address) {
            let (own, peer) = (end_of(&lane, address), self.peer(&lane, address));
            let Some(entry) = self.entries.get_mut(&lane) else { continue };
            let (mut until, is_cutting) =
                (entry.wish.direct_until, entry.ends[own].owes_cut.is_some());
            terms.is_wanted |= until > now;
            // The source comes second, or the target would drop what it sends.
            if own == SOURCE {
                until = until.min(entry.ends[TARGET].installed_until);
            }
            let may_go =
                until > now && !is_cutting && entry.row == Row::Stored && self.is_announced;
            let end = &mut entry.ends[own];
            (end.earlier_until, end.given_until) = (end.passes_until(lease_end), Duration::ZERO);
            if let Some(peer) = peer.filter(|_| may_go) {
                (end.given_until, end.has_connections) = (until, true);
                let milliseconds_left =
                    (until != Duration::MAX).then(|| (until - now).as_millis() as u64);
                terms.links.push(LeasedLink { lane, milliseconds_left });
                peers.insert(peer.address, peer);
                continue;
            }
            terms.spared.extend((!is_cutting && end.has_connections).then_some(lane));
            if !std::mem::take(&mut end.installed_until).is_zero() && own == TARGET {
                self.ring(lane.from);
            }
        }
        if !terms.is_wanted {
            self.tenants.entry(address).and_modify(|it| (it.offer, it.seen_at) = (None, None));
        }
        let taken_key = self.tenants.get(&address).and_then(|it| it.taken_key);
        LeaseTerms { peers: peers.into_values().collect(), taken_key, ..terms }
    }

    /// The other end, if both have a tunnel.
    fn peer(&self, lane: &Lane, own: Ipv4Addr) -> Option<DirectPeer> {
        let address = if lane.from == own { lane.to } else { lane.from };
        let (_, other) = (self.tenants.get(&own)?.offer.as_ref()?, self.tenants.get(&address)?);
        Some(DirectPeer { address, offer: other.offer.clone()?, seen_at: other.seen_at })
    }
}

pub(super) fn end_of(lane: &Lane, address: Ipv4Addr) -> usize {
    if lane.from == address { SOURCE } else { TARGET }
}
