//! Random histories of every command that opens or closes, judged by a short reference.

mod fleet_history;
mod fleet_reference;
mod history;
mod reference;
mod restore;

use std::collections::BTreeSet;

use fleet_history::FleetHistory;
use history::{COMMANDS, Fault, History};

const SEEDS: u64 = 30;
const STEPS: usize = 120;

#[test]
fn the_store_and_the_kernel_agree_with_the_reference() {
    let mut carried_out = BTreeSet::new();

    for seed in 0..seeds() {
        carried_out
            .extend(History::run(seed, STEPS, None).unwrap_or_else(|story| panic!("{story}")));
    }
    assert_eq!(carried_out, COMMANDS.iter().map(|(name, _)| *name).collect());
}

#[test]
fn they_agree_as_tags_keys_resources_and_ranges_change() {
    let carried_out = (0..seeds())
        .flat_map(|seed| FleetHistory::run(seed, STEPS).unwrap_or_else(|story| panic!("{story}")));
    assert_eq!(
        BTreeSet::from_iter(carried_out),
        fleet_history::COMMANDS.iter().map(|(name, _)| *name).collect()
    );
}

#[test]
fn it_catches_a_rollback_that_reopens_the_link_of_a_job_that_has_ended() {
    assert!(is_caught(Fault::RollbackRevivesJob));
}

#[test]
fn it_catches_a_success_that_leaves_a_failed_nodes_dropped_link_open() {
    assert!(is_caught(Fault::SuccessKeepsDropped));
}

fn seeds() -> u64 {
    std::env::var("SMM_MODEL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap())
}

fn is_caught(fault: Fault) -> bool {
    (0..SEEDS).any(|seed| History::run(seed, STEPS, Some(fault)).is_err())
}
