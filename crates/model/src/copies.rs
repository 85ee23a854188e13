//! What root did on the other hubs of a mesh.
//!
//! Hubs pass on all that they know, and only a [`Lifting`] takes a copy away. So a copy outlives
//! its hub, and no lost file or late message lifts one.

use serde::{Deserialize, Serialize};

use crate::barrier::{Blocked, CutScope, RootBlock};
use crate::{NodeId, Time};

/// A hub that has missed more than these gives the others its old copies back.
pub const KEPT_LIFTINGS: usize = 256;

/// The mesh folder's file `copies`, what hubs tell each other, and what `root-copy` reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copies {
    pub orders: Vec<RootOrder>,
    /// The newest last.
    pub liftings: Vec<Lifting>,
}

/// Tells one `smm-firewall block` or `disable` from every other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderId {
    /// With none, it is the whole mesh.
    pub subject: Option<Blocked>,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootOrder {
    pub id: OrderId,
    pub by: String,
    /// Where root gave it.
    pub hub: NodeId,
}

/// An `unblock` or an `enable`, on any hub. It lifts the copies, and never the order itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lifting {
    pub id: OrderId,
    /// Higher than any that its hub knew of.
    pub number: u64,
    pub at: Time,
}

/// The mesh folder's file `copied`: this hub's own orders, each with the hubs that lack it.
pub type Receipts = Vec<(OrderId, Vec<NodeId>)>;

impl Copies {
    /// Takes in what another hub knows. This hub's `own` orders need no copy.
    pub fn merge(&mut self, other: &Self, own: &[OrderId]) {
        for new in &other.liftings {
            match self.liftings.iter_mut().find(|it| it.id == new.id) {
                Some(known) => known.number = known.number.max(new.number),
                None => self.liftings.push(new.clone()),
            }
        }
        for new in &other.orders {
            if !self.has(&new.id) && !own.contains(&new.id) {
                self.orders.push(new.clone());
            }
        }
        self.settle();
    }

    pub fn lift(&mut self, id: OrderId, at: Time) {
        if !self.is_lifted(&id) {
            self.liftings.push(Lifting { id, number: self.last_lifting().saturating_add(1), at });
        }
        self.settle();
    }

    pub fn has(&self, id: &OrderId) -> bool {
        self.orders.iter().any(|order| order.id == *id)
    }

    pub fn is_lifted(&self, id: &OrderId) -> bool {
        self.liftings.iter().any(|lifting| lifting.id == *id)
    }

    pub fn last_lifting(&self) -> u64 {
        self.liftings.last().map_or(0, |lifting| lifting.number)
    }

    pub fn disable(&self) -> Option<&RootOrder> {
        self.orders.iter().find(|order| order.id.subject.is_none())
    }

    pub fn blocks(&self) -> impl Iterator<Item = RootBlock> {
        self.orders.iter().cloned().filter_map(|RootOrder { id, by, hub }| {
            let (subject, made_on) = (id.subject?, Some(hub));
            Some(RootBlock { subject, blocked_by: by, blocked_at: id.at, made_on })
        })
    }

    fn settle(&mut self) {
        self.orders.retain(|order| !self.liftings.iter().any(|lifting| lifting.id == order.id));
        // Every hub must forget the same ones, or they would hand them back and forth.
        self.liftings.sort_by_cached_key(|Lifting { id, number, .. }| {
            (*number, id.at, id.subject.as_ref().map(Blocked::operands))
        });
        self.liftings.drain(..self.liftings.len().saturating_sub(KEPT_LIFTINGS));
    }
}

impl OrderId {
    pub fn scope(&self) -> CutScope {
        self.subject.as_ref().map_or(CutScope::All, CutScope::from)
    }
}

impl From<&RootBlock> for OrderId {
    fn from(block: &RootBlock) -> Self {
        Self { subject: Some(block.subject.clone()), at: block.blocked_at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disable(at: usize) -> OrderId {
        OrderId { subject: None, at: Time::from_millis(at as i64) }
    }

    fn word(id: OrderId) -> Copies {
        let order = RootOrder { id, by: "root".into(), hub: "hub-1".parse().unwrap() };
        Copies { orders: vec![order], liftings: Vec::new() }
    }

    #[test]
    fn a_hub_that_no_longer_tells_of_an_order_does_not_lift_it() {
        let mut copies = word(disable(1));
        copies.merge(&Copies::default(), &[]);
        assert!(copies.has(&disable(1)));
    }

    #[test]
    fn a_lifting_does_not_reach_a_later_order_whatever_the_clock_did() {
        let mut copies = Copies::default();
        copies.lift(disable(5), Time::from_millis(9));
        copies.merge(&word(disable(2)), &[]);
        assert!(copies.has(&disable(2)));
    }

    #[test]
    fn a_late_message_brings_a_lifted_order_back_only_once_the_lifting_is_forgotten() {
        let mut copies = Copies::default();
        for at in 0..=KEPT_LIFTINGS {
            copies.lift(disable(at), Time::from_millis(0));
            copies.merge(&word(disable(0)), &[]);
            assert_eq!(copies.has(&disable(0)), at == KEPT_LIFTINGS);
        }
    }
}
