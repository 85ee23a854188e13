//! An agent's side of a task. It can claim, renew and report only its own node's.

use smm_api::{Action, Assignment, Probe, Task, TaskClaim, TaskOutcome, TaskReport};
use smm_model::text::printable;
use smm_model::{ActualState, NodeId};

use super::transact;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::Caller;
use crate::links;
use crate::store::{Db, lock};

const MAX_NOTE: usize = 500;

pub fn claim(hub: &Hub, caller: &Caller) -> Result<Option<Assignment>> {
    let node = caller.own_node()?;
    if hub.orders.offer_for(&node).is_none() {
        return Ok(None);
    }
    transact(hub, |db, board, _| {
        caller.proof.check(db)?;
        while let Some(mut assignment) = board.claim(db.now, |task| is_for(task, &node)).pop() {
            let Action::Check { probes, .. } = &mut assignment.action else {
                return Ok(Some(assignment));
            };
            let withheld = probes.iter().map(|probe| is_withheld(db, &node, probe));
            let mut withheld = withheld.collect::<Result<Vec<bool>>>()?.into_iter();
            probes.retain(|_| withheld.next() == Some(false));
            if !probes.is_empty() {
                return Ok(Some(assignment));
            }
            let note = "nothing to check: its Links stay closed".into();
            board.report(
                &TaskReport { claim: assignment.claim, outcome: TaskOutcome::Done, note },
                db.now,
            );
        }
        Ok(None)
    })
}

/// A lease is not stored, so this does not wait for the writer.
pub fn renew(hub: &Hub, caller: &Caller, claim: TaskClaim) -> Result<()> {
    let (node, now) = (caller.own_node()?, hub.store.clock().now());
    let mut kept = lock(&hub.orders.board);
    let board = kept.as_mut().ok_or_else(|| Error::internal("the orders have yet to be read"))?;
    or_lost(
        board.held(claim, now).is_some_and(|task| is_for(task, &node)) && board.renew(claim, now),
    )
}

/// A node may be hostile, so what is kept of its words is short and harmless.
pub fn report(hub: &Hub, caller: &Caller, report: TaskReport) -> Result<()> {
    let (node, note) =
        (caller.own_node()?, printable(&report.note).chars().take(MAX_NOTE).collect());
    let report = TaskReport { note, ..report };
    or_lost(transact(hub, |db, board, _| {
        Ok(board.held(report.claim, db.now).is_some_and(|task| is_for(task, &node))
            && board.report(&report, db.now))
    })?)
}

fn or_lost(is_held: bool) -> Result<()> {
    is_held
        .then_some(())
        .ok_or_else(|| Error::conflict("claim-lost", "this is no longer the claim on that task"))
}

fn is_for(task: &Task, node: &NodeId) -> bool {
    task.action.is_agents() && task.node == *node
}

/// A Link that a disable, a quarantine, a block or a node yet to join keeps closed is no failure of the order's.
fn is_withheld(db: &Db<'_>, node: &NodeId, probe: &Probe) -> Result<bool> {
    let Some(key) = probe.link_from(node) else {
        return Ok(false);
    };
    Ok(match (links::live(db, &key)?, db.file_link(&key)?) {
        (Some(link), _) => {
            use ActualState::{Blocked, PendingActivation, Suspended};
            matches!(link.actual_state, Suspended | Blocked | PendingActivation)
        }
        (None, Some(row)) => row.held_by.is_some(),
        (None, None) => false,
    })
}
