//! What the hub can tell of its traffic: why a path is blocked, what was refused, and what is used.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{Grounds, Link};
use smm_model::access::Selector;
use smm_model::check::Check;
use smm_model::{LinkKey, NodeId, Port, PortRange, Protocol, Time};

/// The query of `GET /api/v1/control/why`.
#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WhyQuery {
    pub source_node_id: Selector,
    pub target_node_id: Selector,
    /// `tcp` by default.
    #[serde(default)]
    pub protocol: Protocol,
    /// None for `ping` and `all`.
    #[serde(default, skip_serializing_if = "PortRange::is_none")]
    pub port: PortRange,
}

/// A walk along one path, up to the first thing in the way.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Why {
    /// Whether nothing was found in the way. A step that is a warning could not be judged.
    pub allowed: bool,
    /// The path that was walked. For a tag or `*` it is the first with something in the way.
    #[serde(default)]
    pub path: Option<LinkKey>,
    pub cause: Option<Cause>,
    pub detail: String,
    pub fix: Option<String>,
    /// In the order walked. The last is the fault, if there is one.
    pub steps: Vec<Check>,
    /// The path's newest record.
    pub link: Option<Link>,
    #[serde(flatten)]
    pub grounds: Option<Grounds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    UnknownNode,
    NodeReserved,
    NodeQuarantined,
    NoLink,
    LinkDisabled,
    LinkExpired,
    OnlyReverseLink,
    LinkDraining,
    MeshDisabled,
    BlockedByRoot,
    /// The policy wants the Link, and the kernel does not show it.
    NotInKernel,
    /// The kernel cannot be asked, so the path may be open or closed.
    KernelUnread,
    HubFirewall,
    StaleHandshake,
    TargetFirewall,
    NoListener,
    /// The node that serves the resource cannot resolve it, or may not serve it.
    ResourceUnserved,
    /// A `never` rule of a policy file.
    NeverRule,
}

/// Asks a node's agent about a connection to it. It comes in the node's view.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inquiry {
    pub id: Uuid,
    #[schema(value_type = String)]
    pub source_address: Ipv4Addr,
    pub protocol: Protocol,
    pub port: Port,
    /// It comes by a direct path, and so in by `smm1`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
}

/// `POST /api/v1/agent/findings`: the answer to an [`Inquiry`].
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Findings {
    pub id: Uuid,
    pub firewall: Check,
    pub listener: Check,
}

/// A row of `GET /api/v1/control/denied`, the most recent first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Denied {
    /// `null` if no node has the address now, as is `targetNodeId`.
    pub source_node_id: Option<NodeId>,
    #[schema(value_type = String)]
    pub source_address: Ipv4Addr,
    pub target_node_id: Option<NodeId>,
    #[schema(value_type = String)]
    pub target_address: Ipv4Addr,
    pub protocol: Protocol,
    pub port: Port,
    /// TCP SYNs, repeated ones too, or UDP packets.
    pub attempts: u64,
    pub first_at: Time,
    pub last_at: Time,
    /// Whether a Link has been opened for it since.
    pub allowed_now: bool,
}

/// The query of `GET /api/v1/control/denied`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeniedFilter {
    /// Either end.
    pub node_id: Option<Selector>,
    pub limit: Option<u32>,
    /// From the `Link` header of the page before.
    pub cursor: Option<u64>,
}

/// The answer of `GET /api/v1/control/denied/gaps`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct DeniedGaps {
    /// What the list of refused attempts cannot know, a sentence each.
    pub gaps: Vec<String>,
}
