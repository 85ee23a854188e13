//! Stores how a converge went: states, events, the audit of orphans, and the pass's report.

use serde_json::json;
use smm_api::{Link, PassReport};
use smm_model::reconcile::{Judgement, Plan, Step, Verdict};
use smm_model::{ActualState, Time};

use crate::error::Result;
use crate::links::describe;
use crate::monitor::counters;
use crate::store::{Db, Store};

const ACTOR: &str = "reconciler";
/// Verdicts per transaction, so that a disable never waits long for the writer.
const BATCH: usize = 500;

/// The type of the event, if there was one.
type Emitted = Option<&'static str>;

/// Writes nothing if there is nothing new.
pub fn record(store: &Store, plan: &Plan, judgement: &Judgement) -> Result<()> {
    let news: Vec<(&Step, &Verdict)> = plan
        .steps
        .iter()
        .zip(&judgement.verdicts)
        .filter(|(step, verdict)| is_news(step, verdict))
        .collect();
    for batch in news.chunks(BATCH) {
        let events: Vec<Emitted> = store.write(|db| {
            batch.iter().map(|(step, verdict)| record_one(db, step, verdict)).collect()
        })?;
        events.into_iter().flatten().for_each(counters::link_event);
    }
    for node in &judgement.gone {
        store.write(|db| match db.finish_removal(node)? {
            true => db.emit("node.removed", node, &json!({})),
            false => Ok(()),
        })?;
    }
    Ok(())
}

pub fn report(plan: &Plan, judgement: &Judgement, started_at: Time) -> PassReport {
    let mut report = PassReport::empty(started_at);
    for (step, verdict) in plan.steps.iter().zip(&judgement.verdicts) {
        match verdict.state {
            _ if verdict.error.is_some() => report.failed_ids.push(subject(step)),
            ActualState::PendingActivation | ActualState::Suspended | ActualState::Blocked => {
                report.deferred_ids.push(subject(step))
            }
            _ => report.converged += 1,
        }
        report.changed += usize::from(verdict.changed);
    }
    (report.deferred, report.failed) = (report.deferred_ids.len(), report.failed_ids.len());
    report.examined = plan.steps.len();
    let of_peer =
        judgement.peer_errors.first().map(|(node, cause)| format!("peer {node}: {cause}"));
    report.error = judgement.error.clone().or(of_peer);
    report
}

fn is_news(step: &Step, verdict: &Verdict) -> bool {
    verdict.changed
        || step.policy.as_ref().is_some_and(|policy| {
            verdict.expired || verdict.error.is_some() || policy.actual != verdict.state
        })
}

fn record_one(db: &Db<'_>, step: &Step, verdict: &Verdict) -> Result<Emitted> {
    let Some(policy) = &step.policy else {
        return if verdict.error.is_none() { orphan_removed(db, step) } else { Ok(None) };
    };
    let planned = |link: &Link| link.id == policy.id && link.version == policy.version;
    let Some(before) = db.effective_link(&step.key)?.filter(planned) else { return Ok(None) };
    if verdict.replaced_bytes > 0 {
        db.carry_bytes(policy.id, verdict.replaced_bytes)?;
    }
    if verdict.expired {
        db.end_policy(policy.id, None)?;
    }
    let moved = verdict.expired || before.actual_state != verdict.state;
    if moved || before.last_error != verdict.error {
        db.set_actual(policy, verdict.state, verdict.error.as_deref())?;
    }
    let was_open = matches!(before.actual_state, ActualState::Active | ActualState::Failed);
    let kind = match verdict.state {
        ActualState::Active if was_open && verdict.changed => "link.reapplied",
        _ if !moved && verdict.changed && verdict.error.is_none() => {
            return orphan_removed(db, step);
        }
        _ if !moved => return Ok(None),
        ActualState::Active => "link.active",
        ActualState::Disabled if before.disabled_by.is_none() => "link.expired",
        ActualState::Disabled => "link.disabled",
        ActualState::PendingActivation => "link.pending-activation",
        ActualState::Suspended => "link.suspended",
        ActualState::Blocked => "link.blocked",
        ActualState::Draining => "link.draining",
        ActualState::Failed => "link.failed",
        ActualState::Partial => "link.partial",
        ActualState::Connecting | ActualState::Disconnecting => return Ok(None),
    };
    let mut payload = describe(&step.key);
    if let Some(error) = &verdict.error {
        tracing::info!(link = %policy.id, error, "{} is {}", step.key, verdict.state);
        payload["error"] = json!(error);
    }
    db.emit(kind, policy.id, &payload).map(|()| Some(kind))
}

fn orphan_removed(db: &Db<'_>, step: &Step) -> Result<Emitted> {
    let kind = "link.orphan-removed";
    db.emit(kind, subject(step), &describe(&step.key))?;
    db.audit(ACTOR, kind, subject(step), &describe(&step.key)).map(|()| Some(kind))
}

fn subject(step: &Step) -> String {
    step.policy.as_ref().map_or_else(|| step.key.comment(), |policy| policy.id.to_string())
}
