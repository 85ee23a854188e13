//! What an agent tells the hub of the traffic that came to its node directly.

use serde::{Deserialize, Serialize};
use smm_model::direct::Lane;
use smm_model::flows::{Batch, Millis};
use utoipa::{IntoParams, ToSchema};

/// In one report.
pub const MAX_REPORTED_RECORDS: usize = 250;
pub const MAX_REPORTED_TALLIES: usize = 200;
/// Of one node, and of one source at that node.
pub const MAX_REFUSALS: usize = 512;
pub const MAX_REFUSALS_OF_SOURCE: usize = 32;

/// The query of `GET /api/v1/agent/direct-call`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DirectCallQuery {
    /// The number of the last call that the node has answered. Without it, a call comes at once.
    pub after: Option<u64>,
}

/// The hub wants the node's reports to be brought up to now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DirectCall {
    pub number: u64,
    /// With false, the node is to record no connections.
    pub keeps_flows: bool,
    /// The connections that are open are wanted too.
    pub wants_listing: bool,
}

/// `POST /api/v1/agent/direct-reports`. Sending one twice counts nothing twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DirectReport {
    /// In milliseconds, on a clock that cannot step. Every other time here is on the same clock.
    #[schema(value_type = i64)]
    pub sent_at: Millis,
    /// The node was taking direct connections before this agent started.
    pub is_resumed: bool,
    /// A record has a `began_at` only if it tells of the connection's first packet.
    #[schema(value_type = Option<Object>)]
    pub flows: Option<Batch>,
    pub usage: Vec<Tally>,
    pub refused: Vec<Refusal>,
    /// The number of the call whose answer this completes.
    pub answers: Option<u64>,
    /// The node takes no more direct connections.
    pub is_last: bool,
}

/// What has gone directly by one Link. The kernel's counters start again if it or their table was gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub lane: Lane,
    /// Another each time that the agent begins to count.
    pub id: u32,
    pub connections: Count,
    pub bytes: Count,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Count {
    /// On the kernel's counter when the agent began to count.
    pub found: u64,
    /// On that counter now.
    pub standing: u64,
    /// On that counter and all that it has replaced, with what was found.
    pub total: u64,
}

/// First packets that came directly in the last hour, and that no Link allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    pub lane: Lane,
    pub count: u64,
    #[schema(value_type = i64)]
    pub first_at: Millis,
    #[schema(value_type = i64)]
    pub last_at: Millis,
}
