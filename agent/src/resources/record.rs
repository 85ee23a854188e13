//! What the agent has done for its resources: for its own next start, `doctor` and `leave`.
//!
//! Like the kernel's state, the file ends with a reboot. A node with no resources has none.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use smm_api::ResourceHealth;
use smm_daemon::file;
use smm_model::NodeId;
use smm_model::check::Verdict;

use super::fence::Fence;
use super::target::Outcome;
use crate::local::FOLDER;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub resources: Vec<Standing>,
    pub(super) fence: Fence,
    /// The node's address and the mesh, while connections may be sent on.
    pub(super) place: Option<(Ipv4Addr, Ipv4Net)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub name: NodeId,
    pub host: String,
    pub outcome: Outcome,
}

impl Record {
    pub fn read() -> Result<Self> {
        let Some(text) = file::read(&path())? else { return Ok(Self::default()) };
        serde_json::from_str(&text).ok().with_context(|| format!("{} is damaged", path().display()))
    }

    pub(super) fn write(&self) -> Result<()> {
        match *self == Self::default() {
            true => file::remove(&path()).map(drop),
            false => file::replace(&path(), serde_json::to_vec(self)?, 0o644),
        }
    }
}

impl Standing {
    pub fn health(&self) -> ResourceHealth {
        let check = &self.outcome.check;
        ResourceHealth {
            node_id: self.name.clone(),
            resolved: self.outcome.address(),
            fault: (check.verdict != Verdict::Ok).then(|| check.detail.clone()),
        }
    }
}

fn path() -> PathBuf {
    Path::new(FOLDER).join("resources.json")
}
