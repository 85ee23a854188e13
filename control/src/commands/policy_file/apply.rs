//! `smm apply`: a new revision, which comes into force at once or as its change order goes.

use std::collections::BTreeSet;

use serde_json::json;
use smm_api::{ApplyPlan, Left, Plan, PlanAction, PlanApplied};

use smm_policy::Policy;

use super::plan::plan;
use super::standing;
use crate::commands::change::Change;
use crate::commands::nodes::lookup;
use crate::commands::orders::{self, revisions};
use crate::commands::{claims, grants, permits};
use crate::error::{Error, Kind, Result};
use crate::store::{Db, NodeState, Towards};

pub fn apply(change: &mut Change<'_>, policy: &Policy, asked: &ApplyPlan) -> Result<PlanApplied> {
    change
        .caller
        .iter()
        .try_for_each(|caller| claims::policy::check_file(change, caller, policy))?;
    let (mut plan, file) = (confirm(change, policy, asked)?, &asked.proposal.file);
    change.claim(|_, _| claims::policy::rollout(asked))?;
    change.claim(|db, _| claims::policy::others(db, policy, &plan, asked))?;
    if plan.prune {
        change.make_disables_final(None)?;
    }
    // What an earlier apply left unconfirmed must not pass for done.
    let mut unconfirmed = change.drifted_file_keys()?;
    let is_same = !plan.has_changes()
        && plan.revision > 0
        && change.revision(plan.revision)?.file.as_ref() == Some(file)
        && change.entries_in_force(&policy.name)?.keys().eq(policy.links.keys());
    if is_same {
        standing::bring_into_force(change, policy, asked.proposal.adopt)?;
        change.confirm_links(unconfirmed)?;
        return Ok(PlanApplied { revision: plan.revision, changed: 0, order: None });
    }
    let counts = [PlanAction::Open, PlanAction::Adopt, PlanAction::Close].map(|it| plan.count(it));
    let revision = revisions::add(change, counts, &policy.name, file)?;
    standing::bring_into_force(change, policy, asked.proposal.adopt)?;
    change.add_file_links(revision, policy, &change.by)?;
    change.add_file_patterns(revision, policy, &change.by, asked.proposal.adopt)?;
    let is_order = plan.needs_order(asked.rollout.as_ref());
    mark(change, policy, &mut plan, asked.proposal.adopt)?;
    let pruned = if plan.prune { prune(change, &plan)? } else { 0 };

    let steps = plan
        .steps
        .iter()
        .filter(|it| is_order && matches!(it.action, PlanAction::Open | PlanAction::Close));
    let timed = BTreeSet::from_iter(steps.map(|step| &step.link));
    change.shift_file_links(Towards { revision, is_rollback: false }, |key| timed.contains(key))?;
    let order = match is_order {
        true => Some(orders::start::apply(
            change,
            &plan,
            revision,
            &asked.rollout.clone().unwrap_or_default(),
        )?),
        false => revisions::adopt(change, revision)
            .and_then(|()| change.forget_former_file_links(&policy.name))
            .map(|()| None)?,
    };
    unconfirmed.retain(|_| !is_order);
    change.confirm_links(unconfirmed)?;
    change.require_room(if is_order { counts[0] } else { 0 })?;
    Ok(PlanApplied {
        revision,
        changed: plan.steps.len()
            + plan.selectors.len()
            + plan.entries.len()
            + plan.new_reasons
            + pruned,
        order,
    })
}

/// The plan, if it is still the one that the caller was shown.
fn confirm(db: &Db<'_>, policy: &Policy, asked: &ApplyPlan) -> Result<Plan> {
    let stale = |detail: &str| {
        Error::new(Kind::PlanStale, detail).hint("nothing changed; make the plan again")
    };
    if let Some(order) = db.apply_under_way_of(&policy.name)? {
        return Err(Error::new(
            Kind::OrderUnderWay,
            format!("change order {order} is still applying this file"),
        )
        .hint("wait for it, or `smm change abort` or `rollback` it"));
    }
    let (from, newest) = (asked.revision, db.newest_revision(&policy.name)?);
    if from != newest {
        return Err(stale(&format!(
            "the plan is from revision {from}, and the hub is at {newest}"
        )));
    }
    Some(plan(db, policy, &asked.proposal)?)
        .filter(|plan| plan.digest == asked.digest)
        .ok_or_else(|| stale("Links or nodes have changed since the plan was made"))
}

/// Notes which Links have a check to pass, and which the file takes over.
fn mark(db: &Db<'_>, policy: &Policy, plan: &mut Plan, adopts: bool) -> Result<()> {
    for step in &mut plan.steps {
        // Its Link cannot open yet, and it has no agent to check with.
        if step.check.is_some()
            && lookup::require(db, step.link.source())?.state == NodeState::Reserved
        {
            step.check = None;
        }
        if step.check.is_some() {
            db.set_unchecked(&step.link, true)?;
        }
        if step.action == PlanAction::Adopt && adopts {
            db.set_adopting(&step.link)?;
        }
    }
    let waiting = plan.left.iter().filter(|left| left.why == Left::Quarantined);
    waiting
        .filter(|it| policy.links[&it.link].check.is_some())
        .try_for_each(|it| db.set_unchecked(&it.link, true))
}

/// Gives how many permits and grants it ended.
fn prune(change: &mut Change<'_>, plan: &Plan) -> Result<usize> {
    for permit in &plan.unnamed_permits {
        permits::end(change, permit, "pruned what the policy file does not name")?;
        if permit.paths.link().is_some() {
            change.did(
                "permit.end",
                &permit.id,
                json!({"owner": permit.owner, "link": permit.paths.to_string()}),
            )?;
        }
    }
    plan.unnamed_grants.iter().try_for_each(|grant| grants::remove(change, grant.id).map(drop))?;
    Ok(plan.unnamed_permits.len() + plan.unnamed_grants.len())
}
