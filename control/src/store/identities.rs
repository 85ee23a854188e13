//! Identities, and the codes that lead to them.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smm_api::{Certificate, FIRST_LABEL, Role, SsoPerson};
use smm_model::access::Rights;
use smm_model::{NodeId, Time};
use uuid::Uuid;

use super::database::Db;
use super::logins::LoginRow;
use super::row::{ALL, Columns};
use super::values::{self, Row, params};
use crate::error::Result;

const IDENTITY: &str = "SELECT name, role, rights, source, lifetime_seconds, revoked, created_at, added_by,
        actor, issuer, subject, group_names
    FROM identities LEFT JOIN (SELECT name AS person, actor, issuer, subject, group_names FROM sso_people) AS people
        ON NOT is_agent AND person = name";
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
    /// For an operator who comes in by single sign-on.
    pub sso: Option<SsoPerson>,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub principal: Principal,
    pub revoked: bool,
    pub created_at: Time,
    /// Who issued the code that it first enrolled with, or else its latest.
    pub added_by: Option<String>,
    /// In order of label, with some that are over.
    pub logins: Vec<LoginRow>,
}

/// A login that is not revoked, and whose it is.
pub struct Enrolled {
    pub principal: Principal,
    pub login: LoginRow,
}

pub struct StoredCode {
    pub expires_at: Time,
    /// The hash of the keys that used it, and what they were given.
    pub used: Option<(Vec<u8>, Certificate)>,
    pub issued_by: Option<String>,
    /// `None` for an identity's first login.
    pub terms: Option<LoginTerms>,
}

/// What a code says of the login that it gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoginTerms {
    pub label: NodeId,
    /// The login that is being rotated.
    pub replaces: Option<Uuid>,
    /// The fixed end of the login that asked for it, which it must not outlast.
    pub ends_by: Option<Time>,
    /// The label of that login.
    pub asked_from: Option<NodeId>,
    /// Who added that login, if it was not who added the operator. The new one counts as theirs too.
    pub handed_out_by: Option<String>,
}

impl LoginTerms {
    pub fn labelled(label: NodeId) -> Self {
        Self { label, replaces: None, ends_by: None, asked_from: None, handed_out_by: None }
    }
}

impl Identity {
    pub fn login(&self, label: &NodeId) -> Option<&LoginRow> {
        self.logins.iter().find(|login| login.label == *label)
    }

    /// The logins that are not revoked.
    pub fn standing(&self) -> impl Iterator<Item = &LoginRow> {
        self.logins.iter().filter(|login| !login.is_revoked)
    }

    /// `wanted` itself, or else with a number after it.
    pub fn free_label(&self, wanted: &str) -> Result<NodeId> {
        let (mut label, mut number) = (wanted.parse()?, 1);
        while self.login(&label).is_some() {
            number += 1;
            label = format!("{wanted}-{number}").parse()?;
        }
        Ok(label)
    }
}

impl Principal {
    pub fn of_agent(name: NodeId) -> Self {
        Self {
            name,
            role: Role::Agent,
            rights: Rights::default(),
            source: None,
            lifetime: None,
            sso: None,
        }
    }

    /// Such as `operator:alice`. No Unix user's name has a colon, so the two are never confused.
    pub fn actor(&self) -> String {
        match &self.sso {
            Some(person) => person.actor.clone(),
            None => format!("{}:{}", self.role.to_string().to_lowercase(), self.name),
        }
    }

    fn key(&self) -> (bool, &str) {
        (self.role == Role::Agent, self.name.as_str())
    }
}

impl Db<'_> {
    pub fn identity(&self, is_agent: bool, name: &NodeId) -> Result<Option<Identity>> {
        self.without_logins(is_agent, name)?.map(|it| self.with_logins(it)).transpose()
    }

    pub fn enrolled(&self, enrolment: Uuid) -> Result<Option<Enrolled>> {
        let Some(login) = self.login(enrolment)?.filter(|it| !it.is_revoked) else {
            return Ok(None);
        };
        let identity = self.without_logins(login.is_agent, &login.name)?.filter(|it| !it.revoked);
        Ok(identity.map(|Identity { principal, .. }| Enrolled { principal, login }))
    }

    pub fn has_identities(&self) -> Result<bool> {
        Ok(self
            .one("SELECT 1 FROM identities WHERE NOT revoked LIMIT 1", [], |_| Ok(()))?
            .is_some())
    }

    /// Operators and automations, in order of name.
    pub fn devices(&self) -> Result<Vec<Identity>> {
        let all =
            self.all(&format!("{IDENTITY} WHERE is_agent = false ORDER BY name"), [], identity)?;
        all.into_iter().map(|it| self.with_logins(it)).collect()
    }

    /// Starts the identity afresh: whatever certificate or code it had is void.
    pub fn invite(&self, principal: &Principal) -> Result<()> {
        self.revoke(principal)?;
        self.run("DELETE FROM logins WHERE is_agent = ?1 AND name = ?2", principal.key())?;
        let Principal { role, rights, source, lifetime, .. } = principal;
        let ((is_agent, name), source) = (principal.key(), source.as_ref().map(NodeId::as_str));
        let (seconds, now) = (lifetime.map(|life| life.as_secs()), self.now.millis());
        self.run("DELETE FROM identities WHERE is_agent = ?1 AND name = ?2", principal.key())?;
        let sql = "INSERT INTO identities (is_agent, name, role, rights, source, lifetime_seconds, created_at, revoked)
                   VALUES (?, ?, ?, ?, ?, ?, ?, false)";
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
    }

    pub fn revoke(&self, principal: &Principal) -> Result<()> {
        self.run("DELETE FROM codes WHERE is_agent = ?1 AND name = ?2", principal.key())?;
        for login in self.logins_of(principal.key().0, &principal.name)? {
            self.revoke_login(login.enrolment)?;
        }
        let sql = "UPDATE identities SET revoked = true WHERE is_agent = ?1 AND name = ?2";
        self.run(sql, principal.key())
    }

    /// For a node that is renamed, or with `None` removed: no scope passes to a later node of its name.
    pub fn follow_in_scopes(&self, node: &NodeId, now: Option<&NodeId>) -> Result<()> {
        for Identity { principal: Principal { name, mut rights, .. }, .. } in self.devices()? {
            if Vec::from_iter(rights.scopes_mut().map(|scope| scope.follow(node, now)))
                .contains(&true)
            {
                self.set_rights(&name, &rights)?;
            }
        }
        for mut role in self.sso_roles()? {
            if role.rights.scope.follow(node, now) {
                self.put_sso_role(&role)?;
            }
        }
        Ok(())
    }

    pub fn set_rights(&self, name: &NodeId, rights: &Rights) -> Result<()> {
        let sql = "UPDATE identities SET rights = ?2 WHERE is_agent = false AND name = ?1";
        self.run(sql, (name.as_str(), serde_json::to_string(rights)?))
    }

    pub fn set_adder(&self, name: &NodeId, actor: &str) -> Result<()> {
        let sql = "UPDATE identities SET added_by = ?2 WHERE is_agent = false AND name = ?1";
        self.run(sql, (name.as_str(), actor))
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

    /// Those for this device of an operator, used or not. True if one could still be used.
    pub fn void_login_codes(&self, name: &NodeId, label: &NodeId) -> Result<bool> {
        let sql = "DELETE FROM codes WHERE is_agent = false AND name = ?1 AND coalesce(terms ->> 'label', ?4) = ?2
                   RETURNING used_at IS NULL AND expires_at > ?3";
        let values = (name.as_str(), label.as_str(), self.now.millis(), FIRST_LABEL);
        Ok(self.all(sql, values, |row| row.get(0))?.contains(&true))
    }

    pub fn insert_code(
        &self,
        hash: &[u8],
        principal: &Principal,
        expires_at: Time,
        issuer: &str,
        terms: Option<&LoginTerms>,
    ) -> Result<()> {
        let ((is_agent, name), terms) =
            (principal.key(), terms.map(serde_json::to_string).transpose()?);
        let sql = "INSERT INTO codes (token_hash, is_agent, name, expires_at, issued_by, terms)
                   VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
        self.run(sql, (hash, is_agent, name, expires_at.millis(), issuer, &terms))?;
        if terms.is_none() {
            self.run(
                "UPDATE identities SET added_by = ?3 WHERE is_agent = ?1 AND name = ?2 AND (is_agent OR added_by IS NULL)",
                (is_agent, name, issuer),
            )?;
        }
        let sql = format!(
            "DELETE FROM codes WHERE rowid IN (SELECT rowid FROM codes WHERE is_agent = ?1 AND name = ?2
                 ORDER BY rowid DESC LIMIT {ALL} OFFSET {MAX_CODES})"
        );
        self.run(&sql, principal.key())
    }

    pub fn code(&self, hash: &[u8], is_agent: bool, name: &NodeId) -> Result<Option<StoredCode>> {
        let sql = "SELECT expires_at, used_by, answer, issued_by, terms FROM codes WHERE token_hash = ?1 AND is_agent = ?2 AND name = ?3";
        self.one(sql, (hash, is_agent, name.as_str()), |row| {
            let used = row.get::<Option<Vec<u8>>>(1)?.zip(row.json(2)?);
            Ok(StoredCode {
                expires_at: row.time(0)?,
                used,
                issued_by: row.get(3)?,
                terms: row.json(4)?,
            })
        })
    }

    /// The other codes for the same device are void.
    pub fn spend_code(
        &self,
        hash: &[u8],
        principal: &Principal,
        keys: &[u8],
        answer: &Certificate,
    ) -> Result<()> {
        let (is_agent, name) = principal.key();
        let sql = "DELETE FROM codes WHERE is_agent = ?1 AND name = ?2 AND token_hash <> ?3
                   AND terms ->> 'label' IS NOT DISTINCT FROM (SELECT terms ->> 'label' FROM codes WHERE token_hash = ?3)";
        self.run(sql, (is_agent, name, hash))?;
        let sql = "UPDATE codes SET used_at = ?2, used_by = ?3, answer = ?4 WHERE token_hash = ?1";
        self.run(sql, (hash, self.now.millis(), keys, serde_json::to_string(answer)?))?;
        let sql = "UPDATE identities SET added_by = issued_by FROM codes
                   WHERE token_hash = ?3 AND ?1 AND identities.is_agent = ?1 AND identities.name = ?2";
        self.run(sql, (is_agent, name, hash))
    }

    fn without_logins(&self, is_agent: bool, name: &NodeId) -> Result<Option<Identity>> {
        let sql = format!("{IDENTITY} WHERE is_agent = ?1 AND name = ?2");
        self.one(&sql, (is_agent, name.as_str()), identity)
    }

    fn with_logins(&self, identity: Identity) -> Result<Identity> {
        let logins = self.logins_of(identity.principal.key().0, &identity.principal.name)?;
        Ok(Identity { logins, ..identity })
    }
}

fn identity(row: &Row<'_>) -> values::Result<Identity> {
    let person = |actor| -> values::Result<_> {
        Ok(SsoPerson { actor, issuer: row.get(9)?, subject: row.get(10)?, groups: row.json(11)? })
    };
    Ok(Identity {
        principal: Principal {
            name: row.parsed(0)?,
            role: row.parsed(1)?,
            rights: row.json(2)?,
            source: row.optional(3)?,
            lifetime: row.get::<Option<u64>>(4)?.map(Duration::from_secs),
            sso: row.get::<Option<String>>(8)?.map(person).transpose()?,
        },
        revoked: row.get(5)?,
        created_at: row.time(6)?,
        added_by: row.get(7)?,
        logins: Vec::new(),
    })
}
