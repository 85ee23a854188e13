//! From what a connection shows to who is calling.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use smm_api::Role;
use smm_model::access::Rights;
use smm_model::{NodeId, Time};
use uuid::Uuid;

use super::authority::Presented;
use crate::error::{Error, Kind, Result};
use crate::store::{Db, Enrolled, Store};

/// What the connection itself shows.
#[derive(Clone, Debug)]
pub enum Proof {
    /// A user on the Unix socket, whose permissions have admitted them as an operator.
    Local(String),
    Certificate(Presented),
    /// A login that the provider has vouched for in a browser. Only a session holds this.
    SingleSignOn(Uuid),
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
    pub rights: Rights,
    /// An agent's own node, or an automation's source.
    pub node: Option<NodeId>,
    pub proof: Proof,
    /// When and from where the database last saw its certificate used.
    pub last_use: Option<(Time, IpAddr)>,
}

/// An operator's own proof, lent to a browser for a time.
#[derive(Debug)]
pub struct Session {
    pub(super) operator: Caller,
    /// The operator is a Unix user who must stay in the admin group.
    pub(super) by_group: bool,
    pub(super) ends_at: Time,
    is_ended: AtomicBool,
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

    /// Of the login behind it.
    pub fn enrolment(&self) -> Option<Uuid> {
        match self {
            Self::Certificate(presented) => Some(presented.enrolment),
            Self::SingleSignOn(enrolment) => Some(*enrolment),
            Self::Console(session) => session.operator.proof.enrolment(),
            Self::Local(_) | Self::None => None,
        }
    }

    /// With `grace`, an agent's certificate may have expired.
    fn check_with_grace(&self, db: &Db<'_>, grace: bool) -> Result<Caller> {
        let (enrolment, is_agent, expires_at) = match self {
            Self::Certificate(it) => (it.enrolment, it.is_agent, it.expires_at),
            Self::SingleSignOn(enrolment) => (*enrolment, false, Time::MAX),
            Self::Console(session) => {
                return session.check(db).map(|caller| Caller { proof: self.clone(), ..caller });
            }
            Self::Local(user) => return Ok(Caller::local(user)),
            Self::None => {
                return Err(Error::new(Kind::NoIdentity, "this route needs a client certificate")
                    .hint("`smm login` gets one"));
            }
        };
        let again = |is_sso: bool| match (is_agent, is_sso) {
            (true, _) => {
                "`smm node add` or `smm node replace` on the hub prints a code to join again"
            }
            (_, true) => "sign in again, with `smm login --sso` or in the console",
            _ => {
                "`smm device add`, `smm operator reenroll` or `smm automation add` on the hub prints a new code"
            }
        };
        let enrolled = db.enrolled(enrolment)?;
        let again = again(match &enrolled {
            Some(it) => it.principal.sso.is_some(),
            None => db.login(enrolment)?.is_some_and(|it| it.confirmed_until.is_some()),
        });
        // An agent has to hear that it is revoked, as only then does it take a new code.
        if let Self::Certificate(presented) = self
            && (enrolled.is_some() || !is_agent)
        {
            presented.signed_by.require_accepted(again)?;
        }
        let Some(Enrolled { principal, login }) = enrolled else {
            return Err(
                Error::new(Kind::IdentityRevoked, "this identity has been revoked").hint(again)
            );
        };
        if expires_at < db.now && !(grace && is_agent) {
            let detail = format!("this certificate expired at {expires_at:.0}");
            let error = Error::new(Kind::CertificateExpired, detail);
            return Err(if is_agent { error } else { error.hint(again) });
        }
        if let Some(end) = login.confirmed_until.filter(|end| *end < db.now) {
            let detail = format!(
                "this login ended at {end:.0}, as the provider has not vouched for it again"
            );
            return Err(Error::new(Kind::SsoUnconfirmed, detail)
                .hint(format!("{again}; the hub's socket works without the provider")));
        }
        if let Some(end) = login.retires_at.filter(|end| *end < db.now) {
            let detail = format!("this login was rotated, and ended at {end:.0}");
            return Err(Error::new(Kind::CertificateExpired, detail).hint(
                "use the login that replaced it; `smm device add` prints a code for another",
            ));
        }
        if let Some(node) = login.suspended_with.first() {
            let detail =
                format!("this login is suspended: it was used from {node}, which is in quarantine");
            return Err(Error::new(Kind::IdentitySuspended, detail)
                .hint(format!("{again}; `smm node release {node}` there ends the quarantine")));
        }
        Ok(Caller {
            actor: principal.actor(),
            role: principal.role,
            rights: principal.rights,
            node: if principal.role == Role::Agent {
                Some(principal.name)
            } else {
                principal.source
            },
            proof: self.clone(),
            last_use: login.last_used_at.zip(login.last_used_from),
        })
    }
}

impl Caller {
    pub fn local(user: &str) -> Self {
        let (actor, proof) = (user.into(), Proof::Local(user.into()));
        Self {
            actor,
            role: Role::Operator,
            rights: Rights::everything(),
            node: None,
            proof,
            last_use: None,
        }
    }

    pub fn require_seen(&self, is_in_sight: bool, what: impl std::fmt::Display) -> Result<()> {
        let Self { actor, rights, .. } = self;
        let refusal = || {
            Error::forbidden(format!("{what} is outside the scope of {actor}"))
                .hint(format!("{actor} may {rights}"))
        };
        is_in_sight.then_some(()).ok_or_else(refusal)
    }

    pub fn own_node(&self) -> Result<NodeId> {
        self.node.clone().ok_or_else(|| Error::forbidden("this identity has no node"))
    }
}

impl Session {
    pub const AGAIN: &str = "`smm console` prints a new link";

    pub(super) fn new(operator: &Caller, by_group: bool, ends_at: Time) -> Self {
        Self { operator: operator.clone(), by_group, ends_at, is_ended: AtomicBool::new(false) }
    }

    /// The operator, as they stand now.
    pub fn check(&self, db: &Db<'_>) -> Result<Caller> {
        if self.is_over(db.now) { Err(Self::missing()) } else { self.operator.proof.check(db) }
    }

    pub fn missing() -> Error {
        let detail = "this browser is not signed in, or its session has ended";
        Error::new(Kind::NoSession, detail).hint(Self::AGAIN)
    }

    pub fn end(&self) {
        self.is_ended.store(true, Ordering::SeqCst);
    }

    pub(super) fn is_over(&self, now: Time) -> bool {
        self.is_ended.load(Ordering::SeqCst) || self.ends_at <= now
    }
}
