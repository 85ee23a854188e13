//! The bodies of the control API, shared by the service and its clients.

pub mod durations;

mod access;
mod agent;
mod ca;
mod cascade;
mod console;
mod diagnostics;
mod direct;
mod direct_reports;
mod event_types;
mod flows;
mod history;
mod hubs;
mod identity;
mod journal;
mod keys;
mod links;
mod logins;
mod nodes;
mod notifications;
mod orders;
mod permits;
mod policy;
mod preview;
mod reach;
mod resources;
mod sso;
mod status;
mod tasks;

pub use access::*;
pub use agent::*;
pub use ca::*;
pub use cascade::*;
pub use console::*;
pub use diagnostics::*;
pub use direct::*;
pub use direct_reports::*;
pub use event_types::*;
pub use flows::*;
pub use history::*;
pub use hubs::*;
pub use identity::*;
pub use journal::*;
pub use keys::*;
pub use links::*;
pub use logins::*;
pub use nodes::*;
pub use notifications::*;
pub use orders::*;
pub use permits::*;
pub use policy::*;
pub use preview::*;
pub use reach::*;
pub use resources::*;
pub use sso::*;
pub use status::*;
pub use tasks::*;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

/// The most characters in a reason.
pub const MAX_REASON: usize = 500;
/// The most rows in one page of a list.
pub const MAX_PAGE: u32 = 10_000;
/// A client that offers this ALPN protocol is served apart from the agents. It proves nothing.
pub const OPERATOR_ALPN: &[u8] = b"smm-operator";

/// An error, as RFC 9457 shapes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// `urn:smm:` and a stable name, such as `unknown-node`.
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// What to do next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The policy in the way (409), or the first that is stored but not confirmed (503).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Link>,
    /// Every policy of a request that named several (503).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Link>,
}

/// The body of a mutation that needs nothing more.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mutation {
    #[serde(default)]
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// The query of a list that has no filter.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    pub limit: Option<u32>,
    /// From the `Link` header of the page before.
    pub cursor: Option<u64>,
}
