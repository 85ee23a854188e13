//! Events (what happened) and the audit (who did it), written in the transaction of the change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use serde_json::{Value, json};
use smm_api::{AuditFilter, AuditRecord, Event};
use smm_model::access::Pattern;
use smm_model::{NodeId, Time};

use super::database::Db;
use super::row::{ALL, Columns, Filter};
use crate::error::Result;

/// No event up to this sequence number is kept.
pub(super) const EVENT_FLOOR: &str = "event-floor";

/// Takes what `names_of` gives.
const ABOUT: &str =
    "EXISTS (SELECT 1 FROM json_each(?) WHERE coalesce(recorded_at <= CAST(value AS BIGINT), true) AND (
    lower(subject) IN (key, '--node ' || key)
    OR (instr(details, key) > 0 AND key IN (details ->> 'sourceNodeId', details ->> 'targetNodeId'))))";

/// Who makes a change, why, and from where.
#[derive(Clone, Debug)]
pub struct Author {
    pub actor: String,
    pub reason: String,
    pub origin: Option<IpAddr>,
}

impl Author {
    pub fn named(actor: &str) -> Self {
        Self { actor: actor.into(), reason: String::new(), origin: None }
    }
}

/// The fields that name a Link in an event or an audit record.
pub fn describe(key: impl Into<Pattern>) -> Value {
    let Pattern { source, target, service } = key.into();
    json!({"sourceNodeId": source, "targetNodeId": target, "protocol": service.protocol(), "port": service.port()})
}

impl Db<'_> {
    pub fn emit(&self, kind: &str, subject: impl Display, payload: &Value) -> Result<()> {
        let ends =
            ["sourceNodeId", "targetNodeId"].into_iter().filter_map(|end| payload[end].as_str());
        self.mentioned.borrow_mut().extend(ends.map(String::from).chain([subject.to_string()]));
        let sql =
            "INSERT INTO events (type, subject, recorded_at, payload) VALUES (?1, ?2, ?3, ?4)";
        self.run(sql, (kind, subject.to_string(), self.now.millis(), payload.to_string()))
    }

    /// Has these nodes' views looked at again, though no event names them.
    pub fn mention(&self, nodes: [&NodeId; 2]) {
        self.mentioned.borrow_mut().extend(nodes.map(NodeId::to_string));
    }

    /// News of a resource is news for the node that serves it.
    pub(super) fn take_mentioned(&self) -> Result<BTreeSet<String>> {
        let mut names = self.mentioned.take();
        if !names.is_empty() {
            let served: Vec<(String, String)> =
                self.all("SELECT id, via FROM nodes WHERE via IS NOT NULL", [], |row| {
                    row.try_into()
                })?;
            names.extend(Vec::from_iter(
                served.into_iter().filter(|(id, _)| names.contains(id)).map(|(_, via)| via),
            ));
        }
        Ok(names)
    }

    pub fn audit(
        &self,
        by: &Author,
        action: &str,
        subject: impl Display,
        mut details: Value,
    ) -> Result<()> {
        if !by.reason.is_empty() {
            details["reason"] = by.reason.as_str().into();
        }
        let (now, origin) = (self.now.millis(), by.origin.map(|origin| origin.to_string()));
        let row = (now, &by.actor, action, subject.to_string(), details.to_string(), origin);
        self.run("INSERT INTO audit (recorded_at, actor, action, subject, details, origin) VALUES (?, ?, ?, ?, ?, ?)", row)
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

    /// When the firewall's table was last found gone or damaged, if that was after `since`.
    pub fn last_repair(&self, since: Time) -> Result<Option<Time>> {
        let sql = "SELECT max(recorded_at) FROM events
                   WHERE recorded_at > ?1 AND type IN ('link.reapplied', 'mesh.firewall-available')";
        Ok(self.one(sql, [since.millis()], |row| row.optional_time(0))?.flatten())
    }

    pub fn has_audit_record(&self, action: &str, subject: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM audit WHERE subject = ?2 AND action = ?1 LIMIT 1";
        Ok(self.one(sql, (action, subject), |_| Ok(()))?.is_some())
    }

    pub fn audit_actors(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT actor FROM audit", [], |row| row.get(0))
    }

    pub fn audit_actions(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT action FROM audit", [], |row| row.get(0))
    }

    /// Of all the pages together.
    pub fn count_audit(&self, query: &AuditFilter) -> Result<u64> {
        let filter = self.audit_filter(&AuditFilter { cursor: None, ..query.clone() })?;
        let sql = format!("SELECT count(*) FROM audit {}", filter.clause());
        Ok(self.one(&sql, filter.values(), |row| row.get(0))?.unwrap_or(0))
    }

    /// An actor matches with or without its role, as `operator:bob` or `bob`.
    fn audit_filter(&self, query: &AuditFilter) -> Result<Filter> {
        let names =
            query.subject.as_ref().map(|it| self.names_of(&it.to_lowercase())).transpose()?;
        let mut filter = Filter::default();
        filter
            .text(
                "? IN (lower(actor), lower(substr(actor, instr(actor, ':') + 1)))",
                query.actor.as_deref().map(str::to_ascii_lowercase),
            )
            .text(
                "instr('.' || action || '.', '.' || ? || '.') > 0",
                query.action.as_deref().map(str::to_ascii_lowercase),
            )
            .text(ABOUT, names)
            .number("recorded_at >= ?", query.since.map(Time::millis))
            .number("recorded_at <= ?", query.until.map(Time::millis))
            .number("sequence < ?", query.cursor);
        Ok(filter)
    }

    pub fn audit_page(&self, query: &AuditFilter) -> Result<Vec<AuditRecord>> {
        let filter = self.audit_filter(query)?;
        let sql = format!(
            "SELECT * FROM audit {}
             ORDER BY sequence DESC LIMIT {}",
            filter.clause(),
            query.limit.map_or(ALL, i64::from)
        );
        self.all(&sql, filter.values(), |row| {
            Ok(AuditRecord {
                sequence: row.get(0)?,
                recorded_at: row.time(1)?,
                actor: row.get(2)?,
                action: row.get(3)?,
                subject: row.get(4)?,
                details: row.parsed(5)?,
                from: row.optional(6)?,
            })
        })
    }
}
