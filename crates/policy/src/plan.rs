//! What it takes to get from a hub's Links to a file's. The preview and the apply both come from here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use smm_api::{
    EntryStep, Grant, Left, LeftLink, Plan, PlanAction, PlanStep, Proposal, SelectorStep,
};
use smm_model::access::{
    BlockKind, DEFAULT_FILE, Decision, Pattern, Permit, PermitKind, Rules, State, Stops, Tags,
    evaluate,
};
use smm_model::text::count;
use smm_model::{LinkKey, NodeId, Time};

use crate::file::{Policy, Wanted};
use crate::plan_direct::{direct_steps, direct_warnings};
use crate::plan_standing::{end_step, grant_steps, never_steps};
use crate::yaml::Fault;

const MAX_WARNINGS: usize = 20;

/// The hub as a plan finds it.
pub struct Present {
    pub revision: u64,
    pub rules: Rules,
    pub in_force: BTreeMap<LinkKey, EntryInForce>,
    /// The paths with a tag or `*` that are in force, each with its end.
    pub patterns: BTreeMap<Pattern, Option<Time>>,
    /// Those of them that are direct.
    pub direct_patterns: BTreeSet<Pattern>,
    /// Those that a node has, or that a key gives.
    pub tags: Tags,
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
    /// Unless only a tag or `*` leads to it: its end.
    pub named_until: Option<Option<Time>>,
    pub is_direct: bool,
}

/// Fails for a `deny` test that a permit from outside the file contradicts.
pub fn plan(policy: &Policy, asked: &Proposal, mut hub: Present) -> Result<Plan, Fault> {
    let mut plan = Plan {
        name: Some(policy.name.clone()).filter(|name| name.as_str() != DEFAULT_FILE),
        entries: never_steps(policy, &hub.rules, hub.now),
        revision: hub.revision,
        layers: policy.layers.clone(),
        prune: asked.prune,
        ..Plan::default()
    };
    let file = Some(&policy.name);
    hub.rules.retain_blocks(|block| block.file.as_ref() != file);
    hub.rules.add_blocks(policy.standing.blocks(&policy.name, "", hub.now));
    let own_grants = Vec::from_iter(hub.grants.extract_if(.., |it| it.file.as_ref() == file));
    plan.entries.extend(grant_steps(policy, &own_grants));
    plan.entries.extend(end_steps(policy, &hub));
    let was_direct = |key: &LinkKey| hub.in_force.get(key).is_some_and(|it| it.is_direct);
    plan.entries.extend(direct_steps(policy, &hub.rules.fleet, &hub.direct_patterns, was_direct));
    plan.warnings.extend(direct_warnings(policy, &hub.rules.fleet, hub.now));
    plan.warnings.extend(
        (policy.ended > 0)
            .then(|| format!("{} left out, as `until` has passed", count(policy.ended, "path"))),
    );
    plan.warnings.extend(policy.former_names.iter().map(|(name, now)| match now {
        Some(now) => {
            format!("{name} has been renamed, and is read as {now}; change that in the file")
        }
        None => {
            format!("{name} has been removed, so its Links are left out; take it out of the file")
        }
    }));
    let unknown = policy.tags().into_iter().filter(|tag| !hub.tags.contains(tag));
    plan.warnings
        .extend(unknown.map(|tag| format!("no node has the tag {tag}, and no key gives it")));
    let step = |action| move |link: &Pattern| SelectorStep { action, link: link.clone() };
    plan.selectors.extend(
        policy
            .patterns
            .keys()
            .filter(|it| !hub.patterns.contains_key(it))
            .map(step(PlanAction::Open)),
    );
    plan.selectors.extend(
        hub.patterns
            .keys()
            .filter(|it| !policy.patterns.contains_key(it))
            .map(step(PlanAction::Close)),
    );
    let is_named = |permit: &Permit| {
        let pattern = permit.paths.pattern();
        pattern.is_some_and(|it| {
            it.link()
                .map_or(policy.patterns.contains_key(&it), |key| policy.links.contains_key(&key))
        })
    };
    let decide = |key| evaluate(&hub.rules, key, hub.now);
    let mut named = Vec::from_iter(&policy.links);
    named.sort_by_key(|(_, wanted)| wanted.layer);
    for (key, wanted) in named {
        let decision = decide(key);
        let by_hand = decision
            .permits
            .iter()
            .copied()
            .find(|it| it.kind == PermitKind::Operator && is_named(it));
        add_named(&mut plan, asked, key, wanted, hub.in_force.get(key), &decision, by_hand);
    }

    let mut dropped = Vec::from_iter(&hub.in_force);
    dropped.retain(|(key, _)| !policy.links.contains_key(key));
    dropped.sort_by_key(|(_, entry)| Reverse(entry.position));
    for (key, entry) in dropped {
        let decision = decide(key);
        let mut others = decision.permits.iter().copied().filter(|it| it.file.as_ref() != file);
        let kept_by = others.find(|it| !asked.prune || it.kind == PermitKind::File);
        if decision.block_on_file().is_none()
            && kept_by.is_none_or(|it| it.ends_at.is_some() || it.file.is_some())
        {
            plan.steps.push(PlanStep {
                action: PlanAction::Close,
                layer: entry.layer.clone(),
                link: key.clone(),
                check: None,
                kept_by: kept_by.cloned().map(Box::new),
            });
        }
    }

    let unnamed = hub.rules.permits().filter(|it| it.kind != PermitKind::File && !is_named(it));
    plan.unnamed_permits.extend(unnamed.cloned());
    plan.unnamed_permits.sort_by(|a, b| {
        (&a.paths, a.ends_at.map(Reverse)).cmp(&(&b.paths, b.ends_at.map(Reverse)))
    });
    let staying = if asked.prune { &[] } else { &plan.unnamed_permits[..] };
    let of_others = hub.rules.permits().filter(|it| it.file.is_some() && it.file.as_ref() != file);
    let open =
        opened_by(staying.iter().chain(of_others.filter(|_| policy.count_tests() > 0)), &hub, file);
    let now = policy
        .first_denied(&open, &hub.rules.fleet)
        .map(|(place, key, permit)| (place, Pattern::from(&key), *permit));
    if let Some((place, key, permit)) =
        now.or_else(|| policy.first_denied_later(staying, &hub.rules))
    {
        let id = &permit.id;
        return Err(place.fault(format!("{key} should be denied, but is open by {permit} ({id})")));
    }
    if let Some(fault) = policy.first_forbidden(&hub.rules) {
        return Err(fault);
    }
    let is_adopted = |it: &Grant| {
        asked.adopt
            && it
                .pattern()
                .is_ok_and(|own| policy.standing.grants.contains_key(&(own, it.group.clone())))
    };
    plan.unnamed_grants
        .extend(hub.grants.into_iter().filter(|it| it.file.is_none() && !is_adopted(it)));
    plan.warnings.truncate(MAX_WARNINGS);
    plan.digest = plan.computed_digest();
    Ok(plan)
}

fn end_steps(policy: &Policy, hub: &Present) -> Vec<EntryStep> {
    let named = policy.links.iter().filter(|(_, it)| !it.is_selected).filter_map(|(key, it)| {
        end_step(&key.into(), hub.in_force.get(key).and_then(|it| it.named_until), it.named_until)
    });
    let selecting = policy
        .patterns
        .iter()
        .filter_map(|(paths, it)| end_step(paths, hub.patterns.get(paths).copied(), it.until));
    named.chain(selecting).collect()
}

fn add_named(
    plan: &mut Plan,
    asked: &Proposal,
    key: &LinkKey,
    wanted: &Wanted,
    in_force: Option<&EntryInForce>,
    decision: &Decision<'_>,
    by_hand: Option<&Permit>,
) {
    plan.new_reasons += usize::from(in_force.is_some_and(|it| it.reason != *wanted.reason));

    let holes = decision.partial_blocks.iter().filter(|it| it.stops == Stops::File);
    plan.warnings
        .extend(holes.map(|it| format!("a part of {key} is held, until `{}`: {it}", it.undo())));

    let is_quarantined = decision.block(BlockKind::Quarantine).is_some();
    let mut leave = |why, by: Option<&String>, kept_by: Option<&Permit>| {
        let kept_by = kept_by.cloned().map(Box::new);
        plan.left.push(LeftLink { link: key.clone(), why, by: by.cloned(), kept_by });
    };
    let action = match (decision.block_on_file(), by_hand, in_force) {
        _ if decision.block(BlockKind::Never).is_some() => return leave(Left::Never, None, None),
        (Some(block), ..) => {
            let kept_by = decision.deciding.filter(|_| decision.state == State::Open);
            return leave(Left::Held, Some(&block.owner), kept_by);
        }
        (_, Some(_), _) if asked.adopt => {
            if decision.direct().is_some_and(|it| it.kind == PermitKind::Operator)
                && !wanted.is_direct()
            {
                plan.warnings.push(format!(
                    "{key} stops being direct, as the file does not say `direct: true`"
                ));
            }
            PlanAction::Adopt
        }
        (.., Some(entry)) if entry.unchecked && wanted.check.is_some() && !is_quarantined => {
            PlanAction::Check
        }
        (_, Some(permit), _) => {
            if decision.deadline().is_some() && wanted.until.is_none() {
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

/// Each path that these permits want, but for what disables and `never` rules have taken out of them.
fn opened_by<'a>(
    permits: impl Iterator<Item = &'a Permit>,
    hub: &'a Present,
    file: Option<&NodeId>,
) -> BTreeMap<LinkKey, &'a Permit> {
    let (mut open, patterns) =
        (BTreeMap::new(), BTreeSet::from_iter(permits.filter_map(|it| it.paths.pattern())));
    for key in patterns.iter().flat_map(|it| hub.rules.fleet.expand(it)) {
        let decision = evaluate(&hub.rules, &key, hub.now);
        for permit in decision.permits.iter().copied().filter(|it| it.file.as_ref() != file) {
            let blocks = decision.blocks.iter().chain(&decision.partial_blocks);
            let disables = blocks.filter(|it| !it.suspends() && it.stops(permit));
            for part in key.service().without(disables.flat_map(|it| it.paths.services())) {
                open.entry(key.carrying(part)).or_insert(permit);
            }
        }
    }
    open
}
