//! Sends reports when records have gathered, and whenever the hub calls for them.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use smm_api::{
    DirectCall, DirectCallQuery, DirectReport, MAX_REPORTED_RECORDS, MAX_REPORTED_TALLIES,
    MAX_WAIT_SECONDS,
};
use smm_client::Client;
use smm_daemon::service::FailureLog;
use tokio::sync::watch;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use super::clock::now;
use super::recorder::Recorder;
use super::reports::Reports;

const PATIENCE: Duration = Duration::from_secs(15);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// News gathers for this long, since waking for each would cost more than reading it.
const GATHERING: Duration = Duration::from_millis(20);

/// It never ends.
pub async fn converse(reports: &Reports, clients: watch::Receiver<Client>) {
    tokio::join!(listen(reports), attend(reports, clients));
}

async fn listen(reports: &Reports) {
    loop {
        let socket = reports.pending().and_then(|it| Some(it.recorder.as_ref()?.socket.clone()));
        let hear = async {
            // An overflow shows as an error on the socket, which reading takes away.
            let mut ready = socket.as_ref()?.readable().await.ok()?;
            sleep(GATHERING).await;
            ready.clear_ready();
            while reports.record(Recorder::hear)? {
                yield_now().await;
            }
            Some(())
        };
        tokio::select! {
            Some(()) = hear => {}
            () = reports.recorder_changed.notified() => {}
        }
    }
}

async fn attend(reports: &Reports, mut clients: watch::Receiver<Client>) {
    let (mut failures, mut after, mut pause) = (FailureLog::default(), None, SHORTEST_PAUSE);
    loop {
        if !reports.is_active() {
            after = None;
            reports.due.notified().await;
            continue;
        }
        let client = clients.borrow_and_update().clone();
        // On the heap, so that a node with no direct Link keeps no room for it.
        let answered = tokio::select! {
            answered = Box::pin(take_call(reports, &client, after)) => answered,
            Ok(()) = clients.changed() => {
                // Each hub numbers its calls by itself.
                after = after.filter(|_| clients.borrow().whereabouts() == client.whereabouts());
                continue;
            }
        };
        reports
            .pending()
            .iter_mut()
            .flat_map(|it| &mut it.recorder)
            .for_each(Recorder::leave_sweep);
        after = failures.note("report direct traffic", answered).flatten();
        if failures.current().is_some() {
            let _ = timeout(pause.mul_f32(0.5 + fastrand::f32()), clients.changed()).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        } else {
            pause = SHORTEST_PAUSE;
        }
    }
}

/// Gives the number of the call that it has answered. With the table gone, it waits for none.
async fn take_call(reports: &Reports, client: &Client, after: Option<u64>) -> Result<Option<u64>> {
    let (query, wait) = (DirectCallQuery { after }, Duration::from_secs(MAX_WAIT_SECONDS));
    let mut called = pin!(client.poll::<DirectCall>("/api/v1/agent/direct-call", &query, wait));
    let call = loop {
        if reports.pending().is_none_or(|it| it.is_table_gone) {
            break None;
        }
        tokio::select! {
            biased;
            call = &mut called => break Some(call.map_err(|error| anyhow!("{error}"))?),
            () = reports.due.notified(), if after.is_some() => {
                if has_news(reports) {
                    deliver(reports, client, DirectReport::default()).await?;
                }
            }
        }
    };
    if let Some((mut pending, call)) = reports.pending().zip(call) {
        pending.keeps_flows = call.keeps_flows;
    }
    reports.look_again();
    let keeps_flows = reports.pending().is_some_and(|it| it.keeps_flows);
    let is_whole = match keeps_flows && call.is_none_or(|it| it.wants_listing) {
        true => sweep(reports, client).await?,
        false => true,
    };
    let (refused, is_gone) =
        reports.pending().map(|it| (it.tallies.refusals(), it.is_table_gone)).unwrap_or_default();
    let (answers, is_last) =
        (call.map(|it| it.number).filter(|_| is_whole), call.is_none() && is_gone);
    deliver(reports, client, DirectReport { refused, answers, is_last, ..Default::default() })
        .await?;
    if is_last {
        reports.end();
    }
    ensure!(is_whole, "the connections cannot be listed");
    Ok(answers)
}

/// Lists the connections no faster than the hub takes them. False if the recorder fails.
async fn sweep(reports: &Reports, client: &Client) -> Result<bool> {
    let Some(mut sweep) = reports.record(Recorder::begin_sweep) else { return Ok(false) };
    loop {
        let went_on = reports.record(|it| Ok((it.go_on(&mut sweep)?, it.backlog.waiting())));
        match went_on {
            None => return Ok(false),
            Some((false, _)) => return Ok(true),
            Some((true, MAX_REPORTED_RECORDS..)) => {
                deliver(reports, client, DirectReport::default()).await?;
            }
            Some((true, _)) => yield_now().await,
        }
    }
}

/// Sends all that waits now. The rest of `last` goes with the final report.
async fn deliver(reports: &Reports, client: &Client, mut last: DirectReport) -> Result<()> {
    // What comes meanwhile waits for the next time, so that this ends under any load.
    let (mut records, mut tallies) = waiting(reports);
    loop {
        let is_final = records <= MAX_REPORTED_RECORDS && tallies <= MAX_REPORTED_TALLIES;
        let report = {
            let mut pending = reports.pending().context("there is nothing to report")?;
            pending.sent_at = Instant::now();
            DirectReport {
                sent_at: now(),
                is_resumed: pending.is_resumed,
                flows: pending.recorder.as_ref().map(Recorder::batch),
                usage: pending.tallies.unstored().take(MAX_REPORTED_TALLIES).collect(),
                ..if is_final { std::mem::take(&mut last) } else { DirectReport::default() }
            }
        };
        let sent = client.post::<serde_json::Value>("/api/v1/agent/direct-reports", &report);
        let sent = timeout(PATIENCE, sent).await.context("the hub does not answer")?;
        sent.map_err(|error| anyhow!("{error}"))?;
        if let Some(mut pending) = reports.pending() {
            pending.is_resumed = false;
            pending.tallies.confirm(&report.usage);
            if let Some((recorder, batch)) = pending.recorder.as_mut().zip(report.flows) {
                recorder.confirm(&batch);
            }
        }
        if is_final {
            return Ok(());
        }
        records = records.saturating_sub(MAX_REPORTED_RECORDS);
        tallies = tallies.saturating_sub(MAX_REPORTED_TALLIES);
    }
}

fn has_news(reports: &Reports) -> bool {
    waiting(reports) != (0, 0)
}

/// How many records, and how many tallies.
fn waiting(reports: &Reports) -> (usize, usize) {
    let Some(pending) = reports.pending() else { return (0, 0) };
    let records = pending.recorder.as_ref().map_or(0, |it| it.backlog.waiting());
    (records, pending.tallies.unstored().count())
}
