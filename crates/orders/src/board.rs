//! The scheduler: every order that is under way, with the claims on their tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smm_api::{
    Action, Assignment, LogLine, Order, OrderState, Steer, Task, TaskClaim, TaskOutcome,
    TaskReport, TaskState,
};
use smm_model::{NodeId, Time};

use crate::log::{Entry, Move, Transition};
use crate::progress::Progress;
use crate::ready::{self, TaskId};

/// An agent keeps a task's timeout itself, and this lets its own words arrive first.
const SLACK: Duration = Duration::from_secs(3);

pub struct Board {
    orders: BTreeMap<u64, Order>,
    lease: Duration,
    /// These are not stored: after a restart of control, in which no agent could renew, all start anew.
    deadlines: BTreeMap<TaskId, Time>,
    leases: BTreeMap<TaskId, Time>,
    /// The order that each waits for, as last logged.
    waits: BTreeMap<u64, u64>,
    log: Vec<(u64, Entry, LogLine)>,
}

impl Board {
    pub fn new(orders: impl IntoIterator<Item = Order>, lease: Duration) -> Self {
        let orders = orders.into_iter().map(|order| (order.head.id, order)).collect();
        Self {
            orders,
            lease,
            deadlines: BTreeMap::new(),
            leases: BTreeMap::new(),
            waits: BTreeMap::new(),
            log: Vec::new(),
        }
    }

    pub fn orders(&self) -> &BTreeMap<u64, Order> {
        &self.orders
    }

    pub fn task(&self, (order, task): TaskId) -> &Task {
        &self.orders[&order].tasks[task]
    }

    pub fn create(&mut self, order: Order, reason: &str) {
        let (id, by, now) = (order.head.id, order.head.created_by.clone(), order.head.created_at);
        self.orders.insert(id, order.clone());
        self.change(id, now, Some(&by), |it| it.write(Transition::Created(order.into()), reason));
    }

    /// Brings back one that is over, so that it can be rolled back.
    pub fn recall(&mut self, order: Order) {
        self.orders.entry(order.head.id).or_insert(order);
    }

    /// The transitions since the last call, to be stored as one.
    pub fn take_log(&mut self) -> Vec<(u64, Entry, LogLine)> {
        std::mem::take(&mut self.log)
    }

    pub fn drop_finished(&mut self) -> &Self {
        self.orders.retain(|_, order| !order.head.state.is_over());
        self
    }

    pub fn offers(&self) -> Vec<TaskId> {
        ready::offers(&self.orders)
    }

    /// The one commit point: checks readiness, leases the nodes, and starts each task that is wanted.
    pub fn claim(&mut self, now: Time, is_wanted: impl Fn(&Task) -> bool) -> Vec<Assignment> {
        let mut offers = self.offers();
        offers.retain(|id| is_wanted(self.task(*id)));
        let assign = |id @ (order, task): TaskId| {
            self.change(order, now, None, |it| it.write(Transition::Task(task, Move::Claimed), ""));
            self.leases.insert(id, now + self.lease);
            let timeout = self.deadline(id, now).since(now);
            let (Task { action, progress, .. }, born) =
                (self.task(id), self.orders[&order].head.created_at);
            Assignment {
                claim: TaskClaim { order, task, claim: progress.claims },
                run: format!("{}-{order}-{task}-{}", born.millis(), progress.reported_errors),
                action: action.clone(),
                timeout_ms: timeout.as_millis() as u64,
                lease_ms: self.lease.as_millis() as u64,
            }
        };
        offers.into_iter().map(assign).collect()
    }

    pub fn running(&self) -> Vec<(TaskClaim, &Task)> {
        let tasks = self
            .orders
            .iter()
            .flat_map(|(id, order)| ready::in_batch(order).map(|(at, task)| (*id, at, task)));
        let running = tasks.filter(|(.., task)| task.progress.state == TaskState::Running);
        running
            .map(|(order, at, task)| {
                (TaskClaim { order, task: at, claim: task.progress.claims }, task)
            })
            .collect()
    }

    /// The task, if this is still the claim on it.
    pub fn held(&self, TaskClaim { order, task, claim }: TaskClaim, now: Time) -> Option<&Task> {
        let found = self.orders.get(&order)?.tasks.get(task)?;
        let has_lapsed = found.action.is_agents()
            && self.leases.get(&(order, task)).is_some_and(|end| *end < now);
        (found.progress.state == TaskState::Running
            && found.progress.claims == claim
            && !has_lapsed)
            .then_some(found)
    }

    pub fn renew(&mut self, claim: TaskClaim, now: Time) -> bool {
        let is_held = self.held(claim, now).is_some();
        self.leases.extend(is_held.then_some(((claim.order, claim.task), now + self.lease)));
        is_held
    }

    /// False if it comes too late.
    pub fn report(&mut self, TaskReport { claim, outcome, note }: &TaskReport, now: Time) -> bool {
        let is_held = self.held(*claim, now).is_some();
        if is_held {
            self.deadlines.remove(&(claim.order, claim.task));
            self.change(claim.order, now, None, |it| match outcome {
                TaskOutcome::Done => it.end_task(claim.task, TaskState::Done, note),
                _ => it.err(claim.task, *outcome == TaskOutcome::Failed, note),
            });
        }
        is_held
    }

    /// Ends pauses, leases and attempts whose time is up. A task's clock runs from its offer.
    pub fn tick(&mut self, now: Time) {
        let rested =
            self.orders.values().filter(|order| order.head.resumes_at.is_some_and(|at| at <= now));
        for id in Vec::from_iter(rested.map(|order| order.head.id)) {
            self.change(id, now, None, |it| it.write(Transition::NextBatch, ""));
        }
        let running = self.running().into_iter().map(|(claim, _)| (claim.order, claim.task));
        let timed: BTreeSet<TaskId> = running.chain(self.offers()).collect();
        let waits = ready::waits(&self.orders);
        for (id, first) in waits.clone() {
            if self.waits.get(&id) != Some(&first) {
                self.change(id, now, None, |it| {
                    it.write(
                        Transition::Waiting,
                        format!("change order {first} has some of its nodes"),
                    )
                });
            }
        }
        self.waits = waits;
        self.deadlines.retain(|id, _| timed.contains(id));
        self.leases.retain(|id, _| timed.contains(id));
        for id @ (order, task) in timed {
            let (state, is_agents) =
                (self.task(id).progress.state, self.task(id).action.is_agents());
            let lapses = *self.leases.entry(id).or_insert(now + self.lease);
            if !state.is_over() && self.deadline(id, now) + SLACK < now {
                self.deadlines.remove(&id);
                let note = if is_agents {
                    "its agent gave no answer in time"
                } else {
                    "the kernel did not show it in time"
                };
                self.change(order, now, None, |it| it.err(task, false, note));
            } else if state == TaskState::Running && is_agents && lapses < now {
                self.change(order, now, None, |it| {
                    it.write(Transition::Task(task, Move::LeaseExpired), "")
                });
            }
        }
    }

    /// Does an operator's bidding. False if there was nothing to do.
    pub fn steer(
        &mut self,
        id: u64,
        command: Steer,
        node: Option<&NodeId>,
        by: &str,
        now: Time,
    ) -> bool {
        let Some(order) = self.orders.get(&id) else { return false };
        let (state, before, offers) =
            (order.head.state, self.log.len(), BTreeSet::from_iter(self.offers()));
        let is_meant = |(at, task): &(usize, &Task)| {
            let is_stuck = task.progress.state == TaskState::Stuck;
            let is_current = is_stuck
                || task.progress.state == TaskState::Running
                || offers.contains(&(id, *at));
            node.is_none_or(|node| *node == task.node)
                && if command == Steer::Skip {
                    is_current && matches!(task.action, Action::Check { .. })
                } else {
                    is_stuck
                }
        };
        let meant: Vec<usize> = ready::in_batch(order).filter(is_meant).map(|(at, _)| at).collect();
        self.change(id, now, Some(by), |it| match command {
            Steer::Continue if state == OrderState::Paused => it.write(Transition::NextBatch, ""),
            Steer::Retry => {
                meant.iter().for_each(|at| it.write(Transition::Task(*at, Move::Retried), ""))
            }
            Steer::Skip => meant.iter().for_each(|at| it.end_task(*at, TaskState::Skipped, "")),
            Steer::Abort if !state.is_over() => {
                it.end(OrderState::Aborted, format!("{by} aborted it"))
            }
            Steer::Rollback
                if !matches!(state, OrderState::RollingBack | OrderState::RolledBack) =>
            {
                it.roll_back(format!("{by} asked for it"));
            }
            _ => {}
        });
        self.log.len() > before
    }

    fn deadline(&mut self, id: TaskId, now: Time) -> Time {
        let task = self.task(id);
        let grace =
            if let Action::Drain { grace_seconds } = task.action { grace_seconds } else { 0 };
        let seconds = self.orders[&id.0].stages[task.stage].timeout_seconds + grace;
        *self.deadlines.entry(id).or_insert(now + Duration::from_secs(seconds.into()))
    }

    fn change(
        &mut self,
        id: u64,
        now: Time,
        by: Option<&str>,
        change: impl FnOnce(&mut Progress<'_>),
    ) {
        if let Some(order) = self.orders.get_mut(&id) {
            let mut progress = Progress { order, log: &mut self.log, now, by };
            change(&mut progress);
            progress.by = None;
            progress.advance();
        }
    }
}
