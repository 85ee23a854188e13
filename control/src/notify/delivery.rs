//! A task for each target, which sends it one message at a time, in order.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use smm_api::Event;
use smm_daemon::service::FailureLog;
use smm_model::Time;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::message::Sender;
use super::retry::{self, Failure, Refusals};
use super::webhook::Webhook;
use crate::error::Result;
use crate::hub::Hub;
use crate::store::{Progress, TargetRow};

/// A round ends with one write, and a rest follows it, so that a change seldom meets the writer busy.
const ROUND_EVENTS: usize = 100;
const ROUND_TIME: Duration = Duration::from_secs(1);
const REST: Duration = Duration::from_millis(500);
/// The cursor moves past this many events of other types at once, to keep each search short.
const MOST_PASSED_OVER: u64 = 1000;

struct Courier {
    hub: Hub,
    target: Uuid,
    webhook: Webhook,
    refusals: Refusals,
    /// What a round did. Nothing more is sent until it is stored, or a full disk would repeat messages.
    unstored: Option<Round>,
}

#[derive(Clone, Default)]
struct Round {
    cursor: u64,
    lost_told: u64,
    has_delivered: bool,
    failure: Option<Failure>,
    has_given_up: bool,
}

/// Keeps a task running for each target, and for no other.
pub async fn run(hub: Hub) {
    let (hub, mut couriers) = (hub.in_background(), BTreeMap::<Uuid, JoinHandle<()>>::new());
    let (mut news, mut failures) = (hub.store.events(), FailureLog::default());
    loop {
        news.mark_unchanged();
        let read = hub.read(|db| db.notification_targets()).await;
        if let Some(targets) = failures.note("read whom to notify", read.map_err(Into::into)) {
            let gone = couriers.extract_if(.., |id, _| !targets.iter().any(|it| it.id == *id));
            gone.for_each(|(_, task)| task.abort());
            for TargetRow { id, .. } in targets {
                couriers.entry(id).or_insert_with(|| tokio::spawn(serve(hub.clone(), id)));
            }
            let _ = news.changed().await;
        }
        sleep(REST).await;
    }
}

pub fn sender(hub: &Hub) -> Sender {
    let host = hub.mesh().endpoint.host().to_owned();
    Sender { console: hub.settings.console.as_ref().map(|it| it.origin(&host)), hub: host }
}

async fn serve(hub: Hub, target: Uuid) {
    let (mut news, mut failures) = (hub.store.events(), FailureLog::default());
    let (webhook, refusals) = Default::default();
    let mut courier = Courier { hub, target, webhook, refusals, unstored: None };
    loop {
        news.mark_unchanged();
        let pause =
            failures.note("keep track of notifications", courier.step().await.map_err(Into::into));
        let _ = timeout(pause.unwrap_or(REST), news.changed()).await;
        sleep(REST).await;
    }
}

impl Courier {
    /// Gives how long there is nothing to do, unless an event comes.
    async fn step(&mut self) -> Result<Duration> {
        self.store().await?;
        let id = self.target;
        let Some(target) = self.hub.read(move |db| db.notification_target(id)).await? else {
            return Ok(Duration::MAX);
        };
        if let Some(pause) = retry::pause(&target.progress, Time::now()) {
            return Ok(pause);
        }
        let read = self.hub.read(move |db| {
            Ok((db.waiting_events(id, ROUND_EVENTS)?, *db.resumable()?.end(), db.now))
        });
        let (events, newest, now) = read.await?;
        let (Progress { cursor, lost, lost_told, .. }, too_old) =
            (target.progress.clone(), now - retry::LONGEST_WAIT);
        if events.first().is_some_and(|event| event.recorded_at < too_old) {
            self.hub
                .run(move |hub| hub.store.write(|db| db.give_up_events_before(too_old)))
                .await?;
        } else if !events.is_empty() || lost > lost_told {
            self.unstored = Some(self.send(&target, &events).await);
        } else if newest > cursor + MOST_PASSED_OVER {
            self.unstored = Some(Round { cursor: newest, ..Round::default() });
        } else {
            return Ok(Duration::MAX);
        }
        self.store().await.map(|()| Duration::ZERO)
    }

    async fn send(&mut self, target: &TargetRow, events: &[Event]) -> Round {
        let (sender, began, mut round) = (sender(&self.hub), Instant::now(), Round::default());
        let has_lost = target.progress.lost > target.progress.lost_told;
        // `None` is the notice of a loss, which goes first.
        for event in has_lost.then_some(None).into_iter().chain(events.iter().map(Some)) {
            let message = event.map_or_else(|| sender.loss(target), |it| sender.event(target, it));
            let outcome = self.webhook.post(target, &message).await;
            let gives_up = self.refusals.note(&outcome);
            match event {
                _ if outcome.is_err() && !gives_up => {}
                Some(event) => (round.cursor, round.has_given_up) = (event.sequence, gives_up),
                None => round.lost_told = target.progress.lost,
            }
            round.has_delivered |= outcome.is_ok();
            round.failure = outcome.err();
            if round.failure.is_some() || began.elapsed() > ROUND_TIME {
                break;
            }
        }
        if let (Some(Failure { cause, .. }), None) = (&round.failure, &target.progress.failure) {
            tracing::warn!(name = %target.name, "cannot deliver a notification: {cause}");
        }
        round
    }

    async fn store(&mut self) -> Result<()> {
        let (id, Some(round)) = (self.target, self.unstored.clone()) else { return Ok(()) };
        let stored = self.hub.run(move |hub| {
            hub.store.write(|db| db.update_progress(id, |it| round.add_to(it, db.now)))
        });
        stored.await.map(|()| self.unstored = None)
    }
}

impl Round {
    /// Retention may have moved the cursor meanwhile.
    fn add_to(self, progress: &mut Progress, now: Time) {
        if self.has_given_up && self.cursor > progress.cursor {
            (progress.lost, progress.last_lost_at) = (progress.lost + 1, Some(now));
        }
        progress.cursor = progress.cursor.max(self.cursor);
        progress.lost_told = progress.lost_told.max(self.lost_told);
        let outcomes =
            self.has_delivered.then_some(Ok(())).into_iter().chain(self.failure.map(Err));
        outcomes.for_each(|outcome| retry::record(progress, &outcome, now));
    }
}
