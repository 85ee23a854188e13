use rusqlite::{Row, params};
use smm_model::{LinkKey, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::{Columns, KEY, fields};
use crate::error::{Error, Kind, Result};

const GRANT: &str = "SELECT source, target, protocol, port, id, max_seconds, local_group, reason, created_by, created_at,
        removed_at IS NOT NULL,
        (SELECT owner FROM blocks b
         WHERE (b.source, b.target, b.protocol, b.port, grant_id) = (g.source, g.target, g.protocol, g.port, g.id))
    FROM grants g";

#[derive(Clone, Debug)]
pub struct GrantRow {
    pub key: LinkKey,
    pub id: Uuid,
    pub max_seconds: u64,
    pub group: Option<String>,
    pub reason: String,
    pub created_by: String,
    pub created_at: Time,
    pub is_removed: bool,
    /// The owner of the block that stops it. It is read from that block, and not stored.
    pub suspended_by: Option<String>,
}

impl Db<'_> {
    pub fn grants(&self) -> Result<Vec<GrantRow>> {
        let sql = format!(
            "{GRANT} WHERE removed_at IS NULL ORDER BY source, target, protocol, port, local_group"
        );
        self.all(&sql, [], grant)
    }

    pub fn grants_for(&self, key: &LinkKey) -> Result<Vec<GrantRow>> {
        self.all(&format!("{GRANT} WHERE {KEY} AND removed_at IS NULL"), fields(key), grant)
    }

    /// One that was removed too.
    pub fn grant(&self, id: Uuid) -> Result<GrantRow> {
        self.one(&format!("{GRANT} WHERE id = ?1"), [id.to_string()], grant)?.ok_or_else(|| {
            Error::new(Kind::UnknownGrant, format!("no grant has the id {id}"))
                .hint("`smm grant list` shows them all")
        })
    }

    pub fn put_grant(&self, grant: &GrantRow) -> Result<()> {
        let (source, target, protocol, port) = fields(&grant.key);
        let GrantRow { id, max_seconds, group, reason, created_by, created_at, .. } = grant;
        let (id, made, removed) =
            (id.to_string(), created_at.millis(), grant.is_removed.then(|| self.now.millis()));
        let row = params![
            id,
            source,
            target,
            protocol,
            port,
            max_seconds,
            group,
            reason,
            created_by,
            made,
            removed
        ];
        self.run("REPLACE INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }
}

fn grant(row: &Row<'_>) -> rusqlite::Result<GrantRow> {
    Ok(GrantRow {
        key: row.link_key(0)?,
        id: row.parsed(4)?,
        max_seconds: row.get(5)?,
        group: row.get(6)?,
        reason: row.get(7)?,
        created_by: row.get(8)?,
        created_at: row.time(9)?,
        is_removed: row.get(10)?,
        suspended_by: row.get(11)?,
    })
}
