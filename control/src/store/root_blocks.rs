//! Which of root's blocks the audit has heard of. The blocks themselves are in the mesh folder.

use std::collections::BTreeSet;

use serde_json::json;
use smm_model::barrier::RootBlock;

use super::Db;
use crate::error::Result;

/// A counter with this prefix and a block's operands as its name stands for that block.
const PREFIX: &str = "block ";

impl Db<'_> {
    pub fn has_recorded(&self, blocks: &[RootBlock]) -> Result<bool> {
        Ok(self.recorded_blocks()? == blocks.iter().map(|it| it.subject.operands()).collect())
    }

    /// Writes an event and an audit record for each block that has come or gone.
    pub fn record_blocks(&self, blocks: &[RootBlock]) -> Result<()> {
        let mut gone = self.recorded_blocks()?;
        for block in blocks {
            let (operands, details) = (block.subject.operands(), json!(block));
            if !gone.remove(&operands) {
                self.set_counter(&format!("{PREFIX}{operands}"), 1)?;
                self.emit("hub.blocked", &operands, &details)?;
                self.audit(&block.blocked_by, "hub.block", &operands, &details)?;
            }
        }
        for operands in gone {
            self.run("DELETE FROM counters WHERE name = ?1", [format!("{PREFIX}{operands}")])?;
            self.emit("hub.unblocked", &operands, &json!({}))?;
            self.audit("root", "hub.unblock", &operands, &json!({}))?;
        }
        Ok(())
    }

    fn recorded_blocks(&self) -> Result<BTreeSet<String>> {
        let sql = "SELECT substr(name, length(?1) + 1) FROM counters WHERE instr(name, ?1) = 1";
        Ok(self.all(sql, [PREFIX], |row| row.get(0))?.into_iter().collect())
    }
}
