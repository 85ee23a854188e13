//! Writes to the table over netlink. Starting `nft` would take longer than all the rest of a cut.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::libc::NF_ACCEPT;
use smm_daemon::netlink;
use smm_daemon::nftables::expressions::{Address, count, is_for, is_ipv4, verdict};
use smm_daemon::nftables::{Entry, Place, Table as Changes};
use smm_model::helper::Path;
use smm_model::{LinkKey, Protocol};

use super::{
    ADMITTED, CHAIN, DRAINING, Flow, REFUSING, RangeSlot, SET, STAMP, Session, Slot, TABLE,
    Transaction, WIDE,
};

impl Session {
    /// Where netlink cannot carry it whole, a failure may leave its first parts in force.
    pub fn commit(&mut self, transaction: &Transaction) -> Result<()> {
        // An `smm-firewall` from before an upgrade has not made that set.
        let has_rules = !transaction.add_rules.is_empty() || !transaction.delete_rules.is_empty();
        let admits = has_rules && self.shape(ADMITTED)?.is_some();
        transaction.parts(room()?).iter().try_for_each(|part| self.write(changes(part, admits)))
    }

    /// One transaction of smm's own, which must fit in [`room`].
    pub fn commit_stamped(&mut self, fill: impl FnOnce(&mut Changes)) -> Result<()> {
        let mut changes = Changes::change_inet(TABLE);
        fill(&mut changes);
        clear(&mut changes, SET, [STAMP]);
        self.write(changes)
    }

    fn write(&mut self, changes: Changes) -> Result<()> {
        let written = changes.write_by(&mut self.netlink);
        if written.is_err() {
            *self = Self::on_clock(self.booted_at)?;
        }
        written.context("nftables refused the change")
    }
}

/// How many bytes a transaction may have.
pub(super) fn room() -> Result<usize> {
    netlink::longest_batch().context("cannot open netlink")
}

/// Whether the set has them or not.
pub(super) fn clear(changes: &mut Changes, set: &str, slots: impl IntoIterator<Item = Slot>) {
    let entries = Vec::from_iter(slots.into_iter().map(entry));
    changes.insert_entries(set, entries.clone());
    changes.delete_entries(set, entries);
}

pub(super) fn entry(slot: Slot) -> Entry {
    Entry { key: slot.flow().map(Flow::to_bytes), ..Entry::default() }
}

fn changes(transaction: &Transaction, admits: bool) -> Changes {
    let Transaction { delete_rules, add_rules, .. } = transaction;
    let mut changes = Changes::change_inet(TABLE);
    changes.insert_entries(REFUSING, transaction.add_refusing.iter().copied().map(entry));
    clear(&mut changes, REFUSING, transaction.delete_refusing.iter().copied());
    clear(&mut changes, SET, transaction.delete_elements.iter().copied());
    delete_rules.iter().for_each(|rule| changes.delete_rule(CHAIN, rule.handle));
    add_rules.iter().for_each(|(key, path)| add_rule(&mut changes, key, *path));
    if admits {
        let old = BTreeSet::from_iter(delete_rules.iter().filter_map(|it| it.flow));
        clear(&mut changes, ADMITTED, old.into_iter().map(Slot::Flow));
        let new = add_rules.iter().filter(|(key, _)| !key.service().is_wide());
        changes.insert_entries(ADMITTED, new.map(|(key, path)| entry(Slot::of(key, *path))));
    }
    for set in [WIDE, DRAINING] {
        let old = transaction.delete_ranges.iter().filter(|slot| slot.set() == set);
        changes.delete_entries(set, old.map(range));
        let new = transaction.add_ranges.iter().filter(|(_, slot, _)| slot.set() == set);
        changes.insert_entries(set, new.map(|(key, slot, life)| labelled(range(slot), key, *life)));
    }
    let new = transaction.add_elements.iter();
    changes.insert_entries(
        SET,
        new.map(|it| labelled(entry(Slot::of(&it.key, it.path)), &it.key, it.timeout)),
    );
    changes
}

/// The very expressions that nft makes of the rule's text.
fn add_rule(changes: &mut Changes, key: &LinkKey, Path { from, to }: Path) {
    let service = if key.protocol() == Protocol::All { Vec::new() } else { is_for(key.service()) };
    let (from, to) = (Address::Source.is(from), Address::Destination.is(to));
    let parts = [&is_ipv4(), &from, &to, &service, &count(), &verdict(NF_ACCEPT, None)];
    changes.rule_at(CHAIN, Place::Last, &parts, Some(&key.comment()));
}

fn range(slot: &RangeSlot) -> Entry {
    let (key, last) = slot.bounds.map(|(low, high)| (low.to_bytes(), high.to_bytes())).unzip();
    Entry { key, last, ..Entry::default() }
}

fn labelled(entry: Entry, key: &LinkKey, seconds: Option<NonZeroU32>) -> Entry {
    let life = seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
    Entry { life, comment: Some(key.comment()), ..entry }
}
