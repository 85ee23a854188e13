use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use smm_model::{NodeId, Time};

/// The answer of `POST /api/v1/control/console`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConsoleLink {
    /// Signs one browser in, as the operator who asked for it.
    pub url: String,
    pub expires_at: Time,
    /// The operand of `ssh -L` that makes `url` work on another machine, where one is needed.
    pub tunnel: Option<String>,
}

/// A row of `GET /api/v1/control/pairs`: the active or drifted Links from one node to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pair {
    pub source_node_id: NodeId,
    pub target_node_id: NodeId,
    pub links: u64,
    /// Those that are seen open in the kernel.
    pub open: u64,
    pub draining: u64,
    /// Those that are wide, and have ports that do not pass.
    #[serde(default)]
    pub partial: u64,
    pub drifted: u64,
    /// The lowest of their ports, as in `tcp/22`.
    pub first_port: String,
}
