//! An agent's side of a task. It can claim, renew and report only its own node's.

use smm_model::api::{Action, Assignment, Probe, Task, TaskClaim, TaskOutcome, TaskReport};
use smm_model::text::printable;
use smm_model::{ActualState, LinkKey, NodeId, Protocol};
use smm_orders::Board;

use super::transact;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::Caller;
use crate::store::Db;
use crate::{links, nodes};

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

pub fn renew(hub: &Hub, caller: &Caller, claim: TaskClaim) -> Result<()> {
    as_holder(hub, caller, claim, |db, board| board.renew(claim, db.now))
}

/// A node may be hostile, so what is kept of its words is short and harmless.
pub fn report(hub: &Hub, caller: &Caller, report: TaskReport) -> Result<()> {
    let report =
        TaskReport { note: printable(&report.note).chars().take(MAX_NOTE).collect(), ..report };
    as_holder(hub, caller, report.claim, |db, board| board.report(&report, db.now))
}

fn as_holder(
    hub: &Hub,
    caller: &Caller,
    claim: TaskClaim,
    work: impl FnOnce(&Db<'_>, &mut Board) -> bool,
) -> Result<()> {
    let node = caller.own_node()?;
    let held = transact(hub, |db, board, _| {
        Ok(board.held(claim, db.now).is_some_and(|task| is_for(task, &node)) && work(db, board))
    })?;
    held.then_some(())
        .ok_or_else(|| Error::conflict("claim-lost", "this is no longer the claim on that task"))
}

fn is_for(task: &Task, node: &NodeId) -> bool {
    task.action.is_agents() && task.node == *node
}

/// A Link that a disable, a quarantine or a node yet to join keeps closed is no failure of the order's.
fn is_withheld(db: &Db<'_>, node: &NodeId, probe: &Probe) -> Result<bool> {
    let Ok(key) = LinkKey::new(node.clone(), probe.target.clone(), Protocol::Tcp, probe.port)
    else {
        return Ok(false);
    };
    Ok(match (links::live(db, &key)?, db.file_link(&key)?) {
        (Some(link), _) => {
            matches!(link.actual_state, ActualState::Suspended | ActualState::PendingActivation)
        }
        (None, Some(row)) => row.held_by.is_some() || !nodes::is_linkable(db, &key)?,
        (None, None) => false,
    })
}
