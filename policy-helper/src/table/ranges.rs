//! The elements of the wide Links. No two in one set may overlap.

use std::collections::BTreeMap;

use smm_model::access::Piece;
use smm_model::helper::{Path, Range};
use smm_model::{LinkKey, Protocol, Service, Time};

use super::timeouts::{ROUNDING, timeout};
use super::{Flow, Table, Transaction};

/// Some ports between some addresses.
#[derive(Debug, Default)]
pub struct Coverage(BTreeMap<Path, Vec<Service>>);

/// What one wide Link is to have.
pub struct Wish<'a> {
    pub key: &'a LinkKey,
    pub ranges: Vec<Range>,
}

impl Coverage {
    pub fn add(&mut self, path: Path, services: impl IntoIterator<Item = Service>) {
        services.into_iter().for_each(|service| self.0.entry(path).or_default().push(service));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, flow: Flow) -> bool {
        let own = flow.service().and_then(|(protocol, port)| Service::new(protocol, port).ok());
        own.zip(self.0.get(&flow.path))
            .is_some_and(|(own, all)| all.iter().any(|it| it.contains(own)))
    }
}

impl Table {
    /// The ranges of every Link between the key's two nodes.
    pub fn ranges_beside<'a>(
        &'a self,
        key: &LinkKey,
    ) -> impl Iterator<Item = (&'a LinkKey, &'a Range)> + use<'a> {
        let all = (!self.ranges.is_empty())
            .then(|| self.ranges.range(key.carrying(Service::FIRST)..=key.carrying(Service::ALL)));
        all.into_iter()
            .flatten()
            .flat_map(|(key, held)| held.iter().map(move |(range, _)| (key, range)))
    }

    /// What the gate does not pass of a Link, if only the Links that `counts` are in it.
    pub fn unpassed(&self, key: &LinkKey, counts: impl Fn(&LinkKey) -> bool) -> Vec<Service> {
        let near = match key.service().is_wide() {
            true => self.links.range(key.carrying(Service::FIRST)..=key.carrying(Service::ALL)),
            false => self.links.range(key..=key),
        };
        let singles = near.filter(|(it, held)| {
            !held.elements.is_empty() && !it.service().is_wide() && counts(it)
        });
        let ranges =
            self.ranges_beside(key).filter(|(it, range)| !range.is_in_draining && counts(it));
        let mut left = key
            .service()
            .without(singles.map(|(it, _)| it.service()).chain(ranges.map(|(_, it)| it.service)));
        left.retain(|it| it.protocol() != Protocol::Ping);
        left
    }
}

impl Transaction {
    /// Gives the wide Links of two nodes their ranges, taking those from any other that is not
    /// `leaving` anyway. Says for each whether that changed more than who holds a port.
    pub fn set_ranges(
        &mut self,
        table: &Table,
        wishes: &[Wish<'_>],
        leaving: &[&LinkKey],
        now: Time,
    ) -> Vec<bool> {
        let Some(first) = wishes.first() else { return Vec::new() };
        let held = Vec::from_iter(table.ranges_beside(first.key));
        let wanted = Vec::from_iter(wishes.iter().flat_map(|wish| &wish.ranges));
        for (key, range) in &held {
            if !leaving.contains(key) && wishes.iter().all(|wish| wish.key != *key) {
                self.trim(key, range, in_set_of(range, wanted.iter().copied()), now);
            }
        }
        let grant = |Wish { key, ranges }: &Wish<'_>| {
            let own = Vec::from_iter(
                held.iter().filter(|(owner, _)| owner == key).map(|(_, range)| *range),
            );
            let is_spare = |range: &&Range| !ranges.iter().any(|it| range.serves(it, ROUNDING));
            let is_missing = |range: &&Range| !own.iter().any(|it| it.serves(range, ROUNDING));
            let mut has_changed = false;
            for range in own.iter().copied().filter(is_spare) {
                self.delete_ranges.push(range.into());
                has_changed |= wishes.len() == 1
                    || !range.service.without(in_set_of(range, wanted.iter().copied())).is_empty();
            }
            for range in ranges.iter().filter(is_missing) {
                self.add_range(key, *range, now);
                has_changed |=
                    !range.service.without(in_set_of(range, held.iter().map(|it| it.1))).is_empty();
            }
            has_changed
        };
        wishes.iter().map(grant).collect()
    }

    /// Takes the holes out of a range. The rest keeps its deadline. True if it had any of them.
    pub fn trim(&mut self, key: &LinkKey, range: &Range, holes: Vec<Service>, now: Time) -> bool {
        let rest = range.service.without(holes);
        let is_hit = rest != [range.service];
        if is_hit {
            self.delete_ranges.push(range.into());
            rest.into_iter()
                .for_each(|service| self.add_range(key, Range { service, ..*range }, now));
        }
        is_hit
    }

    /// One that is too near its end for the kernel to count is left out.
    pub(super) fn add_range(&mut self, key: &LinkKey, range: Range, now: Time) {
        match range.deadline.map(|end| timeout(end, now)) {
            Some(None) => {}
            left => self.add_ranges.push((key.clone(), (&range).into(), left.flatten())),
        }
    }
}

impl<'a> Wish<'a> {
    pub fn new(key: &'a LinkKey, path: Path, pieces: &[Piece], holes: &[Service]) -> Self {
        let pieces = pieces.iter().flat_map(|piece| piece.without(holes.iter().copied()));
        Self { key, ranges: pieces.flat_map(|piece| Range::of(&piece, path)).collect() }
    }
}

fn in_set_of<'a>(range: &Range, others: impl Iterator<Item = &'a Range>) -> Vec<Service> {
    let is_near = |it: &&Range| {
        it.is_in_draining == range.is_in_draining && it.service.overlap(range.service).is_some()
    };
    others.filter(is_near).map(|it| it.service).collect()
}
