//! Resources: machines that run nothing of ours, and that a node beside them serves.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use smm_model::{NodeId, Port};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::Reach;

/// The most that one node serves.
pub const MAX_RESOURCES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resource {
    /// A DNS name or an IPv4 address, as `via` would reach it.
    pub host: String,
    pub via: NodeId,
}

/// A resource in the view of the node that serves it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServedResource {
    pub node_id: NodeId,
    /// In the mesh.
    #[schema(value_type = String)]
    pub address: Ipv4Addr,
    pub host: String,
    /// The wanted Links to it.
    pub links: Vec<Reach>,
}

/// How serving a resource goes, in a sample of that node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceHealth {
    pub node_id: NodeId,
    /// Where its traffic goes now.
    #[schema(value_type = Option<String>)]
    pub resolved: Option<Ipv4Addr>,
    /// Why it goes nowhere, or to an address that may be out of date.
    pub fault: Option<String>,
}

/// Asks an agent whether it would serve this host. In the findings, `firewall` says that, and
/// `listener` whether the TCP port takes a connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ResourceInquiry {
    pub id: Uuid,
    pub host: String,
    pub port: Option<Port>,
}
