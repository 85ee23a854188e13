//! Blocks: disables, quarantines, drains and suspended grants. Root's are in the mesh folder.

use std::collections::BTreeMap;

use rusqlite::types::Value;
use rusqlite::{Params, Row, params_from_iter};
use smm_model::access::{Block, BlockKind, Paths};
use smm_model::{LinkKey, NodeId, Port, Time};

use super::database::Db;
use super::row::{Columns, KEY, fields};
use crate::error::Result;

/// Two blocks that agree in these are one. A grant or the file needs no second block on a Link.
const SAME: &str =
    "(source, target, protocol, port, stops, grant_id, order_id) IS (?2, ?3, ?4, ?5, ?9, ?10, ?11)
                    AND (stops <> 'all' OR kind = ?1)";

impl Db<'_> {
    /// Those that name a node at either end, or all. Oldest first.
    pub fn blocks(&self, node: Option<&NodeId>) -> Result<Vec<Block>> {
        self.blocks_where("?1 IS NULL OR ?1 IN (source, target)", [node.map(NodeId::as_str)])
    }

    /// Those that name more than one Link.
    pub fn wide_blocks(&self) -> Result<Vec<Block>> {
        self.blocks_where("source = '*'", [])
    }

    /// Those that name this Link and no other.
    pub fn blocks_on(&self, key: &LinkKey) -> Result<Vec<Block>> {
        self.blocks_where(KEY, fields(key))
    }

    pub fn block_counts(&self) -> Result<BTreeMap<BlockKind, usize>> {
        let sql = "SELECT kind, count(*) FROM blocks GROUP BY kind";
        Ok(self.all(sql, [], |row| Ok((row.parsed(0)?, row.get(1)?)))?.into_iter().collect())
    }

    /// False if the same block stands already.
    pub fn add_block(&self, block: &Block) -> Result<bool> {
        let sql = format!(
            "INSERT INTO blocks SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, 0
             WHERE NOT EXISTS (SELECT 1 FROM blocks WHERE {SAME})"
        );
        self.change_block(&sql, block, 15)
    }

    /// False if it did not stand.
    pub fn lift_block(&self, block: &Block) -> Result<bool> {
        self.change_block(&format!("DELETE FROM blocks WHERE {SAME}"), block, 11)
    }

    fn change_block(&self, sql: &str, block: &Block, columns: usize) -> Result<bool> {
        let (paths, port) = (&block.paths, |port: Option<Port>| port.map(Port::get).into());
        let values: [Value; 15] = [
            block.kind.to_string().into(),
            paths.source.to_string().into(),
            paths.target.to_string().into(),
            paths.protocol.map(|protocol| protocol.to_string()).into(),
            port(paths.port),
            paths.both_ways.into(),
            serde_json::to_string(&paths.except_from)?.into(),
            port(paths.except_port),
            block.stops.to_string().into(),
            block.grant.map(|id| id.to_string()).into(),
            block.order.map(u64::cast_signed).into(),
            block.drains_until.map(Time::millis).into(),
            block.owner.clone().into(),
            block.reason.clone().into(),
            block.created_at.millis().into(),
        ];
        let has_changed = self.run(sql, params_from_iter(&values[..columns]))? > 0;
        match paths.link() {
            _ if !has_changed => {}
            Some(key) => self.redecide([key])?,
            None => self.redecide(self.open_keys(paths.target.node())?)?,
        }
        Ok(has_changed)
    }

    pub(super) fn blocks_where(&self, condition: &str, values: impl Params) -> Result<Vec<Block>> {
        self.all(&format!("SELECT * FROM blocks WHERE {condition} ORDER BY rowid"), values, block)
    }
}

fn block(row: &Row<'_>) -> rusqlite::Result<Block> {
    let port = |column| row.get::<_, Option<i64>>(column)?.map(|_| row.port(column)).transpose();
    Ok(Block {
        kind: row.parsed(0)?,
        paths: Paths {
            source: row.parsed(1)?,
            target: row.parsed(2)?,
            protocol: row.optional(3)?,
            port: port(4)?,
            both_ways: row.get(5)?,
            except_from: row.json(6)?,
            except_port: port(7)?,
        },
        stops: row.parsed(8)?,
        grant: row.optional(9)?,
        order: row.get(10)?,
        drains_until: row.optional_time(11)?,
        owner: row.get(12)?,
        reason: row.get(13)?,
        created_at: row.time(14)?,
    })
}
