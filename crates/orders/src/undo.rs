//! A rollback: the opposite of each task that was ever started, in the reverse order.

use std::collections::BTreeMap;

use smm_api::{Action, Order, Retries, Stage, Task, TaskProgress, TaskState, UnitVerb};

use crate::log::Transition;

pub fn rollback(order: &Order) -> Transition {
    let batch = order.head.batch.max(order.head.batches) + 1;
    // A drain that was lifted needs no undoing, and so no turn on its node.
    let reopened = order
        .tasks
        .iter()
        .filter(|it| it.action == Action::Reopen && it.progress.state == TaskState::Done);
    let reopened = BTreeMap::from_iter(reopened.map(|task| (&task.node, task.stage)));
    let (mut stages, mut tasks) = (Vec::new(), Vec::new());
    for done in order.tasks.chunk_by(|a, b| a.stage == b.stage).rev() {
        let (forward, stage) = (&order.stages[done[0].stage], order.stages.len() + stages.len());
        let undo = |task: &Task| {
            let action = opposite(&task.action).filter(|_| task.progress.claims > 0)?;
            if action == Action::Reopen && reopened.get(&task.node) > Some(&task.stage) {
                return None;
            }
            Some(Task { stage, node: task.node.clone(), action, progress: TaskProgress::default() })
        };
        let undoing: Vec<Task> = done.iter().rev().filter_map(undo).collect();
        if forward.batch <= order.head.batches && !undoing.is_empty() {
            tasks.extend(undoing);
            stages.push(Stage {
                batch,
                name: format!("undo {} of batch {}", forward.name, forward.batch),
                serial: false,
                timeout_seconds: forward.timeout_seconds,
                retries: Retries::Automatic(2),
                needs: Vec::from_iter((!stages.is_empty()).then(|| stage - 1)),
                after: Vec::new(),
            });
        }
    }
    Transition::RollingBack { batch, stages, tasks }
}

/// A start has none, as the unit may have been running before.
fn opposite(action: &Action) -> Option<Action> {
    match action.clone() {
        Action::Open { links } => Some(Action::Close { links }),
        Action::Close { links } => Some(Action::Open { links }),
        Action::Drain { .. } => Some(Action::Reopen),
        Action::Unit { verb: UnitVerb::Stop, unit } => {
            Some(Action::Unit { verb: UnitVerb::Start, unit })
        }
        _ => None,
    }
}
