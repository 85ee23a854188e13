//! The history of access, under a clock that the test steers.

use std::time::Duration;

use smm_api::GapCause;
use smm_control::clock::Clock;
use smm_control::settings::Settings;
use smm_model::Time;

use crate::world::{Database, World, key, on_both_databases};

const DAY: Duration = Duration::from_hours(24);
const SECOND: Duration = Duration::from_secs(1);

on_both_databases!(
    it_is_kept_as_long_as_the_audit_and_says_where_it_ends,
    an_upgrade_begins_it_with_the_links_that_are_open,
    a_clock_that_is_set_back_moves_what_stands_and_leaves_a_gap,
    a_closing_that_the_kernel_refuses_is_a_gap_until_it_is_confirmed,
);

fn begun(database: Database) -> World {
    let world = World::on(database);
    world.store.catch_up_access_history().unwrap();
    world.clock.advance(SECOND);
    world
}

/// The Links that were open, and the causes of the gaps.
fn at(world: &World, time: Time) -> (Vec<String>, Vec<GapCause>) {
    let links = world.spans_at(time).iter().map(|it| it.key.to_string()).collect();
    let gaps = world.store.read(|db| db.access_gaps(time, time)).unwrap();
    (links, gaps.iter().map(|it| it.cause).collect())
}

fn it_is_kept_as_long_as_the_audit_and_says_where_it_ends(database: Database) {
    let (world, [old, standing]) = (begun(database), ["a:b:tcp:22", "a:b:tcp:80"].map(key));
    let (retention, first) =
        (Settings::parse("", std::iter::empty()).unwrap().retention, world.clock.now());
    world.open(&old, Some(60));
    world.open(&standing, None);
    world.clock.advance(90 * DAY);
    world.store.enforce(&retention).unwrap();
    assert_eq!(at(&world, first), (vec![old.to_string(), standing.to_string()], vec![]));
    world.clock.advance(61 * SECOND);
    world.store.enforce(&retention).unwrap();
    assert_eq!(at(&world, first), (vec![standing.to_string()], vec![GapCause::Retention]));
}

fn an_upgrade_begins_it_with_the_links_that_are_open(database: Database) {
    let (world, link) = (begun(database), key("a:b:tcp:22"));
    world.open(&link, None);
    let before = world.clock.now();
    world.sql("DELETE FROM access_spans; DELETE FROM node_spans; DELETE FROM counters WHERE name LIKE 'access-%'");
    let world = world.restart();
    world.clock.advance(SECOND);
    world.store.catch_up_access_history().unwrap();
    assert_eq!(at(&world, before), (vec![], vec![GapCause::NotBegun]));
    assert_eq!(at(&world, world.clock.now()), (vec![link.to_string()], vec![]));
}

fn a_clock_that_is_set_back_moves_what_stands_and_leaves_a_gap(database: Database) {
    let (mut world, link) = (begun(database), key("a:b:tcp:22"));
    world.clock.advance(DAY);
    world.open(&link, Some(100));
    world.clock.step(-3600);
    world.run_for(SECOND);
    let now = world.clock.now();
    assert_eq!(at(&world, now), (vec![link.to_string()], vec![GapCause::Clock]));
    assert!(at(&world, now + 100 * SECOND).0.is_empty());
}

fn a_closing_that_the_kernel_refuses_is_a_gap_until_it_is_confirmed(database: Database) {
    let (mut world, link) = (begun(database), key("a:b:tcp:22"));
    world.open(&link, None);
    world.settle();
    world.kernel.borrow_mut().refuses.insert(link.clone());
    world.disable(&link);
    world.run_for(10 * SECOND);
    let during = world.clock.now();
    assert!(at(&world, during).1.contains(&GapCause::Unconfirmed));
    world.kernel.borrow_mut().refuses.clear();
    world.run_for(60 * SECOND);
    assert_eq!(at(&world, during).1, [GapCause::Unconfirmed]);
    assert_eq!(at(&world, world.clock.now()), (vec![], vec![]));
}
