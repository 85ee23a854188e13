//! Has the routine calls of many agents served together. One that comes alone finds the processor's
//! caches cold, and costs several times as much.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::lock::lock;

const TICK: Duration = Duration::from_millis(500);
/// With fewer reports in a tick, none is held back.
const MANY: usize = 8;

pub struct Gathering {
    began: Instant,
    /// The start of the latest tick with a report, its reports so far, and those of the tick before.
    counted: Mutex<(Instant, usize, usize)>,
}

impl Default for Gathering {
    fn default() -> Self {
        let began = Instant::now();
        Self { began, counted: Mutex::new((began, 0, 0)) }
    }
}

impl Gathering {
    pub async fn wait_for_other_reports(&self) {
        if let Some(turn) = self.turn_of_report(Instant::now()) {
            sleep_until(turn).await;
        }
    }

    /// For the end of a long poll. It is less than a tick sooner.
    pub fn start_of_tick(&self, moment: Instant) -> Instant {
        moment - Duration::from_nanos(((moment - self.began).as_nanos() % TICK.as_nanos()) as u64)
    }

    fn turn_of_report(&self, now: Instant) -> Option<Instant> {
        let (start, mut counted) = (self.start_of_tick(now), lock(&self.counted));
        *counted = match *counted {
            (latest, count, before) if latest >= start => (latest, count + 1, before),
            (latest, count, _) if latest + TICK == start => (start, 1, count),
            _ => (start, 1, 0),
        };
        (counted.2 >= MANY).then(|| start + TICK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_wait_only_after_a_tick_with_many() {
        let gathering = Gathering::default();
        let at = |tick: u32| gathering.began + TICK * tick;
        let reports = |tick, count| {
            (0..count).map(|_| gathering.turn_of_report(at(tick) + TICK / 2)).last().flatten()
        };
        assert_eq!(reports(0, MANY - 1), None);
        assert_eq!(reports(1, MANY), None);
        assert_eq!(reports(2, MANY), Some(at(3)));
        assert_eq!(reports(4, 1), None);
    }
}
