//! Which Links are asked to be direct, and until when.

use std::time::Duration;

use serde_json::{from_value, json};
use smm_api::{Proposal, Selection};
use smm_control::clock::Clock;
use smm_control::commands::{links, nodes, policy_file};
use smm_model::access::Tags;
use smm_model::helper::{Change, Connections};
use smm_model::{ActualState, LinkKey};
use uuid::Uuid;

use crate::world::{World, key};

fn ssh() -> LinkKey {
    key("a:b:tcp:22")
}

fn add(world: &mut World, actor: &str, seconds: Option<u64>, is_direct: bool) {
    let ttl = seconds.map(Duration::from_secs);
    world.change(actor, |it| links::open(it, &[(&ssh()).into()], ttl, is_direct)).unwrap();
    world.settle();
}

fn apply(world: &mut World, entries: &str) {
    let file = format!("links: [{entries}]");
    let applied = world.change("alice", |it| {
        let policy = policy_file::follow(it, policy_file::read(&file)?)?;
        let proposal = Proposal { file: file.clone(), adopt: false, prune: false };
        let plan = policy_file::plan(it, &policy, &proposal)?;
        let asked = json!({"proposal": proposal, "revision": plan.revision, "digest": plan.digest,
            "idempotencyKey": Uuid::nil()});
        policy_file::apply(it, &policy, &from_value(asked)?)
    });
    applied.unwrap();
    world.settle();
}

fn set_tag(world: &mut World, has_it: bool) {
    let (node, tags) = (ssh().source().into(), Tags::from(["web".parse().unwrap()]));
    let change = if has_it { nodes::tag } else { nodes::untag };
    world.change("alice", |it| change(it, &node, &tags)).unwrap();
    world.settle();
}

#[track_caller]
fn is_direct(world: &World) -> bool {
    let link = world.link(&ssh()).unwrap();
    assert_eq!(link.actual_state, ActualState::Active);
    link.direct
}

/// Direct for 100 s, and open for ever.
fn outlasted() -> World {
    let mut world = World::new();
    add(&mut world, "alice", None, false);
    add(&mut world, "bob", Some(100), true);
    world
}

#[test]
fn a_link_stops_being_direct_when_its_direct_permit_runs_out() {
    let mut world = outlasted();
    assert_eq!(
        world.link(&ssh()).unwrap().direct_until,
        Some(world.clock.now() + Duration::from_secs(100))
    );
    world.run_for(Duration::from_secs(99));
    assert!(is_direct(&world));
    world.run_for(Duration::from_secs(1));
    assert!(!is_direct(&world));
    assert_eq!(world.events("link.rerouted"), 2);
}

#[test]
fn neither_a_step_of_the_clock_nor_a_restart_moves_that_moment() {
    let mut world = outlasted();
    world.clock.step(-3600);
    world = world.restart();
    world.run_for(Duration::from_secs(99));
    assert!(is_direct(&world));
    world.run_for(Duration::from_secs(1));
    assert!(!is_direct(&world));
}

#[test]
fn each_change_of_directness_is_converged_and_keeps_the_connections() {
    let mut world = World::new();
    add(&mut world, "alice", None, false);
    world.kernel.borrow_mut().applied.clear();
    add(&mut world, "bob", Some(10), true);
    add(&mut world, "bob", Some(20), true);
    world.run_for(Duration::from_secs(30));
    let kept = Change::Connect { key: ssh(), deadline: None, connections: Connections::Keep };
    assert_eq!(world.kernel.borrow().applied.concat(), vec![kept; 3]);
}

#[test]
fn a_direct_permit_that_a_disable_stops_does_not_count() {
    let mut world = World::new();
    apply(&mut world, "{from: a, to: b, port: 22, direct: true}");
    assert!(is_direct(&world));
    world.disable(&ssh());
    assert!(!world.link(&ssh()).unwrap().direct);
    add(&mut world, "alice", None, false);
    assert!(!is_direct(&world));
}

#[test]
fn an_undo_brings_a_direct_permit_back_as_it_was() {
    let mut world = World::new();
    add(&mut world, "alice", None, true);
    world.disable(&ssh());
    let selection = Selection::Id(world.link(&ssh()).unwrap().id);
    world.change("bob", |it| links::undo(it, &selection)).unwrap();
    world.settle();
    assert!(is_direct(&world));
}

#[test]
fn a_tags_entry_decides_for_a_node_while_it_has_the_tag() {
    for (named, tagged) in [(false, true), (true, false)] {
        let mut world = World::new();
        let entry = |from, direct| format!("{{from: '{from}', to: b, port: 22, direct: {direct}}}");
        apply(&mut world, &[entry("a", named), entry("tag:web", tagged)].join(", "));
        set_tag(&mut world, true);
        assert!(is_direct(&world));
        set_tag(&mut world, false);
        assert_eq!(is_direct(&world), named);
    }
}

#[test]
fn of_a_files_entries_for_one_link_the_longest_decides() {
    for (first, second) in [("a", "tag:web"), ("tag:web", "a"), ("tag:web", "*")] {
        for (is_longer_direct, is_tagged_first) in
            [(true, true), (true, false), (false, true), (false, false)]
        {
            let mut world = World::new();
            let (until, is_shorter_direct) =
                (world.clock.now() + Duration::from_hours(1), !is_longer_direct);
            set_tag(&mut world, is_tagged_first);
            apply(
                &mut world,
                &format!(
                    "{{from: '{first}', to: b, port: 22, direct: {is_longer_direct}}}, \
                 {{from: '{second}', to: b, port: 22, direct: {is_shorter_direct}, until: {until}}}"
                ),
            );
            set_tag(&mut world, true);
            assert_eq!(is_direct(&world), is_longer_direct, "{first} {second} {is_tagged_first}");
        }
    }
}
