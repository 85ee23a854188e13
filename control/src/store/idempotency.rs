use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::Db;
use crate::error::{Error, Result};

impl Db<'_> {
    pub fn has_done(&self, key: Uuid) -> Result<bool> {
        let sql = "SELECT 1 FROM idempotency WHERE key = ?1";
        Ok(self.one(sql, [key.to_string()], |_| Ok(()))?.is_some())
    }

    /// Does `work` unless this key has been seen, and gives its result, now or as it was stored.
    ///
    /// `request` is all that makes two requests the same: who, which route, and the body. The result
    /// should name objects rather than copy them, so that a replay can show them as they are now.
    pub fn once<T: Serialize + DeserializeOwned>(
        &self,
        key: Uuid,
        request: &impl Serialize,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let fingerprint = digest(&SHA256, &serde_json::to_vec(request)?);
        let sql = "SELECT fingerprint, result FROM idempotency WHERE key = ?1";
        let seen: Option<(Vec<u8>, String)> =
            self.one(sql, [key.to_string()], |row| row.try_into())?;
        match seen {
            Some((earlier, result)) if earlier == fingerprint.as_ref() => {
                Ok(serde_json::from_str(&result)?)
            }
            Some(_) => Err(Error::conflict(
                "idempotency-key-reused",
                format!("the idempotencyKey {key} was used for another request"),
            )
            .hint("send a new UUID with each new request")),
            None => {
                let result = work()?;
                let row = (
                    key.to_string(),
                    fingerprint.as_ref(),
                    serde_json::to_string(&result)?,
                    self.now.millis(),
                );
                self.run("INSERT INTO idempotency VALUES (?1, ?2, ?3, ?4)", row)?;
                Ok(result)
            }
        }
    }
}
