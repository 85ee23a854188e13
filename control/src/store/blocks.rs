//! Blocks: disables, quarantines, drains and suspended grants. Root's are in the mesh folder.

use std::collections::BTreeMap;

use rusqlite::types::Value;
use rusqlite::{Params, Row, params_from_iter};
use smm_model::access::{Block, BlockKind, Paths, Pattern};
use smm_model::{NodeId, Port, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::{Columns, KEY, SELECTING, fields, port_number};
use crate::error::Result;

/// Two blocks that agree in these are one. A grant or the file needs no second block on a Link.
const SAME: &str =
    "(source, target, protocol, port, stops, grant_id, order_id, file) IS (?2, ?3, ?4, ?5, ?9, ?10, ?11, ?17)
                    AND (stops <> 'all' OR kind = ?1)";

impl Db<'_> {
    /// Those that name a node at either end, or all. Oldest first.
    pub fn blocks(&self, node: Option<&NodeId>) -> Result<Vec<Block>> {
        self.blocks_where("?1 IS NULL OR ?1 IN (source, target)", [node.map(NodeId::as_str)])
    }

    /// Those that have a tag or `*` at either end, as every quarantine has.
    pub fn wide_blocks(&self) -> Result<Vec<Block>> {
        self.blocks_where(SELECTING, [])
    }

    /// Those with just these ends and this service.
    pub fn blocks_on(&self, pattern: impl Into<Pattern>) -> Result<Vec<Block>> {
        self.blocks_where(KEY, fields(pattern))
    }

    pub fn blocks_of_grant(&self, id: Uuid) -> Result<Vec<Block>> {
        self.blocks_where("grant_id = ?1", [id.to_string()])
    }

    pub fn never_rules(&self, file: &NodeId) -> Result<Vec<Block>> {
        self.blocks_where("file = ?1", [file.as_str()])
    }

    pub fn block_counts(&self) -> Result<BTreeMap<BlockKind, usize>> {
        let sql = "SELECT kind, count(*) FROM blocks GROUP BY kind";
        Ok(self.all(sql, [], |row| Ok((row.parsed(0)?, row.get(1)?)))?.into_iter().collect())
    }

    /// False if the same block stands already.
    pub fn add_block(&self, block: &Block) -> Result<bool> {
        self.insert_block(block, false)
    }

    /// As [`Self::add_block`], for one that undoing its disable lifts.
    pub fn add_undoable_block(&self, block: &Block) -> Result<bool> {
        self.insert_block(block, true)
    }

    /// Has the same block, if it stands, stop all that this one does.
    pub fn raise_block(&self, block: &Block) -> Result<bool> {
        self.change_block(
            &format!("UPDATE blocks SET serial = ?16 WHERE {SAME} AND serial < ?16"),
            block,
        )
    }

    fn insert_block(&self, block: &Block, is_undoable: bool) -> Result<bool> {
        let sql = format!(
            "INSERT INTO blocks SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, {is_undoable}, ?16, ?17
             WHERE NOT EXISTS (SELECT 1 FROM blocks WHERE {SAME})"
        );
        self.change_block(&sql, block)
    }

    /// False if it did not stand.
    pub fn lift_block(&self, block: &Block) -> Result<bool> {
        self.change_block(&format!("DELETE FROM blocks WHERE {SAME}"), block)
    }

    fn change_block(&self, sql: &str, block: &Block) -> Result<bool> {
        let (paths, port) = (&block.paths, |port: Option<Port>| port.map(Port::get).into());
        let values: [Value; 17] = [
            block.kind.to_string().into(),
            paths.source.to_string().into(),
            paths.target.to_string().into(),
            paths.protocol.map(|protocol| protocol.to_string()).into(),
            (paths.protocol.is_some() || !paths.port.is_none())
                .then(|| port_number(paths.port))
                .into(),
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
            block.serial.cast_signed().into(),
            block.file.as_ref().map(NodeId::to_string).into(),
        ];
        let has_changed = self.run(sql, params_from_iter(&values))? > 0;
        if has_changed {
            self.redecide_paths(paths)?;
        }
        Ok(has_changed)
    }

    pub(super) fn blocks_where(&self, condition: &str, values: impl Params) -> Result<Vec<Block>> {
        self.all(&format!("SELECT * FROM blocks WHERE {condition} ORDER BY +rowid"), values, block)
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
            port: row.ports(4)?,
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
        serial: row.get(16)?,
        file: row.optional(17)?,
    })
}
