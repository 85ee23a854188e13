use std::sync::{Arc, Mutex};
use std::time::Duration;

use smm_daemon::barriers;
use smm_model::ActualState;
use smm_model::barrier::{Blocked, RootBlock};
use tracing_subscriber::fmt::writer::MakeWriterExt;

use crate::world::{Fault, INTERVAL, World, key, mark};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_policy_that_always_fails_gets_three_prompt_passes_and_one_warning() {
    let log = Log::default();
    let writer = log.clone();
    let writer = (move || writer.clone()).with_max_level(tracing::Level::WARN);
    // Global, as tracing remembers for every thread that nobody listened to a log statement.
    tracing_subscriber::fmt().with_writer(writer).init();
    let (mut world, bad, good) = (World::new(), key("a:b:tcp:1"), key("a:b:tcp:2"));
    world.kernel.borrow_mut().refuses.insert(bad.clone());
    world.open(&bad, None);
    world.open(&good, None);
    world.settle();
    let generation = world.mark();
    world.run_for(INTERVAL * 2 + Duration::from_secs(10));

    assert_eq!(world.calls("list"), [5, 6, 8, 308, 608]);
    assert_eq!(world.marker(), Some(generation));
    assert_eq!(world.link(&good).unwrap().actual_state, ActualState::Active);
    let id = world.link(&bad).unwrap().id.to_string();
    assert_eq!(String::from_utf8_lossy(&log.0.lock().unwrap()).matches(&id).count(), 1);
    assert_eq!(world.events("link.failed"), 1);
}

#[test]
fn a_connect_that_failed_is_tried_again_as_soon_as_the_nodes_file_changes() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    world.kernel.borrow_mut().refuses.insert(link.clone());
    world.open(&link, None);
    world.settle();
    world.kernel.borrow_mut().refuses.clear();
    world.settle();
    assert_eq!(world.link(&link).unwrap().actual_state, ActualState::Failed);
    world.add_node("late", Some(9));
    world.settle();
    assert_eq!(world.link(&link).unwrap().actual_state, ActualState::Active);
}

#[test]
fn a_deferred_policy_does_not_hold_the_marker_and_opens_on_activation() {
    let (mut world, waiting) = (World::new(), key("a:late:tcp:22"));
    world.open(&waiting, None);
    world.mark();
    world.settle();
    assert_eq!(world.link(&waiting).unwrap().actual_state, ActualState::PendingActivation);
    assert_eq!(world.marker(), None);

    world.add_node("late", Some(9));
    world.settle();
    assert_eq!(world.link(&waiting).unwrap().actual_state, ActualState::Active);
}

#[test]
fn an_older_pass_does_not_consume_a_newer_generation() {
    let mut world = World::new();
    let folder = world.folder.path().to_owned();
    world.kernel.borrow_mut().during_list = Some(Box::new(move || drop(mark(&folder))));
    let first = world.mark();
    world.settle();
    assert!(world.marker().is_some_and(|standing| standing != first));

    world.run_for(Duration::from_secs(5));
    assert_eq!((world.marker(), world.calls("list")), (None, vec![5, 6]));
}

#[test]
fn failing_to_consume_the_marker_is_a_failed_pass() {
    let mut world = World::new();
    world.kernel.borrow_mut().fault = Some(Fault::Lies);
    world.mark();
    world.run_for(Duration::from_secs(60));
    assert_eq!(world.calls("consume"), [5, 6, 8]);
}

#[test]
fn an_outage_is_one_event_even_across_a_restart_and_backs_off() {
    let mut world = World::new();
    world.kernel.borrow_mut().fault = Some(Fault::Unavailable);
    let generation = world.mark();
    world.run_for(INTERVAL * 12);
    assert_eq!(world.calls("list"), [5, 305, 905, 2105, 3305]);

    world = world.restart();
    world.settle();
    assert_eq!((world.marker(), world.calls("apply")), (Some(generation), vec![]));
    world.kernel.borrow_mut().fault = None;
    world.mark();
    world.run_for(Duration::from_secs(2));
    let events =
        ["mesh.firewall-unavailable", "mesh.firewall-available"].map(|kind| world.events(kind));
    assert_eq!((events, world.marker()), ([1, 1], None));
}

#[test]
fn an_unconfirmed_disconnect_is_retried_by_itself() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    world.open(&link, None);
    world.settle();
    world.kernel.borrow_mut().refuses.insert(link.clone());
    world.disable(&link);
    world.run_for(Duration::from_secs(100));
    assert_eq!(world.link(&link).unwrap().actual_state, ActualState::Partial);
    assert_eq!(world.calls("apply"), [5, 5, 6, 8, 12, 20, 36, 66, 96]);

    world.kernel.borrow_mut().refuses.clear();
    world.run_for(Duration::from_secs(30));
    assert_eq!(world.link(&link).unwrap().actual_state, ActualState::Disabled);
    assert_eq!(["link.partial", "link.disabled"].map(|kind| world.events(kind)), [1, 1]);
}

#[test]
fn a_block_that_comes_and_goes_within_one_pass_keeps_nothing_closed() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    world.open(&link, None);
    world.settle();
    let set = |blocks: Vec<RootBlock>| -> Option<Box<dyn FnOnce()>> {
        let folder = world.folder.path().to_owned();
        let replace = |kept: &mut Vec<RootBlock>| {
            *kept = blocks;
            Ok(())
        };
        Some(Box::new(move || assert!(barriers::edit_blocks(&folder, replace).unwrap())))
    };
    let (subject, blocked_at) = (Blocked::Link(link.clone()), world.clock.true_time());
    world.kernel.borrow_mut().during_list =
        set(vec![RootBlock { subject, blocked_by: "root".into(), blocked_at, made_on: None }]);
    world.kernel.borrow_mut().during_apply = set(Vec::new());
    world.mark();
    world.run_for(Duration::from_secs(2));
    assert_eq!(world.events("link.blocked"), 1);
    assert_eq!(world.link(&link).unwrap().actual_state, ActualState::Active);
}
