//! Who may call: the CA, codes and enrolment, and the operators and automations.

pub mod authority;
pub mod devices;
pub mod enrolment;

use std::sync::Arc;

use axum::http::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smm_api::Role;
use smm_model::NodeId;
use uuid::Uuid;

use self::authority::Presented;
use crate::console::Session;
use crate::error::{Error, Result};
use crate::links::Author;
use crate::store::{Db, Rights, Store};

/// What the connection itself shows.
#[derive(Clone, Debug)]
pub enum Proof {
    /// A user on the Unix socket, whose permissions have admitted them as an operator.
    Local(String),
    Certificate(Presented),
    /// A browser, which holds an operator's proof.
    Console(Arc<Session>),
    None,
}

/// A caller whose identity stood a moment ago.
#[derive(Clone, Debug)]
pub struct Caller {
    /// As the audit names it.
    pub actor: String,
    pub role: Role,
    pub read_only: bool,
    /// An agent's own node, or an automation's source.
    pub node: Option<NodeId>,
    pub proof: Proof,
}

impl Proof {
    /// Call it for each request, and again before each part of a stream.
    pub fn check(&self, db: &Db<'_>) -> Result<Caller> {
        self.check_with_grace(db, false)
    }

    /// Outside a transaction. A user on the socket needs no database, so that they can still cut.
    pub fn check_in(&self, store: &Store, grace: bool) -> Result<Caller> {
        match self {
            Self::Local(user) => Ok(Caller::local(user)),
            _ => store.read(|db| self.check_with_grace(db, grace)),
        }
    }

    /// With `grace`, an agent's certificate may have expired.
    pub fn check_with_grace(&self, db: &Db<'_>, grace: bool) -> Result<Caller> {
        let refuse = |kind, detail: &str| Error::new(StatusCode::UNAUTHORIZED, kind, detail);
        let presented = match self {
            Self::Certificate(presented) => presented,
            Self::Console(session) => {
                return session.check(db).map(|caller| Caller { proof: self.clone(), ..caller });
            }
            Self::Local(user) => return Ok(Caller::local(user)),
            Self::None => {
                return Err(refuse("no-identity", "this route needs a client certificate")
                    .hint("`smm login` gets one"));
            }
        };
        let again = match presented.is_agent {
            true => "`smm node add` or `smm node replace` on the hub prints a code to join again",
            false => "`smm operator reenroll` or `smm automation add` on the hub prints a new code",
        };
        let Some(identity) = db.enrolled(presented.enrolment)? else {
            return Err(refuse("identity-revoked", "this identity has been revoked").hint(again));
        };
        if presented.expires_at < db.now && !(grace && presented.is_agent) {
            let error = refuse(
                "certificate-expired",
                &format!("this certificate expired at {:.0}", presented.expires_at),
            );
            return Err(if presented.is_agent { error } else { error.hint(again) });
        }
        let rights = identity.rights;
        let node = if rights.role == Role::Agent {
            Some(rights.name.clone())
        } else {
            rights.source.clone()
        };
        Ok(Caller {
            actor: actor(&rights),
            role: rights.role,
            read_only: rights.read_only,
            node,
            proof: self.clone(),
        })
    }
}

impl Caller {
    fn local(user: &str) -> Self {
        let (actor, proof) = (user.into(), Proof::Local(user.into()));
        Self { actor, role: Role::Operator, read_only: false, node: None, proof }
    }

    /// Does a mutation at most once for its idempotency key, in this caller's name. The identity is
    /// checked again in the transaction, so that a slow body cannot carry a request past a revocation.
    pub fn once<T: Serialize + DeserializeOwned>(
        &self,
        db: &Db<'_>,
        key: Uuid,
        request: &impl Serialize,
        reason: Option<&str>,
        work: impl FnOnce(Author<'_>) -> Result<T>,
    ) -> Result<T> {
        self.proof.check(db)?;
        db.once(key, &(&self.actor, request), || work(Author::new(&self.actor, reason)?))
    }

    pub fn own_node(&self) -> Result<NodeId> {
        self.node.clone().ok_or_else(|| Error::forbidden("this identity has no node"))
    }
}

/// Such as `operator:alice`. No Unix user's name has a colon, so the two are never confused.
pub fn actor(rights: &Rights) -> String {
    format!("{}:{}", rights.role.to_string().to_lowercase(), rights.name)
}
