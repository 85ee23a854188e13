//! How fast one node may report.

use std::time::{Duration, Instant};

/// Each record uses up so much of the node's time, which gives it 2,000 a second.
const PER_RECORD: Duration = Duration::from_micros(500);
const AT_ONCE: u32 = 100_000;
/// A report counts as at least so many records.
const SMALLEST: usize = 100;

#[derive(Default)]
pub struct Allowance {
    spent_until: Option<Instant>,
}

impl Allowance {
    /// False, and nothing is spent, if there is not so much left.
    pub fn spend(&mut self, records: usize, now: Instant) -> bool {
        let cost = PER_RECORD * u32::try_from(records.max(SMALLEST)).unwrap_or(u32::MAX);
        let until = self.spent_until.map_or(now, |until| until.max(now)) + cost;
        let has_enough = until <= now + PER_RECORD * AT_ONCE;
        if has_enough {
            self.spent_until = Some(until);
        }
        has_enough
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_may_report_100_000_records_at_once_and_then_2000_a_second() {
        let (mut allowance, now) = (Allowance::default(), Instant::now());
        assert_eq!((0..500).filter(|_| allowance.spend(250, now)).count(), 400);
        let later = now + Duration::from_secs(1);
        assert_eq!((0..500).filter(|_| allowance.spend(250, later)).count(), 8);
    }

    #[test]
    fn empty_reports_are_not_free() {
        let (mut allowance, now) = (Allowance::default(), Instant::now());
        assert_eq!((0..2000).filter(|_| allowance.spend(0, now)).count(), 1000);
    }
}
