//! The least that must change in the table for a Link to be open or closed.

use smm_model::helper::{Path, Range};
use smm_model::{LinkKey, Service, Time};

use super::timeouts::{ROUNDING, timeout};
use super::{NewElement, OldRule, RangeSlot, Slot, Table, Transaction};

impl Table {
    /// Whether the key has an element that can stay.
    pub fn serves(&self, key: &LinkKey, path: Path, deadline: Option<Time>) -> bool {
        self.fact(key).elements.iter().any(|element| element.serves(path, deadline, ROUNDING))
    }
}

impl Transaction {
    /// Removes every rule and element of the key. True if there is any.
    pub fn close(&mut self, table: &Table, key: &LinkKey) -> bool {
        let Some(held) = table.links.get(key) else { return false };
        self.delete_rules.extend(held.rules.iter().map(|rule| OldRule::of(key, rule)));
        self.delete_elements.extend(held.elements.keys());
        self.delete_ranges.extend(table.ranges_of(key).map(RangeSlot::from));
        true
    }

    /// Leaves one right rule and element, keeping what is right already. True if anything changes.
    ///
    /// A deadline too near for the kernel to count closes the Link: a timeout of 0 is for ever.
    pub fn open(
        &mut self,
        table: &Table,
        key: &LinkKey,
        path: Path,
        deadline: Option<Time>,
        now: Time,
    ) -> bool {
        let timeout = match deadline.map(|deadline| timeout(deadline, now)) {
            Some(None) => return self.close(table, key),
            timeout => timeout.flatten(),
        };
        let held = table.links.get(key).cloned().unwrap_or_default();
        let slot = Slot::of(key, path);
        let (has_new_rule, served) =
            (self.keep_one_rule(table, key, path), table.serves(key, path, deadline));
        self.delete_elements.extend(held.elements.keys().filter(|found| **found != slot));
        if !served {
            // Adding over an element would keep its old timeout and comment. After a flush there
            // is none, and deleting each first would add half again to the kernel's work.
            let is_bare = table.links.is_empty() && table.strays.is_empty();
            self.delete_elements.extend((!is_bare).then_some(slot));
            self.add_elements.push(NewElement { key: key.clone(), path, timeout });
        }
        has_new_rule || !served || held.elements.len() > 1
    }

    /// True if that changes anything.
    pub fn keep_one_rule(&mut self, table: &Table, key: &LinkKey, path: Path) -> bool {
        let rules = table.links.get(key).map_or(&[][..], |held| &held.rules);
        let kept = rules.iter().find(|rule| rule.path == Some(path)).map(|rule| rule.handle);
        for rule in rules.iter().filter(|rule| Some(rule.handle) != kept) {
            let flow = rule.flow(key).filter(|flow| flow.path != path);
            self.delete_rules.push(OldRule { handle: rule.handle, flow });
        }
        if kept.is_none() {
            self.add_rules.push((key.clone(), path));
        }
        kept.is_none() || rules.len() > 1
    }

    /// Without its rule a Link takes no new connection, and its element carries the live ones to the
    /// deadline. No element is ever added or prolonged here. True if anything changes.
    pub fn drain(
        &mut self,
        table: &Table,
        key: &LinkKey,
        path: Path,
        deadline: Time,
        now: Time,
    ) -> bool {
        let slot = Slot::of(key, path);
        let held = table.links.get(key).filter(|held| held.elements.keys().eq([&slot]));
        let Some((held, timeout)) = held.zip(timeout(deadline, now)) else {
            return self.close(table, key);
        };
        self.delete_rules.extend(held.rules.iter().map(|rule| OldRule::of(key, rule)));
        let outlasts = held.elements[&slot].is_none_or(|end| end > deadline + ROUNDING);
        if outlasts {
            self.delete_elements.insert(slot);
            self.add_elements.push(NewElement { key: key.clone(), path, timeout: Some(timeout) });
        }
        outlasts || !held.rules.is_empty()
    }

    /// Puts the key's rules and elements under another key's comment, but for the holes. With no
    /// other key it removes them.
    pub fn relabel(
        &mut self,
        table: &Table,
        key: &LinkKey,
        new: Option<LinkKey>,
        holes: &[Service],
        now: Time,
    ) {
        self.close(table, key);
        let (Some(new), fact) = (new, table.fact(key)) else { return };
        self.add_rules.extend(fact.rules.iter().flatten().map(|path| (new.clone(), *path)));
        for range in &fact.ranges {
            for service in range.service.without(holes.iter().copied()) {
                self.add_range(&new, Range { service, ..*range }, now);
            }
        }
        for element in fact.elements.iter().filter(|_| holes.is_empty()) {
            match (element.path, element.deadline.map(|end| timeout(end, now))) {
                (None, _) | (_, Some(None)) => {}
                (Some(path), left) => self.add_elements.push(NewElement {
                    key: new.clone(),
                    path,
                    timeout: left.flatten(),
                }),
            }
        }
    }

    pub fn remove_strays(&mut self, table: &Table) {
        self.delete_elements.extend(&table.strays);
        self.delete_ranges.extend(&table.stray_ranges);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::Flow;

    #[test]
    fn a_slot_is_cleared_first_unless_the_table_is_bare() {
        let [key, other] =
            ["smm:a:b:tcp:22", "smm:c:d:tcp:22"].map(|c| LinkKey::from_comment(c).unwrap());
        let path = Path { from: [10, 77, 0, 2].into(), to: [10, 77, 0, 3].into() };
        let slot = Slot::of(&key, path);
        for squatter in [None, Some(None), Some(Some(other))] {
            let (mut table, mut change) = (Table::default(), Transaction::default());
            squatter.iter().for_each(|comment| table.note_element(slot, comment.clone(), None, 0));
            change.open(&table, &key, path, None, Time::from_millis(0));
            assert_eq!(change.delete_elements.contains(&slot), squatter.is_some());
        }
    }

    #[test]
    fn a_drain_only_ever_shortens_an_element() {
        let key = LinkKey::from_comment("smm:a:b:tcp:22").unwrap();
        let path = Path { from: [10, 77, 0, 2].into(), to: [10, 77, 0, 3].into() };
        let at = |seconds: i64| Time::from_millis(seconds * 1000);
        for (element, added) in [
            (None, None),
            (Some(Some(at(5))), None),
            (Some(Some(at(60))), Some(10)),
            (Some(None), Some(10)),
        ] {
            let (mut table, mut change) = (Table::default(), Transaction::default());
            table.note_rule(7, &key.comment(), |_| Some(path));
            element.inspect(|end| {
                table.note_element(Slot::of(&key, path), Some(key.clone()), *end, 0)
            });
            assert!(change.drain(&table, &key, path, at(10), at(0)));
            let rule = OldRule { handle: 7, flow: Some(Flow::of(&key, path)) };
            assert_eq!((&change.delete_rules[..], change.add_rules.len()), (&[rule][..], 0));
            assert_eq!(change.add_elements.first().map(|it| it.timeout.unwrap().get()), added);
        }
    }

    #[test]
    fn a_timed_link_is_never_given_no_timeout() {
        let key = LinkKey::from_comment("smm:a:b:tcp:22").unwrap();
        let path = Path { from: [10, 77, 0, 2].into(), to: [10, 77, 0, 3].into() };
        let now = Time::from_millis(1_000_000);
        for left in -1000..=2000 {
            let mut change = Transaction::default();
            let deadline = Time::from_millis(now.millis() + left);
            change.open(&Table::default(), &key, path, Some(deadline), now);
            let timeouts: Vec<_> =
                change.add_elements.iter().map(|e| e.timeout.unwrap().get()).collect();
            let expected: &[u32] = match left {
                ..500 => &[],
                500..1500 => &[1],
                _ => &[2],
            };
            assert_eq!(timeouts, expected, "{left} ms left");
        }
    }
}
