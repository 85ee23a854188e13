//! What a hub remembers of the others, in `hubs.json`. One that never had a standby has no such file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use smm_api::{HubAddress, Roster};
use smm_daemon::file;
use smm_model::mesh::Endpoint;
use smm_model::text::without_bom;
use smm_model::{NodeId, Time};

const FILE: &str = "hubs.json";
const FIRST_NAME: &str = "hub-1";

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    pub name: NodeId,
    /// By which the hubs know each other.
    pub secret: String,
    pub roster: Roster,
    /// The epoch in which this hub has forwarded, unless it has given that up.
    pub served: Option<u64>,
    /// The audit record that its kernel had reached at its last pass as a standby.
    pub rehearsed: Option<u64>,
    pub invitations: BTreeMap<NodeId, Invitation>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invitation {
    pub endpoint: Endpoint,
    pub token_hash: Vec<u8>,
    pub expires_at: Time,
}

impl Membership {
    /// Of a hub that has never had a standby.
    pub fn first() -> Self {
        Self::new(FIRST_NAME.parse().expect("it is a name"), String::new(), Roster::default())
    }

    pub fn new(name: NodeId, secret: String, roster: Roster) -> Self {
        Self { name, secret, roster, served: None, rehearsed: None, invitations: BTreeMap::new() }
    }

    pub fn read(data_folder: &Path) -> Result<Self> {
        let path = data_folder.join(FILE);
        let read = file::read(&path)?.map(|text| serde_json::from_str(without_bom(&text)));
        read.unwrap_or(Ok(Self::first())).with_context(|| {
            format!(
                "{} is damaged; remove this hub on the active one, and join again",
                path.display()
            )
        })
    }

    pub fn write(&self, data_folder: &Path) -> Result<()> {
        file::replace(&data_folder.join(FILE), serde_json::to_string_pretty(self)? + "\n", 0o600)
    }

    pub fn others(&self) -> impl Iterator<Item = &HubAddress> {
        self.roster.hubs.iter().filter(|hub| hub.name != self.name)
    }

    /// It was the active hub when it last ran, and its kernel has that epoch's Links.
    pub fn is_incumbent(&self) -> bool {
        self.roster.hubs.is_empty()
            || (self.is_last_active() && self.served == Some(self.roster.epoch))
    }

    pub fn is_last_active(&self) -> bool {
        self.roster.active.as_ref() == Some(&self.name)
    }

    /// No other hub can take over from it.
    pub fn is_alone(&self) -> bool {
        self.others().next().is_none()
    }
}
