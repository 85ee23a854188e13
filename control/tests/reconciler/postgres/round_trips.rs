//! A database on another machine is a millisecond away, so the waits for it must not grow with the mesh.

use serde_json::{from_value, json};
use smm_api::{Proposal, Selection};
use smm_control::commands::{links, policy_file};
use uuid::Uuid;

use crate::world::{Database, World, key};

/// Of a pass, the disable of one Link, an apply and the disable of all, each until the kernel is seen to have it.
fn round_trips(links: usize) -> [u64; 4] {
    let mut world = World::on(Database::Postgres);
    let entries = (1..=links).map(|port| format!("{{from: a, to: b, ports: [{port}]}}"));
    let file = format!("links: [{}]", Vec::from_iter(entries).join(", "));
    let (policy, proposal) =
        (policy_file::read(&file).unwrap(), Proposal { file, adopt: false, prune: false });
    let mut count = |work: &dyn Fn(&World)| {
        let before = world.store.round_trips();
        work(&world);
        world.settle();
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
    // The first also prepares its statements.
    let [_, one] =
        [1, 2].map(|port| count(&|world| world.disable(&key(&format!("a:b:tcp:{port}")))));
    let all = count(&|world| {
        drop(world.change("test", |it| links::disable(it, &Selection::All)).unwrap())
    });
    [pass, one, apply, all]
}

#[test]
fn waits_for_the_server_do_not_grow_with_each_link() {
    let (small, large) = (round_trips(10), round_trips(310));
    assert_eq!(small[..2], large[..2]);
    assert!((2..4).all(|at| large[at] < small[at] + 30), "{small:?} and {large:?}");
}
