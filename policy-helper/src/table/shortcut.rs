//! Keeps the set `admitted` equal to the rules in `links`, and the jump to it behind every foreign rule.
//!
//! The shortcut then accepts just what walking the chain would. The helper changes the set with
//! each rule, so only somebody else's change leaves anything to mend.

use std::cell::Cell;
use std::collections::BTreeSet;

use anyhow::Result;
use nix::libc::NFT_JUMP;
use smm_daemon::netlink::Attributes;
use smm_daemon::nftables::Place;
use smm_daemon::nftables::expressions::verdict;
use smm_model::LinkKey;

use super::commit::{clear, entry, room};
use super::parts::removable_in;
use super::read::{GET_RULE, RULE_EXPRESSIONS, parse_rule};
use super::{ADMITTED, CHAIN, Flow, LINKS_PER_COMMIT, Rule, SHORTCUT, Session, Slot, rule_body};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Jump,
    /// With what stands for it in the set.
    OfLink(Option<Flow>),
    Foreign,
}

/// Hold the lock.
pub fn mend() -> Result<()> {
    let mut session = Session::open()?;
    let rules = rules(&mut session)?;
    let flow = |(_, kind): &(u64, Kind)| if let Kind::OfLink(flow) = kind { *flow } else { None };
    let wanted = BTreeSet::from_iter(rules.iter().filter_map(flow).map(Slot::Flow));
    let held = BTreeSet::from_iter(session.entries(ADMITTED)?.into_keys());
    let at_once = LINKS_PER_COMMIT.min(removable_in(room()?));
    for surplus in Vec::from_iter(&held - &wanted).chunks(at_once) {
        session.commit_stamped(|it| clear(it, ADMITTED, surplus.iter().copied()))?;
    }
    let last_foreign = rules.iter().rposition(|(_, kind)| *kind == Kind::Foreign);
    let jumps = Vec::from_iter((0..rules.len()).filter(|at| rules[*at].1 == Kind::Jump));
    if jumps != [last_foreign.map_or(0, |at| at + 1)] {
        let place = last_foreign.map_or(Place::First, |at| Place::After(rules[at].0));
        session.commit_stamped(|it| {
            jumps.iter().for_each(|at| it.delete_rule(CHAIN, rules[*at].0));
            it.rule_at(CHAIN, place, &[&verdict(NFT_JUMP, Some(SHORTCUT))], None);
        })?;
    }
    Vec::from_iter(&wanted - &held).chunks(at_once).try_for_each(|lacking| {
        session.commit_stamped(|it| it.insert_entries(ADMITTED, lacking.iter().copied().map(entry)))
    })
}

/// The handles of the jumps to it, and whether `links` has any rule that is not smm's.
pub(super) fn survey(session: &mut Session) -> Result<(Vec<u64>, bool)> {
    let rules = rules(session)?;
    let jumps = rules.iter().filter(|(_, kind)| *kind == Kind::Jump).map(|(handle, _)| *handle);
    Ok((jumps.collect(), rules.iter().any(|(_, kind)| *kind == Kind::Foreign)))
}

/// With their handles, in the chain's order.
fn rules(session: &mut Session) -> Result<Vec<(u64, Kind)>> {
    let place = Cell::new(0_usize);
    let classify = |rule: Attributes<'_>| {
        let (handle, (comment, path, _)) = parse_rule(rule)?;
        let kind = match LinkKey::from_comment(&comment) {
            Some(key) => Kind::OfLink(Rule { handle, path }.flow(&key)),
            None if rule_body::only_jumps_to(rule.nested(RULE_EXPRESSIONS), SHORTCUT) => Kind::Jump,
            None => Kind::Foreign,
        };
        Some((handle, (place.replace(place.get() + 1), kind)))
    };
    let found = session.dump(GET_RULE, CHAIN, |rule| Vec::from_iter(classify(rule)))?;
    let mut rules = Vec::from_iter(found);
    rules.sort_by_key(|(_, (place, _))| *place);
    Ok(rules.into_iter().map(|(handle, (_, kind))| (handle, kind)).collect())
}
