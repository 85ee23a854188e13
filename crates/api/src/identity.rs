use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use smm_model::access::{Right, Rights, ScopedRights};
use smm_model::{Invalid, NodeId, Time};

/// How far a node's clock may be from the hub's: five minutes, and one for the request to travel.
pub const MAX_CLOCK_SKEW: Duration = Duration::from_mins(6);

/// What a client certificate may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[derive(strum::Display, strum::EnumString)]
pub enum Role {
    /// Acts for its own node only.
    Agent,
    /// Does what its rights allow.
    Operator,
    /// Reads the effective Links of one source node.
    Automation,
}

/// An operator or an automation: a row of `GET /api/v1/control/devices`. They share one set of names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub device_id: NodeId,
    pub role: Role,
    /// It may change nothing.
    pub read_only: bool,
    #[serde(default)]
    pub rights: Rights,
    /// Who issued its code, as the audit names them.
    #[serde(default)]
    pub added_by: Option<String>,
    /// An automation's node.
    pub source_node_id: Option<NodeId>,
    pub status: DeviceStatus,
    /// A fixed life, counted from enrolment. Without one, certificates are renewed for ever.
    pub lifetime_seconds: Option<u64>,
    /// When its newest certificate ends.
    pub expires_at: Option<Time>,
    pub created_at: Time,
    /// To the minute.
    #[serde(default)]
    pub last_used_at: Option<Time>,
    /// The address that it last called from. For IPv6 it is the /64.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub last_used_from: Option<IpAddr>,
    /// The nodes whose quarantine has suspended it.
    #[serde(default)]
    pub suspended_with: Vec<NodeId>,
    /// One for each device. The fields above sum them up.
    #[serde(default)]
    pub logins: Vec<Login>,
    /// For a person who comes in by single sign-on.
    #[serde(default)]
    pub sso: Option<SsoPerson>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SsoPerson {
    /// As the audit names them: `sso:USER`, or `sso-2:USER` for a second person with that user name.
    pub actor: String,
    pub issuer: String,
    pub subject: String,
    /// As the provider last named them.
    pub groups: BTreeSet<String>,
}

/// The login on one device: a row of `GET /api/v1/control/logins`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    /// The operator or automation whose name and rights it has.
    pub operator: NodeId,
    /// Names the device, among those of its operator.
    pub label: NodeId,
    pub status: DeviceStatus,
    pub created_at: Time,
    pub ends_at: Time,
    /// Using it, or for single sign-on the provider, moves its end.
    pub renews: bool,
    /// A rotation has set its end.
    pub rotated: bool,
    /// Who issued its code, as the audit names them.
    pub added_by: Option<String>,
    /// The label of the operator's own login that asked for it.
    pub added_from: Option<NodeId>,
    /// To the minute.
    pub last_used_at: Option<Time>,
    #[schema(value_type = Option<String>)]
    pub last_used_from: Option<IpAddr>,
    /// The nodes whose quarantine has suspended it.
    pub suspended_with: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeviceStatus {
    /// It has not used a code yet.
    Invited,
    Active,
    /// Its login is on a node that is in quarantine.
    Suspended,
    Expired,
    Revoked,
}

/// `POST /api/v1/control/devices`. With `sourceNodeId` it is an automation, else an operator.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AddDevice {
    pub device_id: NodeId,
    pub source_node_id: Option<NodeId>,
    /// The same as `rights` with `read` alone.
    #[serde(default)]
    pub read_only: bool,
    /// An operator's. By default it may do everything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rights: Option<ScopedRights>,
    /// 1 second to 10 years.
    pub lifetime_seconds: Option<u64>,
    /// How long the code lasts: 1 second to 30 days, and 10 minutes by default.
    pub code_seconds: Option<u64>,
    pub idempotency_key: Uuid,
}

/// The answer to adding or revoking a device.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceChanged {
    #[serde(flatten)]
    pub device: Device,
    pub changed: bool,
    /// Only from adding one that is not active.
    pub invitation: Option<Invitation>,
    /// From a revocation: the change orders that it paused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paused_orders: Vec<u64>,
    /// From a revocation: the names whose unused codes it made void.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub voided_codes: Vec<NodeId>,
}

/// `POST /api/v1/control/devices/{id}/reenroll` and `POST /api/v1/control/agents/{id}/replace`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reenroll {
    pub reason: Option<String>,
    pub code_seconds: Option<u64>,
    pub idempotency_key: Uuid,
}

/// A single-use secret. The hub keeps only its hash.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Invitation {
    pub entity_type: Role,
    pub entity_id: NodeId,
    pub token: String,
    /// The token, the URL and the CA, as one word to paste.
    pub code: String,
    pub expires_at: Time,
}

/// `POST /api/v1/device-enroll`. Only the public key of the request is used. Sending the same key
/// again, as after a lost answer, gives the same certificate.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnrollDevice {
    pub device_id: NodeId,
    pub token: String,
    pub certificate_signing_request_pem: String,
    pub idempotency_key: Uuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceEnrolled {
    pub device_id: NodeId,
    pub role: Role,
    #[serde(flatten)]
    pub certificate: Certificate,
}

/// `POST /api/v1/renew`, for every role. It stores no secret and ends no certificate, so it is
/// always safe to repeat.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renew {
    pub certificate_signing_request_pem: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Certificate {
    pub certificate_pem: String,
    pub certificate_authority_pem: String,
    pub expires_at: Time,
    /// `null` for a fixed life, which cannot be renewed.
    pub renew_after: Option<Time>,
}

/// `GET /api/v1/whoami`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WhoAmI {
    /// As the audit names it.
    pub actor: String,
    pub role: Role,
    pub read_only: bool,
    #[serde(default)]
    pub rights: Rights,
    pub server_time: Time,
    /// The hub's endpoint.
    #[serde(default)]
    pub hub: String,
}

impl AddDevice {
    pub fn rights(&self) -> Result<Rights, Invalid> {
        let own = match (&self.source_node_id, self.read_only, &self.rights) {
            (Some(_), _, None) => return Ok(Rights::default()),
            (Some(_), ..) => return Err(Invalid("an automation takes no rights".into())),
            (None, true, Some(_)) => {
                return Err(Invalid("give readOnly or rights, not both".into()));
            }
            (None, true, None) => ScopedRights::unscoped(Right::Read),
            (None, false, None) => ScopedRights::unscoped(Right::Admin),
            (None, false, Some(own)) => own.clone(),
        };
        own.check().map(|()| Rights(vec![own]))
    }
}
