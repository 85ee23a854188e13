//! What a hub that has taken over must know of the Links that have closed before.

use smm_model::handover::LONGEST_SILENCE;
use smm_model::{LinkKey, Time};

use super::database::Db;
use super::row::Columns;
use crate::error::Result;

const TAKEN_OVER_AT: &str = "taken-over-at";

impl Db<'_> {
    pub fn note_takeover(&self) -> Result<()> {
        self.set_counter(TAKEN_OVER_AT, self.now.millis().cast_unsigned())
    }

    /// While a connection may still speak that only an earlier hub has seen: when that ends.
    pub fn end_of_strange_connections(&self) -> Result<Option<Time>> {
        let end = Time::from_millis(self.counter(TAKEN_OVER_AT)?.cast_signed()) + LONGEST_SILENCE;
        Ok(Some(end).filter(|end| *end > self.now))
    }

    /// Every Link that has closed since then is among them.
    pub fn keys_changed_since(&self, time: Time) -> Result<Vec<LinkKey>> {
        let sql = "SELECT DISTINCT source, target, protocol, port FROM links
                   WHERE version > 1 AND updated_at >= ?1";
        self.all(sql, [time.millis()], |row| row.link_key(0))
    }
}
