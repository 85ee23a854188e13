use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{HubInfo, NodeStatus};
use smm_model::access::BlockKind;
use smm_model::barrier::RootBlock;
use smm_model::mesh::Mesh;
use smm_model::{ActualState, Time};

/// `GET /api/v1/control/status`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    pub mesh: Mesh,
    /// What a router must forward, where a public port differs from the hub's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(example = "UDP 443 to 51820 and TCP 443 to 7443")]
    pub forwarding: Option<String>,
    pub firewall: Firewall,
    /// Whether the marker stands.
    pub reconcile_requested: bool,
    pub last_pass: Option<PassReport>,
    pub nodes: BTreeMap<NodeStatus, usize>,
    /// Those that are active or drifted.
    pub links: BTreeMap<ActualState, usize>,
    /// What root has closed with `smm-firewall block`.
    #[serde(default)]
    pub blocks: Vec<RootBlock>,
    /// How many blocks stand, of each kind that has any. `GET /blocks` lists them.
    #[serde(default)]
    pub standing_blocks: BTreeMap<BlockKind, usize>,
    /// Links that the newest policy file has dropped, and that an order which ended early left open.
    #[serde(default)]
    pub dropped_links: usize,
    /// What is wrong with the hub beyond its firewall, a sentence each.
    #[serde(default)]
    pub faults: Vec<String>,
    /// This hub and its standbys.
    #[serde(default)]
    pub hubs: Vec<HubInfo>,
}

/// The hub's table, as the last helper call found it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[derive(Serialize, Deserialize, ToSchema, strum::Display, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Firewall {
    Available,
    Unavailable,
    /// By `smm-firewall disable`.
    Disabled,
    #[default]
    Unknown,
}

/// One pass, as `POST /api/v1/control/reconcile` answers. `examined` is the sum of the next three.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PassReport {
    pub examined: usize,
    pub converged: usize,
    pub deferred: usize,
    pub failed: usize,
    pub changed: usize,
    pub deferred_ids: Vec<String>,
    /// Policies' ids; for an orphan with no policy, its comment.
    pub failed_ids: Vec<String>,
    /// A failure that is no one Link's: of the helper, the database or a peer.
    pub error: Option<String>,
    pub started_at: Time,
    pub duration_ms: u64,
}

impl PassReport {
    pub fn empty(started_at: Time) -> Self {
        Self {
            examined: 0,
            converged: 0,
            deferred: 0,
            failed: 0,
            changed: 0,
            deferred_ids: Vec::new(),
            failed_ids: Vec::new(),
            error: None,
            started_at,
            duration_ms: 0,
        }
    }

    pub fn is_clean(&self) -> bool {
        self.failed == 0 && self.error.is_none()
    }
}
