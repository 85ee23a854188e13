use std::time::Duration;

use smm_model::ActualState;
use smm_model::helper::{Change, Connections};

use crate::world::{Fault, World, disable, key};

#[test]
fn a_disable_that_arrives_during_a_listing_is_the_very_next_call() {
    let (mut world, doomed, lost) = (World::new(), key("a:b:tcp:22"), key("a:c:tcp:22"));
    world.open(&doomed, None);
    world.open(&lost, None);
    world.settle();
    let (store, inbox, target) = (world.store.clone(), world.inbox.clone(), doomed.clone());
    let mut kernel = world.kernel.borrow_mut();
    kernel.facts.remove(&lost);
    kernel.applied.clear();
    kernel.during_list = Some(Box::new(move || disable(&store, &inbox, &target)));
    drop(kernel);
    world.mark();
    world.settle();

    let repair = Change::Connect { key: lost, deadline: None, connections: Connections::Keep };
    let expected = [[Change::Disconnect { key: doomed }], [repair]];
    assert_eq!(world.kernel.borrow().applied, expected);
    assert_eq!(world.events("link.orphan-removed"), 0);
}

#[test]
fn queued_requests_share_one_call() {
    let mut world = World::new();
    (1..=20).for_each(|port| world.open(&key(&format!("a:b:udp:{port}")), None));
    world.settle();
    assert_eq!((world.kernel.borrow().calls.len(), world.events("link.active")), (1, 20));
}

#[test]
fn a_timed_link_expires_at_its_deadline_with_no_pass() {
    let (mut world, link) = (World::new(), key("a:hub:tcp:22"));
    world.open(&link, Some(30));
    world.run_for(Duration::from_secs(60));
    assert_eq!(world.kernel.borrow().calls, [("apply", 5), ("apply", 35)]);
    assert_eq!(world.link(&link).unwrap().actual_state, ActualState::Disabled);
    assert_eq!(["link.expired", "link.disabled"].map(|kind| world.events(kind)), [1, 0]);
}

#[test]
fn a_locked_database_delays_the_record_but_not_the_repair() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    world.open(&link, None);
    world.settle();
    let other = rusqlite::Connection::open(world.folder.path().join("control.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    world.kernel.borrow_mut().facts.clear();
    world.mark();
    world.settle();
    assert!(world.kernel.borrow().facts.contains_key(&link));
    assert!(world.marker().is_some());

    drop(other);
    world.run_for(Duration::from_secs(1));
    assert_eq!(world.marker(), None);
}

#[test]
fn a_disable_goes_ahead_of_a_marker() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    world.open(&link, None);
    world.settle();
    world.mark();
    world.disable(&link);
    world.settle();
    let calls: Vec<_> = world.kernel.borrow().calls.iter().map(|call| call.0).collect();
    assert_eq!(calls, ["apply", "apply", "list", "consume"]);
}

#[test]
fn a_disable_that_a_crash_interrupted_is_retried_though_the_first_pass_fails() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    world.open(&link, None);
    world.settle();
    world.disable(&link);
    world = world.restart();
    world.kernel.borrow_mut().fault = Some(Fault::DiesBefore);
    world.settle();
    world.kernel.borrow_mut().fault = None;
    world.run_for(Duration::from_secs(1));
    assert_eq!(world.link(&link).unwrap().actual_state, ActualState::Disabled);
    assert!(world.kernel.borrow().facts.is_empty());
}

#[test]
fn only_a_link_that_has_closed_loses_its_connections() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    let sent = |world: &mut World| {
        world.settle();
        let changes = std::mem::take(&mut world.kernel.borrow_mut().applied).concat();
        changes.into_iter().rev().find_map(|change| match change {
            Change::Connect { connections, .. } => Some(connections),
            _ => None,
        })
    };
    world.open(&link, None);
    assert_eq!(sent(&mut world), Some(Connections::KeepIfOpen));

    // The kernel never hears of this disable by itself, not even through a crash.
    world.disable(&link);
    world.open(&link, None);
    world = world.restart();
    assert_eq!(sent(&mut world), Some(Connections::End));

    world.open(&link, None);
    assert_eq!(sent(&mut world), Some(Connections::Keep));

    // Nor does a repair that fails close it.
    world.kernel.borrow_mut().facts.clear();
    world.kernel.borrow_mut().refuses.insert(link.clone());
    world.mark();
    world.run_for(Duration::from_secs(10));
    assert_eq!(world.link(&link).unwrap().actual_state, ActualState::Failed);
    assert_eq!(sent(&mut world), Some(Connections::Keep));
}

#[test]
fn a_connect_that_failed_is_retried_with_backoff() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    world.kernel.borrow_mut().refuses.insert(link.clone());
    world.open(&link, None);
    world.run_for(Duration::from_secs(70));
    assert_eq!(world.calls("apply"), [5, 6, 8, 12, 20, 36, 66]);
    world.kernel.borrow_mut().refuses.clear();
    world.run_for(Duration::from_secs(30));
    assert_eq!(world.link(&link).unwrap().actual_state, ActualState::Active);
}
