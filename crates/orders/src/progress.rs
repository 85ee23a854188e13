//! What follows in one order from a task's end or an operator's word.

use std::collections::BTreeSet;
use std::time::Duration;

use smm_api::{
    Action, LogLine, Order, OrderState, Pause, Retries, Stage, Task, TaskProgress, TaskState,
};
use smm_model::text::count;
use smm_model::{LinkKey, NodeId, Time};

use crate::log::{Entry, Move, Transition};
use crate::ready::{in_batch, is_batch_over};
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
        while is_batch_over(self.order) {
            let head = self.order.head.clone();
            match (head.state, head.pause) {
                (OrderState::RollingBack, _) => match names(failed(self.batch())) {
                    None => self.end(OrderState::RolledBack, head.note),
                    Some(nodes) => self.give_up_rollback(&format!("failed on {nodes}")),
                },
                (OrderState::Running, _) if head.batch == head.batches => self.finish(),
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

    pub fn resume(&mut self) {
        let has_next = is_batch_over(self.order) && self.order.head.batch < self.order.head.batches;
        self.write(if has_next { Transition::NextBatch } else { Transition::Resumed }, "");
    }

    pub fn end(&mut self, state: OrderState, mut note: String) {
        let head = &self.order.head;
        let is_rollback = head.batch > head.batches;
        let left = if is_rollback { unclosed(self.batch()) } else { unclosed(&self.order.tasks) };
        if let Some(revision) = head.revision.filter(|_| !left.is_empty()) {
            let links = count(left.len(), "Link");
            let mend = if is_rollback {
                "another apply of the file".into()
            } else {
                format!("`smm apply --revision {revision}`")
            };
            note +=
                &format!("; it did not close {links} that the file has dropped, and {mend} does");
        }
        self.end_open_tasks(TaskState::Cancelled, |_| true);
        self.write(Transition::Ended(state), note);
    }

    pub fn give_up_rollback(&mut self, how: &str) {
        let left = self.batch().filter(|task| task.progress.state != TaskState::Done);
        let left = left.map(|it| format!("{} on {}", self.order.stages[it.stage].name, it.node));
        let (left, id) = (names(Vec::from_iter(left)).unwrap_or_default(), self.order.head.id);
        let note =
            format!("the rollback {how}; left: {left}; `smm change rollback {id}` tries again");
        self.end(OrderState::Failed, note);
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
        // An order must not succeed while a Link that it was to close may be open.
        let is_fatal = stage.serial
            || matches!(order.tasks[task].action, Action::Close { .. })
            || match order.head.max_failures {
                Some(most) => {
                    out.len() > most as usize
                        || order.tasks.iter().all(|task| out.contains(&task.node))
                }
                None => in_batch(order).all(|(_, task)| out.contains(&task.node)),
            };
        let why = format!("{} failed on {node}: {note}", stage.name);
        match is_fatal {
            true => self.fail_order(why),
            false => self.end_open_tasks(TaskState::LeftOut, |task| task.node == *node),
        }
    }

    fn fail_order(&mut self, why: String) {
        match self.order.head.rolls_back {
            true => self.roll_back(why),
            false => self.end(OrderState::Failed, why),
        }
    }

    /// After the last batch. An apply may succeed without some nodes, and a restart may not.
    fn finish(&mut self) {
        let Order { head, stages, tasks } = &*self.order;
        let Some(nodes) = names(failed(tasks)) else {
            return self.end(OrderState::Succeeded, String::new());
        };
        if head.revision.is_none() {
            return self.fail_order(format!("it failed on {nodes}"));
        }
        let left = unclosed(tasks);
        let is_left = |task: &&Task| closed_by(task).iter().any(|key| left.contains(key));
        let left = Vec::from_iter(tasks.iter().filter(is_left));
        let Some(first) = left.first() else {
            return self.end(OrderState::Succeeded, format!("but not on {nodes}"));
        };
        let stage = Stage {
            batch: head.batch,
            name: format!("{} on failed nodes", stages[first.stage].name),
            needs: Vec::new(),
            after: Vec::new(),
            ..stages[first.stage].clone()
        };
        let again = |task: &Task| Task {
            stage: stages.len(),
            progress: TaskProgress::default(),
            ..task.clone()
        };
        let tasks = left.into_iter().map(again).collect();
        self.write(Transition::ClosingTheRest { stage, tasks }, "");
    }

    fn batch(&self) -> impl Iterator<Item = &Task> + Clone {
        in_batch(self.order).map(|(_, task)| task)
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

/// The Links that these tasks were to close, and that none has begun to.
fn unclosed<'a>(tasks: impl IntoIterator<Item = &'a Task> + Clone) -> BTreeSet<&'a LinkKey> {
    let of = |is_begun: bool| {
        let tasks = tasks.clone().into_iter().filter(|it| (it.progress.claims > 0) == is_begun);
        BTreeSet::from_iter(tasks.flat_map(closed_by))
    };
    &of(false) - &of(true)
}

fn closed_by(task: &Task) -> &[LinkKey] {
    if let Action::Close { links } = &task.action { links } else { &[] }
}

fn names<T: ToString>(
    all: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
) -> Option<String> {
    let mut all = all.into_iter();
    let shown = Vec::from_iter(all.by_ref().take(8).map(|name| name.to_string())).join(", ");
    let more = if all.len() > 0 { format!(" and {} more", all.len()) } else { String::new() };
    (!shown.is_empty()).then(|| shown + &more)
}
