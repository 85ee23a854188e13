//! The rows of `flows.db` that targets report, and their ties to the hub's rows of the same connections.

use std::net::Ipv4Addr;

use smm_model::Time;
use smm_model::flows::{Connection, FlowState};

use super::flows::{FlowDb, FlowRow, flow, stored_count};
use super::values::params;
use crate::error::Result;

/// Counts the reported rows. Such a row's id has this above conntrack's id.
const SERIAL: &str = "reported";
/// Of the connections between the same ports, only so many of the latest are looked at.
const LATEST: usize = 16;

impl FlowDb<'_> {
    /// The latest rows between the same two ports, the earliest first.
    pub fn rows_like(&self, like: &Connection, are_reported: bool) -> Result<Vec<FlowRow>> {
        let sql = format!(
            "SELECT * FROM flows INDEXED BY flows_ends WHERE ends = ?1 AND (id >> 32 > 0) = ?2
             ORDER BY began_at DESC LIMIT {LATEST}"
        );
        let mut rows = self.0.all(&sql, (ends(like), are_reported), flow)?;
        rows.reverse();
        Ok(rows)
    }

    /// All the rows of one connection, the earliest first.
    pub fn parts_of(&self, whole: i64) -> Result<Vec<FlowRow>> {
        let sql =
            "SELECT * FROM flows INDEXED BY flows_whole WHERE whole = ?1 ORDER BY began_at, id";
        self.0.all(sql, [whole], flow)
    }

    pub fn set_whole(&self, row: &FlowRow, whole: Option<i64>) -> Result<()> {
        let sql = "UPDATE flows SET whole = ?3 WHERE began_at = ?1 AND id = ?2";
        self.0.run(sql, (row.began_at, row.id, whole))
    }

    /// Lets [`Self::rows_like`] find a row that the hub has stored.
    pub fn note_ends(&self, seen: &Connection) -> Result<()> {
        let sql = "UPDATE flows SET ends = ?3, saw_start = ?4 WHERE began_at = ?1 AND id = ?2 AND ends IS NULL";
        self.0.run(sql, (seen.began_at, seen.id, ends(seen), !seen.is_picked_up))
    }

    pub fn add_reported(&self, seen: &Connection, saw_start: bool, parties: i64) -> Result<()> {
        let serial = self.0.counter(SERIAL)? % u64::from(i32::MAX.cast_unsigned()) + 1;
        self.0.set_counter(SERIAL, serial)?;
        let bytes = |way: usize| seen.bytes.map(|it| stored_count(it[way]));
        let row = params![
            seen.began_at,
            serial << 32 | u64::from(seen.id),
            parties,
            seen.protocol.number(),
            seen.server.1,
            seen.client.1,
            seen.state as u8,
            seen.last_at,
            bytes(0),
            bytes(1),
            ends(seen),
            saw_start,
        ];
        let sql = "INSERT INTO flows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)";
        self.0.run(sql, row)
    }

    pub fn update_reported(&self, row: &FlowRow) -> Result<()> {
        let sql = "UPDATE flows SET state = ?3, last_at = ?4, sent = ?5, received = ?6
                   WHERE began_at = ?1 AND id = ?2 AND id >> 32 > 0";
        let [sent, received] = row.bytes.map(|it| it.map(stored_count));
        let values = (row.began_at, row.id, row.state as u8, row.last_at.millis(), sent, received);
        self.0.run(sql, values)
    }

    /// The connections to this node that were open, and have not been seen since, have ended unnoticed.
    pub fn lose_reported(&self, target: Ipv4Addr, unseen_since: Time) -> Result<()> {
        let sql = "UPDATE flows INDEXED BY flows_open_reported SET state = ?4
                   WHERE state = 0 AND id >> 32 > 0 AND ends BETWEEN ?1 AND ?2 AND last_at < ?3";
        let last = [&target.octets()[..], &[u8::MAX; 9]].concat();
        let values = (target.octets(), last, unseen_since.millis(), FlowState::Lost as u8);
        self.0.run(sql, values)
    }
}

fn ends(Connection { client, server, protocol, .. }: &Connection) -> Vec<u8> {
    let ports = [server.1, client.1].map(u16::to_be_bytes);
    [&server.0.octets()[..], &client.0.octets(), &[protocol.number()], ports.as_flattened()]
        .concat()
}
