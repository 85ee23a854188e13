//! The entries of a batch that open Links, and the one commit for some of them.

use smm_model::access::Fleet;
use smm_model::barrier::Barriers;
use smm_model::helper::{Connections, Path};
use smm_model::{LinkKey, Protocol, Service, Time};

use super::batch::Until;
use crate::table::{LINKS_PER_COMMIT, Table, Transaction, Wish};

pub struct Opening<'a> {
    pub index: usize,
    pub key: &'a LinkKey,
    pub path: Path,
    pub until: &'a Until,
}

/// Never between two Links of the same nodes, if either may hand ports over.
pub fn commits<'a, 'b>(all: &'a [Opening<'b>]) -> Vec<&'a [Opening<'b>]> {
    let (mut commits, mut start, mut end) = (Vec::new(), 0, 0);
    for pair in all.chunk_by(|a, b| a.key.ends() == b.key.ends()) {
        let step = if pair.iter().any(|it| it.key.service().is_wide()) { pair.len() } else { 1 };
        for _ in pair.chunks(step) {
            end += step;
            if end - start >= LINKS_PER_COMMIT || end == all.len() {
                commits.push(&all[std::mem::replace(&mut start, end)..end]);
            }
        }
    }
    commits
}

/// Gives the entries that it changes anything for.
pub fn plan(
    openings: &[&Opening<'_>],
    (barriers, fleet): (&Barriers, &Fleet),
    table: &Table,
    change: &mut Transaction,
    now: Time,
) -> Vec<usize> {
    let mut changed = Vec::new();
    for pair in openings.chunk_by(|a, b| a.key.ends() == b.key.ends()) {
        let (mut wishes, mut places, mut leaving) = (Vec::new(), Vec::new(), Vec::new());
        for &&Opening { index, key, path, until } in pair {
            let has_changed = match until {
                Until::Open(end, _) => change.open(table, key, path, *end, now),
                Until::Drained(end) => change.drain(table, key, path, *end, now),
                Until::HandedOver => {
                    leaving.push(key);
                    change.close(table, key)
                }
                Until::Wide(pieces, _) => {
                    wishes.push(Wish::new(key, path, pieces, &barriers.holes(key, fleet)));
                    places.push(index);
                    change
                        .delete_elements
                        .extend(table.links.get(key).into_iter().flat_map(|it| it.elements.keys()));
                    change.keep_one_rule(table, key, path)
                }
            };
            changed.extend(has_changed.then_some(index));
        }
        let of_ranges = places.into_iter().zip(change.set_ranges(table, &wishes, &leaving, now));
        changed.extend(of_ranges.filter_map(|(index, has_changed)| has_changed.then_some(index)));
    }
    changed
}

impl Opening<'_> {
    /// The ports whose connections are from before the Link last closed. A UDP flow is no
    /// connection, and may go on under a new Link.
    pub fn outdated(&self, table: &Table) -> Vec<Service> {
        let mut ports = match self.until {
            Until::Open(_, how) | Until::Wide(_, how) if *how != Connections::Keep => table
                .unpassed(self.key, |other| other != self.key || *how == Connections::KeepIfOpen),
            _ => Vec::new(),
        };
        ports.retain(|it| it.protocol() == Protocol::Tcp);
        ports
    }

    /// Whether it may close ports too.
    pub fn may_close(&self) -> bool {
        matches!(self.until, Until::Wide(..) | Until::HandedOver)
    }

    /// What the elements had counted that it replaces.
    pub fn replaced_bytes(&self, before: &Table, after: &Table) -> u64 {
        let bytes = |table: &Table| table.links.get(self.key).map_or(0, |held| held.bytes);
        match *self.until {
            Until::Open(end, _) if before.serves(self.key, self.path, end) => 0,
            Until::Drained(end) if before.serves(self.key, self.path, Some(end)) => 0,
            Until::Wide(..) => bytes(before).saturating_sub(bytes(after)),
            _ => bytes(before),
        }
    }
}
