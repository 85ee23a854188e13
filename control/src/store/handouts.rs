//! What each operator has handed out, beyond the permits, grants and keys that name their makers.

use smm_model::NodeId;
use smm_model::access::{Permit, Tag};

use super::database::Db;
use super::row::Columns;
use crate::error::Result;

impl Db<'_> {
    /// With no tag, the node itself.
    pub fn note_handout(&self, node: &NodeId, tag: Option<&Tag>, actor: &str) -> Result<()> {
        let row = (node.as_str(), tag.map_or("", Tag::as_str), actor);
        self.run("INSERT INTO handouts VALUES (?, ?, ?) ON CONFLICT (node, tag) DO UPDATE SET actor = ?3", row)
    }

    /// The nodes that hold a key, a code or a host from this actor. An agent's code counts before all else.
    pub fn nodes_handed_out_by(&self, actor: &str) -> Result<Vec<NodeId>> {
        let sql = "SELECT id FROM nodes WHERE state = 'active' AND ?1 = coalesce(
                       (SELECT added_by FROM identities WHERE is_agent AND name = id AND NOT revoked),
                       (SELECT actor FROM handouts WHERE node = id AND tag = '')) ORDER BY id";
        self.all(sql, [actor], |row| row.parsed(0))
    }

    /// Those that the nodes still have.
    pub fn tags_handed_out_by(&self, actor: &str) -> Result<Vec<(NodeId, Tag)>> {
        let sql = "SELECT node, tag FROM handouts JOIN nodes ON id = node
                   WHERE actor = ?1 AND instr(tags, json_quote(tag)) > 0 AND state IN ('reserved', 'active')
                   ORDER BY node, tag";
        self.all(sql, [actor], |row| Ok((row.parsed(0)?, row.parsed(1)?)))
    }

    /// No undo of a disable and no rollback brings back a permit of this owner's.
    pub fn forget_dormant_permits_of(&self, owner: &str) -> Result<()> {
        self.run("DELETE FROM permits WHERE owner = ?1 AND set_aside", [owner])?;
        self.run("DELETE FROM file_links WHERE owner = ?1 AND NOT in_force", [owner])?;
        self.run(
            "UPDATE file_patterns SET retired = true WHERE owner = ?1 AND NOT in_force",
            [owner],
        )
    }

    /// Ends a file's entry, or a Link that one selects, until an apply names it again.
    pub fn end_file_permit(&self, permit: &Permit) -> Result<()> {
        match (permit.paths.link(), permit.paths.pattern().zip(permit.file.as_ref())) {
            (Some(key), _) => self.forget_file_link(&key, permit.file.as_ref()),
            (None, Some((pattern, file))) => self.retire_file_pattern(&pattern, file),
            (None, None) => Ok(()),
        }
    }
}
