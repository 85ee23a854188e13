//! Stores the scheduler's transitions, and what each means for the policy file.

use serde_json::json;
use smm_api::{OrderState, TaskState};
use smm_orders::Board;
use smm_orders::log::{Move, Transition};

use super::revisions;
use crate::commands::change::Change;
use crate::error::Result;
use crate::store::Author;

/// One transaction holds the transitions, their log, and the permits and blocks that they change.
pub fn with_board<T>(
    change: &mut Change<'_>,
    work: impl FnOnce(&mut Change<'_>, &mut Board) -> Result<T>,
) -> Result<T> {
    let mut taken = change.board.take().map_or_else(|| change.orders.take(change.db), Ok)?;
    let done = work(change, &mut taken.board)
        .and_then(|value| flush(change, &mut taken.board).map(|()| value));
    *change.board = Some(taken);
    done
}

/// An order acts in the name of the operator who made it.
pub fn author(board: &Board, order: u64) -> Author {
    Author {
        reason: format!("change order {order}"),
        ..Author::named(&board.orders()[&order].head.created_by)
    }
}

fn flush(change: &mut Change<'_>, board: &mut Board) -> Result<()> {
    for log in board.take_log().chunk_by(|a, b| a.0 == b.0) {
        let order = &board.orders()[&log[0].0];
        change.save_order(order, log)?;
        for (id, entry, line) in log {
            match (&entry.transition, order.head.revision) {
                (Transition::Task(task, Move::Ended(TaskState::Done | TaskState::Skipped)), _) => {
                    revisions::note_checked(change, &order.tasks[*task])?
                }
                (Transition::RollingBack { .. }, Some(revision)) => {
                    let actor = entry.by.as_ref().unwrap_or(&order.head.created_by);
                    let by = Author {
                        reason: format!("rollback of change order {id}"),
                        ..Author::named(actor)
                    };
                    change.as_author(by, |change| revisions::take_back(change, order, revision))?
                }
                (Transition::Ended(OrderState::Succeeded), Some(revision)) => change
                    .as_author(author(board, *id), |change| revisions::adopt(change, revision))?,
                _ => {}
            }
            if line.task.is_none() {
                change.emit(
                    "change.updated",
                    id,
                    &json!({"state": line.order_state, "batch": line.batch}),
                )?;
            }
        }
    }
    Ok(())
}
