//! Keys and trusts, each of which enrols many machines.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smm_model::access::Tags;
use smm_model::{NodeId, PublicKey, Time};
use utoipa::ToSchema;
use uuid::Uuid;

pub const DEFAULT_KEY_SECONDS: u64 = 90 * 24 * 60 * 60;
pub const DEFAULT_JOB_SECONDS: u64 = 6 * 60 * 60;

/// A row of `GET /api/v1/control/keys`, or of `/trusts`. A trust is a key whose secret is an OIDC token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub name: NodeId,
    pub status: KeyStatus,
    /// Its nodes get these.
    #[schema(value_type = Vec<String>)]
    pub tags: Tags,
    /// Its nodes are removed when they leave or fall silent.
    pub ephemeral: bool,
    pub uses: u64,
    pub max_uses: Option<u64>,
    pub expires_at: Option<Time>,
    /// How many of its nodes are in the mesh.
    pub nodes: usize,
    /// The nodes whose quarantine has suspended it.
    pub suspended_with: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trust: Option<Trust>,
    pub reason: String,
    pub created_by: String,
    pub created_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum KeyStatus {
    Active,
    Suspended,
    Spent,
    Expired,
    Revoked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[derive(strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum KeyKind {
    Key,
    Trust,
}

/// Which key or trust. Each kind has names of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct KeyName {
    pub kind: KeyKind,
    pub name: NodeId,
}

/// What a job's OIDC token must be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Trust {
    /// An HTTPS URL, exactly as in the token's `iss`.
    pub issuer: String,
    pub audience: String,
    /// Each claim must have one of its values. One that ends in `*` matches all that begin so.
    pub claims: BTreeMap<String, BTreeSet<String>>,
    #[serde(default)]
    pub algorithm: Algorithm,
    /// A job's node is removed after this long, whatever it does. 6 hours by default.
    #[serde(default = "default_job_seconds")]
    pub max_seconds: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(ascii_case_insensitive)]
pub enum Algorithm {
    #[default]
    RS256,
    PS256,
    ES256,
}

/// `POST /api/v1/control/keys`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AddKey {
    pub name: NodeId,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub tags: Tags,
    #[serde(default)]
    pub ephemeral: bool,
    /// No limit by default.
    pub max_uses: Option<u64>,
    /// 1 second to 10 years, and 90 days by default.
    pub lifetime_seconds: Option<u64>,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// `POST /api/v1/control/trusts`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AddTrust {
    pub name: NodeId,
    pub trust: Trust,
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub tags: Tags,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// `POST /api/v1/control/keys/{id}/revoke`, and the same for `trusts`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RevokeKey {
    /// Also remove the nodes that it enrolled.
    #[serde(default)]
    pub nodes: bool,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// The answer to adding, revoking or resuming a key or a trust.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyChanged {
    #[serde(flatten)]
    pub key: Key,
    pub changed: bool,
    /// From an add. A key's is secret, and is shown only now. A trust's is the hub's public code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(default)]
    pub removed_nodes: Vec<NodeId>,
}

/// `GET /api/v1/trusts/{id}`: what a job must ask its provider for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TrustAudience {
    pub audience: String,
}

/// `POST /api/v1/job-enroll`. The hub names the node. Sending the same token and keys again gives the same answer.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnrollJob {
    pub trust: NodeId,
    pub token: String,
    pub certificate_signing_request_pem: String,
    pub wireguard_public_key: PublicKey,
    pub sent_at: Option<Time>,
}

/// Who a CI job is, by its token's word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub subject: String,
    pub repository: Option<String>,
    #[serde(rename = "ref")]
    pub git_ref: Option<String>,
    pub run: Option<String>,
}

fn default_job_seconds() -> u64 {
    DEFAULT_JOB_SECONDS
}

/// Such as `key web`.
impl std::fmt::Display for KeyName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
