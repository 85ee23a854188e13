//! Runs change orders. They change Links as an operator does, and the reconciler knows nothing of them.

pub mod agents;
pub mod operator;

mod hub_tasks;
mod revision;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;
use smm_api::{Steer, TaskState};
use smm_daemon::service::FailureLog;
use smm_model::NodeId;
use smm_orders::Board;
use smm_orders::log::{Move, Transition};
use tokio::sync::Notify;

use crate::error::Result;
use crate::hub::{Hub, work_for_touched};
use crate::links::Touched;
use crate::store::{Db, lock};

const TICK: Duration = Duration::from_millis(100);

/// A disable takes neither lock.
#[derive(Default)]
pub struct Orders {
    /// A copy of what is stored. It is read again if a change to it could not be stored.
    board: Mutex<Option<Board>>,
    /// Names the task that waits for each node's agent.
    offers: Mutex<BTreeMap<NodeId, String>>,
    news: Notify,
}

impl Orders {
    pub fn offer_for(&self, node: &NodeId) -> Option<String> {
        lock(&self.offers).get(node).cloned()
    }
}

/// Starts and finishes the hub's tasks, and keeps time. With no order under way it sleeps.
pub async fn run(hub: Hub) {
    let mut trouble = FailureLog::default();
    loop {
        let began = Instant::now();
        let stepped = hub.run(step).await.map_err(Into::into);
        match trouble.note("run change orders", stepped) {
            Some(false) => hub.orders.news.notified().await,
            _ => tokio::time::sleep(TICK.max(began.elapsed())).await,
        }
    }
}

/// For a restored database, whose orders have since ended one way or another.
pub fn abort_all(db: &Db<'_>) -> Result<()> {
    let mut board = load(db, Duration::ZERO)?;
    for head in db.open_orders()? {
        board.steer(head.id, Steer::Abort, None, "a restore", db.now);
    }
    flush(db, &mut board, &mut Touched::default())
}

/// True while any order is under way.
fn step(hub: &Hub) -> Result<bool> {
    // Asking how thousands of Links stand must not hold the writer.
    let reports = match &*lock(&hub.orders.board) {
        Some(board) => hub.store.read(|db| hub_tasks::finished(db, board))?,
        None => Vec::new(),
    };
    transact(hub, |db, board, touched| {
        reports.iter().for_each(|report| _ = board.report(report, db.now));
        board.tick(db.now);
        // A rollback that this began must have its revision before its first task.
        flush(db, board, touched)?;
        hub_tasks::start(db, board, touched)?;
        Ok(!board.orders().is_empty())
    })
}

/// One transaction holds the transitions, their log, and the intent for the Links that they change.
fn transact<T>(
    hub: &Hub,
    work: impl FnOnce(&Db<'_>, &mut Board, &mut Touched) -> Result<T>,
) -> Result<T> {
    let mut kept = lock(&hub.orders.board);
    let mut board =
        kept.take().map_or_else(|| hub.store.read(|db| load(db, hub.settings.task_lease)), Ok)?;
    let versions = |board: &Board| {
        Vec::from_iter(board.orders().values().map(|it| (it.head.id, it.head.version)))
    };
    let before = versions(&board);
    let stored = hub.store.write(|db| {
        let mut touched = Touched::default();
        let value = work(db, &mut board, &mut touched)?;
        flush(db, &mut board, &mut touched)?;
        Ok((value, work_for_touched(db, &touched)?))
    });
    let is_unchanged = board.take_log().is_empty() && before == versions(board.drop_finished());
    if stored.is_ok() || is_unchanged {
        publish(hub, &board);
        if !board.orders().is_empty() {
            hub.orders.news.notify_one();
        }
        *kept = Some(board);
    }
    let (value, converge) = stored?;
    if !converge.keys.is_empty() {
        drop(hub.reconciler.submit(converge));
    }
    Ok(value)
}

fn load(db: &Db<'_>, lease: Duration) -> Result<Board> {
    let orders = db.open_orders()?.into_iter().map(|head| db.order(head.id));
    Ok(Board::new(orders.collect::<Result<Vec<_>>>()?, lease))
}

fn flush(db: &Db<'_>, board: &mut Board, touched: &mut Touched) -> Result<()> {
    for log in board.take_log().chunk_by(|a, b| a.0 == b.0) {
        let order = &board.orders()[&log[0].0];
        db.save_order(order, log)?;
        for (id, entry, line) in log {
            match entry.transition {
                Transition::Task(task, Move::Ended(TaskState::Done | TaskState::Skipped)) => {
                    revision::note_checked(db, &order.tasks[task])?
                }
                Transition::RollingBack { .. } => {
                    revision::take_back(db, order, entry.by.as_deref(), touched)?
                }
                _ => {}
            }
            if line.task.is_none() {
                db.emit(
                    "change.updated",
                    id,
                    &json!({"state": line.order_state, "batch": line.batch}),
                )?;
            }
        }
    }
    Ok(())
}

/// An offer rides on the node's view, which its agent is always waiting for.
fn publish(hub: &Hub, board: &Board) {
    let tasks = board
        .offers()
        .into_iter()
        .map(|id| (id, board.task(id)))
        .filter(|(_, task)| task.action.is_agents());
    let now: BTreeMap<NodeId, String> = tasks
        .map(|((order, at), task)| {
            (task.node.clone(), format!("{order}.{at}.{}", task.progress.claims))
        })
        .collect();
    let before = std::mem::replace(&mut *lock(&hub.orders.offers), now.clone());
    let changed = now.keys().chain(before.keys()).filter(|node| now.get(node) != before.get(node));
    changed.for_each(|node| hub.store.wake(node));
}
