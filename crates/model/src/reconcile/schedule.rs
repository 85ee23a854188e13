use std::time::{Duration, Instant};

/// A storm of marker generations gets one pass in this time.
const STORM_GAP: Duration = Duration::from_secs(1);
const PROMPT_PASSES: u32 = 3;

/// When the next full pass is due.
#[derive(Clone, Debug)]
pub struct Schedule {
    interval: Duration,
    next: Instant,
    /// The earliest start of a pass for a new generation.
    calm: Instant,
    last_start: Option<Instant>,
    /// The marker as the last pass found it.
    seen: Option<String>,
    /// A helper call left the kernel unknown, which earns prompt passes as a marker does.
    in_doubt: bool,
    failures: u32,
    outages: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassEnd {
    /// Nothing failed, and the marker, if any, was consumed.
    Clean,
    Failed,
    FirewallUnavailable,
}

/// When to try connects and disconnects that failed again: after 1 s, doubling to 30 s.
#[derive(Clone, Debug, Default)]
pub struct Retry {
    due: Option<Instant>,
    attempts: u32,
}

impl Schedule {
    /// The first pass is due at once.
    pub fn new(interval: Duration, now: Instant) -> Self {
        Self {
            interval,
            next: now,
            calm: now,
            last_start: None,
            seen: None,
            in_doubt: false,
            failures: 0,
            outages: 0,
        }
    }

    /// `marker` is the marker's content now.
    pub fn due(&self, marker: Option<&str>) -> Instant {
        let is_new = marker.is_some() && marker != self.seen.as_deref();
        if is_new { self.next.min(self.calm) } else { self.next }
    }

    pub fn started(&mut self, marker: Option<&str>, now: Instant) {
        (self.seen, self.last_start) = (marker.map(str::to_owned), Some(now));
        if marker.is_some() {
            self.calm = now + STORM_GAP;
        }
    }

    /// True at the one moment that prompt retries are given up, which deserves a warning.
    pub fn ended(&mut self, end: PassEnd, now: Instant) -> bool {
        let urgent = self.seen.is_some() || self.in_doubt;
        self.outages = if end == PassEnd::FirewallUnavailable { self.outages + 1 } else { 0 };
        let wait = match end {
            PassEnd::Clean => {
                (self.failures, self.in_doubt) = (0, false);
                self.interval
            }
            PassEnd::FirewallUnavailable => self.interval * (1 << (self.outages - 1).min(2)),
            PassEnd::Failed => {
                self.failures = self.failures.saturating_add(u32::from(urgent));
                match urgent && self.failures < PROMPT_PASSES {
                    true => STORM_GAP * self.failures,
                    false => self.interval,
                }
            }
        };
        self.next = now + wait;
        end == PassEnd::Failed && urgent && self.failures == PROMPT_PASSES
    }

    /// Asks for a pass now, or a second after the last, because something that it depends on has changed.
    pub fn hasten(&mut self, now: Instant) {
        self.next = self.next.min(self.last_start.map_or(now, |last| now.max(last + STORM_GAP)));
    }

    /// Asks for a pass soon, because what the kernel holds is not known.
    pub fn doubt(&mut self, now: Instant) {
        self.in_doubt = true;
        if self.failures < PROMPT_PASSES {
            self.next = self.next.min(now + STORM_GAP);
        }
    }
}

impl Retry {
    pub fn is_due(&self, now: Instant) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// One has just failed for the first time.
    pub fn arm(&mut self, now: Instant) {
        self.attempts = 0;
        self.tried(true, now);
    }

    pub fn tried(&mut self, unfinished: bool, now: Instant) {
        self.due = unfinished.then(|| now + Duration::from_secs((1 << self.attempts).min(30)));
        self.attempts = if unfinished { (self.attempts + 1).min(5) } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(300);

    /// Runs passes when they are due; gives each one's second and whether it warned.
    fn run(schedule: &mut Schedule, zero: Instant, passes: &[(&str, PassEnd)]) -> Vec<(u64, bool)> {
        let pass = |(marker, end): &(&str, PassEnd)| {
            let marker = Some(*marker).filter(|marker| !marker.is_empty());
            let now = schedule.due(marker);
            schedule.started(marker, now);
            ((now - zero).as_secs(), schedule.ended(*end, now))
        };
        passes.iter().map(pass).collect()
    }

    fn from_start(passes: &[(&str, PassEnd)]) -> Vec<(u64, bool)> {
        let zero = Instant::now();
        run(&mut Schedule::new(INTERVAL, zero), zero, passes)
    }

    #[test]
    fn three_prompt_passes_then_one_per_interval_and_one_warning() {
        let times = from_start(&[("a", PassEnd::Failed); 5]);
        assert_eq!(times, [(0, false), (1, false), (3, true), (303, false), (603, false)]);
    }

    #[test]
    fn a_new_generation_earns_one_pass_during_a_backoff() {
        let passes = ["a", "a", "a", "b", "b"].map(|marker| (marker, PassEnd::Failed));
        assert_eq!(from_start(&passes)[3..], [(4, false), (304, false)]);
    }

    #[test]
    fn only_a_clean_pass_resets_the_count() {
        let (failed, clean) = (PassEnd::Failed, PassEnd::Clean);
        let passes = [("a", failed), ("a", failed), ("a", clean), ("b", failed), ("b", failed)];
        assert_eq!(from_start(&passes)[3..], [(4, false), (5, false)]);
    }

    #[test]
    fn a_storm_is_one_pass_a_second() {
        let passes = ["a", "b", "c"].map(|marker| (marker, PassEnd::Clean));
        assert_eq!(from_start(&passes), [(0, false), (1, false), (2, false)]);
    }

    #[test]
    fn without_a_marker_a_failure_waits_for_the_interval() {
        assert_eq!(from_start(&[("", PassEnd::Failed); 2]), [(0, false), (300, false)]);
    }

    #[test]
    fn an_outage_backs_off_to_four_intervals() {
        let times = from_start(&[("a", PassEnd::FirewallUnavailable); 5]);
        assert_eq!(times.iter().map(|t| t.0).collect::<Vec<_>>(), [0, 300, 900, 2100, 3300]);
    }

    #[test]
    fn a_partial_is_retried_from_one_to_thirty_seconds() {
        let (mut retry, mut now) = (Retry::default(), Instant::now());
        retry.arm(now);
        let waits = [(); 7].map(|()| {
            let wait = retry.due().unwrap() - now;
            now += wait;
            retry.tried(true, now);
            wait.as_secs()
        });
        assert_eq!(waits, [1, 2, 4, 8, 16, 30, 30]);
    }
}
