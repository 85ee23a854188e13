//! Random histories of every command that opens or closes, judged by a short reference.

mod history;
mod reference;
mod restore;

use std::collections::BTreeSet;

use history::{COMMANDS, Fault, History};

const SEEDS: u64 = 30;
const STEPS: usize = 120;

#[test]
fn the_store_and_the_kernel_agree_with_the_reference() {
    let mut carried_out = BTreeSet::new();
    let seeds = std::env::var("SMM_MODEL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    for seed in 0..seeds {
        carried_out
            .extend(History::run(seed, STEPS, None).unwrap_or_else(|story| panic!("{story}")));
    }
    assert_eq!(carried_out, COMMANDS.iter().map(|(name, _)| *name).collect());
}

#[test]
fn it_catches_a_rollback_that_reopens_the_link_of_a_job_that_has_ended() {
    assert!(is_caught(Fault::RollbackRevivesJob));
}

#[test]
fn it_catches_a_success_that_leaves_a_failed_nodes_dropped_link_open() {
    assert!(is_caught(Fault::SuccessKeepsDropped));
}

fn is_caught(fault: Fault) -> bool {
    (0..SEEDS).any(|seed| History::run(seed, STEPS, Some(fault)).is_err())
}
