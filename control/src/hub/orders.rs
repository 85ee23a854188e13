//! The change orders that are under way, in memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use smm_model::NodeId;
use smm_orders::Board;
use tokio::sync::{Notify, OwnedMutexGuard};

use crate::error::Result;
use crate::lock::lock;
use crate::store::{Db, Store};

/// A disable takes neither lock. Whoever holds the board's must not wait for the store's writer.
pub struct Orders {
    /// A copy of what is stored. It is read again if a change to it could not be stored.
    pub board: Arc<tokio::sync::Mutex<Option<Board>>>,
    /// Rings when an order may have work.
    pub news: Notify,
    /// Names the task that waits for each node's agent.
    offers: Mutex<BTreeMap<NodeId, String>>,
    lease: Duration,
}

/// The board, taken for one transaction.
pub struct TakenBoard {
    pub board: Board,
    place: OwnedMutexGuard<Option<Board>>,
    versions: Vec<(u64, u64)>,
}

impl Orders {
    pub fn new(lease: Duration) -> Self {
        Self { board: Arc::default(), news: Notify::new(), offers: Mutex::default(), lease }
    }

    pub fn offer_for(&self, node: &NodeId) -> Option<String> {
        lock(&self.offers).get(node).cloned()
    }

    pub fn take(&self, db: &Db<'_>) -> Result<TakenBoard> {
        let load = || -> Result<Board> {
            let orders = db.open_orders()?.into_iter().map(|head| db.order(head.id));
            Ok(Board::new(orders.collect::<Result<Vec<_>>>()?, self.lease))
        };
        let mut place = self.board.clone().blocking_lock_owned();
        let board = place.take().map_or_else(load, Ok)?;
        Ok(TakenBoard { versions: versions(&board), board, place })
    }

    /// An offer rides on the node's view, which its agent is always waiting for.
    pub fn put_back(&self, taken: TakenBoard, is_stored: bool, store: &Store) {
        let TakenBoard { mut board, mut place, versions: before } = taken;
        let is_unchanged = board.take_log().is_empty() && before == versions(board.drop_finished());
        if !is_stored && !is_unchanged {
            return;
        }
        let tasks = board.offers().into_iter().map(|id| (id, board.task(id)));
        let now = BTreeMap::from_iter(tasks.filter(|(_, task)| task.action.is_agents()).map(
            |((order, at), task)| {
                (task.node.clone(), format!("{order}.{at}.{}", task.progress.claims))
            },
        ));
        let before = std::mem::replace(&mut *lock(&self.offers), now.clone());
        let changed =
            now.keys().chain(before.keys()).filter(|node| now.get(node) != before.get(node));
        changed.for_each(|node| store.wake(node));
        if !board.orders().is_empty() {
            self.news.notify_one();
        }
        *place = Some(board);
    }
}

fn versions(board: &Board) -> Vec<(u64, u64)> {
    board.orders().values().map(|order| (order.head.id, order.head.version)).collect()
}
