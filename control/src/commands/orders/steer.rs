//! Steering the orders that there are.

use serde_json::json;
use smm_api::{OrderHead, OrderState, Steer, SteerOrder};

use super::board::with_board;
use crate::commands::change::Change;
use crate::commands::nodes::lookup;
use crate::error::{Error, Kind, Result};
use crate::store::Db;

/// False if there was nothing to do.
pub fn steer(
    change: &mut Change<'_>,
    id: u64,
    SteerOrder { command, node, .. }: &SteerOrder,
) -> Result<bool> {
    node.iter().try_for_each(|node| lookup::require(change, node).map(drop))?;
    let order = change.order(id)?;
    if *command == Steer::Rollback && order.head.state != OrderState::RolledBack {
        require_newest(change, &order.head)?;
    }
    with_board(change, |change, board| {
        board.recall(order);
        let changed = board.steer(id, *command, node.as_ref(), &change.by.actor, change.now);
        if changed {
            change.did(&format!("change.{command}"), id, json!({"nodeId": node}))?;
        }
        Ok(changed)
    })
}

/// For an operator who is revoked or suspended. Gives those that it paused.
pub fn pause_those_of(change: &mut Change<'_>, actor: &str, fate: &str) -> Result<Vec<u64>> {
    with_board(change, |change, board| {
        let own = board.orders().values().filter(|order| order.head.created_by == actor);
        let (mut ids, why) =
            (Vec::from_iter(own.map(|order| order.head.id)), format!("{actor} was {fate}"));
        ids.retain(|id| board.pause(*id, &why, &change.by.actor, change.now));
        ids.iter().try_for_each(|id| change.did("change.pause", id, json!({}))).map(|()| ids)
    })
}

/// For a restored database, whose orders have since ended one way or another.
pub fn abort_all(change: &mut Change<'_>) -> Result<()> {
    with_board(change, |change, board| {
        for head in change.open_orders()? {
            board.steer(head.id, Steer::Abort, None, "a restore", change.now);
        }
        Ok(())
    })
}

fn require_newest(db: &Db<'_>, head: &OrderHead) -> Result<()> {
    let Some(own) = head.revision else { return Ok(()) };
    let (newest, was_taken_back) =
        (db.newest_revision(&db.file_of(own)?)?, head.batch > head.batches);
    match if was_taken_back { db.revision_before(newest)? } else { newest } {
        last if last != own => Err(Error::new(
            Kind::OrderSuperseded,
            format!("revision {newest} has been applied since"),
        )
        .hint(format!(
            "`smm apply --revision {}` goes back to before this order",
            db.revision_before(own)?
        ))),
        _ => Ok(()),
    }
}
