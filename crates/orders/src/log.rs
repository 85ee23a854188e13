//! Transitions. [`Entry::apply`] is the only code that changes an order, so its log rebuilds it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smm_api::{LogLine, Order, OrderState, Retries, Stage, Task, TaskState};
use smm_model::Time;

/// An agent keeps a task's timeout itself, and this lets its own words arrive first.
pub(crate) const SLACK: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub at: Time,
    pub by: Option<String>,
    pub note: String,
    pub transition: Transition,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Transition {
    Created(Box<Order>),
    Paused {
        until: Option<Time>,
    },
    NextBatch,
    /// After a pause in the middle of a batch.
    Resumed,
    /// Success ends what the file dropped, also on the nodes that failed.
    ClosingTheRest {
        stage: Stage,
        tasks: Vec<Task>,
    },
    /// For another order. It changes nothing.
    Waiting,
    RollingBack {
        batch: u32,
        stages: Vec<Stage>,
        tasks: Vec<Task>,
    },
    Ended(OrderState),
    Task(usize, Move),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Move {
    Claimed,
    LeaseExpired,
    Erred { reported: bool },
    Retried,
    Ended(TaskState),
}

pub fn replay(log: &[Entry]) -> Option<Order> {
    let Transition::Created(order) = &log.first()?.transition else { return None };
    let mut order = (**order).clone();
    log.iter().for_each(|entry| entry.apply(&mut order));
    Some(order)
}

impl Entry {
    pub fn apply(&self, order: &mut Order) {
        let head = &mut order.head;
        (head.version, head.updated_at) = (head.version + 1, self.at);
        (head.state, head.resumes_at) = match &self.transition {
            Transition::Created(_) | Transition::Resumed => (OrderState::Running, None),
            Transition::Paused { until } => (OrderState::Paused, *until),
            Transition::Ended(state) => (*state, None),
            Transition::Waiting => return,
            Transition::NextBatch => {
                head.batch += 1;
                (OrderState::Running, None)
            }
            Transition::ClosingTheRest { stage, tasks } => {
                order.stages.push(stage.clone());
                order.tasks.extend_from_slice(tasks);
                (OrderState::Running, None)
            }
            Transition::RollingBack { batch, stages, tasks } => {
                head.batch = *batch;
                head.deadline = Some(self.at + stages.iter().map(longest_run).sum());
                order.stages.extend_from_slice(stages);
                order.tasks.extend_from_slice(tasks);
                (OrderState::RollingBack, None)
            }
            Transition::Task(task, step) => {
                let progress = &mut order.tasks[*task].progress;
                progress.note.clone_from(&self.note);
                progress.state = match *step {
                    Move::LeaseExpired | Move::Retried => TaskState::Pending,
                    Move::Ended(state) => state,
                    Move::Claimed => {
                        progress.claims += 1;
                        TaskState::Running
                    }
                    Move::Erred { reported } => {
                        progress.errors += 1;
                        progress.reported_errors += u32::from(reported);
                        TaskState::Stuck
                    }
                };
                return;
            }
        };
        head.note.clone_from(&self.note);
        head.deadline.take_if(|_| head.state != OrderState::RollingBack);
    }

    /// `order` is as this entry left it.
    pub fn line(&self, order: &Order) -> LogLine {
        let (task, event) = match self.transition {
            Transition::Created(_) => (None, "created".into()),
            Transition::Waiting => (None, "waiting".into()),
            Transition::NextBatch => (None, "next batch".into()),
            Transition::Resumed => (None, "resumed".into()),
            Transition::ClosingTheRest { .. } => (None, "closing the rest".into()),
            Transition::Task(task, Move::Claimed) => (Some(task), "started".into()),
            Transition::Task(task, Move::LeaseExpired) => (Some(task), "lease expired".into()),
            Transition::Task(task, Move::Erred { .. }) => (Some(task), "error".into()),
            Transition::Task(task, Move::Retried) => (Some(task), "retrying".into()),
            Transition::Task(task, Move::Ended(state)) => (Some(task), state.to_string()),
            _ => (None, order.head.state.to_string()),
        };
        let stage = task.map(|task| &order.stages[order.tasks[task].stage]);
        LogLine {
            sequence: order.head.version,
            at: self.at,
            by: self.by.clone(),
            batch: stage.map_or(order.head.batch, |stage| stage.batch),
            task,
            stage: stage.map(|stage| stage.name.clone()),
            node: task.map(|task| order.tasks[task].node.clone()),
            event,
            note: self.note.clone(),
            order_state: order.head.state,
        }
    }
}

/// With every attempt taking all of its time.
fn longest_run(stage: &Stage) -> Duration {
    let retries = if let Retries::Automatic(retries) = stage.retries { retries } else { 0 };
    (Duration::from_secs(stage.timeout_seconds.into()) + SLACK) * (1 + retries)
}
