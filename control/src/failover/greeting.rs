//! What hubs say to each other. Releases differ during an upgrade, so a new field needs a default.

use serde::{Deserialize, Serialize};
use smm_api::{HubAddress, Roster};
use smm_model::NodeId;
use smm_model::barrier::Cut;
use smm_model::copies::Copies;
use smm_model::mesh::Network;

use super::connections::{HandedList, ListStamp};
use super::given_leases::GivenLeases;
use crate::store::Server;

pub const GREETING_PATH: &str = "/hubs/v1/greet";
pub const JOIN_PATH: &str = "/hubs/v1/join";
pub const MAX_GREETING: usize = 8 << 20;

/// Both the request and its answer.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Greeting {
    #[serde(flatten)]
    pub stance: Stance,
    /// In an answer: its sender will not take over for one term.
    pub promises: bool,
    /// The newest audit record that a caller of any hub may have heard of.
    pub acknowledged: u64,
    /// Those that the database has refused, and whether the sender's kernel has each.
    pub cuts: Vec<(Cut, bool)>,
    /// Of the sender's `ca.pem`.
    pub ca_digest: String,
    /// That file, in an answer to a hub that has another.
    pub ca: Option<String>,
    /// All of root's orders that the sender enforces.
    #[serde(default)]
    pub root: Copies,
    /// From the hub that holds the lease.
    #[serde(default)]
    pub leases: Option<GivenLeases>,
    /// Of the newest list of live connections that the sender has.
    #[serde(default)]
    pub list_stamp: Option<ListStamp>,
    /// That list, while a hub in reach lacks it.
    #[serde(default)]
    pub list: Option<HandedList>,
}

/// A hub's part in the election.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stance {
    pub from: HubAddress,
    pub version: String,
    pub roster: Roster,
    /// It takes the roster's epoch for its own, and asks for a promise.
    pub is_holding: bool,
    pub is_forwarding: bool,
    /// It has given its epoch up for good, and its fence is shut.
    pub hands_over_to: Option<NodeId>,
    /// Why it does not forward, or could not take over.
    pub obstacle: Option<String>,
}

/// A new hub sends it twice: for the keys, and once it has stored them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Join {
    pub name: NodeId,
    pub token: String,
    /// The second time, where it is reached.
    pub address: Option<HubAddress>,
}

/// All that a new hub needs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Welcome {
    pub endpoint: smm_model::mesh::Endpoint,
    pub network: Network,
    pub wireguard_key: String,
    pub ca: String,
    pub database: Server,
    pub secret: String,
    pub roster: Roster,
    /// The text of the active hub's `control.env`.
    pub settings: String,
}
