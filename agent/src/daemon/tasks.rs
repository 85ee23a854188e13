//! Claims the node's tasks one at a time, holds the lease while each runs, and reports.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use smm_api::{Action, Assignment, TaskOutcome, TaskReport};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::checks;
use super::hub::call;
use super::session::Session;
use crate::units;

const PAUSE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn work(session: Rc<Session>) {
    let is_offered = || session.view.borrow().as_ref().is_some_and(|view| view.task.is_some());
    loop {
        if !is_offered() {
            session.task_due.notified().await;
            continue;
        }
        let claimed =
            call(&session, async |client| client.post_empty("/api/v1/agent/tasks/claim").await);
        match timeout(PATIENCE, claimed).await {
            Ok(Ok(Some(assignment))) => tokio::select! {
                () = carry_out(&session, &assignment) => {}
                () = hold(&session, &assignment) => {}
            },
            _ => drop(timeout(PAUSE * 4, session.task_due.notified()).await),
        }
    }
}

/// Ends once the hub has taken the report or refused it.
async fn carry_out(
    session: &Session,
    Assignment { claim, run, action, timeout_ms, .. }: &Assignment,
) {
    let end = Instant::now() + Duration::from_millis(*timeout_ms);
    let (outcome, note) = match action {
        Action::Check { probes, error_seconds } => {
            checks::run(session, probes, Duration::from_secs((*error_seconds).into()), end).await
        }
        Action::Unit { verb, unit } => {
            let job = units::Job { run: run.clone(), verb: *verb, unit: unit.clone() };
            let late = || (TaskOutcome::Unknown, format!("systemd did not {verb} {unit} in time"));
            timeout_at(end, units::ask(&job)).await.unwrap_or_else(|_| late())
        }
        _ => (TaskOutcome::Failed, "this is no task for an agent".into()),
    };
    tracing::info!(order = claim.order, ?outcome, "{note}");
    let report = TaskReport { claim: *claim, outcome, note };
    while tell(session, "report", &report, PATIENCE).await.is_none() {
        session.pause(PAUSE).await;
    }
}

/// Ends once the hub says that the claim is lost.
async fn hold(session: &Session, assignment: &Assignment) {
    let beat = (Duration::from_millis(assignment.lease_ms) / 5).max(PAUSE);
    sleep(beat).await;
    while tell(session, "renew", &assignment.claim, beat * 2).await != Some(false) {
        session.pause(beat).await;
    }
}

/// Whether the hub agreed; `None` if it could not say.
async fn tell(
    session: &Session,
    route: &str,
    body: &impl serde::Serialize,
    patience: Duration,
) -> Option<bool> {
    let path = format!("/api/v1/agent/tasks/{route}");
    match timeout(patience, call(session, async |client| client.post::<Value>(&path, body).await))
        .await
        .ok()?
    {
        Ok(_) => Some(true),
        Err(error) => (error.is("claim-lost") || error.is("identity-revoked")).then_some(false),
    }
}
