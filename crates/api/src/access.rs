//! Access that a node asks for: requests, and the standing grants that approve them.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use smm_model::access::{Pattern, Selector};
use smm_model::text::quoted;
use smm_model::{ActualState, Invalid, LinkKey, NodeId, PortRange, Protocol, Service, Time};

/// The most requests of one node that wait for a person.
pub const MAX_PENDING_REQUESTS: usize = 20;
/// The most that wait or hold a Link.
pub const MAX_OPEN_REQUESTS: usize = 1000;
pub const MAX_REQUESTS_AN_HOUR: usize = 20_000;
pub const MAX_GRANTS: usize = 10_000;
const MAX_GROUP_NAME: usize = 256;

/// A node's wish for a timed Link from itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessRequest {
    pub id: Uuid,
    pub source_node_id: NodeId,
    pub target_node_id: NodeId,
    /// While it is approved.
    #[schema(value_type = Option<String>)]
    pub target_address: Option<Ipv4Addr>,
    pub protocol: Protocol,
    #[serde(default)]
    pub port: PortRange,
    /// As asked for. The approver may have given less.
    pub ttl_seconds: u64,
    pub reason: String,
    /// Who asked on the node, by its agent's word.
    pub local_user: String,
    /// It holds its Link only while its agent renews it.
    pub lease: bool,
    pub state: RequestState,
    /// Why no grant approved it, or why it was denied or ended.
    pub note: Option<String>,
    pub created_at: Time,
    /// When it lapses, while it is pending; once approved, when its time is up; then when it ended.
    pub ends_at: Time,
    /// An operator, or `smm:grant` for a standing grant.
    pub decided_by: Option<String>,
    /// A direct grant approved it.
    #[serde(default)]
    pub direct: bool,
    /// While it is approved: its Link, as last seen in the kernel.
    pub link_state: Option<ActualState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[derive(strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RequestState {
    Pending,
    Approved,
    Denied,
    /// Nobody decided in time.
    Lapsed,
    /// Its time is up, or its job has ended.
    Ended,
    /// An operator ended it, disabled or shortened its Link, or removed its grant.
    Revoked,
}

/// `POST /api/v1/agent/requests`. Sending the same `id` again gives the request as it is now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AskAccess {
    pub id: Uuid,
    pub target_node_id: NodeId,
    pub protocol: Protocol,
    #[serde(default)]
    pub port: PortRange,
    pub ttl_seconds: u64,
    pub reason: Option<String>,
    #[serde(default)]
    pub lease: bool,
    pub local_user: String,
    /// The names of that user's groups.
    #[serde(default)]
    pub local_groups: Vec<String>,
    /// Root counts as a member of every group.
    #[serde(default)]
    pub is_root: bool,
}

/// `POST /api/v1/agent/requests/renew`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RenewRequests {
    pub ids: Vec<Uuid>,
}

/// Each of the node's requests that was named, as it is now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renewed {
    pub requests: Vec<AccessRequest>,
    /// A lease ends this long after its last renewal.
    pub lease_seconds: u64,
}

/// `POST /api/v1/control/requests/{id}/approve`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Approve {
    /// At most what was asked for, which is the default.
    pub ttl_seconds: Option<u64>,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// The answer to approving or denying.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RequestChanged {
    #[serde(flatten)]
    pub request: AccessRequest,
    pub changed: bool,
}

/// The query of `GET /api/v1/control/requests`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RequestFilter {
    pub source_node_id: Option<Selector>,
    pub state: Option<RequestState>,
    /// `false` leaves only those that are pending or approved.
    pub history: Option<bool>,
    pub limit: Option<u32>,
    /// From the `Link` header of the page before.
    pub cursor: Option<u64>,
}

/// Approves the matching requests by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub id: Uuid,
    pub source_node_id: Selector,
    pub target_node_id: Selector,
    pub protocol: Protocol,
    #[serde(default)]
    pub port: PortRange,
    pub max_seconds: u64,
    /// The group on the source whose members may use it. Without one, root alone may.
    pub group: Option<String>,
    /// The requests that it approves are direct permits.
    #[serde(default)]
    pub direct: bool,
    pub reason: String,
    pub created_by: String,
    pub created_at: Time,
    /// The policy file that it is in, if it is in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<NodeId>,
    /// From that file's `until`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Time>,
    /// Who disabled its Link or replaced one of its nodes. It approves nothing until it is resumed.
    pub suspended_by: Option<String>,
    /// The parts of it that disables have stopped. Resuming it lifts those too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Pattern>,
}

/// `POST /api/v1/control/grants`. It replaces the terms of a grant for the same Link and group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AddGrant {
    pub source_node_id: Selector,
    pub target_node_id: Selector,
    pub protocol: Protocol,
    #[serde(default)]
    pub port: PortRange,
    pub max_seconds: u64,
    pub group: Option<String>,
    /// The requests that it approves go from node to node where that is possible.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// The answer to adding, resuming or removing a grant.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GrantChanged {
    #[serde(flatten)]
    pub grant: Grant,
    pub changed: bool,
    /// The grant as it was, if an add changed its terms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Grant>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Who may use a grant to this group.
pub fn whom(group: Option<&str>) -> String {
    group.map_or("root".into(), |group| format!("the group {group}"))
}

pub fn check_group_name(name: &str) -> Result<(), Invalid> {
    let is_plain = |c: char| !c.is_control() && !matches!(c, ':' | ',');
    let is_name = (1..=MAX_GROUP_NAME).contains(&name.len())
        && name.trim() == name
        && name.chars().all(is_plain);
    is_name.then_some(()).ok_or_else(|| {
        Invalid(format!(
            "{} is no name of a group; name one group, as `id -Gn` prints it",
            quoted(name)
        ))
    })
}

impl AccessRequest {
    pub fn key(&self) -> Result<LinkKey, Invalid> {
        LinkKey::new(
            self.source_node_id.clone(),
            self.target_node_id.clone(),
            self.protocol,
            self.port,
        )
    }
}

impl RequestState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Approved)
    }
}

impl AddGrant {
    pub fn pattern(&self) -> Result<Pattern, Invalid> {
        let service = Service::new(self.protocol, self.port)?;
        Pattern::new(self.source_node_id.clone(), self.target_node_id.clone(), service)
    }
}

impl Grant {
    pub fn pattern(&self) -> Result<Pattern, Invalid> {
        let service = Service::new(self.protocol, self.port)?;
        Pattern::new(self.source_node_id.clone(), self.target_node_id.clone(), service)
    }

    pub fn whom(&self) -> String {
        whom(self.group.as_deref())
    }

    /// Whether the user who asks may use it.
    pub fn is_for(&self, ask: &AskAccess) -> bool {
        ask.is_root || self.group.as_ref().is_some_and(|group| ask.local_groups.contains(group))
    }

    /// Why it does not approve this request for its Link, if it does not.
    pub fn objection(&self, ask: &AskAccess) -> Option<String> {
        if let Some(operator) = &self.suspended_by {
            Some(format!("the grant was suspended by {operator}"))
        } else if !self.is_for(ask) {
            Some(format!("the grant is for {}, and {} asked", self.whom(), ask.local_user))
        } else if ask.ttl_seconds > self.max_seconds {
            Some(format!(
                "the grant gives at most {} s, and {} s were asked for",
                self.max_seconds, ask.ttl_seconds
            ))
        } else {
            None
        }
    }
}
