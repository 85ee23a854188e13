//! Decides when to probe one path, and when to put it into use or give it up. It does no I/O.
//!
//! TCP sends a lost segment again after 200 ms, and next after 600. So a path that fails under
//! traffic is given up before the first of those. Traffic that arrives counts as an answer.

use std::time::{Duration, Instant};

/// A [`Kind`], and four bytes that an answer repeats.
pub const MESSAGE_LENGTH: usize = 5;

const ANSWERS_TO_OPEN: u32 = 3;
/// Probes are counted as well as timed, so that a stall of this machine is not blamed on the path.
const PROBES_TO_CLOSE: u32 = 4;
const BUSY: Pace = Pace { silence: 25, between_probes: 20, patience: 90 };
const IDLE: Pace = Pace { silence: 2000, between_probes: 200, patience: 1000 };
/// A path that is not in use is probed often at first, and then once a second.
const QUICK_PROBES: u32 = 40;
/// The kernel notes times by its ticks.
const KERNEL_TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Probe = 1,
    Answer = 2,
    /// The sender has given the path up, though it may still work its way.
    Farewell = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Probe,
    Open,
    Close,
}

#[derive(Default)]
pub struct Channel {
    last_probe: Option<Instant>,
    /// When the first of the probes was sent that nothing has followed.
    waiting_since: Option<Instant>,
    unanswered: u32,
    answers_in_a_row: u32,
    round_trip: Duration,
}

/// In milliseconds.
struct Pace {
    silence: u64,
    between_probes: u64,
    patience: u64,
}

impl Channel {
    /// For a path that is not in use.
    pub fn search(&mut self, now: Instant) -> Option<Action> {
        let pause = if self.unanswered < QUICK_PROBES { 200 } else { 1000 };
        if self.answers_in_a_row >= ANSWERS_TO_OPEN {
            self.answers_in_a_row = 0;
            return Some(Action::Open);
        } else if self.answers_in_a_row > 0 && self.unanswered == 0 {
            return self.probe(now, 0);
        } else if self.waiting_since.is_some_and(|since| now - since > Duration::from_secs(1)) {
            self.answers_in_a_row = 0;
        }
        self.probe(now, pause)
    }

    /// For one that is. `silence` is how long nothing has arrived, and `is_busy` that traffic is leaving.
    pub fn watch(&mut self, now: Instant, silence: Duration, is_busy: bool) -> Option<Action> {
        self.answers_in_a_row = 0;
        if self.waiting_since.is_some_and(|since| silence + KERNEL_TICK < now - since) {
            (self.waiting_since, self.unanswered) = (None, 0);
        }
        let pace = if is_busy { BUSY } else { IDLE };
        let patience = Duration::from_millis(pace.patience) + self.round_trip * 3 / 2;
        if self.unanswered >= PROBES_TO_CLOSE
            && self.waiting_since.is_some_and(|since| now - since >= patience)
        {
            return Some(Action::Close);
        }
        // Even while traffic arrives, so that the other end knows where to send its own.
        let is_silent = silence >= Duration::from_millis(pace.silence);
        self.probe(now, if is_silent { pace.between_probes } else { IDLE.silence })
    }

    pub fn answered(&mut self, round_trip: Duration) {
        (self.waiting_since, self.unanswered) = (None, 0);
        self.answers_in_a_row += 1;
        self.round_trip = round_trip;
    }

    /// Has the next step send a probe.
    pub fn hasten(&mut self) {
        self.last_probe = None;
    }

    fn probe(&mut self, now: Instant, pause: u64) -> Option<Action> {
        if self.last_probe.is_some_and(|last| now - last < Duration::from_millis(pause)) {
            return None;
        }
        self.last_probe = Some(now);
        self.waiting_since.get_or_insert(now);
        self.unanswered = self.unanswered.saturating_add(1);
        Some(Action::Probe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When it gives up a path that fell silent at 0, if it looks at these times.
    fn closes_at(mut times: impl Iterator<Item = u64>, is_busy: bool) -> Option<u64> {
        let (start, mut channel) = (Instant::now(), Channel::default());
        times.find(|time| {
            let silence = Duration::from_millis(*time);
            channel.watch(start + silence, silence, is_busy) == Some(Action::Close)
        })
    }

    #[test]
    fn a_busy_path_is_given_up_before_tcp_sends_again() {
        assert_eq!(closes_at((24..1000).step_by(25), true), Some(124));
    }

    #[test]
    fn an_idle_path_is_given_up_before_the_kernel_would() {
        assert_eq!(closes_at((250..9000).step_by(250), false), Some(2750));
    }

    #[test]
    fn a_stall_of_this_machine_gives_no_path_up() {
        assert_eq!(closes_at([25, 900, 925].into_iter(), true), None);
    }

    #[test]
    fn traffic_that_arrives_keeps_a_path_whose_probes_go_unanswered() {
        let (start, mut channel) = (Instant::now(), Channel::default());
        for time in (0..20_000).step_by(25).map(Duration::from_millis) {
            assert_ne!(
                channel.watch(start + time, Duration::from_millis(4), true),
                Some(Action::Close)
            );
        }
    }

    #[test]
    fn a_path_is_used_after_three_answers_in_a_row() {
        let (now, mut channel) = (Instant::now(), Channel::default());
        for _ in 0..3 {
            assert_eq!(channel.search(now), Some(Action::Probe));
            assert_eq!(channel.search(now), None);
            channel.answered(Duration::ZERO);
        }
        assert_eq!(channel.search(now), Some(Action::Open));
    }
}
