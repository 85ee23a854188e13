//! One request, followed through restarts of the agent and absences of the hub.

use std::time::Duration;

use smm_api::{AccessRequest, RequestState};
use smm_client::terminal::lifetime::{Lifetime, roughly};
use smm_client::terminal::{Failure, Kind, note};
use smm_model::{ActualState, Time};
use tokio::time::{Instant, sleep, timeout};

use crate::local::{Keep, Line, MAX_ANSWER, PATIENCE, Progress, Question, SEE_STATUS, Wish};

const RETRY: Duration = Duration::from_millis(500);
/// Enough for control to restart.
const FIRST_ANSWER_PATIENCE: Duration = Duration::from_secs(15);
/// A release waits its turn behind those of the other jobs that end with this one.
const RELEASE_PATIENCE: Duration = Duration::from_secs(45);

pub struct Follower {
    wish: Wish,
    line: Option<Line>,
    last: Option<AccessRequest>,
    /// How long an absent hub is waited for, until there has been an answer.
    first_answer_by: Instant,
}

impl Follower {
    pub fn new(wish: Wish, limit: Option<Lifetime>) -> Self {
        Self { wish, line: None, last: None, first_answer_by: Instant::now() + patience(limit) }
    }

    /// The request, once it is not as it was.
    pub async fn next(&mut self) -> Result<AccessRequest, Failure> {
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

    /// Returns once the agent knows that the request is to outlive this process.
    pub async fn keep(&mut self, is_alone: bool) -> Result<(), Failure> {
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
        if request.state.is_open() { Ok(()) } else { Err(Failure::new(ending(&request, is_alone))) }
    }

    /// Returns when the access has ended, with the cause.
    pub async fn hold(&mut self, is_alone: bool) -> String {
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
                Ok(request) => break ending(&request, is_alone),
                Err(failure) => break failure.to_string(),
            }
        };
        self.line = None;
        end
    }

    /// Returns once the hub has let go, so that what follows the job does not find the Link open.
    /// False if the hub was not told.
    pub async fn release(self) -> bool {
        if self.last.is_some_and(|last| !last.state.is_open()) {
            return true;
        }
        let released = async {
            let mut line = self.line?;
            line.hang_up().await.ok()?;
            while matches!(line.receive(MAX_ANSWER).await.ok()?, Progress::State(request) if request.state.is_open())
            {
            }
            Some(())
        };
        timeout(RELEASE_PATIENCE, released).await.ok().flatten().is_some()
    }
}

/// How long an absent hub is waited for.
pub fn patience(limit: Option<Lifetime>) -> Duration {
    limit.map_or(FIRST_ANSWER_PATIENCE, |limit| Duration::from_secs(limit.seconds()))
}

pub fn is_usable(request: &AccessRequest) -> bool {
    request.state == RequestState::Approved && request.link_state == Some(ActualState::Active)
}

/// It passes in a moment, so nobody need be told.
pub fn is_being_applied(request: &AccessRequest) -> bool {
    use ActualState::{Connecting, Disabled, Disconnecting};
    request.state == RequestState::Approved
        && matches!(request.link_state, None | Some(Connecting | Disconnecting | Disabled))
}

/// Of a request that is pending or approved.
pub fn standing(request: &AccessRequest) -> Result<String, Failure> {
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

/// Among several, a request is named by its Link.
pub fn ending(request: &AccessRequest, is_alone: bool) -> String {
    let by = request.decided_by.as_ref().filter(|_| request.state == RequestState::Denied);
    let by = by.map(|operator| format!(" by {operator}")).unwrap_or_default();
    let link = request.key().ok().filter(|_| !is_alone);
    let link = link.map(|key| format!(" for {key}")).unwrap_or_default();
    format!(
        "the request{link} is {}{by}: {}",
        request.state,
        request.note.as_deref().unwrap_or_default()
    )
}
