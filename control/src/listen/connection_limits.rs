//! Bounds open connections without ever turning a new one away: an old one makes room.
//!
//! Refusing the newest would let idle strangers keep an operator out.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use crate::lock::lock;

/// Each open connection holds a slot.
pub struct ConnectionLimit<K> {
    each: usize,
    total: usize,
    taken: Mutex<Taken<K>>,
}

pub struct Slot<K: Ord> {
    limit: Arc<ConnectionLimit<K>>,
    holder: K,
    number: u64,
    evicted: oneshot::Receiver<()>,
}

struct Taken<K> {
    next: u64,
    count: usize,
    by: BTreeMap<K, BTreeMap<u64, oneshot::Sender<()>>>,
}

impl<K: Ord + Clone> ConnectionLimit<K> {
    pub fn new(each: usize, total: usize) -> Arc<Self> {
        Arc::new(Self {
            each,
            total,
            taken: Mutex::new(Taken { next: 0, count: 0, by: BTreeMap::new() }),
        })
    }

    /// Past a limit, whoever holds the most loses their oldest.
    pub fn take(self: &Arc<Self>, holder: K) -> Slot<K> {
        let (evict, evicted) = oneshot::channel();
        let mut taken = lock(&self.taken);
        let number = taken.next;
        (taken.next, taken.count) = (number + 1, taken.count + 1);
        let held = taken.by.entry(holder.clone()).or_default();
        held.insert(number, evict);
        if held.len() > self.each || taken.count > self.total {
            let oldest = taken
                .by
                .iter()
                .filter_map(|(holder, held)| Some((held.len(), *held.keys().next()?, holder)));
            let loser =
                oldest.max_by_key(|(count, number, _)| (*count, std::cmp::Reverse(*number)));
            if let Some((number, holder)) =
                loser.map(|(_, number, holder)| (number, holder.clone()))
            {
                taken.free(&holder, number);
            }
        }
        Slot { limit: self.clone(), holder, number, evicted }
    }
}

impl<K: Ord> Slot<K> {
    /// Runs `work` until it ends or the slot is lost.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            // Work that lost its slot while it waited for a thread is never begun.
            biased;
            _ = &mut self.evicted => None,
            value = work => Some(value),
        }
    }
}

impl<K: Ord> Drop for Slot<K> {
    fn drop(&mut self) {
        lock(&self.limit.taken).free(&self.holder, self.number);
    }
}

impl<K: Ord> Taken<K> {
    fn free(&mut self, holder: &K, number: u64) {
        let Some(held) = self.by.get_mut(holder) else { return };
        self.count -= usize::from(held.remove(&number).is_some());
        if held.is_empty() {
            self.by.remove(holder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_greediest_holder_makes_room() {
        let limit = ConnectionLimit::new(3, 4);
        let mut taken = ["operator", "flood", "flood", "flood", "flood", "node"]
            .map(|holder| limit.take(holder));
        let lost = taken
            .each_mut()
            .map(|slot| slot.evicted.try_recv() == Err(oneshot::error::TryRecvError::Closed));
        assert_eq!(lost, [false, true, true, false, false, false]);
        drop(taken);
        assert_eq!(lock(&limit.taken).count, 0);
    }
}
