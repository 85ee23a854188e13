//! Divides a transaction that netlink cannot carry whole, as in a user namespace.
//!
//! What closes comes first, so no part passes a packet that neither the old state nor the new would.
//! All that is between two addresses stays in one part if it fits, so that a port which changes
//! hands is never without an element.

use std::collections::BTreeMap;

use smm_model::helper::Path;

use super::{RangeSlot, STAMP, Slot, Transaction};

// No fewer bytes than are sent for each, with the longest comment.
const NEW_RULE: usize = 800;
const NEW_ELEMENT: usize = 240;
const OLD_RULE: usize = 128;
/// An element's key twice: for its two ends, or to add it and delete it.
const OLD_ELEMENT: usize = 80;

impl Transaction {
    /// To be committed in order. Each has at most `room` bytes, and the stamp if this has it.
    pub fn parts(&self, room: usize) -> Vec<Self> {
        if self.bytes() <= room {
            return vec![self.clone()];
        }
        let mut whole = self.clone();
        let stamp = Self {
            delete_elements: whole.delete_elements.take(&STAMP).into_iter().collect(),
            ..Self::default()
        };
        let room = room.saturating_sub(stamp.bytes());
        let mut parts: Vec<Self> = Vec::new();
        for step in whole.steps(room) {
            match parts.last_mut().filter(|part| part.bytes() + step.bytes() <= room) {
                Some(part) => part.append(step),
                None => parts.push(step),
            }
        }
        parts.iter_mut().for_each(|part| part.append(stamp.clone()));
        parts
    }

    /// Each is to stay whole.
    fn steps(mut self, room: usize) -> Vec<Self> {
        let rules = std::mem::take(&mut self.delete_rules).into_iter();
        let rules = rules.map(|rule| Self { delete_rules: vec![rule], ..Self::default() });
        let refusing = std::mem::take(&mut self.add_refusing).into_iter();
        let refusing = refusing.map(|slot| Self { add_refusing: vec![slot], ..Self::default() });
        let lifted = std::mem::take(&mut self.delete_refusing).into_iter();
        let lifted = lifted.map(|slot| Self { delete_refusing: vec![slot], ..Self::default() });
        let by_path = self.group(Slot::path, |range| range.bounds.map(|(low, _)| low.path));
        let steps = by_path.flat_map(|step| match step.bytes() <= room {
            true => vec![step],
            false => step.steps_of_one_path(room),
        });
        let (closings, openings): (Vec<_>, Vec<_>) = steps.partition(Self::closes);
        closings.into_iter().chain(rules).chain(refusing).chain(openings).chain(lifted).collect()
    }

    fn steps_of_one_path(mut self, room: usize) -> Vec<Self> {
        let ranges = Self {
            delete_ranges: std::mem::take(&mut self.delete_ranges),
            add_ranges: std::mem::take(&mut self.add_ranges),
            ..Self::default()
        };
        let ranges = if ranges.bytes() <= room { vec![ranges] } else { ranges.each_range() };
        let slots = self.group(Some, |_| None);
        ranges.into_iter().chain(slots).filter(|step| !step.is_empty()).collect()
    }

    /// A range that drains is never in `wide` without being in `draining`.
    fn each_range(mut self) -> Vec<Self> {
        self.delete_ranges.sort_by_key(|slot| slot.is_in_draining);
        self.add_ranges.sort_by_key(|(_, slot, _)| !slot.is_in_draining);
        let (old, new) = (self.delete_ranges.into_iter(), self.add_ranges.into_iter());
        old.map(|slot| Self { delete_ranges: vec![slot], ..Self::default() })
            .chain(new.map(|range| Self { add_ranges: vec![range], ..Self::default() }))
            .collect()
    }

    fn group<K: Ord>(
        self,
        of_slot: impl Fn(Slot) -> K,
        of_range: impl Fn(RangeSlot) -> K,
    ) -> impl Iterator<Item = Self> {
        let mut groups: BTreeMap<K, Self> = BTreeMap::new();
        let of_link = |key: &_, path: Path| of_slot(Slot::of(key, path));
        for slot in self.delete_elements {
            groups.entry(of_slot(slot)).or_default().delete_elements.insert(slot);
        }
        for rule in self.add_rules {
            groups.entry(of_link(&rule.0, rule.1)).or_default().add_rules.push(rule);
        }
        for new in self.add_elements {
            groups.entry(of_link(&new.key, new.path)).or_default().add_elements.push(new);
        }
        for slot in self.delete_ranges {
            groups.entry(of_range(slot)).or_default().delete_ranges.push(slot);
        }
        for range in self.add_ranges {
            groups.entry(of_range(range.1)).or_default().add_ranges.push(range);
        }
        groups.into_values()
    }

    /// Whether it takes out an element that it does not put back, or any range.
    fn closes(&self) -> bool {
        let is_back =
            |slot: &Slot| self.add_elements.iter().any(|it| Slot::of(&it.key, it.path) == *slot);
        !self.delete_ranges.is_empty() || !self.delete_elements.iter().all(is_back)
    }

    fn append(&mut self, other: Self) {
        self.delete_elements.extend(other.delete_elements);
        self.delete_rules.extend(other.delete_rules);
        self.add_rules.extend(other.add_rules);
        self.add_elements.extend(other.add_elements);
        self.delete_ranges.extend(other.delete_ranges);
        self.add_ranges.extend(other.add_ranges);
        self.add_refusing.extend(other.add_refusing);
        self.delete_refusing.extend(other.delete_refusing);
    }

    fn bytes(&self) -> usize {
        (self.delete_elements.len() + self.delete_ranges.len()) * OLD_ELEMENT
            + (self.add_elements.len() + self.add_ranges.len()) * NEW_ELEMENT
            + (self.add_refusing.len() + self.delete_refusing.len()) * OLD_ELEMENT
            + self.delete_rules.len() * OLD_RULE
            + self.add_rules.len() * NEW_RULE
    }
}

/// How many elements one transaction can add and delete again.
pub fn removable_in(room: usize) -> usize {
    (room / OLD_ELEMENT).saturating_sub(1).max(1)
}

#[cfg(test)]
mod tests {
    use smm_model::{LinkKey, Time};

    use super::*;
    use crate::table::{Flow, Origin, Table};

    const ROOM: usize = 10_000;
    const PATH: Path = Path {
        from: std::net::Ipv4Addr::new(10, 77, 0, 2),
        to: std::net::Ipv4Addr::new(10, 77, 0, 3),
    };

    fn key(port: u16) -> LinkKey {
        LinkKey::from_comment(&format!("smm:a:b:tcp:{port}")).unwrap()
    }

    /// It gives ports 1 to 200 a deadline, closes 201 to 400, and opens 401 to 600.
    fn mixed() -> Transaction {
        let (mut table, mut change) = (Table::default(), Transaction::default());
        for port in 1..=400 {
            table.note_rule(port.into(), &key(port).comment(), |_| Some(PATH));
            table.note_element(Slot::of(&key(port), PATH), Some(key(port)), None, 0);
        }
        let (now, end) = (Time::from_millis(0), Some(Time::from_millis(60_000)));
        for port in 1..=600 {
            match port {
                201..=400 => change.close(&table, &key(port)),
                _ => change.open(&table, &key(port), PATH, end, now),
            };
        }
        change.by(Origin::Control)
    }

    #[test]
    fn a_transaction_that_just_fits_stays_whole() {
        let whole = mixed();
        assert_eq!(whole.parts(whole.bytes()).len(), 1);
        assert_eq!(whole.parts(whole.bytes() - 1).len(), 2);
    }

    #[test]
    fn the_parts_fit_and_add_up_to_the_whole() {
        let mut sum = Transaction::default();
        for part in mixed().parts(ROOM) {
            assert!(part.bytes() <= ROOM);
            sum.append(part);
        }
        assert_eq!(sum.to_string(), mixed().to_string());
    }

    #[test]
    fn every_part_has_the_stamp() {
        assert!(mixed().parts(ROOM).iter().all(|part| part.delete_elements.contains(&STAMP)));
    }

    #[test]
    fn no_part_opens_before_the_last_that_closes() {
        let (parts, closed) = (mixed().parts(ROOM), Slot::of(&key(400), PATH));
        let closes =
            |it: &Transaction| it.delete_elements.contains(&closed) || !it.delete_rules.is_empty();
        let first_opening = parts.iter().position(|part| !part.add_elements.is_empty());
        assert!(parts.iter().rposition(closes).unwrap() <= first_opening.unwrap());
    }

    #[test]
    fn an_element_is_replaced_within_one_part() {
        for part in mixed().parts(ROOM) {
            let mut new = part.add_elements.iter().map(|it| Slot::of(&it.key, it.path));
            assert!(new.all(|slot| part.delete_elements.contains(&slot)));
        }
    }

    #[test]
    fn a_range_that_drains_is_marked_so_before_it_passes() {
        let mut change = Transaction::default();
        for (port, is_in_draining) in (1..=100).flat_map(|port| [(port, false), (port, true)]) {
            let flow = Flow::of(&key(port), PATH);
            let slot = RangeSlot { is_in_draining, bounds: Some((flow, flow)) };
            change.add_ranges.push((key(port), slot, None));
        }
        let added = change.parts(ROOM).into_iter().flat_map(|part| part.add_ranges);
        let drains = Vec::from_iter(added.map(|(_, slot, _)| slot.is_in_draining));
        assert_eq!(drains, [[true; 100], [false; 100]].concat());
    }
}
