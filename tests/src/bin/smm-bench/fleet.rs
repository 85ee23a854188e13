//! Many agents in one process. Each has its own keys and peer, and talks to control as a real one.

use std::path::Path;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use smm_api::{
    AgentEnrolled, Disk, Health, Heartbeat, HeartbeatTaken, MAX_WAIT_SECONDS, NodeAdded, Sample,
    Traffic, Usage, View, ViewQuery,
};
use smm_client::{CONTROL, Client, Credentials, TlsKey};
use smm_daemon::wireguard::PrivateKey;
use smm_lab::Hub;
use smm_lab::api::keyed;
use smm_model::Time;
use smm_model::code::{Code, CodeKind};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;

use crate::lessee::{self, Tally};

pub const REPORT_INTERVAL: Duration = Duration::from_secs(30);
/// Requests in flight while a mesh is built.
const AT_ONCE: usize = 100;
const ATTEMPTS: usize = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

pub struct Fleet {
    pub agents: Vec<Credentials>,
    pub leases: Arc<Tally>,
    operator: Client,
    runtime: Runtime,
    /// The agents' polls and reports, which end only by failing.
    lives: std::sync::Mutex<JoinSet<Result<()>>>,
}

pub fn name(agent: usize) -> String {
    format!("node-{agent:04}")
}

impl Fleet {
    pub fn enrol(hub: &Hub, count: usize) -> Result<Self> {
        // The worker is born in the hub's namespaces, and stays there.
        let runtime = hub
            .host
            .enter(|| Builder::new_multi_thread().worker_threads(1).enable_all().build())?;
        let operator = Client::unix(Path::new("/run/smm/control.sock"))?;
        let mut fleet = Self {
            agents: Vec::new(),
            leases: Arc::default(),
            operator,
            runtime,
            lives: Default::default(),
        };
        let joins = (0..count).map(|agent| join(fleet.operator.clone(), name(agent)));
        fleet.agents = fleet.all(AT_ONCE, joins)?;
        Ok(fleet)
    }

    /// Opens TCP Links, given as source, target and ports.
    pub fn open(&self, links: impl Iterator<Item = (String, String, Vec<u16>)>) -> Result<()> {
        self.open_as(links, false)
    }

    pub fn open_as(
        &self,
        links: impl Iterator<Item = (String, String, Vec<u16>)>,
        direct: bool,
    ) -> Result<()> {
        let requests = links.map(|(source, target, ports)| {
            let operator = self.operator.clone();
            let body = keyed(json!({"links":
                {"sourceNodeId": source, "targetNodeId": target, "protocol": "tcp", "ports": ports},
                "direct": direct,
            }));
            async move { Ok(operator.post::<Value>(&format!("{CONTROL}/links/open"), &body).await?) }
        });
        self.all(AT_ONCE, requests).map(drop)
    }

    /// From now on each agent holds a long poll, reports at the default pace, and takes leases
    /// once it has a direct Link.
    pub fn come_alive(&self) -> Result<()> {
        let clients = self.clients()?;
        let views = self.all(AT_ONCE, clients.iter().map(|client| view(client.clone(), None)))?;
        self.live_on(clients, views);
        Ok(())
    }

    /// Every agent drops its connections. Then all at once ask for their views and report, and try
    /// again after a failure, as real ones do.
    pub fn reconnect(&self) -> Result<()> {
        self.check()?;
        self.live_on(Vec::new(), Vec::new());
        let greet = async |client: Client| {
            for _ in 1..ATTEMPTS {
                if let Ok(view) = view(client.clone(), None).await
                    && report(client.clone(), vec![Time::now()]).await.is_ok()
                {
                    return Ok(view);
                }
                tokio::time::sleep(FIRST_PAUSE).await;
            }
            view(client, None).await
        };
        let clients = self.clients()?;
        let views = self.all(clients.len(), clients.iter().cloned().map(greet))?;
        self.live_on(clients, views);
        Ok(())
    }

    /// In place of those before.
    fn live_on(&self, clients: Vec<Client>, views: Vec<View>) {
        let mut lives = JoinSet::new();
        for (agent, (client, view)) in clients.into_iter().zip(views).enumerate() {
            let delay = REPORT_INTERVAL.mul_f64(agent as f64 / self.agents.len() as f64);
            let is_direct = Arc::new(Notify::new());
            let leasing =
                lessee::live(client.clone(), agent, is_direct.clone(), self.leases.clone());
            lives.spawn_on(leasing, self.runtime.handle());
            lives.spawn_on(follow(client.clone(), view, is_direct), self.runtime.handle());
            lives.spawn_on(keep_reporting(client, delay), self.runtime.handle());
        }
        *self.lives.lock().unwrap_or_else(PoisonError::into_inner) = lives;
    }

    /// Fails if the hub has failed any agent since it came alive.
    pub fn check(&self) -> Result<()> {
        let ended = self.lives.lock().ok().and_then(|mut lives| lives.try_join_next());
        ended.map_or(Ok(()), |ended| ended?.context("a simulated agent failed"))
    }

    /// A client for each agent, not yet connected.
    pub fn clients(&self) -> Result<Vec<Client>> {
        self.agents.iter().map(|agent| Ok(agent.client_at(&[])?)).collect()
    }

    /// Runs the jobs, this many at a time, and gives their results in order.
    pub fn all<T: Send + 'static>(
        &self,
        at_once: usize,
        jobs: impl Iterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
    ) -> Result<Vec<T>> {
        let turns = Arc::new(Semaphore::new(at_once));
        let start = |job| {
            let turns = turns.clone();
            self.runtime.spawn(async move {
                let _turn = turns.acquire().await?;
                job.await
            })
        };
        let running: Vec<_> = jobs.map(start).collect();
        running.into_iter().map(|job| self.runtime.block_on(job)?).collect()
    }
}

/// One heartbeat, with a sample for each of these times.
pub async fn report(client: Client, times: Vec<Time>) -> Result<()> {
    let heartbeat = Heartbeat {
        agent_version: env!("CARGO_PKG_VERSION").into(),
        sent_at: Time::now(),
        samples: times.into_iter().map(|taken_at| Sample { taken_at, health: health() }).collect(),
    };
    client.post::<HeartbeatTaken>("/api/v1/agent/heartbeat", &heartbeat).await?;
    Ok(())
}

async fn join(operator: Client, name: String) -> Result<Credentials> {
    let added: NodeAdded =
        operator.post(&format!("{CONTROL}/agents"), &keyed(json!({"nodeId": name}))).await?;
    let code = Code::parse(&added.invitation.context("no join code")?.code)?;
    enrol(code, name).await
}

/// Joins by a key, looks at its Links, reports once and leaves.
pub async fn visit(key: Code, name: String) -> Result<()> {
    let client = enrol(key, name).await?.client()?;
    ensure!(
        view(client.clone(), None).await?.outbound.iter().any(|link| link.is_open()),
        "it has no Link"
    );
    report(client.clone(), vec![Time::now()]).await?;
    Ok(client.post_empty::<Value>("/api/v1/agent/leave").await.map(drop)?)
}

async fn enrol(code: Code, name: String) -> Result<Credentials> {
    let key = TlsKey::generate()?;
    let body = keyed(json!({
        "nodeId": name,
        "key": (code.kind == CodeKind::Key).then_some(&code.name),
        "token": code.token,
        "certificateSigningRequestPem": key.signing_request()?,
        "wireguardPublicKey": PrivateKey::generate().public(),
    }));
    let AgentEnrolled { certificate, .. } =
        Client::for_code(&code)?.post("/api/v1/agent-enroll", &body).await?;
    Ok(Credentials {
        url: code.url,
        other_urls: code.other_urls,
        private_key_pem: key,
        certificate,
    })
}

async fn view(client: Client, version: Option<String>) -> Result<View> {
    let query = ViewQuery { wide: Some(true), version, wait: Some(MAX_WAIT_SECONDS) };
    Ok(client.poll("/api/v1/agent/view", &query, Duration::from_secs(MAX_WAIT_SECONDS)).await?)
}

async fn follow(client: Client, mut last: View, is_direct: Arc<Notify>) -> Result<()> {
    loop {
        if last.direct {
            is_direct.notify_one();
        }
        last = view(client.clone(), Some(last.version)).await?;
    }
}

async fn keep_reporting(client: Client, delay: Duration) -> Result<()> {
    tokio::time::sleep(delay).await;
    loop {
        report(client.clone(), vec![Time::now()]).await?;
        tokio::time::sleep(REPORT_INTERVAL).await;
    }
}

/// A busy server that has been up for months, since SQLite stores small numbers in less room.
fn health() -> Health {
    let usage = Usage { used: 23 << 30, total: 64 << 30 };
    let disk = |mount: &str| Disk { mount: mount.into(), bytes: usage, inodes: usage };
    let traffic =
        |name: &str| Traffic { name: name.into(), received_bytes: 3 << 40, sent_bytes: 5 << 40 };
    Health {
        resources: Vec::new(),
        cpu_percent: Some(37.5),
        load: Some([2.5, 2.25, 2.0]),
        memory: Some(usage),
        swap: Some(usage),
        disks: vec![disk("/"), disk("/var")],
        interfaces: vec![traffic("eth0"), traffic("smm0")],
        uptime_seconds: Some(200 * 86_400),
        handshake_age_seconds: Some(60),
        failed_units: Some(Vec::new()),
    }
}
