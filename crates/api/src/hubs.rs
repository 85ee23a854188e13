//! The hubs of one mesh, of which one is active.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smm_model::NodeId;
use smm_model::mesh::Endpoint;
use utoipa::{IntoParams, ToSchema};

/// Every hub answers it, whether it is active or not, and to anybody.
pub const ACTIVE_HUB_PATH: &str = "/api/v1/active-hub";
/// The longest that a hub holds that request.
pub const MAX_ACTIVE_HUB_WAIT: Duration = Duration::from_mins(5);
/// In a mesh with standbys, an answer to a login has this header, with their URLs and spaces between.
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
