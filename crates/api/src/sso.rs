use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use smm_model::access::{Rights, ScopedRights};
use smm_model::{NodeId, Time};

use crate::identity::Certificate;
use crate::keys::Algorithm;

/// Where `smm login --sso` listens for the browser.
pub const SSO_LISTEN: &str = "127.0.0.1:7445";
pub const SSO_REDIRECT: &str = "http://127.0.0.1:7445/sso";
pub const DEFAULT_RECHECK_SECONDS: u64 = 60 * 60;

/// `GET /api/v1/control/sso`, and the answer to each change of it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sso {
    /// `null` while single sign-on is off.
    pub provider: Option<SsoProvider>,
    pub has_client_secret: bool,
    /// Who set the provider, as the audit names them.
    pub created_by: Option<String>,
    pub roles: Vec<SsoRole>,
    /// To register at the provider.
    pub redirect_uris: Vec<String>,
    /// No secret: it tells `smm login --sso` where the hub is.
    pub hub_code: String,
    /// Only from a change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SsoProvider {
    pub issuer: String,
    pub client_id: String,
    #[serde(default)]
    pub algorithm: Algorithm,
    /// If empty: those of `openid profile email groups offline_access` that the provider lists.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// Such as `groups`. Dots lead into a claim that is an object.
    pub groups_claim: String,
    /// Such as `preferred_username`.
    pub name_claim: String,
    /// A login ends this long after the provider last vouched for it: 5 seconds to a day.
    pub recheck_seconds: u64,
}

/// What the members of one of the provider's groups may do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SsoRole {
    pub group: String,
    pub rights: ScopedRights,
    pub created_by: String,
    pub created_at: Time,
}

/// `POST /api/v1/control/sso`
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetSso {
    pub provider: SsoProvider,
    /// Without it, the stored secret of the same client is kept.
    pub client_secret: Option<String>,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// `POST /api/v1/control/sso/roles`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MapGroup {
    pub group: String,
    pub rights: ScopedRights,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// `POST /api/v1/control/sso/roles/remove`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UnmapGroup {
    pub group: String,
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

/// The answer of `POST /api/v1/sso/begin`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SsoBegun {
    /// For a browser to open.
    pub url: String,
    /// The provider's response carries it.
    pub state: String,
    /// A secret, without which that response is of no use.
    pub attempt: String,
    pub expires_at: Time,
}

/// `POST /api/v1/sso/finish`
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FinishSso {
    pub attempt: String,
    /// The query of the address to which the provider sent the browser.
    pub response: String,
    pub certificate_signing_request_pem: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SsoFinished {
    pub device_id: NodeId,
    pub rights: Rights,
    /// Set if the provider gave no refresh token, so that the hub cannot ask it again.
    pub ends_at: Option<Time>,
    #[serde(flatten)]
    pub certificate: Certificate,
}
