//! Identities, and the codes that lead to them.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use rusqlite::{Row, params};
use smm_api::{Certificate, Role};
use smm_model::access::Rights;
use smm_model::{NodeId, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::Columns;
use crate::error::Result;

const IDENTITY: &str = "SELECT name, role, rights, source, lifetime_seconds, enrolment, revoked, expires_at, created_at,
        enrolled_from, last_used_from, last_used_at,
        (SELECT json_group_array(node) FROM suspended_logins s WHERE NOT is_agent AND s.name = identities.name),
        added_by
    FROM identities";
/// The most unused codes that one name keeps.
const MAX_CODES: u32 = 20;

/// Who an identity is, what it may do, and for how long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    pub name: NodeId,
    pub role: Role,
    pub rights: Rights,
    pub source: Option<NodeId>,
    pub lifetime: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub principal: Principal,
    pub enrolment: Option<Uuid>,
    pub revoked: bool,
    pub expires_at: Option<Time>,
    pub created_at: Time,
    pub enrolled_from: Option<IpAddr>,
    pub last_used_from: Option<IpAddr>,
    pub last_used_at: Option<Time>,
    /// The nodes whose quarantine suspends it.
    pub suspended_with: BTreeSet<NodeId>,
    /// Who issued the code that it has enrolled with, or else its latest.
    pub added_by: Option<String>,
}

pub struct StoredCode {
    pub expires_at: Time,
    /// The hash of the keys that used it, and what they were given.
    pub used: Option<(Vec<u8>, Certificate)>,
}

impl Principal {
    pub fn of_agent(name: NodeId) -> Self {
        Self { name, role: Role::Agent, rights: Rights::default(), source: None, lifetime: None }
    }

    /// Such as `operator:alice`. No Unix user's name has a colon, so the two are never confused.
    pub fn actor(&self) -> String {
        format!("{}:{}", self.role.to_string().to_lowercase(), self.name)
    }

    fn key(&self) -> (bool, &str) {
        (self.role == Role::Agent, self.name.as_str())
    }
}

impl Db<'_> {
    pub fn identity(&self, is_agent: bool, name: &NodeId) -> Result<Option<Identity>> {
        self.one(
            &format!("{IDENTITY} WHERE is_agent = ?1 AND name = ?2"),
            (is_agent, name.as_str()),
            identity,
        )
    }

    pub fn enrolled(&self, enrolment: Uuid) -> Result<Option<Identity>> {
        self.one(&format!("{IDENTITY} WHERE enrolment = ?1"), [enrolment.to_string()], identity)
    }

    pub fn has_identities(&self) -> Result<bool> {
        Ok(self
            .one("SELECT 1 FROM identities WHERE NOT revoked LIMIT 1", [], |_| Ok(()))?
            .is_some())
    }

    /// Operators and automations, in order of name.
    pub fn devices(&self) -> Result<Vec<Identity>> {
        self.all(&format!("{IDENTITY} WHERE NOT is_agent ORDER BY name"), [], identity)
    }

    /// Starts the identity afresh: whatever certificate or code it had is void.
    pub fn invite(&self, principal: &Principal) -> Result<()> {
        self.revoke(principal)?;
        let Principal { role, rights, source, lifetime, .. } = principal;
        let ((is_agent, name), source) = (principal.key(), source.as_ref().map(NodeId::as_str));
        let (seconds, now) = (lifetime.map(|life| life.as_secs()), self.now.millis());
        let sql = "REPLACE INTO identities (is_agent, name, role, rights, source, lifetime_seconds, created_at, revoked)
                   VALUES (?, ?, ?, ?, ?, ?, ?, 0)";
        self.run(
            sql,
            params![
                is_agent,
                name,
                role.to_string(),
                serde_json::to_string(rights)?,
                source,
                seconds,
                now
            ],
        )
        .map(drop)
    }

    pub fn revoke(&self, principal: &Principal) -> Result<()> {
        self.run("DELETE FROM codes WHERE is_agent = ?1 AND name = ?2", principal.key())?;
        self.run("DELETE FROM suspended_logins WHERE NOT ?1 AND name = ?2", principal.key())?;
        let sql =
            "UPDATE identities SET enrolment = NULL, revoked = 1 WHERE is_agent = ?1 AND name = ?2";
        self.run(sql, principal.key()).map(drop)
    }

    /// For a node that is renamed, or with `None` removed: no scope passes to a later node of its name.
    pub fn follow_in_scopes(&self, node: &NodeId, now: Option<&NodeId>) -> Result<()> {
        for Identity { principal: Principal { name, mut rights, .. }, .. } in self.devices()? {
            if Vec::from_iter(rights.scopes_mut().map(|scope| scope.follow(node, now)))
                .contains(&true)
            {
                let sql = "UPDATE identities SET rights = ?2 WHERE NOT is_agent AND name = ?1";
                self.run(sql, (name.as_str(), serde_json::to_string(&rights)?))?;
            }
        }
        Ok(())
    }

    pub fn note_renewal(&self, enrolment: Uuid, expires_at: Time) -> Result<()> {
        let sql = "UPDATE identities SET expires_at = ?2 WHERE enrolment = ?1";
        self.run(sql, (enrolment.to_string(), expires_at.millis())).map(drop)
    }

    /// The first use of an enrolment is the enrolling.
    pub fn note_use(&self, enrolment: Uuid, origin: Option<IpAddr>) -> Result<()> {
        let sql = "UPDATE identities SET last_used_at = ?2, last_used_from = ?3, enrolled_from = coalesce(enrolled_from, ?3)
                   WHERE enrolment = ?1";
        self.run(sql, (enrolment.to_string(), self.now.millis(), origin.map(|it| it.to_string())))
            .map(drop)
    }

    pub fn suspend_login(&self, name: &NodeId, node: &NodeId) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO suspended_logins VALUES (?1, ?2)";
        Ok(self.run(sql, (name.as_str(), node.as_str()))? > 0)
    }

    /// Gives the names that this node's quarantine no longer suspends.
    pub fn resume_logins(&self, node: &NodeId) -> Result<Vec<NodeId>> {
        let sql = "DELETE FROM suspended_logins WHERE node = ?1 RETURNING name";
        self.all(sql, [node.as_str()], |row| row.parsed(0))
    }

    pub fn names_with_codes(&self) -> Result<BTreeSet<NodeId>> {
        let sql = "SELECT name FROM codes WHERE used_at IS NULL AND expires_at > ?1";
        Ok(self.all(sql, [self.now.millis()], |row| row.parsed(0))?.into_iter().collect())
    }

    /// Gives the names that they were for.
    pub fn void_codes(&self, issuer: &str) -> Result<BTreeSet<NodeId>> {
        let sql = "DELETE FROM codes WHERE issued_by = ?1 AND used_at IS NULL AND expires_at > ?2 RETURNING name";
        Ok(self.all(sql, (issuer, self.now.millis()), |row| row.parsed(0))?.into_iter().collect())
    }

    pub fn insert_code(
        &self,
        hash: &[u8],
        principal: &Principal,
        expires_at: Time,
        issuer: &str,
    ) -> Result<()> {
        let (is_agent, name) = principal.key();
        let sql = "INSERT OR IGNORE INTO codes (token_hash, is_agent, name, expires_at, issued_by) VALUES (?, ?, ?, ?, ?)";
        self.run(sql, (hash, is_agent, name, expires_at.millis(), issuer))?;
        self.run(
            "UPDATE identities SET added_by = ?3 WHERE is_agent = ?1 AND name = ?2",
            (is_agent, name, issuer),
        )?;
        let sql = format!(
            "DELETE FROM codes WHERE rowid IN (SELECT rowid FROM codes WHERE is_agent = ?1 AND name = ?2
                 ORDER BY rowid DESC LIMIT -1 OFFSET {MAX_CODES})"
        );
        self.run(&sql, principal.key()).map(drop)
    }

    pub fn code(&self, hash: &[u8], is_agent: bool, name: &NodeId) -> Result<Option<StoredCode>> {
        let sql = "SELECT expires_at, used_by, answer FROM codes WHERE token_hash = ?1 AND is_agent = ?2 AND name = ?3";
        self.one(sql, (hash, is_agent, name.as_str()), |row| {
            let used = row.get::<_, Option<Vec<u8>>>(1)?.zip(row.json(2)?);
            Ok(StoredCode { expires_at: row.time(0)?, used })
        })
    }

    /// Enrols the identity. Its other codes are void.
    pub fn spend_code(
        &self,
        hash: &[u8],
        principal: &Principal,
        keys: &[u8],
        enrolment: Uuid,
        answer: &Certificate,
    ) -> Result<()> {
        let (is_agent, name) = principal.key();
        self.run(
            "DELETE FROM codes WHERE is_agent = ?1 AND name = ?2 AND token_hash <> ?3",
            (is_agent, name, hash),
        )?;
        let sql = "UPDATE codes SET used_at = ?2, used_by = ?3, answer = ?4 WHERE token_hash = ?1";
        self.run(sql, (hash, self.now.millis(), keys, serde_json::to_string(answer)?))?;
        let sql = "UPDATE identities SET enrolment = ?3, expires_at = ?4, added_by = (SELECT issued_by FROM codes WHERE token_hash = ?5)
                   WHERE is_agent = ?1 AND name = ?2";
        self.run(sql, (is_agent, name, enrolment.to_string(), answer.expires_at.millis(), hash))
            .map(drop)
    }
}

fn identity(row: &Row<'_>) -> rusqlite::Result<Identity> {
    Ok(Identity {
        principal: Principal {
            name: row.parsed(0)?,
            role: row.parsed(1)?,
            rights: row.json(2)?,
            source: row.optional(3)?,
            lifetime: row.get::<_, Option<u64>>(4)?.map(Duration::from_secs),
        },
        enrolment: row.optional(5)?,
        revoked: row.get(6)?,
        expires_at: row.optional_time(7)?,
        created_at: row.time(8)?,
        enrolled_from: row.optional(9)?,
        last_used_from: row.optional(10)?,
        last_used_at: row.optional_time(11)?,
        suspended_with: row.json(12)?,
        added_by: row.get(13)?,
    })
}
