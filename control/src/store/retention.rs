//! Deletes what is old and finished.

use std::time::Duration;

use super::access_history::{BELOW_FLOOR, HISTORY_TABLES};
use super::control_db::Store;
use super::journal::EVENT_FLOOR;
use crate::error::Result;
use crate::settings::Retention;

/// Rows per transaction, so that a disable never waits long for the writer.
const BATCH: u32 = 500;

/// An order is kept while a drain of its own stands, so that it can be rolled back.
const UNUSED_ORDER: &str =
    "NOT open AND id NOT IN (SELECT order_id FROM blocks WHERE order_id > 0) AND updated_at";

impl Store {
    /// Gives the number of rows deleted.
    pub fn enforce(&self, retention: &Retention) -> Result<usize> {
        let tables = [
            ("permits", "id", "ends_at", retention.idempotency),
            ("links", "sequence", "NOT open AND updated_at", retention.links),
            ("requests", "sequence", "NOT open AND ends_at", retention.links),
            ("orders", "id", UNUSED_ORDER, retention.links),
            ("grants", "id", "removed_at", retention.idempotency),
            ("audit", "sequence", "recorded_at", retention.audit),
            ("idempotency", "key", "recorded_at", retention.idempotency),
            ("used_tokens", "hash", "expires_at", retention.idempotency),
            ("codes", "token_hash", "coalesce(used_at, expires_at)", retention.idempotency),
        ];
        let mut deleted = self.expire_events(retention.events)?;
        self.raise_history_floor(retention.audit)?;
        let history = HISTORY_TABLES.map(|it| (it, "sequence", BELOW_FLOOR, retention.audit));
        for (table, key, age, kept) in tables.into_iter().chain(history) {
            let sql = format!(
                "DELETE FROM {table} WHERE {key} IN (SELECT {key} FROM {table} WHERE {age} < ?1 LIMIT {BATCH})"
            );
            deleted +=
                in_batches(|| self.write(|db| db.count_changed(&sql, [(db.now - kept).millis()])))?;
        }
        Ok(deleted)
    }

    /// Events go from the oldest end only, so that one number says where a gap is.
    fn expire_events(&self, kept: Duration) -> Result<usize> {
        let sql = format!(
            "SELECT max(sequence) FROM (SELECT sequence FROM events WHERE recorded_at < ?1
                 ORDER BY recorded_at LIMIT {BATCH}) AS oldest"
        );
        in_batches(|| {
            self.write(|db| {
                let last = db.one(&sql, [(db.now - kept).millis()], |row| row.get(0))?;
                let Some(last) = last.flatten() else { return Ok(0) };
                db.give_up_events_through(last)?;
                db.set_counter(EVENT_FLOOR, last)?;
                db.count_changed("DELETE FROM events WHERE sequence <= ?1", [last])
            })
        })
    }
}

fn in_batches(mut batch: impl FnMut() -> Result<usize>) -> Result<usize> {
    let mut total = 0;
    loop {
        match batch()? {
            0 => return Ok(total),
            deleted => total += deleted,
        }
        // The lock is not fair: without a pause this loop would take it straight back.
        std::thread::sleep(Duration::from_millis(2));
    }
}
