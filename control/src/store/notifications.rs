//! The targets of notifications. A target's queue is the events after its cursor, so a change writes nothing here.

use std::collections::BTreeSet;

use serde_json::json;
use smm_api::{DeliveryFailure, Event, MessageFormat};
use smm_model::{NodeId, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::Columns;
use super::values::{self, Row, params};
use crate::error::Result;

const TARGET: &str =
    "SELECT id, name, url, secret, format, types, reason, created_by, created_at, cursor,
        last_delivered_at, failure, lost, lost_told, last_lost_at
    FROM notification_targets";
/// The events `e` that the target `t` has yet to get.
const WAITING: &str =
    "e.sequence > t.cursor AND EXISTS (SELECT 1 FROM json_each(t.types) WHERE glob(value, e.type))";

/// It has no `Debug`, since its URL and its secret must reach no log.
#[derive(Clone)]
pub struct TargetRow {
    pub id: Uuid,
    pub name: NodeId,
    pub url: String,
    pub secret: Vec<u8>,
    pub format: MessageFormat,
    pub types: BTreeSet<String>,
    pub reason: String,
    pub created_by: String,
    pub created_at: Time,
    pub progress: Progress,
}

#[derive(Clone, Default)]
pub struct Progress {
    pub cursor: u64,
    pub last_delivered_at: Option<Time>,
    pub failure: Option<DeliveryFailure>,
    pub lost: u64,
    pub lost_told: u64,
    pub last_lost_at: Option<Time>,
}

impl Db<'_> {
    /// In order of name.
    pub fn notification_targets(&self) -> Result<Vec<TargetRow>> {
        self.all(&format!("{TARGET} ORDER BY name"), [], target)
    }

    pub fn notification_target(&self, id: Uuid) -> Result<Option<TargetRow>> {
        self.one(&format!("{TARGET} WHERE id = ?1"), [id.to_string()], target)
    }

    pub fn insert_notification_target(&self, it: &TargetRow) -> Result<()> {
        let sql = "INSERT INTO notification_targets
                       (id, name, url, secret, format, types, reason, created_by, created_at, cursor)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let row = params![
            it.id.to_string(),
            it.name.as_str(),
            it.url,
            it.secret,
            it.format.to_string(),
            json!(it.types).to_string(),
            it.reason,
            it.created_by,
            it.created_at.millis(),
            it.progress.cursor,
        ];
        self.run(sql, row)
    }

    pub fn delete_notification_target(&self, id: Uuid) -> Result<()> {
        self.run("DELETE FROM notification_targets WHERE id = ?1", [id.to_string()])
    }

    /// Does nothing for a target that is gone.
    pub fn update_progress(&self, id: Uuid, edit: impl FnOnce(&mut Progress)) -> Result<()> {
        let Some(TargetRow { progress: mut it, .. }) = self.notification_target(id)? else {
            return Ok(());
        };
        edit(&mut it);
        let sql =
            "UPDATE notification_targets SET cursor = ?2, last_delivered_at = ?3, failure = ?4,
                       lost = ?5, lost_told = ?6, last_lost_at = ?7 WHERE id = ?1";
        let row = params![
            id.to_string(),
            it.cursor,
            it.last_delivered_at.map(Time::millis),
            it.failure.map(|failure| json!(failure).to_string()),
            it.lost,
            it.lost_told,
            it.last_lost_at.map(Time::millis),
        ];
        self.run(sql, row)
    }

    /// Oldest first.
    pub fn waiting_events(&self, target: Uuid, limit: usize) -> Result<Vec<Event>> {
        let sql = format!(
            "SELECT e.sequence FROM notification_targets t JOIN events e ON {WAITING}
             WHERE t.id = ?1 ORDER BY e.sequence LIMIT ?2"
        );
        let numbers: Vec<u64> = self.all(&sql, (target.to_string(), limit), |row| row.get(0))?;
        let events = numbers.into_iter().map(|number| self.events_after(number - 1, 1));
        Ok(events.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn count_waiting_events(&self, target: Uuid) -> Result<u64> {
        let sql = format!(
            "SELECT count(*) FROM notification_targets t JOIN events e ON {WAITING} WHERE t.id = ?1"
        );
        Ok(self.one(&sql, [target.to_string()], |row| row.get(0))?.unwrap_or(0))
    }

    /// The events from before this moment that a target has yet to get are lost to it.
    pub fn give_up_events_before(&self, moment: Time) -> Result<()> {
        let sql = "SELECT sequence FROM events WHERE recorded_at < ?1 ORDER BY recorded_at DESC, sequence DESC LIMIT 1";
        let last = self.one(sql, [moment.millis()], |row| row.get(0))?;
        last.map_or(Ok(()), |last| self.give_up_events_through(last))
    }

    pub(super) fn give_up_events_through(&self, last: u64) -> Result<()> {
        let lost = format!("(SELECT count(*) FROM events e WHERE e.sequence <= ?1 AND {WAITING})");
        let sql = format!(
            "UPDATE notification_targets AS t
             SET cursor = ?1, lost = lost + {lost}, last_lost_at = iif({lost} > 0, ?2, last_lost_at)
             WHERE cursor < ?1"
        );
        self.run(&sql, (last, self.now.millis()))
    }

    /// For a restored database, whose events may all have been sent since.
    pub(super) fn take_events_as_sent(&self) -> Result<()> {
        let sql = "UPDATE notification_targets SET cursor = ?1";
        self.run(sql, [self.resumable()?.end()])
    }

    pub fn has_removed_notification_target(&self, id: Uuid) -> Result<bool> {
        let sql =
            "SELECT 1 FROM audit WHERE action = 'notify.remove' AND details ->> 'id' = ?1 LIMIT 1";
        Ok(self.one(sql, [id.to_string()], |_| Ok(()))?.is_some())
    }
}

fn target(row: &Row<'_>) -> values::Result<TargetRow> {
    Ok(TargetRow {
        id: row.parsed(0)?,
        name: row.parsed(1)?,
        url: row.get(2)?,
        secret: row.get(3)?,
        format: row.parsed(4)?,
        types: row.json(5)?,
        reason: row.get(6)?,
        created_by: row.get(7)?,
        created_at: row.time(8)?,
        progress: Progress {
            cursor: row.get(9)?,
            last_delivered_at: row.optional_time(10)?,
            failure: row.json(11)?,
            lost: row.get(12)?,
            lost_told: row.get(13)?,
            last_lost_at: row.optional_time(14)?,
        },
    })
}
