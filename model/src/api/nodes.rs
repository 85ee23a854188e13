use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::mesh::Mesh;
use crate::{NodeId, PublicKey, Time};

/// A row of `GET /api/v1/control/agents`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub node_id: NodeId,
    #[schema(value_type = String)]
    pub address: Ipv4Addr,
    pub status: NodeStatus,
    pub public_key: Option<PublicKey>,
    pub agent_version: Option<String>,
    pub last_seen_at: Option<Time>,
    pub created_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NodeStatus {
    /// A plain WireGuard peer, which reports nothing.
    Active,
    /// It has an address and no key yet.
    Reserved,
    /// It keeps its address until its peer, rules and elements are seen gone.
    Removing,
}

/// `POST /api/v1/control/agents`. Without a key the node is reserved.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AddNode {
    pub node_id: NodeId,
    pub public_key: Option<PublicKey>,
    pub idempotency_key: Uuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeAdded {
    #[serde(flatten)]
    pub node: Node,
    pub changed: bool,
    pub mesh: Mesh,
}

/// The answer of `POST /api/v1/control/agents/{id}/remove`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRemoved {
    pub node_id: NodeId,
    pub changed: bool,
    pub disabled_links: usize,
}

/// The query of a list that is in order of name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NamePage {
    pub limit: Option<u32>,
    /// From the `Link` header of the page before.
    pub cursor: Option<NodeId>,
}
