use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;
use smm_api::{AccessRequest, Approve, Mutation, RequestChanged, RequestFilter, RequestState};
use smm_client::terminal::lifetime::{Lifetime, roughly};
use smm_client::terminal::{Failure, Report, table};
use smm_client::{Answer, Client};
use smm_model::Time;
use uuid::Uuid;

use crate::filters::{ByPath, ByTime, NO_MATCH, is_by, keep, one_of};
use crate::links::state_name;
use crate::preview::DryRun;
use crate::routes::route;
use crate::words::service;

const STATES: [RequestState; 6] = {
    use RequestState::{Approved, Denied, Ended, Lapsed, Pending, Revoked};
    [Pending, Approved, Denied, Lapsed, Ended, Revoked]
};

#[derive(Subcommand)]
pub enum Command {
    /// List the requests that wait or are approved
    List(List),
    /// Open the Link that a request asks for
    Approve {
        /// As `smm request list` prints it
        id: Uuid,
        /// Give less time than was asked for
        #[arg(long = "for", value_name = "DURATION")]
        lifetime: Option<Lifetime>,
        /// Why, for the audit
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        preview: DryRun,
    },
    /// Refuse a request
    Deny {
        /// As `smm request list` prints it
        id: Uuid,
        /// Why, for the node and the audit
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        preview: DryRun,
    },
}

#[derive(Args)]
pub struct List {
    /// Also those that are over
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    path: ByPath,
    /// Only those in this state, over or not
    #[arg(long, ignore_case = true, value_parser = one_of(&STATES))]
    state: Option<RequestState>,
    /// Only those of this user on a node
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    #[command(flatten)]
    time: ByTime,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let idempotency_key = Uuid::new_v4();
        let (path, body, preview) = match self {
            Self::List(filters) => return list(client, filters).await,
            Self::Approve { id, lifetime, reason, preview } => {
                let ttl_seconds = lifetime.map(Lifetime::seconds);
                let body = json!(Approve { ttl_seconds, reason, idempotency_key });
                (route(&format!("/requests/{id}/approve")), body, preview)
            }
            Self::Deny { id, reason, preview } => {
                let body = json!(Mutation { reason, idempotency_key });
                (route(&format!("/requests/{id}/deny")), body, preview)
            }
        };
        if let Some(report) = preview.report(client, &path, &body).await? {
            return Ok(report);
        }
        let Answer::<RequestChanged> { body: RequestChanged { request, changed }, json } =
            client.post(&path, &body).await?;
        let (key, who, state) = (request.key()?, &request.local_user, state(&request, Time::now()));
        let line = match changed {
            true => format!("{key}, asked for by {who}, is {state}"),
            false => format!("{key}, asked for by {who}, is already {state}; nothing changed"),
        };
        Ok(Report::new(json, vec![line]))
    }
}

async fn list(client: &Client, filters: List) -> Result<Report, Failure> {
    let List { history, mut path, state: wanted, user, time } = filters;
    path.resolve(client).await?;
    let history = Some(history || wanted.is_some());
    let filter = RequestFilter { history, state: wanted, ..RequestFilter::default() };
    let rows: Vec<Answer<AccessRequest>> = client.list(&route("/requests"), &filter, None).await?;
    let is_narrowed = !rows.is_empty() || wanted.is_some();
    let (requests, json) = keep(rows, |it| {
        path.admits(&it.source_node_id, &it.target_node_id, it.protocol, it.port)
            && is_by(user.as_deref(), &format!("{}@{}", it.local_user, it.source_node_id))
            && time.admits(it.created_at)
    });
    if requests.is_empty() && is_narrowed {
        return Ok(Report::new(json, vec![NO_MATCH.into()]));
    }
    if requests.is_empty() {
        let line = "No requests. A node asks with `smm-agent request TARGET PORT --for 30m`.";
        return Ok(Report::new(json, vec![line.into()]));
    }
    let now = Time::now();
    let row = |request: &AccessRequest| {
        let job = if request.lease { ", for one job" } else { "" };
        vec![
            request.id.to_string(),
            format!("{}@{}", request.local_user, request.source_node_id),
            request.target_node_id.to_string(),
            service(request.protocol, [request.port]),
            format!("{}{job}", roughly(Duration::from_secs(request.ttl_seconds))),
            state(request, now),
            request.reason.clone(),
        ]
    };
    let header = ["ID", "FROM", "TARGET", "PORT", "ASKS", "STATE", "REASON"];
    Ok(Report::new(json, table(&header, requests.iter().map(row))))
}

fn state(request: &AccessRequest, now: Time) -> String {
    let left = roughly(request.ends_at.since(now));
    let by = request.decided_by.as_deref().unwrap_or_default();
    let note = request.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
    match request.state {
        RequestState::Pending => format!("pending for {left} more{note}"),
        RequestState::Approved => {
            let link = request.link_state.map(|state| format!(", and {}", state_name(state)));
            format!("approved by {by} for {left}{}", link.unwrap_or_default())
        }
        RequestState::Denied => format!("denied by {by}{note}"),
        state => format!("{state}{note}"),
    }
}
