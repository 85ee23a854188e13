//! What an agent and the hub say to each other. Agents of earlier releases stay in service, so no
//! body here refuses an unknown field, and every field added later needs a default.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{Certificate, Inquiry, Reach, ResourceHealth, ResourceInquiry, Roster, ServedResource};
use smm_model::mesh::Mesh;
use smm_model::{NodeId, PublicKey, Time};

/// The most samples in one heartbeat. Its body may be 256 KiB.
pub const MAX_SAMPLES: usize = 120;
/// The most disks, interfaces or failed units in a sample. The hub drops the rest.
pub const MAX_SAMPLE_ITEMS: usize = 32;
/// The longest that the hub holds a request for a view that has not changed.
pub const MAX_WAIT_SECONDS: u64 = 55;
pub const HEARTBEAT_PATH: &str = "/api/v1/agent/heartbeat";

/// `POST /api/v1/agent-enroll`. Sending the same two keys again gives the same answer.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnrollAgent {
    pub node_id: NodeId,
    /// With a reusable key: its name. `nodeId` is then the name that the machine asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<NodeId>,
    pub token: String,
    pub certificate_signing_request_pem: String,
    pub wireguard_public_key: PublicKey,
    /// The node's clock. Too far out, the join is refused, and the code stays good.
    pub sent_at: Option<Time>,
    /// As in the query of a view.
    #[serde(default)]
    pub wide: bool,
    pub idempotency_key: Uuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentEnrolled {
    #[serde(flatten)]
    pub certificate: Certificate,
    pub view: View,
}

/// `GET /api/v1/agent/view`: all that a node may know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct View {
    /// Differs whenever anything else here does.
    pub version: String,
    pub node_id: NodeId,
    #[schema(value_type = String)]
    pub address: Ipv4Addr,
    pub mesh: Mesh,
    pub quarantined: bool,
    /// It is removed when it leaves or falls silent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ephemeral: bool,
    /// The wanted Links from this node.
    pub outbound: Vec<Reach>,
    /// The wanted Links to it.
    pub inbound: Vec<Reach>,
    /// Its requests that are approved. It renews them to learn more.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved: Vec<Uuid>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Uuid>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inquiries: Vec<Inquiry>,
    /// Those that it serves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ServedResource>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resource_inquiries: Vec<ResourceInquiry>,
    /// It is to ask for a lease, as it has a direct Link or has had one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    /// Set, and different for each, while a task waits to be claimed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// When the hub's interface was made. Once that changes, the node's session is dead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tunnel_created_at: Option<Time>,
    /// The hubs, of which the one that answers is active. Absent in a mesh that has never had a standby.
    #[serde(default, skip_serializing_if = "Roster::is_empty")]
    pub roster: Roster,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ViewQuery {
    /// The version that the agent has.
    pub version: Option<String>,
    /// Seconds to wait for another version, before answering with the same one.
    pub wait: Option<u64>,
    /// `true` if the agent can read Links that are not of one port. Without it they are left out.
    pub wide: Option<bool>,
}

/// `POST /api/v1/agent/heartbeat`. Success means that every sample is stored. A sample is known by
/// its `takenAt`, so one that is sent again is stored once.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub agent_version: String,
    pub sent_at: Time,
    /// Oldest first.
    #[serde(default)]
    pub samples: Vec<Sample>,
}

/// By these the hub tells when two machines report as one node.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HeartbeatQuery {
    /// Random, and new at each start of the agent.
    pub run: Option<Uuid>,
    /// Greater for each heartbeat of the run.
    pub number: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeartbeatTaken {
    pub server_time: Time,
    /// How long the hub's interface has existed. It has no keys for an older handshake.
    #[serde(default)]
    pub tunnel_age_ms: Option<u64>,
    /// Whether another machine reports as this node too.
    #[serde(default)]
    pub cloned: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub taken_at: Time,
    #[serde(flatten)]
    pub health: Health,
}

/// A node's health. What could not be read is `null` or empty, never zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Health {
    /// Of all cores together, since the sample before.
    pub cpu_percent: Option<f32>,
    /// Over 1, 5 and 15 minutes.
    pub load: Option<[f32; 3]>,
    /// In bytes, as are `swap` and a disk's `bytes`.
    pub memory: Option<Usage>,
    pub swap: Option<Usage>,
    pub disks: Vec<Disk>,
    pub interfaces: Vec<Traffic>,
    pub uptime_seconds: Option<u64>,
    pub handshake_age_seconds: Option<u64>,
    /// `null` without systemd.
    pub failed_units: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceHealth>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub used: u64,
    pub total: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Disk {
    pub mount: String,
    pub bytes: Usage,
    pub inodes: Usage,
}

/// An interface's counters since boot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Traffic {
    pub name: String,
    pub received_bytes: u64,
    pub sent_bytes: u64,
}

/// What history keeps of a sample: a row of `GET /api/v1/control/agents/{id}/metrics`, newest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricPoint {
    /// By the hub's clock, if the node's was too far out.
    pub taken_at: Time,
    pub cpu_percent: Option<f32>,
    pub load1: Option<f32>,
    pub memory_percent: Option<f32>,
    pub swap_percent: Option<f32>,
    /// Of the fullest disk, as is `inodePercent`.
    pub disk_percent: Option<f32>,
    pub inode_percent: Option<f32>,
    /// Summed over the interfaces, as is `sentBytes`.
    pub received_bytes: Option<u64>,
    pub sent_bytes: Option<u64>,
    pub uptime_seconds: Option<u64>,
    pub handshake_age_seconds: Option<u64>,
    pub failed_units: Option<u64>,
}

impl Usage {
    pub fn percent(self) -> Option<f32> {
        (self.total > 0)
            .then(|| (self.used.min(self.total) as f64 * 100.0 / self.total as f64) as f32)
    }
}

impl Sample {
    pub fn point(&self) -> MetricPoint {
        let health = &self.health;
        let fullest = |usage: fn(&Disk) -> Usage| {
            health.disks.iter().filter_map(|d| usage(d).percent()).reduce(f32::max)
        };
        let sum = |bytes: fn(&Traffic) -> u64| {
            health.interfaces.iter().map(bytes).reduce(u64::saturating_add)
        };
        MetricPoint {
            taken_at: self.taken_at,
            cpu_percent: health.cpu_percent,
            load1: health.load.map(|load| load[0]),
            memory_percent: health.memory.and_then(Usage::percent),
            swap_percent: health.swap.and_then(Usage::percent),
            disk_percent: fullest(|disk| disk.bytes),
            inode_percent: fullest(|disk| disk.inodes),
            received_bytes: sum(|traffic| traffic.received_bytes),
            sent_bytes: sum(|traffic| traffic.sent_bytes),
            uptime_seconds: health.uptime_seconds,
            handshake_age_seconds: health.handshake_age_seconds,
            failed_units: health.failed_units.as_ref().map(|units| units.len() as u64),
        }
    }
}
