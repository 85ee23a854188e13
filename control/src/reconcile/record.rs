//! Stores how a converge went: states, events, the audit of orphans, and the pass's report.

use serde_json::json;
use smm_api::PassReport;
use smm_model::reconcile::{Judgement, KernelPlan, Step, Verdict};
use smm_model::{ActualState, Time};

use crate::counters;
use crate::error::Result;
use crate::link_records;
use crate::store::{Author, Db, LinkRow, Store, describe};

pub const ACTOR: &str = "reconciler";
/// Verdicts per transaction, so that a disable never waits long for the writer.
const BATCH: usize = 500;

/// The type of the event, if there was one.
type Emitted = Option<&'static str>;

/// Writes nothing if there is nothing new.
pub fn record(store: &Store, plan: &KernelPlan, judgement: &Judgement, at: Time) -> Result<()> {
    let news: Vec<(&Step, &Verdict)> = plan
        .steps
        .iter()
        .zip(&judgement.verdicts)
        .filter(|(step, verdict)| is_news(step, verdict))
        .collect();
    for batch in news.chunks(BATCH) {
        let events: Vec<Emitted> = store.write(|db| {
            let current = db.effective_links(batch.iter().map(|(step, _)| &step.key))?;
            batch
                .iter()
                .zip(current)
                .map(|((step, verdict), it)| record_one(db, step, verdict, it, at))
                .collect()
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

pub fn report(plan: &KernelPlan, judgement: &Judgement, started_at: Time) -> PassReport {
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
        || step.record.as_ref().is_some_and(|record| {
            verdict.expired
                || verdict.error.is_some()
                || (verdict.is_open_unconfirmed && record.follows_unconfirmed)
                || record.actual != verdict.state
        })
}

fn record_one(
    db: &Db<'_>,
    step: &Step,
    verdict: &Verdict,
    current: Option<LinkRow>,
    at: Time,
) -> Result<Emitted> {
    let Some(planned) = &step.record else {
        return if verdict.error.is_none() { orphan_removed(db, step) } else { Ok(None) };
    };
    let current = current.filter(|it| (it.id, it.version) == (planned.id, planned.version));
    let Some(mut link) = current else { return Ok(None) };
    let moved = verdict.expired || link.actual != verdict.state;
    let was_open = matches!(link.actual, ActualState::Active | ActualState::Failed);
    let has_expired = link.disabled_by.is_none();
    if matches!(link.actual, ActualState::Disconnecting | ActualState::Partial) {
        let has_failed = [link.actual, verdict.state].contains(&ActualState::Partial);
        db.note_slow_closing(link.updated_at, has_failed)?;
    }
    if verdict.expired {
        link = link_records::ended(link, None, at);
    }
    if moved || link.last_error != verdict.error {
        (link.actual, link.last_error, link.updated_at) =
            (verdict.state, verdict.error.clone(), at);
    }
    link.earlier_bytes += verdict.replaced_bytes;
    db.put_link(&link)?;
    if link.actual == ActualState::Disabled
        || ((link.actual == ActualState::Active || verdict.is_open_unconfirmed)
            && planned.follows_unconfirmed)
    {
        db.confirm_older_links(&step.key)?;
    }
    let kind = match verdict.state {
        // The hub has made a change that was asked for, and a node has yet to confirm it.
        ActualState::Connecting | ActualState::Disconnecting => return Ok(None),
        ActualState::Active if was_open && verdict.changed => "link.reapplied",
        _ if !moved && verdict.changed && verdict.error.is_none() => {
            return orphan_removed(db, step);
        }
        _ if !moved => return Ok(None),
        ActualState::Active => "link.active",
        ActualState::Disabled if has_expired => "link.expired",
        ActualState::Disabled => "link.disabled",
        ActualState::PendingActivation => "link.pending-activation",
        ActualState::Suspended => "link.suspended",
        ActualState::Blocked => "link.blocked",
        ActualState::Draining => "link.draining",
        ActualState::Failed => "link.failed",
        ActualState::Partial => "link.partial",
    };
    let mut payload = describe(&step.key);
    if let Some(error) = &verdict.error {
        tracing::info!(link = %link.id, error, "{} is {}", step.key, verdict.state);
        payload["error"] = json!(error);
    }
    db.emit(kind, link.id, &payload).map(|()| Some(kind))
}

fn orphan_removed(db: &Db<'_>, step: &Step) -> Result<Emitted> {
    let kind = "link.orphan-removed";
    db.emit(kind, subject(step), &describe(&step.key))?;
    db.audit(&Author::named(ACTOR), kind, subject(step), describe(&step.key)).map(|()| Some(kind))
}

fn subject(step: &Step) -> String {
    step.record.as_ref().map_or_else(|| step.key.comment(), |record| record.id.to_string())
}
