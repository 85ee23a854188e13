//! Which tasks may start. It is worked out each time, and never stored.

use std::collections::{BTreeMap, BTreeSet};

use smm_api::{Action, Order, OrderState, Task, TaskState};
use smm_model::NodeId;

/// An order, and a place in its tasks.
pub type TaskId = (u64, usize);

/// The tasks that can all be claimed now.
pub fn offers(orders: &BTreeMap<u64, Order>) -> Vec<TaskId> {
    let waits = waits(orders);
    let free = going(orders).filter(|order| !waits.contains_key(&order.head.id));
    free.flat_map(|order| startable(order).into_iter().map(|task| (order.head.id, task))).collect()
}

/// The orders that must wait their turn, each with the one that has it.
///
/// An order's first claim in a batch leases every node that the batch touches, until the batch ends.
/// So no other order comes between a drain and its reopening, and none holds some nodes while it
/// waits for others.
pub fn waits(orders: &BTreeMap<u64, Order>) -> BTreeMap<u64, u64> {
    let mut queue = Vec::from_iter(going(orders));
    queue.sort_by_cached_key(|order| in_batch(order).all(|(_, task)| task.progress.claims == 0));
    let (mut leased, mut waits) = (BTreeMap::new(), BTreeMap::new());
    for order in queue.iter().filter(|_| queue.len() > 1) {
        match touched(order).find_map(|node| leased.get(node).copied()) {
            Some(holder) => drop(waits.insert(order.head.id, holder)),
            None => leased.extend(touched(order).map(|node| (node, order.head.id))),
        }
    }
    waits
}

/// The tasks of the batch under way.
pub fn in_batch(order: &Order) -> impl Iterator<Item = (usize, &Task)> {
    order
        .tasks
        .iter()
        .enumerate()
        .filter(|(_, task)| order.stages[task.stage].batch == order.head.batch)
}

/// One at most for each node. Among a node's ready tasks, soft dependencies choose.
fn startable(order: &Order) -> Vec<usize> {
    let mut first_open: Vec<Option<usize>> = vec![None; order.stages.len()];
    for (at, task) in in_batch(order).filter(|(_, task)| !task.progress.state.is_over()) {
        first_open[task.stage].get_or_insert(at);
    }
    // A stage whose tasks were all left out has not ended until those before it have.
    let mut ended: Vec<bool> = Vec::new();
    let mut is_due = Vec::new();
    for (stage, open) in order.stages.iter().zip(&first_open) {
        let due = stage.needs.iter().all(|needed| ended[*needed]);
        ended.push(due && open.is_none());
        is_due.push(due);
    }
    let is_ready = |(at, task): &(usize, &Task)| {
        task.progress.state == TaskState::Pending
            && is_due[task.stage]
            && (!order.stages[task.stage].serial || first_open[task.stage] == Some(*at))
    };
    let mut ready: Vec<(usize, &Task)> = in_batch(order).filter(is_ready).collect();
    ready
        .sort_by_key(|(_, task)| order.stages[task.stage].after.iter().any(|first| !ended[*first]));
    let running = in_batch(order).filter(|(_, task)| task.progress.state == TaskState::Running);
    let mut busy: BTreeSet<&NodeId> = running.map(|(_, task)| &task.node).collect();
    ready.into_iter().filter(|(_, task)| busy.insert(&task.node)).map(|(at, _)| at).collect()
}

fn touched(order: &Order) -> impl Iterator<Item = &NodeId> {
    in_batch(order).flat_map(|(_, task)| {
        let (links, probes): (&[_], &[_]) = match &task.action {
            Action::Open { links } | Action::Close { links } => (links, &[]),
            Action::Check { probes, .. } => (&[], probes),
            _ => (&[], &[]),
        };
        let targets =
            links.iter().map(|link| link.target()).chain(probes.iter().map(|probe| &probe.target));
        targets.filter(|target| !target.is_hub()).chain([&task.node])
    })
}

fn going(orders: &BTreeMap<u64, Order>) -> impl Iterator<Item = &Order> {
    orders
        .values()
        .filter(|order| matches!(order.head.state, OrderState::Running | OrderState::RollingBack))
}
