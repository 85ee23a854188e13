//! What follows in one order from a task's end or an operator's word.

use std::collections::BTreeSet;
use std::time::Duration;

use smm_api::{LogLine, Order, OrderState, Pause, Retries, Task, TaskState};
use smm_model::{NodeId, Time};

use crate::log::{Entry, Move, Transition};
use crate::ready::in_batch;
use crate::undo;

/// An order, and the pen that writes its log.
pub struct Progress<'a> {
    pub order: &'a mut Order,
    pub log: &'a mut Vec<(u64, Entry, LogLine)>,
    pub now: Time,
    pub by: Option<&'a str>,
}

impl Progress<'_> {
    pub fn write(&mut self, transition: Transition, note: impl Into<String>) {
        let entry =
            Entry { at: self.now, by: self.by.map(String::from), note: note.into(), transition };
        entry.apply(self.order);
        let line = entry.line(self.order);
        self.log.push((self.order.head.id, entry, line));
    }

    pub fn end_task(&mut self, task: usize, state: TaskState, note: &str) {
        self.write(Transition::Task(task, Move::Ended(state)), note);
    }

    /// One attempt has failed.
    pub fn err(&mut self, task: usize, reported: bool, note: &str) {
        let Task { stage, progress, node, .. } = self.order.tasks[task].clone();
        match self.order.stages[stage].retries {
            Retries::Automatic(most) if progress.errors >= most => self.fail(task, &node, note),
            retries => {
                self.write(Transition::Task(task, Move::Erred { reported }), note);
                if retries != Retries::Manual {
                    self.write(Transition::Task(task, Move::Retried), "");
                }
            }
        }
    }

    /// Moves on once the batch under way has ended.
    pub fn advance(&mut self) {
        while in_batch(self.order).all(|(_, task)| task.progress.state.is_over()) {
            let head = self.order.head.clone();
            match (head.state, head.pause) {
                (OrderState::RollingBack, _) => {
                    match names(&failed(in_batch(self.order).map(|it| it.1))) {
                        None => self.end(OrderState::RolledBack, head.note),
                        Some(nodes) => {
                            self.end(OrderState::Failed, format!("the rollback failed on {nodes}"))
                        }
                    }
                }
                (OrderState::Running, _) if head.batch == head.batches => {
                    let nodes = names(&failed(&self.order.tasks));
                    self.end(
                        OrderState::Succeeded,
                        nodes.map_or(String::new(), |it| format!("but not on {it}")),
                    );
                }
                (OrderState::Running, Pause::None) => self.write(Transition::NextBatch, ""),
                (OrderState::Running, Pause::Seconds(seconds)) => {
                    let until = Some(self.now + Duration::from_secs(seconds.into()));
                    self.write(Transition::Paused { until }, format!("for {seconds} s"));
                }
                (OrderState::Running, Pause::Manual) => {
                    self.write(
                        Transition::Paused { until: None },
                        format!("until `smm change continue {}`", head.id),
                    );
                }
                _ => break,
            }
        }
    }

    pub fn end(&mut self, state: OrderState, note: String) {
        self.end_open_tasks(TaskState::Cancelled, |_| true);
        self.write(Transition::Ended(state), note);
    }

    pub fn roll_back(&mut self, note: String) {
        self.end_open_tasks(TaskState::Cancelled, |_| true);
        self.write(undo::rollback(self.order), note);
    }

    fn fail(&mut self, task: usize, node: &NodeId, note: &str) {
        self.end_task(task, TaskState::Failed, note);
        // A rollback does all that it can.
        if self.order.head.state == OrderState::RollingBack {
            return;
        }
        let (order, out) = (&*self.order, failed(&self.order.tasks));
        let stage = &order.stages[order.tasks[task].stage];
        let is_fatal = stage.serial
            || match order.head.max_failures {
                Some(most) => {
                    out.len() > most as usize
                        || order.tasks.iter().all(|task| out.contains(&task.node))
                }
                None => in_batch(order).all(|(_, task)| out.contains(&task.node)),
            };
        let why = format!("{} failed on {node}: {note}", stage.name);
        match (is_fatal, order.head.rolls_back) {
            (false, _) => self.end_open_tasks(TaskState::LeftOut, |task| task.node == *node),
            (true, true) => self.roll_back(why),
            (true, false) => self.end(OrderState::Failed, why),
        }
    }

    fn end_open_tasks(&mut self, state: TaskState, is_meant: impl Fn(&Task) -> bool) {
        for at in 0..self.order.tasks.len() {
            if !self.order.tasks[at].progress.state.is_over() && is_meant(&self.order.tasks[at]) {
                self.end_task(at, state, "");
            }
        }
    }
}

fn failed<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> BTreeSet<&'a NodeId> {
    tasks
        .into_iter()
        .filter(|task| task.progress.state == TaskState::Failed)
        .map(|task| &task.node)
        .collect()
}

fn names(nodes: &BTreeSet<&NodeId>) -> Option<String> {
    let shown = Vec::from_iter(nodes.iter().take(8).map(|node| node.as_str())).join(", ");
    let more =
        if nodes.len() > 8 { format!(" and {} more", nodes.len() - 8) } else { String::new() };
    (!nodes.is_empty()).then(|| shown + &more)
}
