use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use smm_model::Time;

/// A line of `GET /api/v1/control/events`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub sequence: u64,
    #[serde(rename = "type")]
    pub kind: String,
    /// A policy's id, a name, or `mesh`. For an orphan with no policy, its comment.
    pub subject: String,
    pub recorded_at: Time,
    /// For `link.*`: `sourceNodeId`, `targetNodeId`, `protocol`, `port`, and `error` if any.
    pub payload: Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// Resume after this sequence number. By default, start at the oldest event that is kept.
    pub after: Option<u64>,
    /// Start this many events before the newest, where `after` is not given.
    pub last: Option<u64>,
    /// `false` ends the stream after the events so far.
    pub follow: Option<bool>,
    /// End the stream after this many events. Resume with the last one's `sequence`.
    pub limit: Option<u32>,
}

/// A row of `GET /api/v1/control/audit`: who did what. Newest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditRecord {
    pub sequence: u64,
    pub recorded_at: Time,
    pub actor: String,
    /// The address that the actor called from; `null` for the hub's socket, and for the hub's own doing.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub from: Option<std::net::IpAddr>,
    pub action: String,
    pub subject: String,
    /// As an event's payload, with the `reason` if one was given.
    pub details: Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    /// A whole action, or either half of one: `link.disable`, `link` or `disable`.
    pub action: Option<String>,
    /// A node's name also finds its Links, grants and requests, under its former names too.
    pub subject: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// `true` adds the header `X-Total-Count`, for all the pages together.
    pub count: Option<bool>,
    pub limit: Option<u32>,
    /// From the `Link` header of the page before.
    pub cursor: Option<u64>,
}
