//! An order's log, as it stands or as it grows.

use std::time::{Duration, Instant};

use smm_api::{Action, LogLine, Order, OrderHead, OrderState, PageQuery, TaskState};
use smm_client::terminal::{Failure, Report, count, note, print_lines};
use smm_client::{Answer, Client, Error};

use crate::progress;
use crate::routes::route;

const POLL: Duration = Duration::from_millis(250);
const RECOUNT: Duration = Duration::from_secs(1);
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
    let (mut lost_at, mut counted_at) = (None, None::<Instant>);
    let progress = progress::start(format!("change order {id}"));
    loop {
        match fetch(client, id, seen).await {
            Ok(lines) => {
                lost_at = None;
                let telling = lines
                    .iter()
                    .map(|line| &line.body)
                    .filter(|line| !json && line.event != "cancelled");
                let telling = Vec::from_iter(telling.map(words));
                if !telling.is_empty() {
                    progress.suspend(|| print_lines(&telling))?;
                }
                seen = lines.last().map_or(seen, |line| line.body.sequence);
                if lines.last().is_some_and(|line| line.body.order_state.is_over()) {
                    break;
                }
                if !progress.is_hidden() && counted_at.is_none_or(|at| at.elapsed() > RECOUNT) {
                    if let Ok(order) = client.get(&route(&format!("/changes/{id}")), &()).await {
                        progress.set_message(how_far(&order));
                    }
                    counted_at = Some(Instant::now());
                }
                if let Some(line) = lines.last().filter(|line| line.body.event == "error") {
                    let node = line
                        .body
                        .node
                        .as_ref()
                        .map(|node| format!(" --node {node}"))
                        .unwrap_or_default();
                    let next = format!(
                        "waiting for `smm change retry {id}{node}`, or skip, abort or rollback"
                    );
                    progress.suspend(|| note(&next));
                }
            }
            Err(error) if error.problem().is_some_and(|it| it.status < 500 && it.status != 421) => {
                return Err(error.into());
            }
            Err(error) if lost_at.is_some_and(|at: Instant| at.elapsed() > PATIENCE) => {
                return Err(Failure::from(error).hint(format!(
                    "the order goes on; `smm change log {id} --follow` waits again"
                )));
            }
            Err(error) => {
                _ = lost_at.get_or_insert_with(|| {
                    progress.suspend(|| note(&format!("warning: {error}; trying again")));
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

fn how_far(Order { head, tasks, .. }: &Order) -> String {
    let OrderHead { id, state, batch, batches, .. } = head;
    let over = tasks.iter().filter(|task| task.progress.state.is_over()).count();
    let batch =
        if batch > batches { String::new() } else { format!(", batch {batch} of {batches}") };
    format!("change order {id}: {state}{batch}, {over} of {} over", count(tasks.len(), "task"))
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
