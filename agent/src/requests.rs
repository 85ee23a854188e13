//! `smm-agent requests` and `smm-agent cancel`

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;
use smm_api::{AccessRequest, RequestChanged};
use smm_client::terminal::lifetime::roughly;
use smm_client::terminal::{Failure, Report, table};
use smm_model::Time;
use uuid::Uuid;

use crate::local::{Question, Refusal, SEE_STATUS, ask_within};
use crate::status::port_cell;

/// The agent makes two calls to the hub, and each waits its turn behind those of jobs.
const PATIENCE: Duration = Duration::from_secs(90);

pub async fn list() -> Result<Report, Failure> {
    let requests: Vec<AccessRequest> = ask(&Question::Requests).await?;
    let row = |request: &AccessRequest| {
        vec![
            request.id.to_string(),
            format!("{}.smm", request.target_node_id),
            port_cell(request.protocol, request.port),
            request.local_user.clone(),
            request.state.to_string(),
            roughly(request.ends_at.since(Time::now())),
            request.reason.clone(),
        ]
    };
    let header = ["ID", "TARGET", "PORT", "USER", "STATE", "LEFT", "REASON"];
    let lines = match requests.is_empty() {
        true => vec!["this node has no request that is pending or approved".into()],
        false => table(&header, requests.iter().map(row)),
    };
    Ok(Report::new(json!(requests), lines))
}

pub async fn cancel(id: Uuid) -> Result<Report, Failure> {
    let answer: RequestChanged = ask(&Question::Cancel { id }).await?;
    let (key, state) = (answer.request.key()?, answer.request.state);
    let line = match answer.changed {
        true => format!("cancelled the request for {key}"),
        false => format!("the request for {key} is {state} already; nothing changed"),
    };
    Ok(Report::new(json!(answer), vec![line]))
}

async fn ask<T: DeserializeOwned>(question: &Question) -> Result<T, Failure> {
    let answer = ask_within::<Result<T, Refusal>>(PATIENCE, question).await;
    Ok(answer.map_err(|error| Failure::from(error).hint(SEE_STATUS))??)
}
