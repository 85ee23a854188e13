//! The hubs of one mesh, of which one is active.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smm_model::mesh::Endpoint;
use smm_model::{NodeId, Time};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

/// Every hub answers it, whether it is active or not, and to anybody.
pub const ACTIVE_HUB_PATH: &str = "/api/v1/active-hub";
/// The longest that a hub holds that request.
pub const MAX_ACTIVE_HUB_WAIT: Duration = Duration::from_mins(5);
/// In a mesh with standbys, an answer to a login has this header, with the other hubs' URLs.
pub const STANDBYS_HEADER: &str = "smm-standbys";
/// The most hubs that a mesh can have.
pub const MAX_HUBS: usize = 5;

/// Where one hub is reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HubAddress {
    pub name: NodeId,
    /// WireGuard's.
    #[schema(value_type = String, example = "hub-2.example.com:51820")]
    pub endpoint: Endpoint,
    #[schema(value_type = String, example = "hub-2.example.com:7443")]
    pub api: Endpoint,
    /// The console's URL, if this hub serves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub console: Option<String>,
}

/// The hubs, as one of them knows them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Roster {
    /// Rises whenever another hub becomes active. It is 0 in a mesh that has never had a standby.
    pub epoch: u64,
    /// The hub that has that epoch. It may have failed since.
    pub active: Option<NodeId>,
    /// Empty in a mesh that has never had a standby.
    pub hubs: Vec<HubAddress>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActiveHub {
    /// The hub that answers is the active one, and forwards traffic now.
    pub is_here: bool,
    #[serde(flatten)]
    pub roster: Roster,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ActiveHubQuery {
    /// With `wait`, the answer comes once this hub is active with a higher epoch than this.
    pub after: Option<u64>,
    /// The most seconds to wait for that.
    pub wait: Option<u64>,
}

/// One hub of `GET /api/v1/control/hubs`, as the hub that answers knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HubInfo {
    #[serde(flatten)]
    pub address: HubAddress,
    pub state: HubState,
    /// Why it is in that state, unless it is active or ready.
    pub cause: Option<String>,
    /// Its release, if it has been heard.
    pub version: Option<String>,
    /// It is the hub that answers.
    pub is_here: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, ToSchema, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HubState {
    Active,
    /// A standby that could take over now.
    Ready,
    NotReady,
    Unreachable,
    /// It has a code, and has yet to join.
    Invited,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddHub {
    pub name: NodeId,
    /// Where nodes reach its WireGuard port.
    #[schema(value_type = String, example = "hub-2.example.com")]
    pub endpoint: Endpoint,
    /// How long the code lasts: 600 by default.
    #[serde(default)]
    pub code_seconds: Option<u64>,
    #[serde(default)]
    pub reason: Option<String>,
    pub idempotency_key: Uuid,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HubInvited {
    pub name: NodeId,
    /// For `smm-control join`. It gives all of the hub's keys away.
    pub code: String,
    pub expires_at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HubChanged {
    pub name: NodeId,
    pub changed: bool,
}

impl HubAddress {
    /// The API's.
    pub fn url(&self) -> String {
        format!("https://{}", self.api)
    }
}

impl Roster {
    pub fn is_empty(&self) -> bool {
        self.hubs.is_empty()
    }

    /// Of the hubs that are not active.
    pub fn standby_urls(&self) -> Vec<String> {
        self.hubs.iter().filter(|hub| !self.is_active(hub)).map(HubAddress::url).collect()
    }

    pub fn is_active(&self, hub: &HubAddress) -> bool {
        self.active.as_ref() == Some(&hub.name)
    }

    pub fn hub(&self, name: &NodeId) -> Option<&HubAddress> {
        self.hubs.iter().find(|hub| hub.name == *name)
    }

    pub fn active_hub(&self) -> Option<&HubAddress> {
        self.hub(self.active.as_ref()?)
    }
}
