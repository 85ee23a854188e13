//! What each idempotency key was used for, and what came of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smm_model::NodeId;
use uuid::Uuid;

use super::database::Db;
use super::row::Columns;
use crate::error::Result;

/// The ids of the Links that a change named or changed, and of those that it changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub ids: Vec<Uuid>,
    pub changed: Vec<Uuid>,
    /// The nodes whose peers it changed.
    #[serde(default)]
    pub peers: BTreeSet<NodeId>,
}

impl Db<'_> {
    pub fn has_done(&self, key: Uuid) -> Result<bool> {
        let sql = "SELECT 1 FROM idempotency WHERE key = ?1";
        Ok(self.one(sql, [key.to_string()], |_| Ok(()))?.is_some())
    }

    /// The request's fingerprint, its result as JSON, and its Links.
    pub fn recall(&self, key: Uuid) -> Result<Option<(Vec<u8>, String, Receipt)>> {
        let sql = "SELECT fingerprint, result, links FROM idempotency WHERE key = ?1";
        self.one(sql, [key.to_string()], |row| Ok((row.get(0)?, row.get(1)?, row.json(2)?)))
    }

    pub fn remember(
        &self,
        key: Uuid,
        fingerprint: &[u8],
        result: &str,
        links: &Receipt,
    ) -> Result<()> {
        let row = (
            key.to_string(),
            fingerprint,
            result,
            self.now.millis(),
            serde_json::to_string(links)?,
        );
        self.run("INSERT INTO idempotency VALUES (?, ?, ?, ?, ?)", row)
    }
}
