//! Adds up the counters of the table's sets, which start again when a Link or the table comes back.

use std::collections::BTreeMap;

use smm_api::{Count, MAX_REFUSALS, MAX_REFUSALS_OF_SOURCE, Refusal, Tally};
use smm_model::direct::Lane;
use smm_model::flows::Millis;

/// How long a refusal is kept after its last attempt, in the kernel and here.
pub const REFUSAL_LIFE: Millis = 3_600_000;

/// The counters at one moment.
#[derive(Default)]
pub struct Counters {
    pub bytes: BTreeMap<Lane, u64>,
    pub connections: BTreeMap<Lane, u64>,
    /// The attempts, and when the last one was.
    pub refused: Vec<(Lane, u64, Millis)>,
}

#[derive(Default)]
pub struct Tallies {
    last: Counters,
    usage: BTreeMap<Lane, Usage>,
    /// Each with what stands on its counter.
    refused: BTreeMap<Lane, (Refusal, u64)>,
}

struct Usage {
    tally: Tally,
    /// As the hub has it.
    stored: Option<Tally>,
}

impl Tallies {
    /// For a table that was there before this agent.
    pub fn finding(counters: &Counters) -> Self {
        let (bytes, connections) = (counters.bytes.clone(), counters.connections.clone());
        Self { last: Counters { bytes, connections, refused: Vec::new() }, ..Self::default() }
    }

    /// True if a Link has come or gone.
    pub fn count(&mut self, mut counters: Counters, now: Millis) -> bool {
        let have_links_changed = !counters.bytes.keys().eq(self.last.bytes.keys());
        for &lane in counters.bytes.keys() {
            self.usage.entry(lane).or_insert_with(|| {
                // A count of connections outlasts its Link.
                let [connections, bytes] = [&self.last.connections, &self.last.bytes].map(|all| {
                    let found = all.get(&lane).copied().unwrap_or(0);
                    Count { found, standing: found, total: found }
                });
                Usage {
                    tally: Tally { lane, id: fastrand::u32(..), connections, bytes },
                    stored: None,
                }
            });
        }
        for (lane, Usage { tally, .. }) in &mut self.usage {
            advance(&mut tally.bytes, counters.bytes.get(lane));
            advance(&mut tally.connections, counters.connections.get(lane));
        }
        self.count_refused(&std::mem::take(&mut counters.refused), now);
        self.last = counters;
        self.confirm(&[]);
        have_links_changed
    }

    /// Those that the hub does not have as they are.
    pub fn unstored(&self) -> impl Iterator<Item = Tally> {
        self.usage.values().filter(|it| it.stored != Some(it.tally)).map(|it| it.tally)
    }

    pub fn confirm(&mut self, stored: &[Tally]) {
        for tally in stored {
            self.usage.entry(tally.lane).and_modify(|it| it.stored = Some(*tally));
        }
        self.usage
            .retain(|lane, it| self.last.bytes.contains_key(lane) || it.stored != Some(it.tally));
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        self.refused.values().map(|(refusal, _)| *refusal).collect()
    }

    fn count_refused(&mut self, in_table: &[(Lane, u64, Millis)], now: Millis) {
        self.refused.retain(|_, (it, _)| now < it.last_at + REFUSAL_LIFE);
        let mut of_source = BTreeMap::<_, usize>::new();
        let mut stood = BTreeMap::new();
        for (lane, (_, standing)) in &mut self.refused {
            *of_source.entry(lane.from).or_default() += 1;
            stood.insert(*lane, std::mem::take(standing));
        }
        for &(lane, count, last_at) in in_table {
            let held = of_source.entry(lane.from).or_default();
            let has_room = *held < MAX_REFUSALS_OF_SOURCE && self.refused.len() < MAX_REFUSALS;
            if let Some((known, standing)) = self.refused.get_mut(&lane) {
                let more = growth(stood.get(&lane).copied().unwrap_or(0), count);
                known.last_at = if more > 0 { last_at } else { known.last_at };
                (known.count, *standing) = (known.count + more, count);
            } else if has_room {
                *held += 1;
                let refusal = Refusal { lane, count, first_at: last_at, last_at };
                self.refused.insert(lane, (refusal, count));
            }
        }
    }
}

fn advance(count: &mut Count, standing: Option<&u64>) {
    let standing = standing.copied().unwrap_or(0);
    (count.total, count.standing) = (count.total + growth(count.standing, standing), standing);
}

/// A counter that has fallen has started again.
fn growth(before: u64, now: u64) -> u64 {
    now.checked_sub(before).unwrap_or(now)
}

#[cfg(test)]
mod tests {
    use smm_model::Protocol;

    use super::*;

    fn lane(host: u8, port: u16) -> Lane {
        let (from, to) = ([10, 77, 0, host].into(), [10, 77, 0, 99].into());
        Lane { from, to, protocol: Protocol::Tcp, port: port.to_string().parse().unwrap() }
    }

    fn with_bytes(bytes: Option<u64>) -> Counters {
        Counters {
            bytes: bytes.map(|it| (lane(2, 22), it)).into_iter().collect(),
            ..Counters::default()
        }
    }

    #[test]
    fn bytes_outlive_a_lost_element_and_a_lost_table() {
        let mut tallies = Tallies::finding(&with_bytes(Some(10)));
        for bytes in [Some(10), Some(50), Some(5), None, Some(70)] {
            tallies.count(with_bytes(bytes), 0);
        }
        let counts = Vec::from_iter(tallies.unstored().map(|it| it.bytes));
        assert_eq!(counts, [Count { found: 10, standing: 70, total: 125 }]);
    }

    #[test]
    fn an_idle_link_is_reported_once() {
        let mut tallies = Tallies::default();
        assert!(tallies.count(with_bytes(Some(10)), 0));
        tallies.confirm(&Vec::from_iter(tallies.unstored()));
        assert!(!tallies.count(with_bytes(Some(10)), 0));
        assert_eq!(tallies.unstored().count(), 0);
    }

    #[test]
    fn a_scan_fills_only_its_sources_share_of_the_refusals() {
        let scan = |host| (1..=100).map(move |port| (lane(host, port), 1, 0));
        let listed = |sources: u8| {
            let (mut tallies, refused) =
                (Tallies::default(), (1..=sources).flat_map(scan).collect());
            tallies.count(Counters { refused, ..Counters::default() }, 0);
            tallies.refusals().len()
        };
        assert_eq!([1, 2, 16, 17].map(listed), [32, 64, 512, 512]);
    }
}
