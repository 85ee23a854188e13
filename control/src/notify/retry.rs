//! What the outcome of a message does to its target: when to try again, and when to give up.

use std::time::Duration;

use smm_api::DeliveryFailure;
use smm_model::Time;

use crate::store::Progress;

/// An event that has waited this long is given up.
pub const LONGEST_WAIT: Duration = Duration::from_hours(3 * 24);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// A message that the receiver will never take must not hold up those behind it.
const MOST_REFUSALS: u32 = 3;

#[derive(Clone)]
pub struct Failure {
    pub cause: String,
    /// The receiver works, and objects to this one message.
    pub is_about_message: bool,
    pub asked_pause: Option<Duration>,
}

/// Counts how often in a row the receiver has refused the first message of the queue.
#[derive(Default)]
pub struct Refusals(u32);

impl Failure {
    pub fn new(cause: String) -> Self {
        Self { cause, is_about_message: false, asked_pause: None }
    }
}

impl Refusals {
    /// Gives whether to give the message up.
    pub fn note(&mut self, outcome: &Result<(), Failure>) -> bool {
        let is_refused = outcome.as_ref().is_err_and(|failure| failure.is_about_message);
        self.0 = if is_refused { self.0 % MOST_REFUSALS + 1 } else { 0 };
        self.0 == MOST_REFUSALS
    }
}

pub fn record(progress: &mut Progress, outcome: &Result<(), Failure>, now: Time) {
    let earlier = progress.failure.take();
    let Err(Failure { cause, asked_pause, .. }) = outcome else {
        progress.last_delivered_at = Some(now);
        return;
    };
    let (since, attempts) = earlier.map_or((now, 0), |it| (it.since, it.attempts));
    let doubled = Duration::from_secs(2u64.saturating_pow(attempts));
    let retry_at = now + doubled.max(asked_pause.unwrap_or_default()).min(LONGEST_PAUSE);
    let (cause, attempts) = (cause.clone(), attempts.saturating_add(1));
    progress.failure = Some(DeliveryFailure { cause, since, attempts, retry_at });
}

/// How long to wait before the next message. A clock that was set back does not prolong it.
pub fn pause(progress: &Progress, now: Time) -> Option<Duration> {
    let left = progress.failure.as_ref()?.retry_at.since(now);
    (!left.is_zero() && left <= LONGEST_PAUSE).then_some(left)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(failure: Failure, count: usize) -> Vec<u64> {
        let (mut progress, now, outcome) = (Progress::default(), Time::now(), Err(failure));
        let next = |_| {
            record(&mut progress, &outcome, now);
            pause(&progress, now).unwrap().as_secs()
        };
        (0..count).map(next).collect()
    }

    #[test]
    fn pauses_double_up_to_five_minutes() {
        let all = pauses(Failure::new(String::new()), 100);
        assert_eq!(all[..10], [1, 2, 4, 8, 16, 32, 64, 128, 256, 300]);
        assert_eq!(all[99], 300);
    }

    #[test]
    fn a_receiver_can_ask_for_a_pause_of_up_to_five_minutes() {
        let asking = |seconds| Failure {
            asked_pause: Some(Duration::from_secs(seconds)),
            ..Failure::new(String::new())
        };
        assert_eq!([0, 30, u64::MAX].map(|it| pauses(asking(it), 1)[0]), [1, 30, 300]);
    }

    #[test]
    fn a_clock_that_is_set_back_holds_nothing_up() {
        let (mut progress, now) = (Progress::default(), Time::now());
        record(&mut progress, &Err(Failure::new(String::new())), now);
        assert_eq!(pause(&progress, now - Duration::from_hours(1)), None);
    }
}
