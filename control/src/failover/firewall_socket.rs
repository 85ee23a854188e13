//! One question to `smm-firewall`, on one of its sockets in the mesh folder.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

/// Nothing listens, so the order was not given.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach {0}")]
pub struct Unreachable(String);

pub async fn ask<T: DeserializeOwned>(
    socket: &Path,
    order: &impl Serialize,
    deadline: Duration,
) -> Result<T> {
    let order = serde_json::to_vec(order)?;
    let exchange = async {
        let stream = UnixStream::connect(socket).await;
        let mut stream = stream.with_context(|| Unreachable(socket.display().to_string()))?;
        stream.write_all(&order).await?;
        stream.shutdown().await?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).await?;
        let answer: Result<T, String> = serde_json::from_slice(&answer).context("it hung up")?;
        answer.map_err(|cause| anyhow!(cause))
    };
    let answer = tokio::time::timeout(deadline, exchange).await;
    answer.unwrap_or_else(|_| Err(anyhow!("no answer came within {} s", deadline.as_secs())))
}
