//! An order's log, as it stands or as it grows.

use std::time::{Duration, Instant};

use smm_api::{Action, LogLine, Order, OrderState, PageQuery, TaskState};
use smm_client::terminal::{Failure, Report, note, print_lines};
use smm_client::{Answer, Client, Error};

use crate::routes::route;

const POLL: Duration = Duration::from_millis(250);
/// An order outlives a restart of control, and so does the wait for it.
const PATIENCE: Duration = Duration::from_mins(5);

pub async fn so_far(client: &Client, id: u64) -> Result<Report, Failure> {
    let (lines, json): (Vec<_>, Vec<_>) =
        fetch(client, id, 0).await?.into_iter().map(|it| (words(&it.body), it.json)).unzip();
    Ok(Report::new(json, lines))
}

/// Prints the lines after `seen`, and fails unless the order ends as `hoped`.
pub async fn to_end(
    client: &Client,
    id: u64,
    mut seen: u64,
    hoped: OrderState,
    json: bool,
) -> Result<Report, Failure> {
    let mut lost_at = None;
    loop {
        match fetch(client, id, seen).await {
            Ok(lines) => {
                lost_at = None;
                let telling = lines
                    .iter()
                    .map(|line| &line.body)
                    .filter(|line| !json && line.event != "cancelled");
                print_lines(&Vec::from_iter(telling.map(words)))?;
                seen = lines.last().map_or(seen, |line| line.body.sequence);
                if lines.last().is_some_and(|line| line.body.order_state.is_over()) {
                    break;
                }
                if let Some(line) = lines.last().filter(|line| line.body.event == "error") {
                    let node = line
                        .body
                        .node
                        .as_ref()
                        .map(|node| format!(" --node {node}"))
                        .unwrap_or_default();
                    note(&format!(
                        "waiting for `smm change retry {id}{node}`, or skip, abort or rollback"
                    ));
                }
            }
            Err(error) if error.problem().is_some_and(|it| it.status < 500) => {
                return Err(error.into());
            }
            Err(error) if lost_at.is_some_and(|at: Instant| at.elapsed() > PATIENCE) => {
                return Err(Failure::from(error).hint(format!(
                    "the order goes on; `smm change log {id} --follow` waits again"
                )));
            }
            Err(error) => {
                _ = lost_at.get_or_insert_with(|| {
                    note(&format!("warning: {error}; trying again"));
                    Instant::now()
                })
            }
        }
        tokio::time::sleep(POLL).await;
    }
    let Answer::<Order> { body: order, json } =
        client.get(&route(&format!("/changes/{id}")), &()).await?;
    let mut report = Report::new(json, Vec::new());
    let (state, why) = (order.head.state, &order.head.note);
    report.failure =
        (state != hoped).then(|| Failure::new(format!("change order {id} {state}: {why}")));
    if is_left_drained(&order) {
        report.warnings.push(format!("nodes that did not finish stay drained, until `smm change rollback {id}` or a restart that passes"));
    }
    Ok(report)
}

fn is_left_drained(order: &Order) -> bool {
    let mut drained = std::collections::BTreeSet::new();
    for task in &order.tasks {
        match task.action {
            Action::Drain { .. } if task.progress.claims > 0 => _ = drained.insert(&task.node),
            Action::Reopen if task.progress.state == TaskState::Done => {
                _ = drained.remove(&task.node)
            }
            _ => {}
        }
    }
    !drained.is_empty()
}

async fn fetch(client: &Client, id: u64, after: u64) -> Result<Vec<Answer<LogLine>>, Error> {
    client
        .list(
            &route(&format!("/changes/{id}/log")),
            &PageQuery { limit: None, cursor: Some(after) },
            None,
        )
        .await
}

fn words(line: &LogLine) -> String {
    let subject = match (&line.stage, &line.node) {
        (Some(stage), Some(node)) => format!("  {node}: {stage}: "),
        _ => String::new(),
    };
    let event = if line.event == "next batch" {
        format!("batch {}", line.batch)
    } else {
        line.event.clone()
    };
    let by = line.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    let note = if line.note.is_empty() { String::new() } else { format!(" ({})", line.note) };
    format!("{:.0}  {subject}{event}{by}{note}", line.at)
}
