//! What it takes to get from a hub's Links to a file's. The preview and the apply both come from here.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use smm_api::{Grant, Left, LeftLink, Plan, PlanAction, PlanStep, Proposal};
use smm_model::access::{BlockKind, Decision, Permit, PermitKind, Rules, State, evaluate};
use smm_model::{LinkKey, Time};

use crate::file::{Policy, Wanted};
use crate::yaml::Fault;

const MAX_WARNINGS: usize = 20;

/// The hub as a plan finds it.
pub struct Present {
    pub revision: u64,
    pub rules: Rules,
    pub in_force: BTreeMap<LinkKey, EntryInForce>,
    pub grants: Vec<Grant>,
    pub now: Time,
}

/// The entry of an earlier file that gives a Link its permit.
pub struct EntryInForce {
    pub layer: String,
    /// The layer's place in the order of opening.
    pub position: usize,
    pub reason: String,
    /// It has a check, which has not passed.
    pub unchecked: bool,
}

/// Fails for a `deny` test that a permit from outside the file contradicts.
pub fn plan(policy: &Policy, asked: &Proposal, hub: Present) -> Result<Plan, Fault> {
    let mut plan = Plan {
        revision: hub.revision,
        layers: policy.layers.clone(),
        prune: asked.prune,
        ..Plan::default()
    };
    plan.warnings.extend(policy.former_names.iter().map(|(name, now)| match now {
        Some(now) => {
            format!("{name} has been renamed, and is read as {now}; change that in the file")
        }
        None => {
            format!("{name} has been removed, so its Links are left out; take it out of the file")
        }
    }));
    let decide = |key| evaluate(&hub.rules, key, hub.now);
    let mut named = Vec::from_iter(&policy.links);
    named.sort_by_key(|(_, wanted)| wanted.layer);
    for (key, wanted) in named {
        add_named(&mut plan, asked, key, wanted, hub.in_force.get(key), &decide(key));
    }

    let mut dropped = Vec::from_iter(&hub.in_force);
    dropped.retain(|(key, _)| !policy.links.contains_key(key));
    dropped.sort_by_key(|(_, entry)| Reverse(entry.position));
    for (key, entry) in dropped {
        let decision = decide(key);
        let kept_by = others(&decision).next().filter(|_| !asked.prune);
        if decision.block_on_file().is_none() && kept_by.is_none_or(|it| it.ends_at.is_some()) {
            plan.steps.push(PlanStep {
                action: PlanAction::Close,
                layer: entry.layer.clone(),
                link: key.clone(),
                check: None,
                kept_by: kept_by.cloned().map(Box::new),
            });
        }
    }

    let mut unnamed = hub.rules.links();
    unnamed.retain(|key| !policy.links.contains_key(key));
    unnamed.retain(|key| {
        let before = plan.unnamed_permits.len();
        plan.unnamed_permits.extend(others(&evaluate(&hub.rules, key, hub.now)).cloned());
        plan.unnamed_permits.len() > before
    });
    if let Some((place, key)) = policy.first_denied(|key| !asked.prune && unnamed.contains(key))
        && let Some(permit) = others(&evaluate(&hub.rules, &key, hub.now)).next()
    {
        let id = &permit.id;
        return Err(place.fault(format!("{key} should be denied, but is open by {permit} ({id})")));
    }
    plan.unnamed_grants = hub.grants;
    plan.warnings.truncate(MAX_WARNINGS);
    plan.digest = plan.computed_digest();
    Ok(plan)
}

fn add_named(
    plan: &mut Plan,
    asked: &Proposal,
    key: &LinkKey,
    wanted: &Wanted,
    in_force: Option<&EntryInForce>,
    decision: &Decision<'_>,
) {
    plan.new_reasons += usize::from(in_force.is_some_and(|it| it.reason != *wanted.reason));
    let by_hand = others(decision).find(|permit| permit.kind == PermitKind::Operator);
    let is_quarantined = decision.block(BlockKind::Quarantine).is_some();
    let mut leave = |why, by: Option<&String>, kept_by: Option<&Permit>| {
        let kept_by = kept_by.cloned().map(Box::new);
        plan.left.push(LeftLink { link: key.clone(), why, by: by.cloned(), kept_by });
    };
    let action = match (decision.block_on_file(), by_hand, in_force) {
        (Some(block), ..) => {
            let kept_by = decision.deciding.filter(|_| decision.state == State::Open);
            return leave(Left::Held, Some(&block.owner), kept_by);
        }
        (_, Some(_), _) if asked.adopt => PlanAction::Adopt,
        (.., Some(entry)) if entry.unchecked && wanted.check.is_some() && !is_quarantined => {
            PlanAction::Check
        }
        (_, Some(permit), _) => {
            if decision.deadline().is_some() {
                plan.warnings.push(format!("{key} loses its end, as the file names it"));
            }
            return leave(Left::HandMade, Some(&permit.owner), None);
        }
        (.., Some(_)) => return plan.unchanged += 1,
        _ if decision.is_wanted() => PlanAction::Adopt,
        _ if is_quarantined => return leave(Left::Quarantined, None, None),
        _ => PlanAction::Open,
    };
    plan.steps.push(PlanStep {
        action,
        layer: plan.layers[wanted.layer].name.clone(),
        link: key.clone(),
        check: wanted.check.clone().filter(|_| action != PlanAction::Adopt),
        kept_by: None,
    });
}

/// The operators' and the jobs', the longest first.
fn others<'a>(decision: &Decision<'a>) -> impl Iterator<Item = &'a Permit> {
    decision.permits.iter().copied().filter(|permit| permit.kind != PermitKind::File)
}
