//! A database on another machine is a millisecond away, so the waits for it must not grow with the mesh.

use serde_json::{from_value, json};
use smm_api::{Proposal, Selection};
use smm_control::commands::{links, policy_file};
use uuid::Uuid;

use crate::world::{Database, World, key};

/// Of an apply, a pass, and the disable of one Link, each until the kernel is seen to have it.
fn round_trips(links: usize) -> [u64; 3] {
    let mut world = World::on(Database::Postgres);
    let entries = (1..=links).map(|port| format!("{{from: a, to: b, ports: [{port}]}}"));
    let file = format!("links: [{}]", Vec::from_iter(entries).join(", "));
    let (policy, proposal) =
        (policy_file::read(&file).unwrap(), Proposal { file, adopt: false, prune: false });
    let mut count = |work: &dyn Fn(&World)| {
        let (before, began) = (world.store.round_trips(), std::time::Instant::now());
        work(&world);
        world.settle();
        eprintln!("{links}: {} {:?}", world.store.round_trips() - before, began.elapsed());
        world.store.round_trips() - before
    };
    let apply = count(&|world| {
        let applied = world.change("test", |it| {
            let plan = policy_file::plan(it, &policy, &proposal)?;
            let asked = json!({"proposal": proposal, "revision": 0, "digest": plan.digest, "idempotencyKey": Uuid::nil()});
            policy_file::apply(it, &policy, &from_value(asked)?)
        });
        assert_eq!(applied.unwrap().changed, links);
    });
    let pass = count(&|world| drop(world.mark()));
    let disable = count(&|world| world.disable(&key("a:b:tcp:1")));
    count(&|world| world.disable(&key("a:b:tcp:2")));
    count(&|world| drop(world.change("test", |it| links::disable(it, &Selection::All)).unwrap()));
    [apply, pass, disable]
}

#[test]
fn a_pass_and_a_disable_take_no_more_with_more_links_and_an_apply_few_more() {
    let n = std::env::var("QN").map_or(310, |it| it.parse().unwrap());
    let ([small_apply, small @ ..], [large_apply, large @ ..]) = (round_trips(10), round_trips(n));
    assert_eq!(small, large);
    assert!(large_apply < small_apply + 30, "{small_apply} and {large_apply}");
}
