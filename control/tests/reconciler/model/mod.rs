//! Random histories of every command that opens or closes, judged by a short reference.

mod fleet_history;
mod fleet_reference;
mod history;
mod reference;
mod restore;

use std::collections::BTreeSet;

use fleet_history::FleetHistory;
use history::{COMMANDS, Fault, History};

use crate::world::{Database, on_both_databases};

const SEEDS: u64 = 30;
/// A history takes several times as long there.
const SEEDS_ON_POSTGRES: u64 = 2;
const STEPS: usize = 120;

on_both_databases!(
    the_store_and_the_kernel_agree_with_the_reference,
    they_agree_as_tags_keys_resources_and_ranges_change,
);

fn the_store_and_the_kernel_agree_with_the_reference(database: Database) {
    run_histories(database, &COMMANDS, |seed| History::run(database, seed, STEPS, None));
}

fn they_agree_as_tags_keys_resources_and_ranges_change(database: Database) {
    run_histories(database, &fleet_history::COMMANDS, |seed| {
        FleetHistory::run(database, seed, STEPS)
    });
}

#[test]
fn it_catches_a_rollback_that_reopens_the_link_of_a_job_that_has_ended() {
    assert!(is_caught(Fault::RollbackRevivesJob));
}

#[test]
fn it_catches_a_success_that_leaves_a_failed_nodes_dropped_link_open() {
    assert!(is_caught(Fault::SuccessKeepsDropped));
}

fn run_histories(
    database: Database,
    commands: &[(&str, usize)],
    run: impl Fn(u64) -> Result<BTreeSet<&'static str>, String>,
) {
    let usual = if database == Database::Sqlite { SEEDS } else { SEEDS_ON_POSTGRES };
    let seeds = std::env::var("SMM_MODEL_SEEDS").map_or(usual, |count| count.parse().unwrap());
    let carried_out = BTreeSet::from_iter(
        (0..seeds).flat_map(|seed| run(seed).unwrap_or_else(|story| panic!("{story}"))),
    );
    // A few histories do not draw every command where it can succeed.
    let least = if seeds < SEEDS { commands.len() * 2 / 3 } else { commands.len() };
    assert!(carried_out.len() >= least, "only these were carried out: {carried_out:?}");
}

fn is_caught(fault: Fault) -> bool {
    (0..SEEDS).any(|seed| History::run(Database::Sqlite, seed, STEPS, Some(fault)).is_err())
}
