//! Has `smm-firewall` open and shut the fence, without which this hub passes no packet.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
pub use smm_model::fence::FenceOrder;
use smm_model::mesh::files;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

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
        let answer = tokio::time::timeout(DEADLINE, self.exchange(order)).await;
        answer
            .unwrap_or_else(|_| Err(anyhow!("no answer came within {} s", DEADLINE.as_secs())))
            .context("smm-firewall did not set the fence; `sudo smm-firewall status` checks it")
    }

    async fn exchange(&self, order: FenceOrder) -> Result<()> {
        let socket = self.folder.join(files::FENCE_SOCKET);
        let mut stream = match UnixStream::connect(&socket).await {
            // A lone hub's Links do not depend on the daemon.
            Err(_) if order == FenceOrder::Alone && self.is_alone() => return Ok(()),
            stream => stream.with_context(|| format!("cannot reach {}", socket.display()))?,
        };
        stream.write_all(&serde_json::to_vec(&order)?).await?;
        stream.shutdown().await?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).await?;
        let answer: Result<(), String> = serde_json::from_slice(&answer).context("it hung up")?;
        answer.map_err(|cause| anyhow!(cause))
    }

    fn is_alone(&self) -> bool {
        matches!(self.folder.join(files::FENCED).try_exists(), Ok(false))
    }
}
