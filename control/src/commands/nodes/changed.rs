//! What a command on several nodes has done.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smm_api::KeyName;
use smm_model::NodeId;

/// What a quarantine, a release or a change of tags did.
#[derive(Default, Serialize, Deserialize)]
pub struct NodesChanged {
    pub changed: bool,
    pub links: usize,
    #[serde(default)]
    pub closed_links: usize,
    #[serde(default)]
    pub opened_links: usize,
    #[serde(default)]
    pub logins: Vec<NodeId>,
    #[serde(default)]
    pub nodes: Vec<NodeId>,
    #[serde(default)]
    pub keys: BTreeSet<KeyName>,
}
