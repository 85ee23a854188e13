//! What an operation can fail with: a problem that the caller can be shown.

use std::fmt;

use axum::http::StatusCode;
use smm_api::{Link, Problem};
use smm_model::Invalid;

pub type Result<T> = std::result::Result<T, Error>;

const STORE_FAILED: &str = "store-failed";

#[derive(Clone, Debug)]
pub struct Error(pub Box<Problem>);

impl Error {
    /// `kind` is the stable name that programs match on.
    pub fn new(status: StatusCode, kind: &str, detail: impl fmt::Display) -> Self {
        Self(Box::new(Problem {
            kind: format!("urn:smm:{kind}"),
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            detail: detail.to_string(),
            hint: None,
            policy: None,
            policies: Vec::new(),
        }))
    }

    pub fn invalid(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid-request", detail)
    }

    pub fn forbidden(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", detail)
    }

    pub fn not_found(kind: &str, detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, kind, detail)
    }

    pub fn conflict(kind: &str, detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::CONFLICT, kind, detail)
    }

    /// The change is stored, and has not been seen in the kernel.
    pub fn unconfirmed(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unconfirmed", detail)
            .hint("the change is stored and will be tried again; on the hub, `sudo smm-firewall status` checks the kernel")
    }

    pub fn store_failed(cause: impl fmt::Display) -> Self {
        let detail = format!("the hub's database failed: {cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, STORE_FAILED, detail).hint(
            "`smm link disable` on the hub still cuts Links; if the database is damaged, `sudo smm-control restore FILE` replaces it",
        )
    }

    pub fn is_store_failure(&self) -> bool {
        self.0.kind.strip_prefix("urn:smm:") == Some(STORE_FAILED)
    }

    pub fn internal(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", format_args!("{detail:#}"))
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn policy(mut self, policy: Link) -> Self {
        self.0.policy = Some(policy);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.detail)
    }
}

impl std::error::Error for Error {}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::invalid(invalid)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::store_failed(error)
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
