//! Sorts the changes of one `link-apply` into the order in which they are carried out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, anyhow};
use smm_model::access::Piece;
use smm_model::direct::Lane;
use smm_model::helper::{Change, Connections, Path};
use smm_model::nodes_file::Peer;
use smm_model::{LinkKey, MAX_TTL_MINUTES, NodeId, Time};
use uuid::Uuid;

/// The valid changes by kind, each with its place in the document.
#[derive(Default)]
pub struct Batch<'a> {
    pub renames: Vec<(usize, &'a NodeId, &'a NodeId)>,
    pub recorded_cuts: Vec<(usize, Uuid)>,
    pub closing: BTreeMap<&'a LinkKey, Vec<usize>>,
    pub peers: Vec<(usize, &'a Change)>,
    pub refusing: Vec<(usize, &'a [Lane])>,
    pub closed_before: Vec<(&'a [Lane], &'a [Path], Time)>,
    /// Those of the same two nodes are together.
    pub opening: Vec<(usize, &'a LinkKey, Until)>,
}

pub enum Until {
    Open(Option<Time>, Connections),
    Drained(Time),
    Wide(Vec<Piece>, Connections),
    /// It closes in the commit that opens its ports for another Link, so that they pass throughout.
    HandedOver,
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
                Ok(Change::RefuseUnknown { lanes }) => batch.refusing.push((index, lanes)),
                Ok(Change::NoteClosedBefore { lanes, pairs, until }) => {
                    batch.closed_before.push((lanes, pairs, *until))
                }
                Ok(Change::Disconnect { key }) => close(key),
                Ok(Change::Drain { key, deadline }) if *deadline <= now => close(key),
                Ok(Change::Drain { key, deadline }) if key.service().is_wide() => {
                    batch.opening.push((
                        index,
                        key,
                        Until::whole(key, Some(*deadline), true, Connections::Keep),
                    ))
                }
                Ok(Change::Drain { key, deadline }) => {
                    batch.opening.push((index, key, Until::Drained(*deadline)))
                }
                Ok(Change::ConnectPieces { key, pieces, connections }) => {
                    let fits = |it: &Piece| {
                        key.service().is_wide()
                            && key.service().parts().any(|part| part.contains(it.service))
                    };
                    match pieces
                        .iter()
                        .all(|it| fits(it) && it.deadline.is_none_or(|end| end <= furthest))
                    {
                        true => batch.opening.push((
                            index,
                            key,
                            Until::Wide(pieces.clone(), *connections),
                        )),
                        false => refuse(
                            index,
                            &anyhow!("a piece is no part of a wide Link, or ends over a year away"),
                        ),
                    }
                }
                Ok(Change::Connect { key, deadline, connections }) => match deadline {
                    Some(end) if *end <= now => close(key),
                    Some(end) if *end > furthest => {
                        refuse(index, &anyhow!("the deadline is over a year away"))
                    }
                    _ if key.service().is_wide() => batch.opening.push((
                        index,
                        key,
                        Until::whole(key, *deadline, false, *connections),
                    )),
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
        batch.defer_handovers();
        batch
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a LinkKey> {
        self.closing.keys().copied().chain(self.opening.iter().map(|(_, key, _)| *key))
    }

    pub fn new_peers(&self) -> impl Iterator<Item = &'a Peer> {
        self.peers
            .iter()
            .filter_map(|(_, it)| if let Change::SetPeer(peer) = it { Some(peer) } else { None })
    }

    /// A wide Link bears on the others between its nodes, and a rename or a removal on all of a node's.
    pub fn bears_on_no_other_link(&self) -> bool {
        self.renames.is_empty()
            && self.new_peers().count() == self.peers.len()
            && self.keys().all(|key| !key.service().is_wide())
    }

    fn defer_handovers(&mut self) {
        let opening = self.opening.iter().map(|(_, key, _)| *key);
        let wide = opening
            .clone()
            .chain(self.closing.keys().copied())
            .filter(|key| key.service().is_wide());
        let mut opened = BTreeMap::from_iter(wide.map(|key| (key.ends(), Vec::new())));
        if opened.is_empty() {
            return;
        }
        opening
            .for_each(|key| _ = opened.entry(key.ends()).and_modify(|all| all.push(key.service())));
        let is_taken_over = |key: &LinkKey| {
            opened
                .get(&key.ends())
                .is_some_and(|all| all.iter().any(|it| it.overlap(key.service()).is_some()))
        };
        for (key, places) in
            self.closing.extract_if(.., |key, places| places.len() == 1 && is_taken_over(key))
        {
            self.opening.push((places[0], key, Until::HandedOver));
        }
        self.opening.sort_by_key(|(_, key, _)| key.ends());
    }
}

impl Until {
    fn whole(
        key: &LinkKey,
        deadline: Option<Time>,
        is_draining: bool,
        connections: Connections,
    ) -> Self {
        Self::Wide(
            key.service().parts().map(|service| Piece { service, deadline, is_draining }).collect(),
            connections,
        )
    }
}
