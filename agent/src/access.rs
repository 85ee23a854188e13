//! `smm-agent request` and `smm-agent with`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use smm_api::{AccessRequest, MAX_REASON, RequestState};
use smm_client::terminal::lifetime::{Lifetime, roughly};
use smm_client::terminal::{Failure, Kind, Report, note, operands};
use smm_model::{ActualState, NodeId, Time};
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::local::{
    Keep, Line, MAX_ANSWER, PATIENCE, Progress, Question, SEE_STATUS, Status, Wish, ask,
};
use crate::settings::Settings;
use crate::{hosts, job};

/// As with `env` and `timeout`, so that a job can tell these from its command's own statuses.
const EXIT_STOPPED: u8 = 124;
const EXIT_NO_ACCESS: u8 = 125;
const EXIT_CANNOT_RUN: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;
const RETRY: Duration = Duration::from_millis(500);
/// Enough for control to restart.
const FIRST_ANSWER_PATIENCE: Duration = Duration::from_secs(15);
/// A release waits its turn behind those of the other jobs that end with this one.
const RELEASE_PATIENCE: Duration = Duration::from_secs(45);
const NAME_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Wanted {
    /// The node that listens, or "hub"; db:5432 gives the port too
    target: String,
    /// The port that it listens on: 22, 53/udp, tcp/22, or a service such as ssh
    port: Option<String>,
    // The last word of a Link that is given with its source.
    #[arg(hide = true)]
    rest: Option<String>,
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
    last: Option<AccessRequest>,
    /// How long an absent hub is waited for, until there has been an answer.
    first_answer_by: Instant,
}

pub async fn request(
    wanted: Wanted,
    wait: bool,
    limit: Option<Lifetime>,
) -> Result<Report, Failure> {
    let mut follower = Follower::new(Wish { awaited: wait, ..wanted.into_wish().await? }, limit);
    let asked = async {
        let request = follower.next().await?;
        match wait || !request.state.is_open() || is_usable(&request) {
            true => follower.until_open(request).await,
            false => Ok(request),
        }
    };
    let request = within(limit, asked).await?;
    let line = standing(&request)?;
    if wait {
        follower.keep().await?;
    }
    Ok(Report::new(json!(request), vec![line]).changed(true))
}

/// Gives the status to exit with.
pub async fn with(
    wanted: Wanted,
    limit: Option<Lifetime>,
    stop: bool,
    command: &[OsString],
) -> Result<u8, Failure> {
    let wish = wanted.into_wish().await.map_err(|failure| failure.or_exit(EXIT_NO_ACCESS))?;
    let mut follower = Follower::new(Wish { lease: true, ..wish }, limit);
    let access = async {
        let first = follower.next().await?;
        follower.until_open(first).await
    };
    // The agent withdraws the request of one who hangs up.
    let request = within(limit, access).await.map_err(|failure| failure.exit(EXIT_NO_ACCESS))?;
    let address = request.target_address.map(|address| ("SMM_TARGET_ADDRESS", address.to_string()));
    let mut process = Command::new(&command[0]);
    let stop_time = async {
        note(&format!("warning: the access has ended: {}", follower.hold().await));
        if !stop {
            std::future::pending().await
        }
    };
    let status = job::run(process.args(&command[1..]).envs(address), stop_time).await;
    follower.release().await;
    let status = status.map_err(|cause| {
        let code =
            if cause.kind() == ErrorKind::NotFound { EXIT_NOT_FOUND } else { EXIT_CANNOT_RUN };
        Failure::new(format!("cannot run {}: {cause}", command[0].display())).exit(code)
    })?;
    status.map(job::end_like).ok_or_else(|| {
        let detail = format!("stopped {}, since its access has ended", command[0].display());
        Failure::new(detail).exit(EXIT_STOPPED).kind(Kind::Reported)
    })
}

impl Wanted {
    async fn into_wish(self) -> Result<Wish, Failure> {
        let Self { target, port, rest, udp, lifetime, reason } = self;
        if reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON) {
            return Err(Failure::usage(format!("a reason has at most {MAX_REASON} characters")));
        }
        let words = Vec::from_iter([target].into_iter().chain(port).chain(rest));
        let (target, protocol, port) = match operands::target(&words) {
            Ok((target, service)) => (target, service.protocol(udp)?, service.only_port()?),
            Err(invalid) => {
                let key = operands::link(&words, udp).map_err(|_| invalid)?;
                require_own_name(key.source()).await?;
                (key.target().clone(), key.protocol(), key.port())
            }
        };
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
    fn new(wish: Wish, limit: Option<Lifetime>) -> Self {
        let patience = limit.map_or(FIRST_ANSWER_PATIENCE, |it| Duration::from_secs(it.seconds()));
        Self { wish, line: None, last: None, first_answer_by: Instant::now() + patience }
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
        let mut has_warned = false;
        loop {
            let (trouble, is_hub_away) = match self.hear().await {
                Ok(Progress::State(request)) => return Ok(*request),
                Ok(Progress::Kept) => continue,
                Ok(Progress::Refused(refusal)) => return Err(refusal.into()),
                Ok(Progress::HubAway { detail }) => (Failure::new(detail), true),
                Err(error) => (error.into(), false),
            };
            self.line = None;
            let goes_on = match &self.last {
                Some(last) => Time::now() <= last.ends_at + PATIENCE,
                None => is_hub_away && Instant::now() + RETRY < self.first_answer_by,
            };
            if !goes_on {
                return Err(trouble.kind(Kind::NoAnswer).hint(SEE_STATUS));
            }
            if self.last.is_none() && !std::mem::replace(&mut has_warned, true) {
                note(&format!("warning: {trouble}; trying again"));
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

    /// Returns when the access has ended, with the cause.
    async fn hold(&mut self) -> String {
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
        end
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

async fn within<T>(
    limit: Option<Lifetime>,
    wait: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let Some(limit) = limit else { return wait.await };
    timeout(Duration::from_secs(limit.seconds()), wait).await.unwrap_or_else(|_| {
        Err(Failure::new(format!("the Link was not open within {limit}; the request is withdrawn")))
    })
}

/// A Link as smm prints it begins with its source, which can only be this node.
async fn require_own_name(source: &NodeId) -> Result<(), Failure> {
    let status = ask::<Status>(&Question::Status).await;
    match status.map_err(|error| Failure::from(error).hint(SEE_STATUS))?.node_id {
        Some(own) if own != *source => {
            Err(Failure::usage(format!("this node is {own}, and cannot ask for {source}")))
        }
        _ => Ok(()),
    }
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
