//! In `flows.db`: how far each node's reports are stored, and the usage that they tell of.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use smm_api::{LinkUsage, Tally};
use smm_model::Time;
use smm_model::direct::Lane;
use uuid::Uuid;

use super::flows::{FlowDb, stored_count};
use super::row::Columns;
use super::values::{self, Row};
use crate::error::Result;

/// A node that takes, or took, direct connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reporter {
    pub address: Ipv4Addr,
    /// It has not said that it takes no more.
    pub is_due: bool,
    /// Every direct connection to it from before this is stored, or lies in a gap.
    pub whole_until: Time,
    /// The run of its recorder, and how many of that run's records are stored.
    pub run: Option<Uuid>,
    pub stored: u64,
    /// The hub's clock less the one of that run, in milliseconds.
    pub skew: i64,
}

/// What has gone directly under one record of a Link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DirectUsage {
    pub link: Uuid,
    pub usage: LinkUsage,
    /// The last that was counted.
    pub tally: Tally,
}

impl FlowDb<'_> {
    pub fn reporter(&self, address: Ipv4Addr) -> Result<Option<Reporter>> {
        self.0.one("SELECT * FROM reporters WHERE address = ?1", [address.to_string()], reporter)
    }

    pub fn reporter_or_new(&self, address: Ipv4Addr) -> Result<Reporter> {
        let whole_until = self.known_since()?.map_or(self.0.now, |(since, _)| since);
        let new = Reporter { address, is_due: false, whole_until, run: None, stored: 0, skew: 0 };
        Ok(self.reporter(address)?.unwrap_or(new))
    }

    pub fn due_reporters(&self) -> Result<Vec<Reporter>> {
        self.0.all("SELECT * FROM reporters WHERE is_due", [], reporter)
    }

    pub fn put_reporter(&self, it: &Reporter) -> Result<()> {
        let (address, run) = (it.address.to_string(), it.run.map(|run| run.to_string()));
        let row =
            (address, it.is_due, it.whole_until.millis(), run, stored_count(it.stored), it.skew);
        self.0.run("REPLACE INTO reporters VALUES (?, ?, ?, ?, ?, ?)", row)
    }

    pub fn direct_usage_of(&self, lane: Lane) -> Result<Option<DirectUsage>> {
        let sql = "SELECT link, connections, bytes, tally FROM direct_usage WHERE lane = ?1";
        self.0.one(sql, [serde_json::to_string(&lane)?], |row| {
            Ok(DirectUsage { link: row.parsed(0)?, usage: usage(row)?, tally: row.json(3)? })
        })
    }

    /// By the id of the Link's record.
    pub fn direct_usage(&self) -> Result<BTreeMap<Uuid, LinkUsage>> {
        let sql = "SELECT link, connections, bytes FROM direct_usage";
        Ok(self.0.all(sql, [], |row| Ok((row.parsed(0)?, usage(row)?)))?.into_iter().collect())
    }

    pub fn put_direct_usage(&self, DirectUsage { link, usage, tally }: &DirectUsage) -> Result<()> {
        let json = (serde_json::to_string(&tally.lane)?, serde_json::to_string(tally)?);
        let [connections, bytes] = [usage.connections, usage.bytes].map(stored_count);
        let row = (json.0, json.1, link.to_string(), connections, bytes);
        self.0.run("REPLACE INTO direct_usage VALUES (?, ?, ?, ?, ?)", row)
    }

    pub fn forget_direct_usage(&self, links: &[Uuid]) -> Result<()> {
        let sql = "DELETE FROM direct_usage WHERE link IN (SELECT value FROM json_each(?1))";
        self.0.run(sql, [serde_json::to_string(links)?])
    }
}

fn reporter(row: &Row<'_>) -> values::Result<Reporter> {
    Ok(Reporter {
        address: row.parsed(0)?,
        is_due: row.get(1)?,
        whole_until: row.time(2)?,
        run: row.optional(3)?,
        stored: row.get(4)?,
        skew: row.get(5)?,
    })
}

fn usage(row: &Row<'_>) -> values::Result<LinkUsage> {
    Ok(LinkUsage { connections: row.get(1)?, bytes: row.get(2)? })
}
