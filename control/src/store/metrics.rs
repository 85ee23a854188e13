//! `metrics.db`: what agents report. It is a file of its own, so that no disable waits for it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use smm_api::{Heartbeat, MAX_CLOCK_SKEW, MetricPoint, Sample};
use smm_model::{NodeId, Time};

use super::database::Database;
use super::row::Columns;
use super::schema;
use super::values::params;
use crate::clock::Clock;
use crate::error::Result;

const FILE: &str = "metrics.db";
const MIGRATIONS: &[&str] = &[include_str!("migrations/metrics-1.sql")];
/// A node keeps no more points than it would have at this pace, however often it reports.
const FASTEST_PACE: Duration = Duration::from_secs(25);

/// Older points are merged into one for each [`COARSE_STEP`].
const KEPT_WHOLE: Duration = Duration::from_hours(6);
const COARSE_STEP: Duration = Duration::from_mins(10);
const LEAST_VACUUMED_PAGES: i64 = 2500;

/// The last point of each step stays, with the highest of each gauge, so that no peak is lost.
const MERGE: &str = "
    UPDATE points SET (cpu, load1, memory, swap, disk, inodes, handshake_age, failed_units)
        = (top_cpu, top_load, top_memory, top_swap, top_disk, top_inodes, top_age, top_failed)
    FROM (SELECT max(taken_at) AS last, max(cpu) AS top_cpu, max(load1) AS top_load, max(memory) AS top_memory,
              max(swap) AS top_swap, max(disk) AS top_disk, max(inodes) AS top_inodes,
              max(handshake_age) AS top_age, max(failed_units) AS top_failed
          FROM points WHERE reporter = ?1 AND taken_at < ?2 GROUP BY taken_at / ?3 HAVING count(*) > 1)
    WHERE reporter = ?1 AND taken_at = last";
const THIN: &str = "
    DELETE FROM points WHERE reporter = ?1 AND taken_at < ?2 AND taken_at NOT IN (
        SELECT max(taken_at) FROM points WHERE reporter = ?1 AND taken_at < ?2 GROUP BY taken_at / ?3)";

pub struct Metrics {
    store: Database,
}

/// A node's last heartbeat.
#[derive(Clone, Debug)]
pub struct Report {
    pub seen_at: Time,
    pub agent_version: String,
    pub skew_seconds: i64,
    pub sample: Option<Sample>,
}

impl Metrics {
    /// It never fails, because without control no Link can be disabled. Every use of a file that
    /// would not open fails instead, until [`Self::open_again`] succeeds.
    pub fn open(folder: &Path, clock: Arc<dyn Clock>) -> Self {
        let store = Database::new(folder.join(FILE), clock, |path| {
            schema::open_expendable(path, MIGRATIONS)
        });
        let _ = store.open();
        Self { store }
    }

    pub fn open_again(&self) -> anyhow::Result<()> {
        self.store.open()
    }

    /// See [`Database::settle`].
    pub fn settle(&self) -> Result<()> {
        self.store.settle()
    }

    pub fn record(&self, node: &NodeId, heartbeat: &Heartbeat) -> Result<()> {
        self.store.write(|db| {
            let skew = (heartbeat.sent_at.millis() - db.now.millis()) / 1000;
            let sample = heartbeat.samples.last().map(serde_json::to_string).transpose()?;
            let sql = "INSERT INTO reporters (node, seen_at, agent_version, skew_seconds, sample) VALUES (?1, ?2, ?3, ?4, ?5)
                       ON CONFLICT (node) DO UPDATE SET seen_at = ?2, agent_version = ?3, skew_seconds = ?4,
                           sample = coalesce(?5, sample) RETURNING id";
            let row = (node.as_str(), db.now.millis(), &heartbeat.agent_version, skew, sample);
            let reporter: Option<i64> = db.one(sql, row, |row| row.get(0))?;
            let correction = if skew.unsigned_abs() > MAX_CLOCK_SKEW.as_secs() { skew } else { 0 };
            let cents = |value: Option<f32>| value.map(|value| (value * 100.0).round() as i32);
            let count = |value: Option<u64>| value.map(|value| i64::try_from(value).unwrap_or(i64::MAX));
            for p in heartbeat.samples.iter().map(Sample::point) {
                let row = params![
                    reporter, p.taken_at.millis(), correction, cents(p.cpu_percent), cents(p.load1),
                    cents(p.memory_percent), cents(p.swap_percent), cents(p.disk_percent), cents(p.inode_percent),
                    count(p.received_bytes), count(p.sent_bytes), count(p.uptime_seconds),
                    count(p.handshake_age_seconds), count(p.failed_units),
                ];
                db.run("INSERT OR IGNORE INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
            }
            Ok(())
        })
    }

    /// Of one node, or of all.
    pub fn reports(&self, node: Option<&NodeId>) -> Result<BTreeMap<NodeId, Report>> {
        self.reports_as(node, |report| report)
    }

    /// Holds only what `keep` makes of each, since whole samples are large.
    pub fn reports_as<T>(
        &self,
        node: Option<&NodeId>,
        keep: impl Fn(Report) -> T,
    ) -> Result<BTreeMap<NodeId, T>> {
        let sql = "SELECT node, seen_at, agent_version, skew_seconds, sample FROM reporters WHERE ?1 IS NULL OR node = ?1";
        let rows = self.store.read(|db| {
            db.all(sql, [node.map(NodeId::as_str)], |row| {
                let sample =
                    row.get::<Option<String>>(4)?.and_then(|text| serde_json::from_str(&text).ok());
                let report = Report {
                    seen_at: row.time(1)?,
                    agent_version: row.get(2)?,
                    skew_seconds: row.get(3)?,
                    sample,
                };
                Ok((row.parsed(0)?, keep(report)))
            })
        })?;
        Ok(rows.into_iter().collect())
    }

    pub fn last_seen(&self) -> Result<BTreeMap<NodeId, Time>> {
        let rows = self.store.read(|db| {
            db.all("SELECT node, seen_at FROM reporters", [], |row| {
                Ok((row.parsed(0)?, row.time(1)?))
            })
        })?;
        Ok(rows.into_iter().collect())
    }

    /// Newest first, each with the cursor that follows it.
    pub fn history(
        &self,
        node: &NodeId,
        before: Option<u64>,
        limit: u32,
    ) -> Result<Vec<(u64, MetricPoint)>> {
        let sql = "SELECT taken_at, taken_at - 1000 * skew_seconds, cpu, load1, memory, swap, disk, inodes,
                       received, sent, uptime, handshake_age, failed_units
                   FROM points WHERE reporter = (SELECT id FROM reporters WHERE node = ?1) AND taken_at < ?2
                   ORDER BY taken_at DESC LIMIT ?3";
        let before = before.and_then(|before| i64::try_from(before).ok()).unwrap_or(i64::MAX);
        self.store.read(|db| {
            db.all(sql, (node.as_str(), before, limit), |row| {
                let cents = |column| {
                    row.get(column)
                        .map(|value: Option<i32>| value.map(|value| value as f32 / 100.0))
                };
                let point = MetricPoint {
                    taken_at: row.time(1)?,
                    cpu_percent: cents(2)?,
                    load1: cents(3)?,
                    memory_percent: cents(4)?,
                    swap_percent: cents(5)?,
                    disk_percent: cents(6)?,
                    inode_percent: cents(7)?,
                    received_bytes: row.get(8)?,
                    sent_bytes: row.get(9)?,
                    uptime_seconds: row.get(10)?,
                    handshake_age_seconds: row.get(11)?,
                    failed_units: row.get(12)?,
                };
                Ok((row.get(0)?, point))
            })
        })
    }

    /// What was heard under the new name meanwhile gives way to the longer history.
    pub fn rename(&self, from: &NodeId, to: &NodeId) -> Result<()> {
        if self.last_seen()?.contains_key(from) {
            self.forget(to)?;
        }
        let sql = "UPDATE OR IGNORE reporters SET node = ?2 WHERE node = ?1";
        self.store.write(|db| db.run(sql, (from.as_str(), to.as_str())))
    }

    pub fn forget(&self, node: &NodeId) -> Result<()> {
        self.store.write(|db| {
            db.run(
                "DELETE FROM points WHERE reporter = (SELECT id FROM reporters WHERE node = ?1)",
                [node.as_str()],
            )?;
            db.run("DELETE FROM reporters WHERE node = ?1", [node.as_str()])
        })
    }

    /// Deletes the points that are too old, and merges the older ones of the rest.
    pub fn enforce(&self, kept: Duration) -> Result<()> {
        self.prune(kept)?;
        let sql = "SELECT freelist_count > max(page_count / 2, ?1) FROM pragma_freelist_count, pragma_page_count";
        match self.store.read(|db| db.one(sql, [LEAST_VACUUMED_PAGES], |row| row.get(0)))? {
            Some(true) => self.store.vacuum(),
            _ => Ok(()),
        }
    }

    /// A transaction for each node, so that heartbeats go on meanwhile.
    fn prune(&self, kept: Duration) -> Result<()> {
        let reporters = self.store.read(|db| {
            db.all("SELECT id, skew_seconds FROM reporters", [], |row| row.try_into())
        })?;
        let most = kept.as_secs() / FASTEST_PACE.as_secs();
        let surplus = "SELECT taken_at FROM points WHERE reporter = ?1 ORDER BY taken_at DESC LIMIT 1 OFFSET ?2";
        reporters.into_iter().try_for_each(|(reporter, skew): (i64, i64)| {
            let surplus: Option<i64> =
                self.store.read(|db| db.one(surplus, (reporter, most), |row| row.get(0)))?;
            self.store.write(|db| {
                let last = surplus.unwrap_or(0).max((db.now - kept).millis() + skew.min(0) * 1000);
                let sql = "DELETE FROM points WHERE reporter = ?1 AND taken_at <= ?2";
                db.run(sql, (reporter, last))?;
                // These are from a clock that has since been put right, and would hide all newer ones.
                let future = (db.now + 2 * MAX_CLOCK_SKEW).millis() + skew.max(0) * 1000;
                let sql = "DELETE FROM points WHERE reporter = ?1 AND taken_at > ?2";
                db.run(sql, (reporter, future))?;
                let step = COARSE_STEP.as_millis() as i64;
                let old = ((db.now - KEPT_WHOLE).millis() + skew.min(0) * 1000) / step * step;
                [MERGE, THIN].into_iter().try_for_each(|sql| db.run(sql, (reporter, old, step)))
            })
        })
    }
}
