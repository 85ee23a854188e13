//! Revoking an operator together with all that it has opened or handed out.

use serde::{Deserialize, Serialize};
use smm_model::NodeId;
use smm_model::access::{Pattern, Permit};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::KeyName;

/// `POST /api/v1/control/devices/{id}/cascade`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cascade {
    /// Leave the nodes that it has enrolled, and the tags that it has given.
    #[serde(default)]
    pub keep_nodes: bool,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// What a cascade has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cascaded {
    pub changed: bool,
    /// The operator, and the operators and automations that came from it.
    pub identities: Vec<NodeId>,
    /// The logins that they have added to other operators, each like `alice on laptop`.
    pub logins: Vec<String>,
    /// The provider's groups whose roles they have mapped.
    pub groups: Vec<String>,
    pub permits: Vec<Permit>,
    pub grants: Vec<Pattern>,
    pub keys: Vec<KeyName>,
    pub notification_targets: Vec<NodeId>,
    pub untagged_nodes: Vec<NodeId>,
    pub quarantined_nodes: Vec<NodeId>,
    /// How many Links have closed, or been suspended.
    pub closed_links: usize,
    /// What came from them and stays, for a person to check.
    pub left: Vec<String>,
}
