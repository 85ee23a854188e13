//! Sorts the changes of one `link-apply` into the order in which they are carried out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, anyhow};
use smm_model::helper::{Change, Connections};
use smm_model::{LinkKey, MAX_TTL_MINUTES, NodeId, Time};
use uuid::Uuid;

/// The valid changes by kind, each with its place in the document.
#[derive(Default)]
pub struct Batch<'a> {
    pub renames: Vec<(usize, &'a NodeId, &'a NodeId)>,
    pub recorded_cuts: Vec<(usize, Uuid)>,
    pub closing: BTreeMap<&'a LinkKey, Vec<usize>>,
    pub peers: Vec<(usize, &'a Change)>,
    pub opening: Vec<(usize, &'a LinkKey, Until)>,
}

#[derive(Clone, Copy)]
pub enum Until {
    Open(Option<Time>, Connections),
    Drained(Time),
}

impl<'a> Batch<'a> {
    pub fn sort(
        changes: &'a [Result<Change>],
        now: Time,
        mut refuse: impl FnMut(usize, &anyhow::Error),
    ) -> Self {
        let furthest = now + Duration::from_mins(u64::from(MAX_TTL_MINUTES) + 1);
        let mut batch = Self::default();
        for (index, change) in changes.iter().enumerate() {
            let mut close = |key| batch.closing.entry(key).or_default().push(index);
            match change {
                Err(error) => refuse(index, error),
                Ok(Change::ForgetCut { id }) => batch.recorded_cuts.push((index, *id)),
                Ok(Change::RenameNode { from, to }) => batch.renames.push((index, from, to)),
                Ok(Change::Disconnect { key }) => close(key),
                Ok(Change::Drain { key, deadline }) if *deadline <= now => close(key),
                Ok(Change::Drain { key, deadline }) => {
                    batch.opening.push((index, key, Until::Drained(*deadline)))
                }
                Ok(Change::Connect { key, deadline, connections }) => match deadline {
                    Some(end) if *end <= now => close(key),
                    Some(end) if *end > furthest => {
                        refuse(index, &anyhow!("the deadline is over a year away"))
                    }
                    _ => batch.opening.push((index, key, Until::Open(*deadline, *connections))),
                },
                Ok(change) => batch.peers.push((index, change)),
            }
        }
        let mut named: BTreeSet<&LinkKey> = batch.closing.keys().copied().collect();
        batch.opening.retain(|(index, key, _)| {
            named.insert(key) || {
                refuse(*index, &anyhow!("the document has another change for {key}"));
                false
            }
        });
        batch
    }
}

impl Until {
    pub fn deadline(self) -> Option<Time> {
        match self {
            Self::Open(end, _) => end,
            Self::Drained(end) => Some(end),
        }
    }
}
