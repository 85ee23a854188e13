//! Who did reach a node.

use serde::{Deserialize, Serialize};
use smm_model::access::Selector;
use smm_model::flows::FlowState;
use smm_model::{PortRange, Protocol, Time};
use utoipa::{IntoParams, ToSchema};

use crate::{Gap, PastNode, PastPermit};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FlowQuery {
    /// Connections that were open at any moment from this one on. By default, all that are kept.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// At either end. A name finds the node that had it then, and the one that has it now. A tag finds
    /// the nodes that had it when the connection began.
    pub node: Option<Selector>,
    pub from: Option<Selector>,
    pub to: Option<Selector>,
    /// As `smm` takes it, such as `22`, `ssh`, `8000-8009`, `53/udp` or `ping`.
    pub port: Option<String>,
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// The answer of `GET /api/v1/control/flows`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FlowPage {
    /// The time that the answer is about.
    pub since: Time,
    pub until: Time,
    /// The latest to begin first.
    pub flows: Vec<Flow>,
    /// Unless this is empty, the list may lack something.
    pub gaps: Vec<Gap>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

/// One connection that a Link passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Flow {
    pub source: PastNode,
    pub target: PastNode,
    pub protocol: Protocol,
    pub port: PortRange,
    /// `null` for a ping.
    pub source_port: Option<u16>,
    /// `null` if it began while nothing was recording.
    pub since: Option<Time>,
    /// `null` while it is open.
    pub until: Option<Time>,
    pub state: FlowState,
    /// By the source, with IP headers. Both are `null` if it began before the hub was counting.
    pub bytes_sent: Option<u64>,
    pub bytes_received: Option<u64>,
    /// Those that held its Link open when it began. It is empty if the history of access has a gap there.
    pub permits: Vec<PastPermit>,
    /// Some or all of it went from node to node. That part is on the word of the target's agent.
    #[serde(default)]
    pub direct: bool,
}
