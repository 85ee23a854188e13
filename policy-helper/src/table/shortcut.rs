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

/// How the shortcut differs from the chain.
struct Drift {
    surplus: Vec<Slot>,
    lacking: Vec<Slot>,
    /// Unless there is just one jump, in its place: the handles of those that there are, and that place.
    jump: Option<(Vec<u64>, Place)>,
}

/// Hold the lock.
pub fn mend() -> Result<()> {
    let mut session = Session::open()?;
    let Drift { surplus, lacking, jump } = drift(&mut session)?;
    let at_once = LINKS_PER_COMMIT.min(removable_in(room()?));
    for surplus in surplus.chunks(at_once) {
        session.commit_stamped(|it| clear(it, ADMITTED, surplus.iter().copied()))?;
    }
    if let Some((handles, place)) = jump {
        session.commit_stamped(|it| {
            handles.iter().for_each(|handle| it.delete_rule(CHAIN, *handle));
            it.rule_at(CHAIN, place, &[&verdict(NFT_JUMP, Some(SHORTCUT))], None);
        })?;
    }
    lacking.chunks(at_once).try_for_each(|lacking| {
        session.commit_stamped(|it| it.insert_entries(ADMITTED, lacking.iter().copied().map(entry)))
    })
}

/// What [`mend`] would mend. Hold the lock.
pub fn faults() -> Result<Vec<String>> {
    let Drift { surplus, lacking, jump } = drift(&mut Session::open()?)?;
    let of_set = (!surplus.is_empty() || !lacking.is_empty())
        .then(|| format!("set {ADMITTED} differs from the rules in {CHAIN}"));
    let of_jump = jump.map(|_| format!("the jump to {SHORTCUT} is absent or out of place"));
    Ok(of_set.into_iter().chain(of_jump).collect())
}

fn drift(session: &mut Session) -> Result<Drift> {
    let rules = rules(session)?;
    let flow = |(_, kind): &(u64, Kind)| if let Kind::OfLink(flow) = kind { *flow } else { None };
    let wanted = BTreeSet::from_iter(rules.iter().filter_map(flow).map(Slot::Flow));
    let held = BTreeSet::from_iter(session.entries(ADMITTED)?.into_keys());
    let last_foreign = rules.iter().rposition(|(_, kind)| *kind == Kind::Foreign);
    let jumps = Vec::from_iter((0..rules.len()).filter(|at| rules[*at].1 == Kind::Jump));
    let jump = (jumps != [last_foreign.map_or(0, |at| at + 1)]).then(|| {
        let place = last_foreign.map_or(Place::First, |at| Place::After(rules[at].0));
        (jumps.iter().map(|at| rules[*at].0).collect(), place)
    });
    let (surplus, lacking) = (Vec::from_iter(&held - &wanted), Vec::from_iter(&wanted - &held));
    Ok(Drift { surplus, lacking, jump })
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
