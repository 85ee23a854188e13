//! Which closings are not confirmed, as a node may still pass their traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use smm_model::access::Fleet;
use smm_model::barrier::CutScope;
use smm_model::direct::Lane;
use smm_model::{LinkKey, NodeId, Time};

use super::entry::{SOURCE, TARGET};
use super::ledger::Ledger;

/// How long a node has to confirm a closing, before that is `Partial`.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// A node may go on passing what has been taken from it.
#[derive(Clone, Debug)]
pub struct Doubt {
    pub node: NodeId,
    pub until: Time,
    pub is_overdue: bool,
}

impl Ledger {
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

    fn doubt_by_key(&self, key: &LinkKey, limit: Duration) -> Option<Doubt> {
        self.doubt(*self.by_key.get(key)?, limit)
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
