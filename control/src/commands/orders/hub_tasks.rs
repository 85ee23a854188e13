//! Tasks that change Links. The claim stores the change, and the task is done once the reconciler has
//! seen it in the kernel. Nothing else is remembered, so a restart of control loses nothing.

use std::time::Duration;

use serde_json::json;
use smm_api::{Action, LinkFilter, OrderState, Task, TaskClaim, TaskOutcome, TaskReport};
use smm_model::access::{Block, BlockKind, Paths};
use smm_model::text::count;
use smm_model::{ActualState, NodeId, Port};
use smm_orders::Board;

use super::board::{author, with_board};
use crate::commands::change::Change;
use crate::error::Result;
use crate::hub::orders::Orders;
use crate::store::{Db, LinkRow, Store, Towards};

/// The kernel counts whole seconds, so a grace time may end this much late.
const ROUNDING: Duration = Duration::from_secs(1);

/// Asking how thousands of Links stand must hold neither the writer nor the board.
pub fn finished(store: &Store, orders: &Orders) -> Result<Vec<TaskReport>> {
    let running = Vec::from_iter(orders.board.blocking_lock().iter().flat_map(|board| {
        let own = board.running().into_iter().filter(|(_, task)| !task.action.is_agents());
        own.map(|(claim, task)| (claim, task.clone()))
    }));
    store.read(|db| {
        let report = |claim, note| TaskReport { claim, outcome: TaskOutcome::Done, note };
        let reports =
            running.iter().map(|(claim, task)| Ok(done(db, task)?.map(|it| report(*claim, it))));
        reports.filter_map(Result::transpose).collect()
    })
}

/// Ends the tasks that have [`finished`], keeps time, and starts the next. True while any order is
/// under way.
pub fn step(change: &mut Change<'_>, reports: &[TaskReport]) -> Result<bool> {
    // A rollback that this begins must have its revision before its first task.
    with_board(change, |change, board| {
        reports.iter().for_each(|report| _ = board.report(report, change.now));
        board.tick(change.now);
        Ok(())
    })?;
    with_board(change, |change, board| {
        for assignment in board.claim(change.now, |task| !task.action.is_agents()) {
            let claim = assignment.claim;
            change.as_author(author(board, claim.order), |change| start(change, board, claim))?;
        }
        Ok(!board.orders().is_empty())
    })
}

fn start(
    change: &mut Change<'_>,
    board: &Board,
    TaskClaim { order: id, task, .. }: TaskClaim,
) -> Result<()> {
    let (order, Task { node, action, .. }) = (&board.orders()[&id], board.task((id, task)));
    let is_rollback = order.head.state == OrderState::RollingBack;
    match action {
        Action::Open { links } | Action::Close { links } => {
            let to = Towards { revision: order.head.revision.unwrap_or_default(), is_rollback };
            links.iter().try_for_each(|key| change.shift_file_link(to, key))?;
            change.confirm_links(links.iter().cloned())
        }
        Action::Drain { grace_seconds, ports } => {
            let drains_until = Some(change.now + Duration::from_secs((*grace_seconds).into()));
            for paths in drained(node, ports) {
                change.add_block(&Block {
                    order: Some(id),
                    drains_until,
                    ..change.block(BlockKind::Drain, paths)
                })?;
            }
            change.did("node.drain", node, json!({"ports": ports}))
        }
        Action::Reopen => {
            let mut drains = change.blocks(Some(node))?;
            drains.retain(|it| it.kind == BlockKind::Drain && it.paths.target.node() == Some(node));
            let own =
                Vec::from_iter(drains.iter().filter(|it| it.order == Some(id)).map(|it| &it.paths));
            // A restart that has passed its checks also ends what earlier ones left on those ports.
            let is_outdated = |drain: &Block| {
                !is_rollback
                    && drain.order.is_none_or(|other| !board.orders().contains_key(&other))
                    && own.iter().any(|own| own.has_ports_of(&drain.paths))
            };
            let mut lifted = drains.iter().filter(|it| it.order == Some(id) || is_outdated(it));
            lifted.try_for_each(|drain| change.lift_block(drain).map(drop))?;
            change.did("node.reopen", node, json!({}))
        }
        Action::Check { .. } | Action::Unit { .. } => Ok(()),
    }
}

/// An order that names no port spares SSH, so that a node which fails can still be mended.
fn drained(node: &NodeId, ports: &[Port]) -> Vec<Paths> {
    match ports {
        [] => vec![Paths { except_port: Some(Port::SSH), ..Paths::to(node) }],
        _ => ports.iter().map(|port| Paths { port: (*port).into(), ..Paths::to(node) }).collect(),
    }
}

/// A Link that fails is waited for, since the reconciler may yet mend it.
fn done(db: &Db<'_>, task: &Task) -> Result<Option<String>> {
    let inbound = LinkFilter { target_node_id: Some((&task.node).into()), ..LinkFilter::default() };
    let mut links = match &task.action {
        Action::Open { links } | Action::Close { links } => links
            .iter()
            .filter_map(|key| db.effective_link(key).transpose())
            .collect::<Result<_>>()?,
        _ => {
            Vec::from_iter(db.open_links(inbound)?.into_iter().filter(|link| link.is_live(db.now)))
        }
    };
    if let Action::Drain { .. } = task.action {
        links.retain(|link| link.terms.drains_until.is_some());
    }
    let is_in_grace = |link: &LinkRow| {
        matches!(task.action, Action::Drain { .. })
            && link.terms.drains_until.is_some_and(|end| db.now < end + ROUNDING)
    };
    if links.iter().any(|link| link.is_drifted() || is_in_grace(link)) {
        return Ok(None);
    }
    let (goal, word, rest) = match task.action {
        Action::Close { .. } => (ActualState::Disabled, "closed", "have other permits"),
        Action::Drain { .. } => (ActualState::Draining, "drained", "were not open"),
        _ => (
            ActualState::Active,
            "open",
            "stay closed: disabled, drained, in quarantine or waiting for a node",
        ),
    };
    let is_drained = |it: &LinkRow| {
        goal == ActualState::Draining
            && it.actual == ActualState::Active
            && !it.terms.holes.is_empty()
    };
    let (all, reached) = (
        links.len().max(task.action.links().len()),
        links.iter().filter(|it| it.actual == goal || is_drained(it)).count(),
    );
    let rest = if reached < all { format!("; {} {rest}", all - reached) } else { String::new() };
    Ok(Some(format!("{} {word}{rest}", count(reached, "Link"))))
}
