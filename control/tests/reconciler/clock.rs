use std::time::Duration;

use smm_model::ActualState;

use crate::world::{Database, World, key, on_both_databases};

const HOUR: i64 = 3600;

on_both_databases!(
    a_step_back_moves_no_end,
    a_step_forward_ends_a_link_early,
    a_reboot_with_a_right_clock_moves_no_end,
    a_reboot_with_the_clock_behind_ends_timed_links,
    a_reboot_is_known_by_its_id_however_long_the_hub_has_been_up_since,
);

/// Opens a Link for 100 s, does `meddle` 40 s in, and gives the second by which it has closed.
fn end_of_link(database: Database, meddle: impl FnOnce(World) -> World) -> u64 {
    let (mut world, link) = (World::on(database), key("a:b:tcp:22"));
    let start = world.clock.elapsed();
    world.open(&link, Some(100));
    world.run_for(Duration::from_secs(40));
    world = meddle(world);
    // Only the database now knows when it ends.
    world.kernel.borrow_mut().facts.clear();
    world.mark();
    for _ in 0..200 {
        world.run_for(Duration::from_secs(1));
        if world.link(&link).unwrap().actual_state == ActualState::Disabled {
            assert!(world.kernel.borrow().facts.is_empty());
            break;
        }
    }
    (world.clock.elapsed() - start).as_secs()
}

fn stepped(world: World, seconds: i64) -> World {
    world.clock.step(seconds);
    world
}

fn a_step_back_moves_no_end(database: Database) {
    for seconds in [1, 30, HOUR, 24 * 366 * HOUR] {
        assert_eq!(end_of_link(database, |world| stepped(world, -seconds)), 100, "{seconds}");
        assert_eq!(
            end_of_link(database, |world| stepped(world, -seconds).restart()),
            100,
            "{seconds}"
        );
    }
}

fn a_step_forward_ends_a_link_early(database: Database) {
    assert_eq!(end_of_link(database, |world| stepped(world, 20)), 80);
}

fn a_reboot_with_a_right_clock_moves_no_end(database: Database) {
    let reboot = |world: World| {
        world.clock.advance(Duration::from_secs(20));
        world.clock.reboot();
        world.restart()
    };
    assert_eq!(end_of_link(database, reboot), 100);
}

fn a_reboot_with_the_clock_behind_ends_timed_links(database: Database) {
    let reboot = |world: World| {
        world.clock.reboot();
        stepped(world, -35).restart()
    };
    assert_eq!(end_of_link(database, reboot), 41);
}

fn a_reboot_is_known_by_its_id_however_long_the_hub_has_been_up_since(database: Database) {
    let boot = |world: World| {
        let id = uuid::Uuid::new_v4().to_string();
        std::fs::write(world.folder.path().join("boot-id"), id).unwrap();
        world.restart()
    };
    assert_eq!(end_of_link(database, |world| stepped(boot(world), -35).restart()), 100);
    assert_eq!(end_of_link(database, |world| boot(stepped(boot(world), -35))), 41);
}

#[test]
fn a_step_back_that_cannot_be_stored_moves_no_end() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    world.open(&link, Some(100));
    world.settle();
    let before = world.kernel.borrow().facts.clone();
    let other = rusqlite::Connection::open(world.folder.path().join("control.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    world.clock.step(-HOUR);
    world.kernel.borrow_mut().facts.clear();
    world.mark();
    world.settle();
    assert_eq!(world.kernel.borrow().facts, before);
}
