//! How long each ephemeral node has been silent, on a clock that cannot step.
//!
//! Only time in which control could have heard a node counts, so nothing here is stored.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use smm_model::NodeId;

use crate::lock::lock;

#[derive(Default)]
pub struct Silence(Mutex<BTreeMap<NodeId, Instant>>);

impl Silence {
    pub fn heard(&self, node: &NodeId) {
        lock(&self.0).remove(node);
    }

    /// For when control may have been deaf.
    pub fn start_afresh(&self) {
        lock(&self.0).clear();
    }

    /// Those of these that have been silent for so long. It forgets all others.
    pub fn overdue<'a>(
        &self,
        nodes: impl Iterator<Item = &'a NodeId>,
        patience: Duration,
    ) -> Vec<NodeId> {
        let (mut all, now) = (lock(&self.0), Instant::now());
        *all = nodes.map(|node| (node.clone(), all.get(node).copied().unwrap_or(now))).collect();
        all.iter()
            .filter(|(_, since)| now - **since >= patience)
            .map(|(node, _)| node.clone())
            .collect()
    }
}
