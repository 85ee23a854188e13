//! Tasks that change Links. The claim stores the intent, and the task is done once the reconciler has
//! seen it in the kernel. Nothing else is remembered, so a restart of control loses nothing.

use std::time::Duration;

use smm_api::{Action, Link, LinkFilter, Task, TaskOutcome, TaskReport};
use smm_model::text::count;
use smm_model::{ActualState, NodeId};
use smm_orders::Board;

use crate::error::Result;
use crate::links::{self, Author, Touched};
use crate::policy;
use crate::store::Db;

/// The kernel counts whole seconds, so a grace time may end this much late.
const ROUNDING: Duration = Duration::from_secs(1);

pub fn start(db: &Db<'_>, board: &mut Board, touched: &mut Touched) -> Result<()> {
    for assignment in board.claim(db.now, |task| !task.action.is_agents()) {
        let (order, task) =
            (assignment.claim.order, board.task((assignment.claim.order, assignment.claim.task)));
        let reason = format!("change order {order}");
        let by = Author { actor: &board.orders()[&order].head.created_by, reason: &reason };
        match &task.action {
            Action::Open { links } => {
                links.iter().try_for_each(|key| policy::open(db, by, key, touched).map(drop))?
            }
            Action::Close { links } => {
                links.iter().try_for_each(|key| policy::close(db, by, key, touched))?
            }
            Action::Drain { grace_seconds } => {
                let grace = Duration::from_secs((*grace_seconds).into());
                inbound(db, &task.node)?
                    .iter()
                    .try_for_each(|link| links::drain(db, by, link, Some(grace), touched))?;
            }
            Action::Reopen => inbound(db, &task.node)?
                .iter()
                .try_for_each(|link| links::drain(db, by, link, None, touched))?,
            Action::Check { .. } | Action::Unit { .. } => {}
        }
    }
    Ok(())
}

pub fn finished(db: &Db<'_>, board: &Board) -> Result<Vec<TaskReport>> {
    let mut reports = Vec::new();
    for (claim, task) in board.running().into_iter().filter(|(_, task)| !task.action.is_agents()) {
        reports.extend(done(db, task)?.map(|note| TaskReport {
            claim,
            outcome: TaskOutcome::Done,
            note,
        }));
    }
    Ok(reports)
}

pub fn inbound(db: &Db<'_>, node: &NodeId) -> Result<Vec<Link>> {
    let mut links =
        db.open_links(LinkFilter { target_node_id: Some(node.clone()), ..LinkFilter::default() })?;
    links.retain(|link| links::is_live(db, link));
    Ok(links)
}

/// A Link that fails is waited for, since the reconciler may yet mend it.
fn done(db: &Db<'_>, task: &Task) -> Result<Option<String>> {
    let (all, links) = match &task.action {
        Action::Open { links } | Action::Close { links } => {
            let found = links.iter().filter_map(|key| db.effective_link(key).transpose());
            (links.len(), found.collect::<Result<Vec<Link>>>()?)
        }
        _ => inbound(db, &task.node).map(|links| (links.len(), links))?,
    };
    let is_in_grace = |link: &Link| {
        matches!(task.action, Action::Drain { .. })
            && link.drains_until.is_some_and(|end| db.now < end + ROUNDING)
    };
    if links.iter().any(|link| link.is_drifted() || is_in_grace(link)) {
        return Ok(None);
    }
    let (goal, word, rest) = match task.action {
        Action::Close { .. } => (ActualState::Disabled, "closed", "are no longer the file's"),
        Action::Drain { .. } => (ActualState::Draining, "drained", "were not open"),
        _ => (
            ActualState::Active,
            "open",
            "stay closed: disabled, in quarantine or waiting for a node",
        ),
    };
    let reached = links.iter().filter(|link| link.actual_state == goal).count();
    let rest = if reached < all { format!("; {} {rest}", all - reached) } else { String::new() };
    Ok(Some(format!("{} {word}{rest}", count(reached, "Link"))))
}
