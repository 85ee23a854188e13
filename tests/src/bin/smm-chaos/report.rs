//! The results, as the Markdown of `docs/faults.md`.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::campaign::{Round, Sabotage};
use crate::faults::Kind;
use crate::probes::Tally;
use crate::standby::Sightings;

pub const HEAL_TARGET: Duration = Duration::from_secs(2);
pub const LONGEST_HEAL: Duration = Duration::from_secs(5);
/// A takeover may have yet to begin when the fault is lifted.
pub const LONGEST_HEAL_WITH_STANDBY: Duration = Duration::from_secs(10);

/// Those with one hub, and those with two.
pub fn by_hubs<'a>(rounds: &[&'a Round]) -> (Vec<&'a Round>, Vec<&'a Round>) {
    rounds.iter().partition(|round| !round.kind.needs_standby())
}

/// The time within which this many in a hundred of the rounds healed.
pub fn percentile(rounds: &[&Round], percent: usize) -> Duration {
    let mut times: Vec<Duration> = rounds.iter().map(|round| round.healing.time).collect();
    times.sort();
    let rank = (times.len() * percent).div_ceil(100).saturating_sub(1);
    times.get(rank).copied().unwrap_or_default()
}

pub fn print(rounds: &[&Round], proofs: &[(Sabotage, Tally)], unfenced: Option<Sightings>) {
    let sum = |count: fn(&Round) -> u64| rounds.iter().map(|round| count(round)).sum::<u64>();
    println!("| Count | Result | Target |\n|---|---|---|");
    println!(
        "| Forbidden packets delivered | {} of {} sent, beside {} allowed ones delivered | 0 |",
        sum(|round| round.tally.leaked),
        sum(|round| round.tally.forbidden_sent),
        sum(|round| round.tally.delivered),
    );
    println!(
        "| Acknowledged changes lost | {} of {}; {} more were not acknowledged | 0 |",
        sum(|round| round.healing.lost.len() as u64),
        sum(|round| round.acknowledged),
        sum(|round| round.asked - round.acknowledged),
    );
    println!(
        "| Disables that were `Partial`, and judged by the lease's stated end | {} | |",
        sum(|round| round.partial)
    );
    let (of_one, of_two) = by_hubs(rounds);
    if !of_one.is_empty() {
        let [median, p99, longest] = times(&of_one);
        println!(
            "| Time to heal | p99 {p99}; median {median}, longest {longest} | p99 under {HEAL_TARGET:?}, all under {LONGEST_HEAL:?} |"
        );
    }
    if !of_two.is_empty() {
        println!(
            "| Datagrams that crossed one hub while the other forwarded | {} of {}, over {} changes of hub | 0 |",
            sum(|round| round.sightings.at_once),
            sum(|round| round.sightings.crossed),
            sum(|round| round.sightings.handovers),
        );
        let [median, p99, longest] = times(&of_two);
        println!(
            "| Time to heal with two hubs | p99 {p99}; median {median}, longest {longest} | all under {LONGEST_HEAL_WITH_STANDBY:?} |"
        );
    }
    println!("| Faults that never healed | {} | 0 |", sum(|it| (!it.healing.is_healed).into()));
    println!("| Passes caused by another table | {} | 0 |", sum(|it| it.needless_pass.into()));
    for (what, Tally { leaked, .. }) in proofs {
        let what = format!("{what:?}").to_lowercase();
        println!("| Forbidden packets delivered with the {what} taken out | {leaked} | some |");
    }
    if let Some(Sightings { at_once, .. }) = unfenced {
        println!(
            "| Datagrams that crossed both hubs at once with the standby's fence taken out | {at_once} | some |"
        );
    }

    let mut kinds: BTreeMap<Kind, Vec<&Round>> = BTreeMap::new();
    rounds.iter().for_each(|round| kinds.entry(round.kind).or_default().push(round));
    println!("\n| Fault | Struck | Leaked | Lost | Median heal | Longest heal |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (kind, rounds) in kinds {
        let leaked: u64 = rounds.iter().map(|round| round.tally.leaked).sum();
        let lost: usize = rounds.iter().map(|round| round.healing.lost.len()).sum();
        let ([median, _, longest], name, struck) = (times(&rounds), kind.name(), rounds.len());
        println!("| `{name}` | {struck} | {leaked} | {lost} | {median} | {longest} |");
    }
}

fn times(rounds: &[&Round]) -> [String; 3] {
    [50, 99, 100].map(|percent| format!("{:.2} s", percentile(rounds, percent).as_secs_f64()))
}
