//! `flows.db`: the connections that Links passed. It is a file of its own, so that no disable waits for it.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use smm_api::{Gap, GapCause, PastNode, PastPermit};
use smm_model::flows::{Connection, FlowState};
use smm_model::{NodeId, Protocol, Time};
use uuid::Uuid;

use super::database::{Database, Db};
use super::row::Columns;
use super::schema;
use super::values::{self, Row, params};
use crate::clock::Clock;
use crate::error::Result;

const FILE: &str = "flows.db";
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/flows-1.sql"), include_str!("migrations/flows-2.sql")];
/// When recording began.
const BEGUN: &str = "begun";
/// What ended before this may have been deleted.
pub(super) const FLOOR: &str = "floor";
/// Every connection that began before this is stored, or lies in a gap.
const SWEPT: &str = "swept";
/// Gaps of one cause and source that lie closer than so many milliseconds become one.
const NEAR: i64 = 1000;
/// For those that a node reports, so that it can add only so many.
const NEAR_IN_REPORTS: i64 = 60_000;

pub struct Flows {
    pub(super) store: Database,
}

/// One transaction of `flows.db`.
pub struct FlowDb<'a>(pub(super) &'a Db<'a>);

#[derive(Clone, Debug)]
pub struct Parties {
    pub source: PastNode,
    pub target: PastNode,
    pub permits: Vec<PastPermit>,
}

#[derive(Clone, Copy, Debug)]
pub struct FlowRow {
    pub began_at: i64,
    pub id: i64,
    pub parties: i64,
    pub protocol: Protocol,
    pub port: u16,
    pub source_port: u16,
    pub state: FlowState,
    pub last_at: Time,
    pub bytes: [Option<u64>; 2],
    /// This and the rest are known only where the target is a reporter.
    pub target: Option<Ipv4Addr>,
    pub saw_start: bool,
    /// Of the hub's rows: a packet came after this.
    pub busy_after: Time,
    /// If the connection has several rows: the id of the reported one.
    pub whole: Option<i64>,
}

impl FlowRow {
    /// By its target, and not by the hub.
    pub fn is_reported(&self) -> bool {
        self.id >> 32 > 0
    }
}

impl Flows {
    /// It never fails. Every use of a file that would not open fails instead, until [`Self::open_again`] succeeds.
    pub fn open(folder: &Path, clock: Arc<dyn Clock>) -> Self {
        let open = |path: &Path| {
            let writer = schema::open_expendable(path, MIGRATIONS)?;
            writer.pragma_update(None, "journal_size_limit", 4 << 20)?;
            Ok(writer)
        };
        let store = Database::new(folder.join(FILE), clock, open);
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

    pub fn read<T>(&self, work: impl FnOnce(&FlowDb<'_>) -> Result<T>) -> Result<T> {
        self.store.read(|db| work(&FlowDb(db)))
    }

    pub fn write<T>(&self, work: impl FnOnce(&FlowDb<'_>) -> Result<T>) -> Result<T> {
        self.store.write(|db| work(&FlowDb(db)))
    }
}

impl FlowDb<'_> {
    /// The run of `smm-firewall` that was last heard from, and how many of its records are stored.
    pub fn progress(&self) -> Result<Option<(Uuid, u64)>> {
        self.0.one("SELECT run, stored FROM progress", [], |row| Ok((row.parsed(0)?, row.get(1)?)))
    }

    pub fn set_progress(&self, run: Uuid, stored: u64) -> Result<()> {
        self.0.run("REPLACE INTO progress VALUES (1, ?, ?)", (run.to_string(), stored))
    }

    pub fn begin(&self, at: Time) -> Result<()> {
        [BEGUN, SWEPT]
            .iter()
            .try_for_each(|name| self.0.set_counter(name, at.millis().cast_unsigned()))
    }

    /// The first moment that it can answer for, and why none before it. `None` until recording begins.
    pub fn known_since(&self) -> Result<Option<(Time, GapCause)>> {
        let begun = self.0.time_counter(BEGUN)?.map(|at| (at, GapCause::NotBegun));
        Ok(begun.max(self.0.time_counter(FLOOR)?.map(|at| (at, GapCause::Retention))))
    }

    pub fn swept_at(&self) -> Result<Option<Time>> {
        self.0.time_counter(SWEPT)
    }

    /// A connection that was open and has not been seen since has ended unnoticed.
    pub fn end_sweep(&self, began_at: Time) -> Result<()> {
        let sql = "UPDATE flows INDEXED BY flows_open SET state = ?2
                   WHERE state = 0 AND last_at NOT BETWEEN ?1 AND ?3 AND id >> 32 = 0";
        self.0.run(sql, (began_at.millis(), FlowState::Lost as u8, self.0.now.millis()))?;
        self.0.set_counter(SWEPT, began_at.millis().cast_unsigned())
    }

    /// Gives the id by which flows name them.
    pub fn put_parties(&self, Parties { source, target, permits }: &Parties) -> Result<i64> {
        let json = [
            serde_json::to_string(source)?,
            serde_json::to_string(target)?,
            serde_json::to_string(permits)?,
        ];
        let digest = digest(&SHA256, json.concat().as_bytes());
        let digest = &digest.as_ref()[..16];
        let id = |row: &Row<'_>| row.get(0);
        if let Some(known) = self.0.one("SELECT id FROM parties WHERE digest = ?1", [digest], id)? {
            return Ok(known);
        }
        let sql = "INSERT INTO parties VALUES (NULL, ?, ?, ?, ?) RETURNING id";
        Ok(self.0.one(sql, (digest, &json[0], &json[1], &json[2]), id)?.unwrap_or_default())
    }

    /// One that is known keeps its parties. One that has ended stays so, though later packets add to its bytes and its time.
    pub fn put_flow(&self, flow: &Connection, parties: i64) -> Result<()> {
        let sql = "INSERT INTO flows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL, NULL)
                   ON CONFLICT DO UPDATE SET
                       busy_after = iif(ends NOTNULL AND excluded.sent + excluded.received > sent + received, last_at, busy_after),
                       state = iif(state IN (1, 2), state, excluded.state),
                       last_at = iif(state = 2 OR (state = 1 AND excluded.sent + excluded.received <= sent + received),
                                     last_at, excluded.last_at),
                       sent = max(sent, excluded.sent), received = max(received, excluded.received)";
        let bytes = |way: usize| flow.bytes.map(|it| stored_count(it[way]));
        let row = params![
            flow.began_at,
            flow.id,
            parties,
            flow.protocol.number(),
            flow.server.1,
            flow.client.1,
            flow.state as u8,
            flow.last_at,
            bytes(0),
            bytes(1),
        ];
        self.0.run(sql, row)
    }

    pub fn add_gap(
        &self,
        cause: GapCause,
        source: Option<&NodeId>,
        since: Time,
        until: Time,
    ) -> Result<()> {
        self.put_gap(&Gap { source: source.cloned(), ..Gap::new(cause, since, until) })
    }

    pub fn put_gap(&self, gap: &Gap) -> Result<()> {
        let Gap { cause, since, until, .. } = *gap;
        let near = match cause {
            // It is always a source's oldest that go, so nothing of it is left between.
            GapCause::Size => Time::MAX.millis(),
            _ if gap.target.is_some() => NEAR_IN_REPORTS,
            _ => NEAR,
        };
        let cause = cause.to_string();
        let [source, target] =
            [&gap.source, &gap.target].map(|it| it.as_ref().map_or("", NodeId::as_str));
        let (since, until) = (since.min(until).millis(), until.max(since).millis());
        let sql =
            "DELETE FROM gaps WHERE cause = ?1 AND source = ?2 AND ends_at >= ?3 AND began_at <= ?4
                   AND target = ?5 RETURNING began_at, ends_at";
        let joined: Vec<(i64, i64)> =
            self.0.all(sql, (&cause, source, since - near, until + near, target), |row| {
                row.try_into()
            })?;
        let (since, until) =
            joined.iter().fold((since, until), |all, it| (all.0.min(it.0), all.1.max(it.1)));
        self.0.run("INSERT INTO gaps VALUES (?, ?, ?, ?, ?)", (cause, source, since, until, target))
    }

    /// Those that touch this time, the earliest first.
    pub fn gaps(&self, since: Time, until: Time) -> Result<Vec<Gap>> {
        let sql =
            "SELECT cause, began_at, ends_at, nullif(source, ''), nullif(target, '') FROM gaps
                   WHERE ends_at >= ?1 AND began_at <= ?2 ORDER BY began_at";
        self.0.all(sql, (since.millis(), until.millis()), |row| {
            let (cause, since, until) = (row.parsed(0)?, row.time(1)?, row.time(2)?);
            Ok(match row.optional(4)? {
                None => Gap { source: row.optional(3)?, ..Gap::new(cause, since, until) },
                target => Gap::in_reports(cause, target, since, until),
            })
        })
    }

    pub fn parties(&self, id: i64) -> Result<Option<Parties>> {
        self.0.one("SELECT source, target, permits FROM parties WHERE id = ?1", [id], |row| {
            Ok(Parties { source: row.json(0)?, target: row.json(1)?, permits: row.json(2)? })
        })
    }

    /// The ids of those whose source and target pass.
    pub fn parties_where(
        &self,
        passes: impl Fn(&PastNode, &PastNode) -> bool,
    ) -> Result<BTreeSet<i64>> {
        let mut ids = BTreeSet::new();
        self.0.scan("SELECT id, source, target FROM parties", [], |row| {
            ids.extend(passes(&row.json(1)?, &row.json(2)?).then_some(row.get::<i64>(0)?));
            Ok(true)
        })?;
        Ok(ids)
    }

    /// Those of these parties that were open in this time, the latest to begin first, from below a
    /// start and an id. It goes on for as long as `each` says true. A part of a connection comes
    /// whenever it ended, as another part may have lasted longer.
    pub fn scan_flows(
        &self,
        (since, until): (Time, Time),
        parties: &BTreeSet<i64>,
        below: (i64, i64),
        mut each: impl FnMut(FlowRow) -> Result<bool>,
    ) -> Result<()> {
        let sql =
            "SELECT * FROM flows WHERE (began_at, id) < (?1, ?2) AND (last_at >= ?3 OR state = 0 OR whole NOTNULL)
                       AND +parties IN (SELECT value FROM json_each(?4))
                   ORDER BY began_at DESC, id DESC";
        let below = below.min((until.millis(), i64::MAX));
        let values = (below.0, below.1, since.millis(), serde_json::to_string(parties)?);
        self.0.scan(sql, values, |row| each(flow(row)?))
    }
}

/// SQLite's numbers have a sign.
pub(super) fn stored_count(count: u64) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

pub(super) fn flow(row: &Row<'_>) -> values::Result<FlowRow> {
    let number: u8 = row.get(3)?;
    let protocol = [Protocol::Tcp, Protocol::Udp].into_iter().find(|it| it.number() == number);
    Ok(FlowRow {
        began_at: row.get(0)?,
        id: row.get(1)?,
        parties: row.get(2)?,
        protocol: protocol.unwrap_or(Protocol::Ping),
        port: row.get(4)?,
        source_port: row.get(5)?,
        state: FlowState::from_repr(row.get(6)?).unwrap_or(FlowState::Lost),
        last_at: row.time(7)?,
        bytes: [row.get(8)?, row.get(9)?],
        target: row.read(10, |ends| {
            Ok(ends.as_blob_or_null()?.and_then(<[u8]>::first_chunk::<4>).map(|it| (*it).into()))
        })?,
        saw_start: row.get::<Option<bool>>(11)? == Some(true),
        busy_after: row.optional_time(12)?.unwrap_or(row.time(0)?),
        whole: row.get(13)?,
    })
}
