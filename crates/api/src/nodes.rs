use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{Invitation, Job, KeyName, Resource, Sample};
use smm_model::access::{Selector, Tags};
use smm_model::check::Check;
use smm_model::mesh::Mesh;
use smm_model::{NodeId, PublicKey, Time};

/// A row of `GET /api/v1/control/agents`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub node_id: NodeId,
    #[schema(value_type = String)]
    pub address: Ipv4Addr,
    pub status: NodeStatus,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub tags: Tags,
    /// It is removed when it leaves or falls silent.
    #[serde(default)]
    pub ephemeral: bool,
    /// The key or trust that enrolled it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enrolled_by: Option<KeyName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// Of a resource. Its status is that of the node which serves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Resource>,
    /// Of a resource: the address that its host had at that node's last report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub resolved: Option<Ipv4Addr>,
    pub public_key: Option<PublicKey>,
    pub agent_version: Option<String>,
    pub last_seen_at: Option<Time>,
    pub created_at: Time,
    /// The sources that may still reach it in quarantine.
    pub except_from: Vec<NodeId>,
    /// The newest that its agent has sent.
    pub latest_sample: Option<Sample>,
    /// Its clock less the hub's, at its last heartbeat.
    pub clock_skew_seconds: Option<i64>,
    /// An agent that is away for longer needs a new join code. Set where nodes are listed or shown.
    #[serde(default)]
    pub renewable_until: Option<Time>,
    /// `clone`, `certificate` or `resource`, each with the way out. Set where nodes are listed or shown.
    #[serde(default)]
    pub faults: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, ToSchema, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NodeStatus {
    /// A plain WireGuard peer, which reports nothing.
    Active,
    /// Its agent is reporting.
    Online,
    Offline,
    Quarantined,
    /// It has an address and no key yet.
    Reserved,
    /// It keeps its address until its peer, rules and elements are seen gone.
    Removing,
}

/// `POST /api/v1/control/agents`. Without a key the node is reserved, and gets a join code.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AddNode {
    pub node_id: NodeId,
    pub public_key: Option<PublicKey>,
    /// Added to those that it has.
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub tags: Tags,
    /// Makes it a resource, or moves one. Its `via` node must be online, and willing to serve it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Resource>,
    /// How long the code lasts: 1 second to 30 days, and 10 minutes by default.
    pub code_seconds: Option<u64>,
    pub idempotency_key: Uuid,
}

/// `POST /api/v1/control/agents/{id}/tag` and `untag`. The id may be a selector.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChangeTags {
    #[schema(value_type = Vec<String>)]
    pub tags: Tags,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// `POST /api/v1/control/agents/{id}/quarantine`. The id may be a selector, which binds to the nodes that it matches now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Quarantine {
    /// Sources whose Links to the node stay, and may still be opened.
    #[serde(default)]
    pub except_from: Vec<Selector>,
    /// Leave the keys and trusts that enrolled the nodes in use.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_key: bool,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// The answer to a quarantine, a release or a change of tags.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeChanged {
    /// If one node was named by its name.
    #[serde(flatten)]
    pub node: Option<Node>,
    /// All that were matched.
    #[serde(default)]
    pub nodes: Vec<NodeId>,
    pub changed: bool,
    /// How many Links were suspended or brought back, or opened or closed with the tags.
    pub links: usize,
    /// How many of those a change of tags has opened, and closed. The rest have other ports or another end.
    #[serde(default)]
    pub opened_links: usize,
    #[serde(default)]
    pub closed_links: usize,
    /// The operators and automations whose logins were suspended with it, or are let in again.
    #[serde(default)]
    pub logins: Vec<NodeId>,
    /// The keys and trusts that were suspended with it, or are in use again.
    #[serde(default)]
    pub keys: Vec<KeyName>,
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// The answer to adding or replacing a node.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeAdded {
    #[serde(flatten)]
    pub node: Node,
    pub changed: bool,
    pub mesh: Mesh,
    /// For a node that is reserved. Earlier codes stay good until one is used.
    pub invitation: Option<Invitation>,
    /// After a replace: how many of the node's grants wait for `smm grant resume`.
    #[serde(default)]
    pub suspended_grants: usize,
}

/// The answer of `POST /api/v1/control/agents/{id}/remove`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRemoved {
    pub node_id: NodeId,
    pub changed: bool,
    pub disabled_links: usize,
    /// The resources that it served, which go with it.
    #[serde(default)]
    pub resources: Vec<NodeId>,
}

/// The query of `GET /api/v1/control/agents`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NodePage {
    /// Those that this selector matches.
    pub node_id: Option<Selector>,
    pub limit: Option<u32>,
    /// From the `Link` header of the page before.
    pub cursor: Option<NodeId>,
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

/// The replace comes first, since a `leave` on the copy would revoke the original's keys too.
pub fn clone_fault(node: &NodeId, addresses: &[IpAddr]) -> Check {
    let places: Vec<String> = addresses.iter().map(IpAddr::to_string).collect();
    let from =
        if places.is_empty() { String::new() } else { format!(", from {}", places.join(" and ")) };
    let detail = format!(
        "{node} is cloned: more than one machine reports with its identity{from}, and they take \
         the tunnel from each other"
    );
    let fix = format!(
        "switch the copy off; or run `smm node replace {node}` on the hub, `sudo smm-agent join` \
         with its code on the original, and `sudo smm-agent leave` on the copy"
    );
    Check::fault("clone", detail, fix)
}

/// For a node whose certificate ended too long ago to be renewed.
pub fn lapse_fix(node: &NodeId) -> String {
    format!(
        "run `smm node replace {node}` on the hub, and `sudo smm-agent join` with its code on \
         {node}; if the machine is gone, `smm node remove {node}`"
    )
}

/// `POST /api/v1/control/agents/{id}/rename`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rename {
    pub new_node_id: NodeId,
    pub reason: Option<String>,
    pub idempotency_key: uuid::Uuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeRenamed {
    #[serde(flatten)]
    pub node: Node,
    pub changed: bool,
    pub warnings: Vec<String>,
}
