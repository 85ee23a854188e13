//! What each disable has ended and blocked, by its operands, so that it can be undone as a unit.

use smm_model::access::{Block, Permit};
use smm_model::{LinkKey, NodeId};

use super::database::Db;
use super::row::{Columns, KEY, fields};
use crate::error::Result;

impl Db<'_> {
    /// Ends an operator's permit, and keeps it for the undo.
    pub fn set_permit_aside(&self, permit: &Permit, operands: &str) -> Result<()> {
        self.run("UPDATE permits SET disabled_with = ?2 WHERE id = ?1", (&permit.id, operands))?;
        self.redecide(permit.paths.link())
    }

    /// Call it before a disable of the Link. Undoing an earlier one with other operands must then
    /// leave the Link closed.
    pub fn supersede_disables(&self, key: &LinkKey, operands: &str) -> Result<()> {
        let ((source, target, protocol, port), other) =
            (fields(key), format!("{KEY} AND disabled_with <> ?5"));
        let values = (source, target, protocol, port, operands);
        self.run(&format!("DELETE FROM permits WHERE {other}"), values)?;
        self.run(&format!("UPDATE blocks SET disabled_with = NULL WHERE {other}"), values).map(drop)
    }

    /// For the block that was added last.
    pub fn note_disable_of_new_block(&self, operands: &str) -> Result<()> {
        let sql =
            "UPDATE blocks SET disabled_with = ?1 WHERE rowid = (SELECT max(rowid) FROM blocks)";
        self.run(sql, [operands]).map(drop)
    }

    pub fn blocks_of_disable(&self, operands: &str) -> Result<Vec<Block>> {
        self.blocks_where("disabled_with = ?1", [operands])
    }

    /// The Links with permits that this disable has set aside, and that have time left.
    pub fn keys_set_aside(&self, operands: &str) -> Result<Vec<LinkKey>> {
        let sql = "SELECT DISTINCT source, target, protocol, port FROM permits
                   WHERE disabled_with = ?1 AND coalesce(ends_at > ?2, true)";
        self.all(sql, (operands, self.now.millis()), |row| row.link_key(0))
    }

    /// Gives how many had time left.
    pub fn restore_permits(&self, key: &LinkKey) -> Result<usize> {
        let (source, target, protocol, port) = fields(key);
        let sql = format!(
            "UPDATE permits SET disabled_with = NULL WHERE {KEY} AND disabled_with IS NOT NULL AND coalesce(ends_at > ?5, true)"
        );
        self.redecide([key.clone()])?;
        self.run(&sql, (source, target, protocol, port, self.now.millis()))
    }

    /// For a node whose machine is gone: no undo may hand its grants to the next.
    pub fn forget_disables_of_grants(&self, node: &NodeId) -> Result<()> {
        let sql = "UPDATE blocks SET kind = 'replace', disabled_with = NULL WHERE stops = 'grant' AND ?1 IN (source, target)";
        self.run(sql, [node.as_str()]).map(drop)
    }

    /// Those of a node, or all.
    pub fn forget_permits_set_aside(&self, node: Option<&NodeId>) -> Result<()> {
        let sql = "DELETE FROM permits WHERE disabled_with IS NOT NULL AND (?1 IS NULL OR ?1 IN (source, target))";
        self.run(sql, [node.map(NodeId::as_str)]).map(drop)
    }
}
