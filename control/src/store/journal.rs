//! Events (what happened) and the audit (who did it), written in the transaction of the change.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value;
use smm_api::{AuditFilter, AuditRecord, Event};
use smm_model::{NodeId, Time};

use super::Db;
use super::row::{Columns, Filter};
use crate::error::Result;

/// No event up to this sequence number is kept.
pub(super) const EVENT_FLOOR: &str = "event-floor";

impl Db<'_> {
    pub fn emit(&self, kind: &str, subject: impl Display, payload: &Value) -> Result<()> {
        let ends =
            ["sourceNodeId", "targetNodeId"].into_iter().filter_map(|end| payload[end].as_str());
        self.mentioned.borrow_mut().extend(ends.map(String::from).chain([subject.to_string()]));
        let sql =
            "INSERT INTO events (type, subject, recorded_at, payload) VALUES (?1, ?2, ?3, ?4)";
        self.run(sql, (kind, subject.to_string(), self.now.millis(), payload.to_string())).map(drop)
    }

    pub fn audit(
        &self,
        actor: &str,
        action: &str,
        subject: impl Display,
        details: &Value,
    ) -> Result<()> {
        let sql = "INSERT INTO audit (recorded_at, actor, action, subject, details) VALUES (?1, ?2, ?3, ?4, ?5)";
        self.run(sql, (self.now.millis(), actor, action, subject.to_string(), details.to_string()))
            .map(drop)
    }

    /// The sequence numbers that a stream can resume after without missing an event.
    pub fn resumable(&self) -> Result<RangeInclusive<u64>> {
        let floor = self.counter(EVENT_FLOOR)?;
        let newest = self.one("SELECT max(sequence) FROM events", [], |row| row.get(0))?;
        Ok(floor..=newest.flatten().unwrap_or(floor))
    }

    pub fn events_after(&self, after: u64, limit: u32) -> Result<Vec<Event>> {
        let sql = "SELECT sequence, type, subject, recorded_at, payload FROM events
                   WHERE sequence > ?1 ORDER BY sequence LIMIT ?2";
        self.all(sql, (after, limit), |row| {
            Ok(Event {
                sequence: row.get(0)?,
                kind: row.get(1)?,
                subject: row.get(2)?,
                recorded_at: row.time(3)?,
                payload: row.parsed(4)?,
            })
        })
    }

    /// When each node last had an event of this type, if that was after `since`.
    pub fn latest_events(&self, kind: &str, since: Time) -> Result<BTreeMap<NodeId, Time>> {
        let sql = "SELECT subject, max(recorded_at) FROM events
                   WHERE recorded_at BETWEEN ?2 AND ?3 AND type = ?1 GROUP BY subject";
        let values = (kind, since.millis(), self.now.millis());
        Ok(self.all(sql, values, |row| Ok((row.parsed(0)?, row.time(1)?)))?.into_iter().collect())
    }

    pub fn audit_actors(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT actor FROM audit", [], |row| row.get(0))
    }

    pub fn audit_actions(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT action FROM audit", [], |row| row.get(0))
    }

    /// An actor matches with or without its role, as `operator:bob` or `bob`.
    pub fn audit_page(&self, query: &AuditFilter) -> Result<Vec<AuditRecord>> {
        let mut filter = Filter::default();
        filter
            .text(
                "lower(?) IN (lower(actor), lower(substr(actor, instr(actor, ':') + 1)))",
                query.actor.as_ref(),
            )
            .text("action = ? COLLATE NOCASE", query.action.as_ref())
            .text("subject = ? COLLATE NOCASE", query.subject.as_ref())
            .number("sequence < ?", query.cursor);
        let sql = format!(
            "SELECT sequence, recorded_at, actor, action, subject, details FROM audit {}
             ORDER BY sequence DESC LIMIT {}",
            filter.clause(),
            query.limit.map_or(-1, i64::from)
        );
        self.all(&sql, filter.values(), |row| {
            Ok(AuditRecord {
                sequence: row.get(0)?,
                recorded_at: row.time(1)?,
                actor: row.get(2)?,
                action: row.get(3)?,
                subject: row.get(4)?,
                details: row.parsed(5)?,
            })
        })
    }
}
