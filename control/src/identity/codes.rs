//! Codes: making them, and trading them for certificates. No token is stored, logged or audited.

use std::time::Duration;

use ring::digest::{Digest, SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::json;
use smm_api::{Certificate, Invitation, Role};
use smm_model::code::{Code, CodeKind};
use smm_model::mesh::Mesh;
use smm_model::{NodeId, Port, PublicKey, Time};
use uuid::Uuid;

use super::authority::{Authority, Presented, RequestedKey};
use super::standing::Standing;
use crate::error::{Error, Kind, Result};
use crate::store::{Author, Db, LoginTerms, Principal, StoredCode};

const DEFAULT_CODE_SECONDS: u64 = 600;
const MAX_CODE_SECONDS: u64 = 30 * 24 * 60 * 60;

/// What it takes to make codes and certificates.
pub struct Registrar<'a> {
    pub authority: &'a Authority,
    pub mesh: Mesh,
    pub api_port: Port,
    pub standby_urls: Vec<String>,
    pub certificate_life: Duration,
}

/// A code without its secret, which is safe to keep for a replay.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    role: Role,
    name: NodeId,
    request: Uuid,
    issued_at: Time,
    expires_at: Time,
}

/// A request to use a code. An agent's has its WireGuard key.
pub struct Application {
    pub name: NodeId,
    pub token: String,
    pub key: RequestedKey,
    pub wireguard: Option<PublicKey>,
}

pub fn code_life(seconds: Option<u64>) -> Result<Duration> {
    match seconds.unwrap_or(DEFAULT_CODE_SECONDS) {
        seconds @ 1..=MAX_CODE_SECONDS => Ok(Duration::from_secs(seconds)),
        _ => Err(Error::invalid("a code lasts from 1 second to 30 days")),
    }
}

impl Registrar<'_> {
    /// `request` is the idempotency key of the request that asks for it.
    /// `terms` are for an identity that has a login already.
    pub fn issue(
        &self,
        db: &Db<'_>,
        by: &Author,
        principal: &Principal,
        request: Uuid,
        seconds: Option<u64>,
        terms: Option<&LoginTerms>,
    ) -> Result<Ticket> {
        let last = terms.and_then(|it| it.ends_by).unwrap_or(Time::MAX);
        let expires_at = last.min(db.now + code_life(seconds)?);
        let token = hash(&self.authority.token(request, db.now));
        db.insert_code(token.as_ref(), principal, expires_at, &by.actor, terms)?;
        db.audit(
            by,
            "code.issue",
            &principal.name,
            json!({"role": principal.role, "expiresAt": expires_at}),
        )?;
        Ok(Ticket {
            role: principal.role,
            name: principal.name.clone(),
            request,
            issued_at: db.now,
            expires_at,
        })
    }

    pub fn invitation(&self, ticket: Ticket) -> Invitation {
        let kind = if ticket.role == Role::Agent { CodeKind::Node } else { CodeKind::Device };
        let code =
            self.code(kind, ticket.name, self.authority.token(ticket.request, ticket.issued_at));
        let (entity_type, expires_at) = (ticket.role, ticket.expires_at);
        Invitation {
            code: code.encode(),
            entity_type,
            entity_id: code.name,
            token: code.token,
            expires_at,
        }
    }

    pub fn code(&self, kind: CodeKind, name: NodeId, token: String) -> Code {
        let url = format!("https://{}", self.mesh.api_endpoint(self.api_port));
        let network = (kind != CodeKind::Device).then_some(self.mesh.network);
        Code {
            kind,
            name,
            token,
            url,
            other_urls: self.standby_urls.clone(),
            authority: self.authority.file().current.der.to_vec(),
            network,
        }
    }

    pub fn certify(
        &self,
        principal: &Principal,
        enrolment: Uuid,
        key: &RequestedKey,
        now: Time,
    ) -> Result<Certificate> {
        self.authority.client_certificate(principal, enrolment, key, self.certificate_life, now)
    }

    /// A fixed lifetime is not renewed, but its certificate moves to a new CA with the end that it has.
    pub fn carry_over(
        &self,
        db: &Db<'_>,
        old: &Presented,
        key: &RequestedKey,
    ) -> Result<Option<Certificate>> {
        let is_outgoing = old.signed_by.standing() == Standing::Outgoing;
        let principal = db.enrolled(old.enrolment)?.map(|it| it.principal);
        let fixed = principal.filter(|it| is_outgoing && it.lifetime.is_some());
        let rest = fixed.map(|it| Principal { lifetime: Some(old.expires_at.since(db.now)), ..it });
        rest.map(|it| self.certify(&it, old.enrolment, key, db.now)).transpose()
    }

    pub fn renew(&self, db: &Db<'_>, enrolment: Uuid, key: &RequestedKey) -> Result<Certificate> {
        let principal = db
            .enrolled(enrolment)?
            .ok_or_else(|| Error::forbidden("this identity has been revoked"))?
            .principal;
        if principal.lifetime.is_some() {
            return Err(Error::new(
                Kind::FixedLifetime,
                "this identity has a fixed lifetime, and is not renewed",
            ));
        }
        self.certify(&principal, enrolment, key, db.now)
    }
}

impl Application {
    /// Only reads, so that bad codes never hold up a writer.
    pub fn check(&self, db: &Db<'_>) -> Result<StoredCode> {
        let (token, own_keys) = self.hashes();
        let code = db.code(token.as_ref(), self.wireguard.is_some(), &self.name)?;
        let code = code.ok_or_else(invalid_code)?;
        match &code.used {
            Some((keys, _)) if keys != own_keys.as_ref() => {
                Err(refuse(Kind::CodeUsed, "this code has already been used"))
            }
            None if code.expires_at <= db.now => Err(refuse(
                Kind::CodeExpired,
                &format!("this code expired at {:.0}", code.expires_at),
            )),
            _ => Ok(code),
        }
    }

    /// Of its token, and of its keys.
    pub fn hashes(&self) -> (Digest, Digest) {
        let wireguard = self.wireguard.as_ref().map_or(&[][..], |key| key.as_bytes());
        (hash(&self.token), digest(&SHA256, &[&self.key.der, wireguard].concat()))
    }
}

pub fn hash(token: &str) -> Digest {
    digest(&SHA256, token.as_bytes())
}

pub fn invalid_code() -> Error {
    refuse(
        Kind::InvalidCode,
        "this code is not known here: it has been withdrawn, or is for another name",
    )
}

fn refuse(kind: Kind, detail: &str) -> Error {
    Error::new(kind, detail).hint("get a new code on the hub")
}
