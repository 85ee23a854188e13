//! Logins: each is one key's enrolment as an identity. An agent has one, and an operator several.

use std::collections::BTreeSet;
use std::net::IpAddr;

use smm_api::DeviceStatus;
use smm_model::{NodeId, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::Columns;
use super::values::{self, Row, params};
use crate::error::Result;

const LOGIN: &str = "SELECT enrolment, is_agent, name, label, revoked, created_at, expires_at, retires_at, replaced,
        added_by, added_from, enrolled_from, last_used_from, last_used_at,
        (SELECT json_group_array(node) FROM suspended_logins s WHERE s.enrolment = logins.enrolment),
        confirmed_until, refresh_token IS NOT NULL
    FROM logins";

#[derive(Clone, Debug)]
pub struct LoginRow {
    pub enrolment: Uuid,
    pub is_agent: bool,
    /// Of its identity.
    pub name: NodeId,
    pub label: NodeId,
    pub is_revoked: bool,
    pub created_at: Time,
    /// Of its newest certificate.
    pub expires_at: Time,
    /// The end of a rotation's overlap.
    pub retires_at: Option<Time>,
    /// The code of its rotation has been used.
    pub is_replaced: bool,
    /// Who issued its code.
    pub added_by: Option<String>,
    /// The operator's own login that asked for it.
    pub added_from: Option<NodeId>,
    pub enrolled_from: Option<IpAddr>,
    pub last_used_from: Option<IpAddr>,
    pub last_used_at: Option<Time>,
    /// The nodes whose quarantine suspends it.
    pub suspended_with: BTreeSet<NodeId>,
    /// For single sign-on: until when the provider's last word holds.
    pub confirmed_until: Option<Time>,
    pub has_refresh_token: bool,
}

/// What is known of a login before its first use.
pub struct NewLogin<'a> {
    pub enrolment: Uuid,
    pub is_agent: bool,
    pub name: &'a NodeId,
    pub label: &'a NodeId,
    pub expires_at: Time,
    pub added_by: Option<&'a str>,
    pub added_from: Option<&'a NodeId>,
}

impl LoginRow {
    /// Unless it is renewed.
    pub fn ends_at(&self) -> Time {
        self.retires_at.into_iter().chain(self.confirmed_until).fold(self.expires_at, Time::min)
    }

    pub fn status(&self, now: Time) -> DeviceStatus {
        match self {
            _ if self.is_revoked => DeviceStatus::Revoked,
            _ if self.ends_at() < now => DeviceStatus::Expired,
            _ if self.suspended_with.is_empty() => DeviceStatus::Active,
            _ => DeviceStatus::Suspended,
        }
    }

    /// Whether it can still be used, now or once it is resumed.
    pub fn is_in_use(&self, now: Time) -> bool {
        !self.is_revoked && now <= self.ends_at()
    }

    /// Where it enrolled, and where it was last used.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.enrolled_from.into_iter().chain(self.last_used_from)
    }
}

impl Db<'_> {
    pub fn login(&self, enrolment: Uuid) -> Result<Option<LoginRow>> {
        self.one(&format!("{LOGIN} WHERE enrolment = ?1"), [enrolment.to_string()], login)
    }

    /// In order of label.
    pub(super) fn logins_of(&self, is_agent: bool, name: &NodeId) -> Result<Vec<LoginRow>> {
        let sql = format!("{LOGIN} WHERE is_agent = ?1 AND name = ?2 ORDER BY label");
        self.all(&sql, (is_agent, name.as_str()), login)
    }

    /// The login of a node's agent, unless it is revoked.
    pub fn agent_login(&self, node: &NodeId) -> Result<Option<LoginRow>> {
        Ok(self.logins_of(true, node)?.into_iter().find(|login| !login.is_revoked))
    }

    pub fn insert_login(&self, new: &NewLogin<'_>) -> Result<()> {
        let sql = "INSERT INTO logins (enrolment, is_agent, name, label, created_at, expires_at, added_by, added_from)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let row = params![
            new.enrolment.to_string(),
            new.is_agent,
            new.name.as_str(),
            new.label.as_str(),
            self.now.millis(),
            new.expires_at.millis(),
            new.added_by,
            new.added_from.map(NodeId::as_str),
        ];
        self.run(sql, row)
    }

    pub fn revoke_login(&self, enrolment: Uuid) -> Result<()> {
        self.run("DELETE FROM suspended_logins WHERE enrolment = ?1", [enrolment.to_string()])?;
        let sql = "UPDATE logins SET revoked = true, refresh_token = NULL WHERE enrolment = ?1";
        self.run(sql, [enrolment.to_string()])
    }

    pub fn forget_login(&self, enrolment: Uuid) -> Result<()> {
        self.run("DELETE FROM logins WHERE enrolment = ?1", [enrolment.to_string()])
    }

    /// An earlier end stands.
    pub fn retire_login(&self, enrolment: Uuid, at: Time) -> Result<()> {
        let sql =
            "UPDATE logins SET retires_at = min(coalesce(retires_at, ?2), ?2) WHERE enrolment = ?1";
        self.run(sql, (enrolment.to_string(), at.millis()))
    }

    /// Frees its label for the login that follows it.
    pub fn note_replaced(&self, enrolment: Uuid, label: &NodeId) -> Result<()> {
        let sql = "UPDATE logins SET replaced = true, label = ?2 WHERE enrolment = ?1";
        self.run(sql, (enrolment.to_string(), label.as_str()))
    }

    pub fn note_renewal(&self, enrolment: Uuid, expires_at: Time) -> Result<()> {
        let sql = "UPDATE logins SET expires_at = ?2 WHERE enrolment = ?1";
        self.run(sql, (enrolment.to_string(), expires_at.millis()))
    }

    /// The first use of an enrolment is the enrolling.
    pub fn note_use(&self, enrolment: Uuid, origin: Option<IpAddr>) -> Result<()> {
        let sql = "UPDATE logins SET last_used_at = ?2, last_used_from = ?3, enrolled_from = coalesce(enrolled_from, ?3)
                   WHERE enrolment = ?1";
        self.run(sql, (enrolment.to_string(), self.now.millis(), origin.map(|it| it.to_string())))
    }

    /// False if this node's quarantine had suspended it already.
    pub fn suspend_login(&self, enrolment: Uuid, node: &NodeId) -> Result<bool> {
        let sql = "INSERT INTO suspended_logins VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        Ok(self.count_changed(sql, (enrolment.to_string(), node.as_str()))? > 0)
    }

    /// Gives those that this node's quarantine no longer suspends.
    pub fn resume_logins(&self, node: &NodeId) -> Result<Vec<LoginRow>> {
        let sql = "DELETE FROM suspended_logins WHERE node = ?1 RETURNING enrolment";
        let resumed = self.all(sql, [node.as_str()], |row| row.parsed(0))?;
        resumed.into_iter().filter_map(|enrolment| self.login(enrolment).transpose()).collect()
    }

    /// Whether the time of an operator's login has run out since then.
    pub fn has_login_ended_since(&self, since: Time) -> Result<bool> {
        let sql = "SELECT 1 FROM logins WHERE is_agent = false AND NOT revoked
                   AND (expires_at BETWEEN ?1 AND ?2 OR retires_at BETWEEN ?1 AND ?2
                        OR confirmed_until BETWEEN ?1 AND ?2) LIMIT 1";
        Ok(self.one(sql, (since.millis(), self.now.millis()), |_| Ok(()))?.is_some())
    }

    pub fn is_expiry_announced(&self, credential: &str, ends_at: Time) -> Result<bool> {
        let sql = "SELECT 1 FROM expiry_warnings WHERE credential = ?1 AND ends_at = ?2";
        Ok(self.one(sql, (credential, ends_at.millis()), |_| Ok(()))?.is_some())
    }

    pub fn note_expiry_announced(&self, credential: &str, ends_at: Time) -> Result<()> {
        self.run("DELETE FROM expiry_warnings WHERE ends_at < ?1", [self.now.millis()])?;
        self.run(
            "INSERT INTO expiry_warnings VALUES (?1, ?2) ON CONFLICT DO NOTHING",
            (credential, ends_at.millis()),
        )
    }
}

fn login(row: &Row<'_>) -> values::Result<LoginRow> {
    Ok(LoginRow {
        enrolment: row.parsed(0)?,
        is_agent: row.get(1)?,
        name: row.parsed(2)?,
        label: row.parsed(3)?,
        is_revoked: row.get(4)?,
        created_at: row.time(5)?,
        expires_at: row.time(6)?,
        retires_at: row.optional_time(7)?,
        is_replaced: row.get(8)?,
        added_by: row.get(9)?,
        added_from: row.optional(10)?,
        enrolled_from: row.optional(11)?,
        last_used_from: row.optional(12)?,
        last_used_at: row.optional_time(13)?,
        suspended_with: row.json(14)?,
        confirmed_until: row.optional_time(15)?,
        has_refresh_token: row.get(16)?,
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::clock::SystemClock;
    use crate::store::{FILE, Store, schema};

    #[test]
    fn the_one_login_of_an_earlier_database_becomes_its_main_device() {
        let (folder, enrolment) = (tempfile::tempdir().unwrap(), Uuid::new_v4());
        let earlier = schema::open(&folder.path().join(FILE), &schema::MIGRATIONS[..9]).unwrap();
        let rows = format!(
            "INSERT INTO identities (is_agent, name, role, enrolment, revoked, expires_at, created_at, last_used_at)
             VALUES (0, 'alice', 'Operator', '{enrolment}', 0, 9, 1, 5), (0, 'bob', 'Operator', NULL, 1, 9, 1, 6),
                    (0, 'carol', 'Operator', NULL, 0, NULL, 1, NULL);
             INSERT INTO suspended_logins VALUES ('alice', 'web');"
        );
        earlier.execute_batch(&rows).unwrap();
        drop(earlier);
        let store = Store::open(folder.path(), Arc::new(SystemClock)).unwrap();
        let [alice, bob, carol] = store.read(|db| db.devices()).unwrap().try_into().unwrap();
        let main = &alice.logins[0];
        assert_eq!((main.enrolment, main.label.as_str()), (enrolment, "main"));
        assert_eq!(main.status(Time::from_millis(9)), DeviceStatus::Suspended);
        assert!(
            bob.logins[0].is_revoked && bob.logins[0].last_used_at == Some(Time::from_millis(6))
        );
        assert!(carol.logins.is_empty() && !carol.revoked);
    }
}
