//! Single sign-on: the provider, the roles of its groups, its people, and their logins' tokens.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smm_api::{SsoPerson, SsoProvider, SsoRole};
use smm_model::access::Rights;
use smm_model::{NodeId, Time};
use uuid::Uuid;

use super::database::Db;
use super::row::Columns;
use crate::error::Result;

/// It has no `Debug`, so that the secret cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub struct ProviderRow {
    pub settings: SsoProvider,
    pub endpoints: Endpoints,
    pub client_secret: Option<String>,
    pub created_by: String,
}

/// From the provider's discovery document, as it was when the provider was set.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoints {
    pub authorization: String,
    pub token: String,
    pub userinfo: Option<String>,
    /// The provider takes the client's secret in the body, and not in a header.
    pub posts_secret: bool,
}

/// A login by single sign-on that is not revoked.
pub struct SsoLogin {
    pub enrolment: Uuid,
    pub created_at: Time,
    pub confirmed_until: Time,
    pub is_in_browser: bool,
    /// It has a refresh token, and a certificate or a session that has not expired.
    pub can_be_confirmed: bool,
}

impl ProviderRow {
    pub fn is_same_client(&self, other: &SsoProvider) -> bool {
        self.settings.issuer == other.issuer && self.settings.client_id == other.client_id
    }
}

impl Db<'_> {
    pub fn sso_provider(&self) -> Result<Option<ProviderRow>> {
        self.one(
            "SELECT settings, endpoints, client_secret, created_by FROM sso_provider",
            [],
            |row| {
                let (settings, endpoints) = (row.json(0)?, row.json(1)?);
                Ok(ProviderRow {
                    settings,
                    endpoints,
                    client_secret: row.get(2)?,
                    created_by: row.get(3)?,
                })
            },
        )
    }

    pub fn put_sso_provider(&self, provider: &ProviderRow) -> Result<()> {
        let ProviderRow { settings, endpoints, client_secret, created_by } = provider;
        let row = (
            serde_json::to_string(settings)?,
            serde_json::to_string(endpoints)?,
            client_secret,
            created_by,
        );
        self.run("DELETE FROM sso_provider", [])?;
        self.run("INSERT INTO sso_provider VALUES (1, ?, ?, ?, ?)", row)
    }

    /// With the roles of its groups.
    pub fn delete_sso_provider(&self) -> Result<bool> {
        self.run("DELETE FROM sso_roles", [])?;
        Ok(self.count_changed("DELETE FROM sso_provider", [])? > 0)
    }

    /// In order of group.
    pub fn sso_roles(&self) -> Result<Vec<SsoRole>> {
        self.all("SELECT * FROM sso_roles ORDER BY group_name", [], |row| {
            Ok(SsoRole {
                group: row.get(0)?,
                rights: row.json(1)?,
                created_by: row.get(2)?,
                created_at: row.time(3)?,
            })
        })
    }

    pub fn put_sso_role(&self, role: &SsoRole) -> Result<()> {
        let row = (
            &role.group,
            serde_json::to_string(&role.rights)?,
            &role.created_by,
            role.created_at.millis(),
        );
        self.delete_sso_role(&role.group)?;
        self.run("INSERT INTO sso_roles VALUES (?, ?, ?, ?)", row)
    }

    pub fn delete_sso_role(&self, group: &str) -> Result<()> {
        self.run("DELETE FROM sso_roles WHERE group_name = ?1", [group])
    }

    /// What a member of these groups may do.
    pub fn rights_of_groups(&self, groups: &BTreeSet<String>) -> Result<Rights> {
        let own = self.sso_roles()?.into_iter().filter(|role| groups.contains(&role.group));
        Ok(Rights(own.map(|role| role.rights).collect()))
    }

    /// The name of that person's identity.
    pub fn sso_name(&self, issuer: &str, subject: &str) -> Result<Option<NodeId>> {
        let sql = "SELECT name FROM sso_people WHERE issuer = ?1 AND subject = ?2";
        self.one(sql, (issuer, subject), |row| row.parsed(0))
    }

    pub fn is_sso_actor(&self, actor: &str) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM sso_people WHERE actor = ?1", [actor], |_| Ok(()))?.is_some())
    }

    pub fn put_sso_person(&self, name: &NodeId, person: &SsoPerson) -> Result<()> {
        let SsoPerson { actor, issuer, subject, groups } = person;
        let row = (name.as_str(), actor, issuer, subject, serde_json::to_string(groups)?);
        let sql = "DELETE FROM sso_people WHERE name = ?1 OR actor = ?2 OR (issuer = ?3 AND subject = ?4)";
        self.run(sql, (name.as_str(), actor, issuer, subject))?;
        self.run("INSERT INTO sso_people VALUES (?, ?, ?, ?, ?)", row)
    }

    /// Its logins stay revoked.
    pub fn readmit(&self, name: &NodeId) -> Result<()> {
        self.run(
            "UPDATE identities SET revoked = false WHERE is_agent = false AND name = ?1",
            [name.as_str()],
        )
    }

    pub fn sso_logins(&self) -> Result<Vec<SsoLogin>> {
        let sql = "SELECT enrolment, created_at, confirmed_until, in_browser, refresh_token IS NOT NULL AND expires_at >= ?1
                   FROM logins WHERE is_agent = false AND NOT revoked AND confirmed_until IS NOT NULL ORDER BY confirmed_until, name, label";
        self.all(sql, [self.now.millis()], |row| {
            Ok(SsoLogin {
                enrolment: row.parsed(0)?,
                created_at: row.time(1)?,
                confirmed_until: row.time(2)?,
                is_in_browser: row.get(3)?,
                can_be_confirmed: row.get(4)?,
            })
        })
    }

    pub fn refresh_token(&self, enrolment: Uuid) -> Result<Option<String>> {
        let sql = "SELECT refresh_token FROM logins WHERE enrolment = ?1";
        Ok(self.one(sql, [enrolment.to_string()], |row| row.get(0))?.flatten())
    }

    pub fn keep_refresh_token(&self, enrolment: Uuid, token: &str) -> Result<()> {
        let sql = "UPDATE logins SET refresh_token = ?2 WHERE enrolment = ?1 AND NOT revoked";
        self.run(sql, (enrolment.to_string(), token))
    }

    /// Such a login has no certificate.
    pub(super) fn is_in_browser(&self, enrolment: Uuid) -> Result<bool> {
        let sql = "SELECT 1 FROM logins WHERE enrolment = ?1 AND in_browser";
        Ok(self.one(sql, [enrolment.to_string()], |_| Ok(()))?.is_some())
    }

    pub fn note_in_browser(&self, enrolment: Uuid) -> Result<()> {
        self.run(
            "UPDATE logins SET in_browser = true WHERE enrolment = ?1",
            [enrolment.to_string()],
        )
    }

    pub fn confirm_login(&self, enrolment: Uuid, until: Time) -> Result<()> {
        let sql = "UPDATE logins SET confirmed_until = ?2 WHERE enrolment = ?1";
        self.run(sql, (enrolment.to_string(), until.millis()))
    }
}
