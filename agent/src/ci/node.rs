//! The node that a CI job is for the length of its command.
//!
//! Its agent is a child process, which reads a pipe from the job. So if the job is killed, the agent
//! leaves for it. If both are killed, nothing reports, and the hub removes the node.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use smm_api::{AgentEnrolled, EnrollJob, TrustAudience};
use smm_client::terminal::{Failure, note};
use smm_client::{Client, TlsKey};
use smm_daemon::file;
use smm_daemon::wireguard::{Interface, PrivateKey};
use smm_model::code::Code;
use smm_model::mesh::INTERFACE;
use smm_model::{NodeId, Time};
use tokio::process::{Child, Command};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::token::{self, Source};
use crate::local::{Links, Question, Status, ask};
use crate::membership::{dismantle, not_told, say_farewell};
use crate::settings::Settings;
use crate::state::{MEMBERSHIP, Membership, State, VIEW};
use crate::{daemon, readiness, retry};

/// Held by the job and by its agent, until the last of them has gone.
const LOCK: &str = "/run/smm-job.lock";
/// Time for the agent of a killed job to leave.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const LOG: &str = "agent.log";

pub struct JobNode {
    lock: File,
    agent: Option<Child>,
}

impl JobNode {
    /// Takes a machine that is in no mesh, and clears away what a killed job has left on it.
    pub async fn claim() -> Result<Self, Failure> {
        if let Some(member) = State::system().membership()? {
            return Err(Failure::new(format!(
                "this machine has joined a hub as {}",
                member.node_id
            ))
            .hint("leave --oidc out, or run `smm-agent leave` first"));
        }
        let node = Self::sweep().await?;
        if ask::<Status>(&Question::Status).await.is_ok() {
            return Err(Failure::new("`smm-agent run` is running, and a job brings its own agent")
                .hint("stop it first: systemctl stop smm-agent"));
        }
        if Interface::connect()?.exists().await? {
            return Err(Failure::new(format!("this machine has a tunnel {INTERFACE} already"))
                .hint("if it is no longer used, `sudo smm-agent teardown` removes it"));
        }
        Ok(node)
    }

    /// For a machine that is about to join for good.
    pub async fn require_none() -> Result<(), Failure> {
        if State::of_job().folder().exists() {
            Self::sweep().await?;
        }
        Ok(())
    }

    pub async fn join(
        &self,
        hub: &Code,
        trust: &NodeId,
        source: Source,
        retry_until: Instant,
    ) -> Result<Membership, Failure> {
        let (state, client) = (State::of_job(), Client::for_code(hub)?);
        let route = format!("/api/v1/trusts/{trust}");
        let TrustAudience { audience } =
            retry::until(retry_until, async || client.get(&route, &()).await).await?;
        let (tls, wireguard) = (TlsKey::generate()?, PrivateKey::generate());
        let request = EnrollJob {
            trust: trust.clone(),
            token: source.token(&audience).await?,
            certificate_signing_request_pem: tls.signing_request()?,
            wireguard_public_key: wireguard.public(),
            sent_at: None,
        };
        file::make_folder(state.folder(), (0, 0), 0o700)?;
        let answer: AgentEnrolled = retry::until(retry_until, async || {
            let request = EnrollJob { sent_at: Some(Time::now()), ..request.clone() };
            client.post("/api/v1/job-enroll", &request).await
        })
        .await?;
        let member = Membership::new(&client, tls, &wireguard, &answer);
        state.write(MEMBERSHIP, &member)?;
        state.write(VIEW, &answer.view)?;
        Ok(member)
    }

    /// Starts the agent, and gives the node's Links once they pass.
    pub async fn connect(&mut self, member: &Membership) -> Result<Links, Failure> {
        let agent = self.start_agent().context("cannot start the job's agent")?;
        let agent = self.agent.insert(agent);
        // `wait` would close the pipe.
        let ended = async {
            while let Ok(None) = agent.try_wait() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            links = readiness::wait(member, Instant::now() + readiness::PATIENCE) => links,
            () = ended => {
                let log = file::read(&State::of_job().path(LOG))?.unwrap_or_default();
                let cause = log.lines().last().unwrap_or("it was killed");
                Err(Failure::new(format!("the job's agent has ended: {cause}")))
            }
        }
    }

    /// Safe to repeat, also after it was given up halfway.
    pub async fn leave(&mut self) {
        if let Some(agent) = &mut self.agent {
            // Not while it is writing a file.
            let _lock = State::of_job().lock();
            // It fails only if the agent has gone already.
            let _ = agent.kill().await;
        }
        if let Err(error) = depart().await {
            note(&format!("warning: cannot clean up after the job: {error:#}"));
        }
    }

    async fn sweep() -> Result<Self, Failure> {
        let lock = File::options().create(true).append(true).mode(0o600).open(LOCK);
        let lock = lock.with_context(|| format!("cannot open {LOCK}"))?;
        let end = Instant::now() + LOCK_PATIENCE;
        while lock.try_lock().is_err() {
            if Instant::now() >= end {
                return Err(Failure::new("another `smm-agent with --oidc` is running on this machine")
                    .hint("a machine is one node at a time; run jobs in turn, or in containers of their own"));
            }
            sleep(Duration::from_millis(50)).await;
        }
        depart().await?;
        Ok(Self { lock, agent: None })
    }

    /// It inherits the job's blocked signals, so the tunnel lasts while the command cleans up.
    fn start_agent(&self) -> io::Result<Child> {
        let mut agent = Command::new(std::env::current_exe()?);
        for name in token::VARIABLES.into_iter().chain(["NOTIFY_SOCKET", "JOURNAL_STREAM"]) {
            agent.env_remove(name);
        }
        let log = File::create(State::of_job().path(LOG))?;
        agent.arg("serve-job").current_dir("/").process_group(0);
        agent.stdin(Stdio::piped()).stdout(self.lock.try_clone()?).stderr(log).spawn()
    }
}

/// `smm-agent serve-job`: the job's agent.
pub async fn serve() -> Result<()> {
    State::of_job().adopt();
    tokio::select! {
        ran = daemon::run(Settings::load()?, true) => ran,
        _ = spawn_blocking(|| io::stdin().read(&mut [0])) => depart().await,
    }
}

/// The tunnel goes first, since the hub may be slow to answer. The folder goes last, as it says
/// that there is something to clear away.
async fn depart() -> Result<()> {
    let state = State::of_job();
    if !state.folder().exists() {
        return Ok(());
    }
    let dismantled = dismantle().await;
    if let Ok(Some(member)) = state.membership()
        && let Err(error) = say_farewell(&member.credentials_for_any_hub()).await
    {
        note(&format!("warning: {}", not_told(&error, &member.node_id)));
    }
    fs::remove_dir_all(state.folder())
        .with_context(|| format!("cannot remove {}", state.folder().display()))?;
    dismantled.map(drop)
}
