//! What should be open, by the rules of `docs/reference/links.md`. It shares no code with the product.

use std::collections::{BTreeMap, BTreeSet};

use smm_model::{LinkKey, NodeId, Time};
use uuid::Uuid;

pub type Keys = BTreeSet<LinkKey>;
/// Later than any other end.
pub const NEVER: Time = Time::MAX;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Operator(String),
    Job { id: Uuid, is_granted: bool },
}

#[derive(Clone, Debug, Default)]
pub struct Reference {
    /// Whether each has joined.
    pub nodes: BTreeMap<NodeId, bool>,
    pub permits: BTreeMap<(LinkKey, Owner), Time>,
    /// Whether each of those is direct. It is not kept up for those that have ended.
    pub direct: BTreeMap<(LinkKey, Owner), bool>,
    pub direct_grants: BTreeMap<LinkKey, bool>,
    pub file: Keys,
    /// The file's Links that an order, or its rollback, can still open.
    pub ordered: Keys,
    /// Whether each approves requests.
    pub grants: BTreeMap<LinkKey, bool>,
    pub disabled: Keys,
    /// Those that a disable has named since the last restore, and that an undo could open.
    pub undoable: Keys,
    pub quarantined: BTreeSet<NodeId>,
}

impl Reference {
    /// Until when the Link is wanted.
    pub fn end(&self, key: &LinkKey, now: Time) -> Option<Time> {
        let own = self.permits.iter().filter(|((of, _), _)| of == key).map(|(_, end)| *end);
        let of_file = (self.file.contains(key) && !self.disabled.contains(key)).then_some(NEVER);
        own.chain(of_file).max().filter(|end| *end > now)
    }

    pub fn open_until(&self, key: &LinkKey, now: Time) -> Option<Time> {
        let admits = |node| self.nodes.get(node) == Some(&true) && !self.quarantined.contains(node);
        self.end(key, now).filter(|_| admits(key.source()) && admits(key.target()))
    }

    pub fn direct_until(&self, key: &LinkKey, now: Time) -> Option<Time> {
        let direct = self.permits.iter().filter(|(it, _)| it.0 == *key && self.direct[it]);
        direct.map(|(_, end)| *end).max().filter(|end| *end > now)
    }

    pub fn extend(&mut self, key: &LinkKey, owner: Owner, end: Time, now: Time) {
        let own = (key.clone(), owner.clone());
        if self.end(key, now) > Some(end) || self.permits.get(&own) <= Some(&now) {
            self.direct.insert(own, self.direct_until(key, now).is_some());
        }
        if self.end(key, now) > Some(end) {
            self.permits.retain(|(of, _), _| of != key);
        }
        self.permits.insert((key.clone(), owner), end);
    }

    /// Every path that a permit, a grant or an order covers.
    pub fn covered(&self, now: Time) -> Keys {
        let live = self.permits.iter().filter(|(_, end)| **end > now).map(|((key, _), _)| key);
        live.chain(&self.file)
            .chain(&self.ordered)
            .chain(&self.undoable)
            .chain(self.grants.keys())
            .cloned()
            .collect()
    }

    pub fn disable(&mut self, key: &LinkKey) {
        self.permits.retain(|(of, _), _| of != key);
        self.grants.entry(key.clone()).and_modify(|approves| *approves = false);
        self.disabled.insert(key.clone());
        self.undoable.insert(key.clone());
    }

    pub fn remove_grant(&mut self, key: &LinkKey) {
        self.grants.remove(key);
        self.permits
            .retain(|(of, by), _| of != key || !matches!(by, Owner::Job { is_granted: true, .. }));
    }

    pub fn adopt(&mut self, named: &Keys) {
        let is_adopted = |key| named.contains(key) && !self.disabled.contains(key);
        let adopted = Keys::from_iter(named.iter().filter(|key| is_adopted(key)).cloned());
        self.permits
            .retain(|(key, by), _| !adopted.contains(key) || matches!(by, Owner::Job { .. }));
    }

    pub fn prune(&mut self, named: &Keys) {
        self.permits.retain(|(key, _), _| named.contains(key));
        self.grants.clone().keys().for_each(|key| self.remove_grant(key));
    }

    pub fn replace(&mut self, node: &NodeId) {
        if self.nodes.insert(node.clone(), false) == Some(true) {
            self.permits.retain(|(key, _), end| !key.touches(node) || *end == NEVER);
            self.grants.iter_mut().for_each(|(key, approves)| *approves &= !key.touches(node));
        }
        self.permits.retain(|(key, by), _| !key.touches(node) || matches!(by, Owner::Operator(_)));
    }

    pub fn remove(&mut self, node: &NodeId) {
        self.nodes.remove(node);
        self.quarantined.remove(node);
        self.permits.retain(|(key, _), _| !key.touches(node));
        self.file.retain(|key| !key.touches(node));
        self.ordered.retain(|key| !key.touches(node));
        self.grants.retain(|key, _| !key.touches(node));
    }
}
