//! Direct paths: the way that a Link's traffic takes, and the leases under which nodes carry it.

use std::net::{Ipv4Addr, SocketAddr};

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smm_model::direct::Lane;
use smm_model::{NodeId, PublicKey};
use utoipa::ToSchema;

/// The most addresses at which a node offers its direct tunnel.
pub const MAX_CANDIDATES: usize = 6;

/// The way that a direct Link's traffic takes now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PathInUse {
    pub way: Way,
    /// Why it is not `direct`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Detour>,
    /// The node that the cause is on, if it is on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_id: Option<NodeId>,
    /// Where the path leads, or the cause in words.
    pub detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[derive(strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Way {
    /// Both nodes have just said so.
    Direct,
    Hub,
    /// An agent has fallen silent under a lease, so its kernel may use either.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[derive(strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Detour {
    /// Only one TCP or UDP port between two nodes can go directly.
    KindOfLink,
    Draining,
    /// A node has no agent, or one that is stopped, out of reach or too old.
    NoAgent,
    /// A node cannot enforce Links by itself, or is set not to.
    Unfit,
    /// A node's tunnel to the hub is down, so it cannot renew its lease.
    NoLease,
    /// The nodes have only just begun to look for each other.
    Searching,
    /// No handshake gets through.
    NoPath,
    /// The tunnel is up, and probes through it get no answer.
    Filtered,
}

/// `POST /api/v1/agent/lease`
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LeaseAsk {
    /// The version of the terms that the node's kernel holds, with all else cut.
    pub installed: Option<u64>,
    /// Left out while it is as last sent under these terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standing: Option<DirectStanding>,
}

/// How a node is doing with direct paths.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DirectStanding {
    pub offer: Option<Offer>,
    /// Why it has no offer.
    pub fault: Option<String>,
    /// The hub did not answer through the tunnel, so the last lease was not taken up.
    pub is_tunnel_down: bool,
    pub paths: Vec<PathReport>,
}

/// How to reach a node's direct tunnel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    pub key: PublicKey,
    /// Its own addresses, the likeliest first.
    #[schema(value_type = Vec<String>)]
    pub candidates: Vec<SocketAddr>,
}

/// Of the Links from one node to another, as either of the two finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PathReport {
    #[schema(value_type = String)]
    pub from: Ipv4Addr,
    #[schema(value_type = String)]
    pub to: Ipv4Addr,
    /// `null` while the path works.
    pub detour: Option<Detour>,
    /// Where the other node is, while the path works.
    #[schema(value_type = Option<String>)]
    pub endpoint: Option<SocketAddr>,
}

/// The one line of the answer, which comes at once. The answer ends when the node is to ask again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    /// Counted from when the node asked, as is every time in the terms.
    pub seconds: u64,
    pub version: u64,
    /// Left out if the node has installed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<LeaseTerms>,
}

impl Lease {
    /// The longest that its answer is held open.
    pub fn renewal(&self) -> Duration {
        (Duration::from_secs(self.seconds) / 3).min(Duration::from_secs(30))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LeaseTerms {
    /// Whether the node is to have a direct tunnel, and offer it.
    pub is_wanted: bool,
    pub links: Vec<LeasedLink>,
    /// Links that go through the hub and are still open. The node cuts the connections that have
    /// gone directly by any Link that is in neither list.
    pub spared: Vec<Lane>,
    pub peers: Vec<DirectPeer>,
    /// Another node has offered this key first, so the node is to make a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_key: Option<PublicKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeasedLink {
    #[serde(flatten)]
    pub lane: Lane,
    pub milliseconds_left: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DirectPeer {
    #[schema(value_type = String)]
    pub address: Ipv4Addr,
    #[serde(flatten)]
    pub offer: Offer,
    /// Where the hub sees its direct tunnel.
    #[schema(value_type = Option<String>)]
    pub seen_at: Option<SocketAddr>,
}
