//! Which of root's blocks the audit has heard of. The blocks themselves are in the mesh folder.

use std::collections::BTreeSet;

use serde_json::json;
use smm_model::barrier::RootBlock;

use super::database::Db;
use super::journal::Author;
use crate::error::Result;

/// Set while the audit has the mesh as disabled.
const MESH_DISABLED: &str = "mesh-disabled";

impl Db<'_> {
    pub fn has_recorded(&self, blocks: &[RootBlock], is_disabled: bool) -> Result<bool> {
        Ok(self.counter(MESH_DISABLED)? == u64::from(is_disabled)
            && self.recorded_blocks()? == blocks.iter().map(|it| it.subject.operands()).collect())
    }

    /// Writes an event and an audit record for each block that has come or gone, and for the whole mesh.
    pub fn record_blocks(&self, blocks: &[RootBlock], is_disabled: bool) -> Result<()> {
        if self.counter(MESH_DISABLED)? != u64::from(is_disabled) {
            let (event, action) = if is_disabled {
                ("hub.disabled", "hub.disable")
            } else {
                ("hub.enabled", "hub.enable")
            };
            self.set_counter(MESH_DISABLED, is_disabled.into())?;
            self.emit(event, "mesh", &json!({}))?;
            self.audit(&Author::named("root"), action, "mesh", json!({}))?;
        }
        let mut gone = self.recorded_blocks()?;
        for block in blocks {
            let (operands, details) = (block.subject.operands(), json!(block));
            if !gone.remove(&operands) {
                self.run("INSERT INTO audited_root_blocks VALUES (?1)", [&operands])?;
                self.emit("hub.blocked", &operands, &details)?;
                self.audit(&Author::named(&block.blocked_by), "hub.block", &operands, details)?;
            }
        }
        for operands in gone {
            self.run("DELETE FROM audited_root_blocks WHERE operands = ?1", [&operands])?;
            self.emit("hub.unblocked", &operands, &json!({}))?;
            self.audit(&Author::named("root"), "hub.unblock", &operands, json!({}))?;
        }
        Ok(())
    }

    fn recorded_blocks(&self) -> Result<BTreeSet<String>> {
        Ok(self
            .all("SELECT operands FROM audited_root_blocks", [], |row| row.get(0))?
            .into_iter()
            .collect())
    }
}
