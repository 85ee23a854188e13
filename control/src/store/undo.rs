//! The Links that each disable has named, and what it ended there, so that it can be undone as a unit.

use smm_model::NodeId;
use smm_model::access::{Block, Pattern, Permit};

use super::database::Db;
use super::journal::Author;
use super::row::{Columns, KEY, fields};
use super::values::Params;
use crate::error::Result;

const OF_NODE: &str = "(?1 IS NULL OR ?1 IN (source, target))";

/// What a disable finds with just these ends and this service.
pub struct Found {
    pub block_on_file: Option<Block>,
    pub permits: Vec<Permit>,
    /// The same disable has named it before.
    pub is_named: bool,
}

impl Db<'_> {
    /// One for each pattern, in their order.
    pub fn found_by_disable(&self, patterns: &[&Pattern], operands: &str) -> Result<Vec<Found>> {
        let keys = || patterns.iter().copied().map(fields);
        let blocks = self.blocks_of_each(&format!("{KEY} AND stops = 'file'"), keys())?;
        let permits = self.live_permits_of_each(KEY, keys())?;
        let sql = format!("SELECT operands FROM disables WHERE {KEY}");
        let named = self.all_of_each(&sql, keys(), |row| Ok(row.get::<String>(0)? == operands))?;
        let all = blocks.into_iter().zip(permits).zip(named);
        Ok(Vec::from_iter(all.map(|((mut blocks, permits), named)| Found {
            block_on_file: blocks.pop(),
            permits,
            is_named: named.contains(&true),
        })))
    }

    pub fn note_disable(&self, key: &Pattern, operands: &str) -> Result<()> {
        let (source, target, protocol, port) = fields(key);
        let sql = "INSERT INTO disables VALUES (?, ?, ?, ?, ?, ?)
                   ON CONFLICT (source, target, protocol, port, operands) DO UPDATE SET made_at = ?6";
        self.run(sql, (source, target, protocol, port, operands, self.now.millis()))
    }

    /// Ends an operator's permit, and keeps it for the undo.
    pub fn set_permit_aside(&self, permit: &Permit) -> Result<()> {
        self.run("UPDATE permits SET set_aside = true WHERE id = ?1", [&permit.id])?;
        self.redecide_paths(&permit.paths)
    }

    /// Makes the block on the file's permit this author's.
    pub fn restate_disable(&self, key: &Pattern, by: &Author) -> Result<()> {
        let (source, target, protocol, port) = fields(key);
        let sql = format!(
            "UPDATE blocks SET owner = ?5, reason = ?6, created_at = ?7 WHERE {KEY} AND stops = 'file'"
        );
        self.run(&sql, (source, target, protocol, port, &by.actor, &by.reason, self.now.millis()))
    }

    /// How many permits and grants the undoing of this disable could bring back.
    pub fn count_undoable(&self, operands: &str) -> Result<(usize, usize)> {
        let named = "JOIN disables USING (source, target, protocol, port) WHERE operands = ?1";
        let sql = format!(
            "SELECT (SELECT count(*) FROM permits {named} AND set_aside AND coalesce(ends_at > ?2, true)),
                    (SELECT count(*) FROM blocks {named} AND undoable AND stops = 'grant')"
        );
        Ok(self.one(&sql, (operands, self.now.millis()), |row| row.try_into())?.unwrap_or_default())
    }

    /// Gives the Links that it had named.
    pub fn withdraw_disable(&self, operands: &str) -> Result<Vec<Pattern>> {
        let sql =
            "DELETE FROM disables WHERE operands = ?1 RETURNING source, target, protocol, port";
        self.all(sql, [operands], |row| row.pattern(0))
    }

    pub fn withdraw_disables_of(&self, key: &Pattern) -> Result<()> {
        self.run(&format!("DELETE FROM disables WHERE {KEY}"), fields(key))
    }

    /// The operands of those that still name the Link.
    pub fn disables_of(&self, key: &Pattern) -> Result<Vec<String>> {
        self.all(
            &format!("SELECT operands FROM disables WHERE {KEY} ORDER BY operands"),
            fields(key),
            |row| row.get(0),
        )
    }

    /// Those that have time left, and were given after every disable that still names the Link.
    pub fn restore_permits(&self, key: &Pattern) -> Result<usize> {
        let (source, target, protocol, port) = fields(key);
        let sql = format!(
            "UPDATE permits SET set_aside = false WHERE {KEY} AND set_aside AND coalesce(ends_at > ?5, true)
                 AND created_at > (SELECT coalesce(max(made_at), -1) FROM disables WHERE {KEY})"
        );
        self.redecide_paths(&key.into())?;
        self.count_changed(&sql, (source, target, protocol, port, self.now.millis()))
    }

    /// Those that disables made, and that none which still names the Link would have made.
    pub fn blocks_to_undo(&self, key: &Pattern) -> Result<Vec<Block>> {
        let wanted = format!(
            "SELECT 1 FROM disables WHERE {KEY} AND (stops = 'file' OR made_at >= created_at)"
        );
        self.blocks_where(&format!("{KEY} AND undoable AND NOT EXISTS ({wanted})"), fields(key))
    }

    /// For a Link that was released: what those disables ended stays ended.
    pub fn forget_disables_of(&self, key: &Pattern) -> Result<()> {
        self.withdraw_disables_of(key).and_then(|()| self.make_final(KEY, fields(key)))
    }

    /// No undo brings back the permits and grants of this node, or of any.
    pub fn make_disables_final(&self, node: Option<&NodeId>) -> Result<()> {
        self.make_final(OF_NODE, [node.map(NodeId::as_str)])
    }

    fn make_final(&self, links: &str, values: impl Params + Clone) -> Result<()> {
        self.run(&format!("DELETE FROM permits WHERE {links} AND set_aside"), values.clone())?;
        self.run(
            &format!("UPDATE blocks SET undoable = false WHERE {links} AND stops = 'grant'"),
            values,
        )
    }

    /// For a restored database, which may lack disables that have been made since.
    pub fn forget_all_disables(&self) -> Result<()> {
        self.run("DELETE FROM disables", []).and_then(|()| self.make_disables_final(None))?;
        self.run("UPDATE blocks SET undoable = false", [])
    }
}
