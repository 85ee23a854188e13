use std::time::Duration;

use clap::Subcommand;
use smm_api::{AccessRequest, Approve, Mutation, RequestChanged, RequestFilter, RequestState};
use smm_client::terminal::lifetime::{Lifetime, roughly};
use smm_client::terminal::{Failure, Report, table};
use smm_client::{Answer, Client};
use smm_model::Time;
use uuid::Uuid;

use crate::links::state_name;
use crate::routes::route;

#[derive(Subcommand)]
pub enum Command {
    /// List the requests that wait or are approved
    List {
        /// Also those that are over
        #[arg(long)]
        history: bool,
    },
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
    },
    /// Refuse a request
    Deny {
        /// As `smm request list` prints it
        id: Uuid,
        /// Why, for the node and the audit
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<Report, Failure> {
        let idempotency_key = Uuid::new_v4();
        let Answer::<RequestChanged> { body: RequestChanged { request, changed }, json } =
            match self {
                Self::List { history } => return list(client, history).await,
                Self::Approve { id, lifetime, reason } => {
                    let body = Approve {
                        ttl_seconds: lifetime.map(Lifetime::seconds),
                        reason,
                        idempotency_key,
                    };
                    client.post(&route(&format!("/requests/{id}/approve")), &body).await?
                }
                Self::Deny { id, reason } => {
                    client
                        .post(
                            &route(&format!("/requests/{id}/deny")),
                            &Mutation { reason, idempotency_key },
                        )
                        .await?
                }
            };
        let (key, who, state) = (request.key()?, &request.local_user, state(&request, Time::now()));
        let line = match changed {
            true => format!("{key}, asked for by {who}, is {state}"),
            false => format!("{key}, asked for by {who}, is already {state}; nothing changed"),
        };
        Ok(Report::new(json, vec![line]))
    }
}

async fn list(client: &Client, history: bool) -> Result<Report, Failure> {
    let filter = RequestFilter { history: Some(history), ..RequestFilter::default() };
    let rows: Vec<Answer<AccessRequest>> = client.list(&route("/requests"), &filter, None).await?;
    let (requests, json): (Vec<_>, Vec<_>) =
        rows.into_iter().map(|row| (row.body, row.json)).unzip();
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
            format!("{}/{}", request.protocol, request.port),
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
