//! What an agent knows of a Link.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use smm_model::{ActualState, NodeId, PortRange, Protocol, Service, Time};
use utoipa::ToSchema;

/// A Link as one of its ends sees it, and a row of `GET /api/v1/automation/links`. It has no reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    pub source_node_id: NodeId,
    #[schema(value_type = String)]
    pub source_address: Ipv4Addr,
    pub target_node_id: NodeId,
    #[schema(value_type = String)]
    pub target_address: Ipv4Addr,
    pub protocol: Protocol,
    pub port: PortRange,
    /// The parts of a wide Link that do not pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Service>,
    /// Text, so that a state from a later release is no error.
    #[schema(value_type = ActualState)]
    pub actual_state: String,
    pub expires_at: Option<Time>,
}

impl Reach {
    pub fn service(&self) -> Option<Service> {
        Service::new(self.protocol, self.port).ok()
    }

    pub fn is_open(&self) -> bool {
        self.actual_state.parse() == Ok(ActualState::Active)
    }

    pub fn has_ended(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}
