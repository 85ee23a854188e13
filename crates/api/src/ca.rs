//! The hub's CA, and its rotation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use smm_model::{NodeId, Time};

use crate::identity::Role;

/// An answer has this header if the caller's certificate is from a CA that is being replaced.
pub const RENEW_HEADER: &str = "smm-renew";

/// `GET /api/v1/control/ca`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CaStatus {
    /// The SHA-256 of the certificate of the CA that signs now, in hex.
    pub fingerprint: String,
    pub certificate_pem: String,
    /// When that CA replaced another.
    pub rotated_at: Option<Time>,
    /// While the certificates of the CA before are still accepted.
    pub rotation: Option<CaRotation>,
    /// The reusable keys that were made under an earlier CA, and still work.
    pub old_keys: Vec<NodeId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CaRotation {
    pub old_fingerprint: String,
    /// How many nodes and logins have shown a certificate of the new CA.
    pub moved: usize,
    /// The others.
    pub waiting: Vec<CertificateHolder>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateHolder {
    pub role: Role,
    pub name: NodeId,
    /// If it has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<NodeId>,
    pub expires_at: Option<Time>,
}

/// `POST /api/v1/control/ca/finish`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FinishRotation {
    /// Lock out those who have not moved, rather than fail.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CaChanged {
    pub ca: CaStatus,
    pub changed: bool,
    pub locked_out: Vec<CertificateHolder>,
}

impl std::fmt::Display for CertificateHolder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.role {
            Role::Agent => write!(f, "node {}", self.name),
            role => write!(f, "{} {}", role.to_string().to_lowercase(), self.name),
        }?;
        self.device.iter().try_for_each(|device| write!(f, " on {device}"))
    }
}
