//! Keys and trusts, and the OIDC tokens that have been used.

use std::collections::BTreeSet;

use smm_api::{KeyKind, KeyName, KeyStatus, Trust};
use smm_model::access::Tags;
use smm_model::{NodeId, Time};

use super::database::Db;
use super::row::Columns;
use super::values::{self, Row, params};
use crate::error::Result;

const KEYS: &str = "SELECT *,
    (SELECT json_group_array(node) FROM suspended_keys s WHERE (s.kind, s.name) = (keys.kind, keys.name))
    FROM keys";
/// No token that was issued before this second is taken.
const TOKEN_FLOOR: &str = "token-floor";

#[derive(Clone, Debug)]
pub struct KeyRow {
    pub id: KeyName,
    pub token_hash: Option<Vec<u8>>,
    pub trust: Option<Trust>,
    pub tags: Tags,
    pub ephemeral: bool,
    pub uses: u64,
    pub max_uses: Option<u64>,
    pub expires_at: Option<Time>,
    pub is_revoked: bool,
    pub reason: String,
    pub created_by: String,
    pub created_at: Time,
    /// The nodes whose quarantine suspends it. They are stored apart.
    pub suspended_with: BTreeSet<NodeId>,
}

impl KeyRow {
    pub fn status(&self, now: Time) -> KeyStatus {
        match self {
            _ if self.is_revoked => KeyStatus::Revoked,
            Self { expires_at: Some(end), .. } if *end <= now => KeyStatus::Expired,
            Self { max_uses: Some(most), uses, .. } if uses >= most => KeyStatus::Spent,
            _ if self.suspended_with.is_empty() => KeyStatus::Active,
            _ => KeyStatus::Suspended,
        }
    }

    /// Whether it can still enrol a machine, now or once it is resumed.
    pub fn is_in_use(&self, now: Time) -> bool {
        matches!(self.status(now), KeyStatus::Active | KeyStatus::Suspended)
    }
}

impl Db<'_> {
    /// Of both kinds, in order of name.
    pub fn keys(&self) -> Result<Vec<KeyRow>> {
        self.all(&format!("{KEYS} ORDER BY kind, name"), [], key)
    }

    pub fn key(&self, id: &KeyName) -> Result<Option<KeyRow>> {
        self.one(
            &format!("{KEYS} WHERE kind = ?1 AND name = ?2"),
            (id.kind.to_string(), id.name.as_str()),
            key,
        )
    }

    pub fn put_key(&self, key: &KeyRow) -> Result<()> {
        let row = params![
            key.id.kind.to_string(),
            key.id.name.as_str(),
            key.token_hash,
            key.trust.as_ref().map(serde_json::to_string).transpose()?,
            serde_json::to_string(&key.tags)?,
            key.ephemeral,
            key.uses,
            key.max_uses,
            key.expires_at.map(Time::millis),
            key.is_revoked,
            key.reason,
            key.created_by,
            key.created_at.millis(),
        ];
        self.run("DELETE FROM keys WHERE kind = ?1 AND name = ?2", &row[..2])?;
        self.run("INSERT INTO keys VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    }

    /// False if this node's quarantine had suspended it already.
    pub fn suspend_key(&self, id: &KeyName, node: &NodeId) -> Result<bool> {
        let sql = "INSERT INTO suspended_keys VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        Ok(self.count_changed(sql, (id.kind.to_string(), id.name.as_str(), node.as_str()))? > 0)
    }

    /// As far as this node suspends it, or wholly. False if that changes nothing.
    pub fn resume_key(&self, id: &KeyName, node: Option<&NodeId>) -> Result<bool> {
        let sql = "DELETE FROM suspended_keys WHERE kind = ?1 AND name = ?2 AND coalesce(node = ?3, true)";
        Ok(self.count_changed(
            sql,
            (id.kind.to_string(), id.name.as_str(), node.map(NodeId::as_str)),
        )? > 0)
    }

    /// Those that a node has, or that a key in use gives.
    pub fn known_tags(&self) -> Result<Tags> {
        let of_keys =
            self.keys()?.into_iter().filter(|key| key.is_in_use(self.now)).flat_map(|key| key.tags);
        Ok(self.fleet()?.0.into_values().flat_map(|node| node.tags).chain(of_keys).collect())
    }

    pub fn is_token_used(&self, hash: &[u8], issued_at: Time) -> Result<bool> {
        Ok(issued_at.millis().cast_unsigned() / 1000 < self.counter(TOKEN_FLOOR)?
            || self.one("SELECT 1 FROM used_tokens WHERE hash = ?1", [hash], |_| Ok(()))?.is_some())
    }

    pub fn use_token(&self, hash: &[u8], expires_at: Time) -> Result<()> {
        self.run("INSERT INTO used_tokens VALUES (?1, ?2)", (hash, expires_at.millis()))
    }

    pub(super) fn void_earlier_tokens(&self) -> Result<()> {
        self.set_counter(TOKEN_FLOOR, self.now.millis().cast_unsigned() / 1000 + 1)
    }
}

fn key(row: &Row<'_>) -> values::Result<KeyRow> {
    Ok(KeyRow {
        id: KeyName { kind: row.parsed::<KeyKind>(0)?, name: row.parsed(1)? },
        token_hash: row.get(2)?,
        trust: row.json(3)?,
        tags: row.json(4)?,
        ephemeral: row.get(5)?,
        uses: row.get(6)?,
        max_uses: row.get(7)?,
        expires_at: row.optional_time(8)?,
        is_revoked: row.get(9)?,
        reason: row.get(10)?,
        created_by: row.get(11)?,
        created_at: row.time(12)?,
        suspended_with: row.json(13)?,
    })
}
