//! Has `smm-firewall` open and shut the fence, without which this hub passes no packet.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
pub use smm_model::fence::FenceOrder;
use smm_model::mesh::files;

use super::firewall_socket::{Unreachable, ask};

const DEADLINE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Fence {
    folder: PathBuf,
}

impl Fence {
    pub fn new(mesh_folder: impl AsRef<Path>) -> Self {
        Self { folder: mesh_folder.as_ref().into() }
    }

    /// The kernel has the order when this succeeds. One that failed may yet be carried out, but
    /// never after an order that was given later.
    pub async fn set(&self, order: FenceOrder) -> Result<()> {
        match ask(&self.folder.join(files::FENCE_SOCKET), &order, DEADLINE).await {
            // A lone hub's Links do not depend on the daemon.
            Err(error)
                if error.is::<Unreachable>() && order == FenceOrder::Alone && self.is_alone() =>
            {
                Ok(())
            }
            answer => answer.context(
                "smm-firewall did not set the fence; `sudo smm-firewall status` checks it",
            ),
        }
    }

    fn is_alone(&self) -> bool {
        matches!(self.folder.join(files::FENCED).try_exists(), Ok(false))
    }
}
