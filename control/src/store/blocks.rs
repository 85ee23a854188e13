//! Blocks: disables, quarantines, drains and suspended grants. Root's are in the mesh folder.

use std::collections::BTreeMap;

use smm_model::access::{Block, BlockKind, Paths, Pattern};
use smm_model::{NodeId, Port, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::{Columns, KEY, SELECTING, fields, port_number};
use super::values::{self, Param, Params, Row, params};
use crate::error::Result;

const COLUMNS: &str =
    "kind, source, target, protocol, port, both_ways, except_from, except_port, stops, grant_id,
    order_id, drains_until, owner, reason, created_at, undoable, serial, file";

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
        self.change_block(&insertion(block, false), block)
    }

    /// As [`Self::add_block`], for one that undoing its disable lifts.
    pub fn add_undoable_block(&self, block: &Block) -> Result<bool> {
        self.change_block(&insertion(block, true), block)
    }

    /// Has the same block, if it stands, stop all that this one does.
    pub fn raise_block(&self, block: &Block) -> Result<bool> {
        self.change_block(&raising(block), block)
    }

    /// Adds it as undoable, or raises it, for a caller that knows whether it stands and need not wait.
    pub fn put_disable_block(&self, block: &Block, is_new: bool) -> Result<()> {
        let sql = if is_new { insertion(block, true) } else { raising(block) };
        with_values(block, |values| self.run(&sql, values))?;
        self.redecide_paths(&block.paths)
    }

    /// False if it did not stand.
    pub fn lift_block(&self, block: &Block) -> Result<bool> {
        self.change_block(&format!("DELETE FROM blocks WHERE {}", same(block)), block)
    }

    fn change_block(&self, sql: &str, block: &Block) -> Result<bool> {
        let has_changed = with_values(block, |values| self.count_changed(sql, values))? > 0;
        if has_changed {
            self.redecide_paths(&block.paths)?;
        }
        Ok(has_changed)
    }

    pub(super) fn blocks_where(&self, condition: &str, values: impl Params) -> Result<Vec<Block>> {
        self.all(&blocks_where(condition), values, block)
    }

    /// For each set of values.
    pub(super) fn blocks_of_each(
        &self,
        condition: &str,
        each: impl IntoIterator<Item: Params>,
    ) -> Result<Vec<Vec<Block>>> {
        self.all_of_each(&blocks_where(condition), each, block)
    }
}

fn blocks_where(condition: &str) -> String {
    format!("SELECT {COLUMNS} FROM blocks WHERE {condition} ORDER BY +rowid")
}

fn insertion(block: &Block, is_undoable: bool) -> String {
    format!(
        "INSERT INTO blocks ({COLUMNS})
         SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, {is_undoable}, ?16, ?17
         WHERE NOT EXISTS (SELECT 1 FROM blocks WHERE {})", same(block))
}

fn raising(block: &Block) -> String {
    format!("UPDATE blocks SET serial = ?16 WHERE {} AND serial < ?16", same(block))
}

/// Two blocks that agree in these are one. A grant or the file needs no second block on a Link.
fn same(block: &Block) -> String {
    // PostgreSQL uses an index only for `=`.
    let is = if block.paths.protocol.is_some() { "=" } else { "IS NOT DISTINCT FROM" };
    format!(
        "source = ?2 AND target = ?3 AND protocol {is} ?4 AND port {is} ?5 AND stops = ?9
         AND (grant_id, order_id, file) IS NOT DISTINCT FROM (?10, ?11, ?17) AND (stops <> 'all' OR kind = ?1)"
    )
}

fn with_values<T>(block: &Block, work: impl FnOnce(&[&dyn Param]) -> Result<T>) -> Result<T> {
    let paths = &block.paths;
    work(params![
        block.kind.to_string(),
        paths.source.to_string(),
        paths.target.to_string(),
        paths.protocol.map(|protocol| protocol.to_string()),
        (paths.protocol.is_some() || !paths.port.is_none()).then(|| port_number(paths.port)),
        paths.both_ways,
        serde_json::to_string(&paths.except_from)?,
        paths.except_port.map(Port::get),
        block.stops.to_string(),
        block.grant.map(|id| id.to_string()),
        block.order.map(u64::cast_signed),
        block.drains_until.map(Time::millis),
        block.owner,
        block.reason,
        block.created_at.millis(),
        block.serial.cast_signed(),
        block.file.as_ref().map(NodeId::as_str),
    ])
}

fn block(row: &Row<'_>) -> values::Result<Block> {
    let port = |column| row.get::<Option<i64>>(column)?.map(|_| row.port(column)).transpose();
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
