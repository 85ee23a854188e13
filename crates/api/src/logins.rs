use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use smm_model::{NodeId, Time};

use crate::identity::Invitation;

/// The label of the login that an identity's first code gives.
pub const FIRST_LABEL: &str = "main";
/// The most devices that one operator is logged in on.
pub const MAX_LOGINS: usize = 20;
pub const DEFAULT_OVERLAP_SECONDS: u64 = 24 * 60 * 60;
pub const MAX_OVERLAP_SECONDS: u64 = 30 * DEFAULT_OVERLAP_SECONDS;

/// `POST /api/v1/control/devices/{id}/logins`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AddLogin {
    pub label: NodeId,
    /// How long the code lasts: 1 second to 30 days, and 10 minutes by default.
    pub code_seconds: Option<u64>,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// `POST /api/v1/control/devices/{id}/logins/rotate`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RotateLogin {
    /// By default the login that calls, or else the operator's only one.
    pub label: Option<NodeId>,
    /// How long the old login works on: 1 second to 30 days, and a day by default.
    pub overlap_seconds: Option<u64>,
    pub code_seconds: Option<u64>,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoginRotated {
    pub label: NodeId,
    pub old_ends_at: Time,
    /// For an operator with a fixed lifetime that rotates its own login.
    pub new_ends_by: Option<Time>,
    pub invitation: Invitation,
}

/// `POST /api/v1/control/devices/{id}/logins/revoke`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RevokeLogin {
    pub label: NodeId,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}
