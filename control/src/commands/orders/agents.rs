//! An agent's side of a task. It can claim, renew and report only its own node's.

use smm_api::{Action, Assignment, Probe, Task, TaskClaim, TaskOutcome, TaskReport};
use smm_model::text::printable;
use smm_model::{ActualState, NodeId, Time};

use super::board::with_board;
use crate::commands::change::Change;
use crate::error::{Error, Kind, Result};
use crate::hub::orders::Orders;
use crate::store::Db;

const MAX_NOTE: usize = 500;

pub fn claim(change: &mut Change<'_>, node: &NodeId) -> Result<Option<Assignment>> {
    with_board(change, |change, board| {
        while let Some(mut assignment) = board.claim(change.now, |task| is_for(task, node)).pop() {
            let Action::Check { probes, .. } = &mut assignment.action else {
                return Ok(Some(assignment));
            };
            let withheld = probes.iter().map(|probe| is_withheld(change, node, probe));
            let mut withheld = withheld.collect::<Result<Vec<bool>>>()?.into_iter();
            probes.retain(|_| withheld.next() == Some(false));
            if !probes.is_empty() {
                return Ok(Some(assignment));
            }
            let (claim, note) =
                (assignment.claim, "nothing to check: its Links stay closed".into());
            board.report(&TaskReport { claim, outcome: TaskOutcome::Done, note }, change.now);
        }
        Ok(None)
    })
}

/// A lease is not stored, so this does not wait for the writer.
pub fn renew(orders: &Orders, node: &NodeId, claim: TaskClaim, now: Time) -> Result<()> {
    let mut kept = orders.board.blocking_lock();
    let board = kept.as_mut().ok_or_else(|| Error::internal("the orders have yet to be read"))?;
    or_lost(
        board.held(claim, now).is_some_and(|task| is_for(task, node)) && board.renew(claim, now),
    )
}

/// A node may be hostile, so what is kept of its words is short and harmless.
pub fn report(change: &mut Change<'_>, node: &NodeId, report: TaskReport) -> Result<()> {
    let report =
        TaskReport { note: printable(&report.note).chars().take(MAX_NOTE).collect(), ..report };
    with_board(change, |change, board| {
        let is_held = board.held(report.claim, change.now).is_some_and(|task| is_for(task, node));
        or_lost(is_held && board.report(&report, change.now))
    })
}

fn or_lost(is_held: bool) -> Result<()> {
    is_held
        .then_some(())
        .ok_or_else(|| Error::new(Kind::ClaimLost, "this is no longer the claim on that task"))
}

fn is_for(task: &Task, node: &NodeId) -> bool {
    task.action.is_agents() && task.node == *node
}

/// A Link that a disable, a quarantine, a block or a node yet to join keeps closed is no failure of the order's.
fn is_withheld(db: &Db<'_>, node: &NodeId, probe: &Probe) -> Result<bool> {
    use ActualState::{Blocked, PendingActivation, Suspended};
    let Some(key) = probe.link_from(node) else { return Ok(false) };
    Ok(match db.live_link(&key)? {
        Some(link) => matches!(link.actual, Suspended | Blocked | PendingActivation),
        None => !db.permits_on(&key)?.is_empty(),
    })
}
