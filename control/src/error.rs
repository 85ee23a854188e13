//! What an operation can fail with: a cause, in words that the caller can be shown.

use std::fmt;

use smm_api::Link;
use smm_model::Invalid;
use smm_model::barrier::RootBlock;

pub type Result<T> = std::result::Result<T, Error>;

const STORE_FAILED: &str = "the hub's database failed: ";
const UNKNOWN_OUTCOME: &str = "; the change may or may not have been stored";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub kind: Kind,
    pub detail: String,
    /// What to do next.
    pub hint: Option<String>,
    /// The Link that it is about, and then every Link of a change that named several.
    pub links: Vec<Link>,
}

/// Programs match on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[rustfmt::skip]
pub enum Kind {
    InvalidRequest, ClockSkew, InvalidFile, PolicyTestsFailed,
    NoIdentity, NoSession, InvalidLink, IdentityRevoked, IdentitySuspended, CertificateExpired,
    CertificateLapsed, InvalidCode, CodeUsed, CodeExpired,
    KeySpent, KeyExpired, KeyRevoked, KeySuspended, InvalidToken, TokenUsed,
    Forbidden, WrongHost, WrongOrigin,
    UnknownNode, UnknownLink, UnknownPermit, UnknownDevice, UnknownRequest, UnknownGrant,
    UnknownRevision, UnknownOrder, UnknownActor, UnknownAction, UnknownSubject, UnknownRoute,
    UnknownKey, UnknownTag,
    WrongMethod, BodyTooSlow, BodyTooLarge, EventsGone, TooManyAttempts, TooManyRequests,
    LinkActive, LinkNotActive, NoActiveHub, LinkSuperseded, LinkInFile, OnlyReverseOpen, TooManyLinks,
    PlanStale, OrderUnderWay, OrderSuperseded, TooManyOrders, NoAgent, ClaimLost,
    NameTaken, NodeHasKey, KeyInUse, NodeBeingRemoved, NodeQuarantined, BlockedByRoot, NetworkFull,
    DeviceExists, FixedLifetime, RequestNotPending, TooManyGrants, ConsoleOff, IdempotencyKeyReused,
    NameInUse, ResourceRefused, WiderPermit, NeverRule, OwnRequest,
    UnknownTarget, TooManyTargets, NotDelivered, CertificateRetired, RotationIncomplete,
    Previewed, StoreFailed, Internal, Unconfirmed, Unrecorded, KernelUnread, ConsoleUnavailable,
    IssuerUnreachable,
    SsoOff, SsoRefused, SsoUnconfirmed, UnknownGroup,
    NotActive, UnknownHub, NeedsPostgres, TooManyHubs, HubNotReady, HubIsActive,
}

impl Error {
    pub fn new(kind: Kind, detail: impl fmt::Display) -> Self {
        Self { kind, detail: format!("{detail:#}"), hint: None, links: Vec::new() }
    }

    pub fn invalid(detail: impl fmt::Display) -> Self {
        Self::new(Kind::InvalidRequest, detail)
    }

    pub fn forbidden(detail: impl fmt::Display) -> Self {
        Self::new(Kind::Forbidden, detail)
    }

    pub fn internal(detail: impl fmt::Display) -> Self {
        Self::new(Kind::Internal, detail)
    }

    /// The change is stored, and has not been seen in the kernel.
    pub fn unconfirmed(detail: impl fmt::Display) -> Self {
        Self::new(Kind::Unconfirmed, detail)
            .hint("the change is stored and will be tried again; on the hub, `sudo smm-firewall status` checks the kernel")
    }

    pub fn store_failed(cause: impl fmt::Display) -> Self {
        Self::new(Kind::StoreFailed, format!("{STORE_FAILED}{cause}")).hint(
            "`smm link disable` on the hub still cuts Links; if the database is damaged, `sudo smm-control restore FILE` replaces it",
        )
    }

    pub fn blocked_by_root(block: &RootBlock) -> Self {
        Self::new(Kind::BlockedByRoot, block)
            .hint(format!("on the hub, `{}` lifts that", block.undo()))
    }

    pub fn is_store_failure(&self) -> bool {
        self.kind == Kind::StoreFailed
    }

    /// Of a store's failure, without the words that say that it is one.
    pub fn cause(&self) -> &str {
        self.detail.trim_start_matches(STORE_FAILED)
    }

    /// For a commit that was sent, and not answered.
    pub fn with_unknown_outcome(self) -> Self {
        Self { detail: self.detail + UNKNOWN_OUTCOME, ..self }
    }

    pub fn has_unknown_outcome(&self) -> bool {
        self.is_store_failure() && self.detail.ends_with(UNKNOWN_OUTCOME)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn about(mut self, link: impl Into<Link>) -> Self {
        self.links.push(link.into());
        self
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::invalid(invalid)
    }
}

impl From<smm_policy::yaml::Fault> for Error {
    fn from(fault: smm_policy::yaml::Fault) -> Self {
        Self::new(Kind::InvalidFile, fault)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error)
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::internal(error)
    }
}
