//! The socket by which commands on the node ask the running agent: a line of JSON each way.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smm_api::{AccessRequest, Reach};
use smm_client::terminal::Failure;
use smm_model::check::Check;
use smm_model::{NodeId, PortRange, Protocol, PublicKey};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use uuid::Uuid;

pub const FOLDER: &str = "/run/smm-agent";
pub const SOCKET: &str = "/run/smm-agent/agent.sock";
pub const PATIENCE: Duration = Duration::from_secs(10);
pub const MAX_QUESTION: u64 = 8 << 10;
pub const MAX_ANSWER: u64 = 16 << 20;
pub const SEE_STATUS: &str = "`smm-agent status` says what to do";

#[derive(Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "camelCase")]
pub enum Question {
    /// Answered by a [`Status`].
    Status,
    /// Answered by [`Links`], or by `null` before a join.
    Links,
    /// Answered by a [`Progress`] whenever there is news.
    Access(Wish),
    /// Answered by a list of the node's pending and approved requests, or by a [`Refusal`].
    Requests,
    /// Answered by a `RequestChanged`, or by a [`Refusal`].
    Cancel { id: Uuid },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Wish {
    /// With the same one, a user takes a request up again after the agent has restarted.
    pub id: Uuid,
    pub target: NodeId,
    pub protocol: Protocol,
    pub port: PortRange,
    pub seconds: u64,
    pub reason: Option<String>,
    pub lease: bool,
    /// The request is withdrawn if its user hangs up without having said [`Keep`].
    #[serde(default)]
    pub awaited: bool,
}

/// The last word of a user whose wait is over. Answered by [`Progress::Kept`].
#[derive(Serialize, Deserialize)]
pub struct Keep {}

#[derive(Serialize, Deserialize)]
pub struct Refusal {
    pub detail: String,
    pub hint: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Progress {
    State(Box<AccessRequest>),
    Kept,
    Refused(Refusal),
    HubAway { detail: String },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub node_id: Option<NodeId>,
    pub address: Option<std::net::Ipv4Addr>,
    pub checks: Vec<Check>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Links {
    pub outbound: Vec<Reach>,
    #[serde(default)]
    pub inbound: Vec<Reach>,
    /// The hub's clock, as far as the agent can tell.
    pub now: smm_model::Time,
    /// Whether the hub answered the last time that it was asked.
    pub is_current: bool,
    /// It tells one join from the next under the same name.
    #[serde(default)]
    pub public_key: Option<PublicKey>,
}

pub struct Line {
    stream: BufReader<UnixStream>,
    /// What has come of the next message, so that a wait for it can be given up and begun again.
    start: Vec<u8>,
}

pub async fn ask<T: DeserializeOwned>(question: &Question) -> Result<T> {
    ask_within(PATIENCE, question).await
}

pub async fn ask_within<T: DeserializeOwned>(patience: Duration, question: &Question) -> Result<T> {
    let exchange = async { Line::open(question).await?.receive(MAX_ANSWER).await };
    tokio::time::timeout(patience, exchange).await.ok().context("smm-agent does not answer")?
}

impl Refusal {
    pub fn new(detail: impl ToString, hint: &str) -> Self {
        Self { detail: detail.to_string(), hint: Some(hint.into()) }
    }

    pub fn not_joined() -> Self {
        Self::new("this machine has not joined a hub", SEE_STATUS)
    }
}

impl From<smm_client::Error> for Refusal {
    fn from(error: smm_client::Error) -> Self {
        let hint = if error.problem().is_some() { error.hint() } else { Some(SEE_STATUS) };
        Self { detail: error.to_string(), hint: hint.map(String::from) }
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal { detail, hint }: Refusal) -> Self {
        hint.into_iter().fold(Self::new(detail), Self::hint)
    }
}

impl Line {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream: BufReader::with_capacity(512, stream), start: Vec::new() }
    }

    pub async fn open(question: &Question) -> Result<Self> {
        let stream = UnixStream::connect(SOCKET).await.ok().context("smm-agent is not running")?;
        let mut line = Self::new(stream);
        line.send(question).await.map(|()| line)
    }

    pub fn stream(&self) -> &UnixStream {
        self.stream.get_ref()
    }

    /// Says no more, and goes on listening.
    pub async fn hang_up(&mut self) -> Result<()> {
        Ok(self.stream.shutdown().await?)
    }

    /// Ends when the other side has hung up, or has begun to say more.
    pub async fn stirs(&mut self) {
        let _ = self.stream.fill_buf().await;
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let mut text = serde_json::to_vec(message)?;
        text.push(b'\n');
        Ok(tokio::time::timeout(PATIENCE, self.stream.write_all(&text)).await??)
    }

    pub async fn receive<T: DeserializeOwned>(&mut self, most: u64) -> Result<T> {
        (&mut self.stream).take(most).read_until(b'\n', &mut self.start).await?;
        let text = std::mem::take(&mut self.start);
        ensure!(text.ends_with(b"\n"), "smm-agent closed the connection");
        Ok(serde_json::from_slice(&text)?)
    }
}
