//! `smm-agent request` and `smm-agent with`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use smm_api::{AccessRequest, MAX_REASON, RequestState};
use smm_client::terminal::lifetime::{Lifetime, roughly};
use smm_client::terminal::{Failure, Report, note};
use smm_model::{ActualState, NodeId, Port, Protocol, Time};
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::local::{Keep, Line, MAX_ANSWER, PATIENCE, Progress, Question, SEE_STATUS, Wish};
use crate::settings::Settings;
use crate::{hosts, job};

/// As with `env` and `timeout`, so that a job can tell these from its command's own statuses.
const EXIT_NO_ACCESS: u8 = 125;
const EXIT_CANNOT_RUN: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;
const RETRY: Duration = Duration::from_millis(500);
/// A release waits its turn behind those of the other jobs that end with this one.
const RELEASE_PATIENCE: Duration = Duration::from_secs(45);
const NAME_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Wanted {
    /// A node, or `hub`
    #[arg(value_parser = target)]
    target: NodeId,
    /// The port that it listens on
    port: Port,
    /// UDP instead of TCP
    #[arg(long)]
    udp: bool,
    /// For how long at most, from the approval: 90s, 30m, 1h30m, 7d
    #[arg(long = "for", value_name = "DURATION")]
    lifetime: Lifetime,
    /// Why, for the approver and the audit
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// One request, followed through restarts of the agent and absences of the hub.
struct Follower {
    wish: Wish,
    line: Option<Line>,
    /// Until there has been an answer, trouble is not waited out.
    last: Option<AccessRequest>,
}

pub async fn request(wanted: Wanted, wait: bool) -> Result<Report, Failure> {
    let mut follower = Follower::new(Wish { awaited: wait, ..wanted.into_wish()? });
    let mut request = follower.next().await?;
    if wait || !request.state.is_open() || is_usable(&request) {
        request = follower.until_open(request).await?;
    }
    let line = standing(&request)?;
    if wait {
        follower.keep().await?;
    }
    Ok(Report::new(json!(request), vec![line]))
}

/// Gives the status to exit with.
pub async fn with(wanted: Wanted, command: &[OsString]) -> Result<u8, Failure> {
    let access = async {
        let mut follower = Follower::new(Wish { lease: true, ..wanted.into_wish()? });
        let first = follower.next().await?;
        follower.until_open(first).await.map(|request| (follower, request))
    };
    let (mut follower, request) = access.await.map_err(|failure| failure.exit(EXIT_NO_ACCESS))?;
    let address = request.target_address.map(|address| ("SMM_TARGET_ADDRESS", address.to_string()));
    let mut process = Command::new(&command[0]);
    let status = tokio::select! {
        status = job::run(process.args(&command[1..]).envs(address)) => status,
        never = follower.hold() => match never {},
    };
    follower.release().await;
    let status = status.map_err(|cause| {
        let code =
            if cause.kind() == ErrorKind::NotFound { EXIT_NOT_FOUND } else { EXIT_CANNOT_RUN };
        Failure::new(format!("cannot run {}: {cause}", command[0].display())).exit(code)
    })?;
    Ok(job::end_like(status))
}

impl Wanted {
    fn into_wish(self) -> Result<Wish, Failure> {
        let Self { target, port, udp, lifetime, reason } = self;
        if reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON) {
            return Err(Failure::usage(format!("a reason has at most {MAX_REASON} characters")));
        }
        let protocol = if udp { Protocol::Udp } else { Protocol::Tcp };
        Ok(Wish {
            id: Uuid::new_v4(),
            target,
            protocol,
            port,
            seconds: lifetime.seconds(),
            reason,
            lease: false,
            awaited: false,
        })
    }
}

impl Follower {
    fn new(wish: Wish) -> Self {
        Self { wish, line: None, last: None }
    }

    /// The request, once it is not as it was.
    async fn next(&mut self) -> Result<AccessRequest, Failure> {
        loop {
            let request = self.next_word().await?;
            if self.last.as_ref() != Some(&request) {
                return Ok(self.last.insert(request).clone());
            }
        }
    }

    /// The request, when the agent next tells of it.
    async fn next_word(&mut self) -> Result<AccessRequest, Failure> {
        loop {
            let trouble = match self.hear().await {
                Ok(Progress::State(request)) => return Ok(*request),
                Ok(Progress::Kept) => continue,
                Ok(Progress::Refused(refusal)) => return Err(refusal.into()),
                Ok(Progress::HubAway { detail }) => Failure::new(detail),
                Err(error) => error.into(),
            };
            self.line = None;
            if self.last.as_ref().is_none_or(|last| last.ends_at + PATIENCE < Time::now()) {
                return Err(trouble.hint(SEE_STATUS));
            }
            sleep(RETRY).await;
        }
    }

    async fn hear(&mut self) -> anyhow::Result<Progress> {
        let line = match &mut self.line {
            Some(line) => line,
            none => none.insert(Line::open(&Question::Access(self.wish.clone())).await?),
        };
        line.receive(MAX_ANSWER).await
    }

    /// Until the kernel has the Link, and the target's name resolves.
    async fn until_open(&mut self, mut request: AccessRequest) -> Result<AccessRequest, Failure> {
        while !is_usable(&request) {
            if !request.state.is_open() {
                return Err(Failure::new(ending(&request)));
            }
            if !is_being_applied(&request) {
                note(&standing(&request)?);
            }
            request = self.next().await?;
        }
        let (has_names, end) = (
            Settings::load().is_ok_and(|settings| settings.manage_hosts),
            Instant::now() + NAME_PATIENCE,
        );
        while has_names && !hosts::names(&request.target_node_id) && Instant::now() < end {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(request)
    }

    /// Returns once the agent knows that the request is to outlive this process.
    async fn keep(&mut self) -> Result<(), Failure> {
        let kept = async {
            let mut line = self.line.take()?;
            line.send(&Keep {}).await.ok()?;
            while !matches!(line.receive(MAX_ANSWER).await.ok()?, Progress::Kept) {}
            Some(())
        };
        if kept.await.is_some() {
            return Ok(());
        }
        // The line has broken. Asking again, as one who does not wait, says the same.
        self.wish.awaited = false;
        let request = self.next_word().await?;
        if request.state.is_open() { Ok(()) } else { Err(Failure::new(ending(&request))) }
    }

    /// The command is left to run if its access ends, and is told so.
    async fn hold(&mut self) -> std::convert::Infallible {
        let mut was_usable = true;
        let end = loop {
            match self.next().await {
                Ok(request) if is_being_applied(&request) => {}
                Ok(request) if request.state.is_open() => {
                    let is_news = !(was_usable && is_usable(&request));
                    if let Some(line) = standing(&request).ok().filter(|_| is_news) {
                        note(&line);
                    }
                    was_usable = is_usable(&request);
                }
                Ok(request) => break ending(&request),
                Err(failure) => break failure.to_string(),
            }
        };
        self.line = None;
        note(&format!("warning: the access has ended: {end}"));
        std::future::pending().await
    }

    /// Returns once the hub has let go, so that what follows the job does not find the Link open.
    async fn release(self) {
        if self.last.is_some_and(|last| !last.state.is_open()) {
            return;
        }
        let released = async {
            let mut line = self.line?;
            line.hang_up().await.ok()?;
            while matches!(line.receive(MAX_ANSWER).await.ok()?, Progress::State(request) if request.state.is_open())
            {
            }
            Some(())
        };
        if timeout(RELEASE_PATIENCE, released).await.ok().flatten().is_none() {
            note(
                "warning: the hub was not told that the job has ended; its lease runs out by itself",
            );
        }
    }
}

fn target(name: &str) -> Result<NodeId, smm_model::Invalid> {
    let name = name.to_ascii_lowercase();
    name.strip_suffix(".smm").unwrap_or(&name).parse()
}

fn is_usable(request: &AccessRequest) -> bool {
    request.state == RequestState::Approved && request.link_state == Some(ActualState::Active)
}

/// It passes in a moment, so nobody need be told.
fn is_being_applied(request: &AccessRequest) -> bool {
    use ActualState::{Connecting, Disabled, Disconnecting};
    request.state == RequestState::Approved
        && matches!(request.link_state, None | Some(Connecting | Disconnecting | Disabled))
}

/// Of a request that is pending or approved.
fn standing(request: &AccessRequest) -> Result<String, Failure> {
    let AccessRequest { id, target_node_id: target, ends_at, .. } = request;
    let state = match request.link_state {
        _ if request.state == RequestState::Pending => {
            let why = request.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
            format!("waits for an operator{why}: smm request approve {id}")
        }
        Some(ActualState::Active) => format!("is open for {}", roughly(ends_at.since(Time::now()))),
        Some(ActualState::PendingActivation) => {
            format!("is approved, and waits for {target} to join")
        }
        Some(ActualState::Suspended) => "is approved, but closed by a quarantine".into(),
        Some(ActualState::Blocked) => "is approved, but blocked by root on the hub".into(),
        _ => "is approved, but the hub has not opened it".into(),
    };
    Ok(format!("{} {state}", request.key()?))
}

fn ending(request: &AccessRequest) -> String {
    let by = request.decided_by.as_ref().filter(|_| request.state == RequestState::Denied);
    let by = by.map(|operator| format!(" by {operator}")).unwrap_or_default();
    format!("the request is {}{by}: {}", request.state, request.note.as_deref().unwrap_or_default())
}
