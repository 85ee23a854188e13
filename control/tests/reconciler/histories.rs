//! Random histories, judged by a model that knows only what the operator asked for.

use std::collections::BTreeMap;
use std::time::Duration;

use smm_control::clock::Clock;
use smm_control::reconcile::Work;
use smm_model::helper::{Element, Fact, Path};
use smm_model::{ActualState, DesiredState, LinkKey, Time};

use crate::world::{Database, Fault, World, healthy, key, on_both_databases, submit};

/// Each Link that should be open, and when it ends.
type Model = BTreeMap<LinkKey, Option<Time>>;

on_both_databases!(the_kernel_and_the_database_agree_with_the_model);

fn the_kernel_and_the_database_agree_with_the_model(database: Database) {
    let seeds = if database == Database::Sqlite { 60 } else { 2 };
    (0..seeds).for_each(|seed| run(database, seed));
}

fn run(database: Database, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let keys = ["a:b:tcp:22", "a:b:udp:22", "b:a:tcp:22", "c:hub:tcp:80", "a:late:tcp:22"].map(key);
    let (mut world, mut model) = (World::on(database), Model::new());
    for step in 0..80 {
        let key = &keys[random.usize(..keys.len())];
        let before = states(&world, &keys);
        model.retain(|_, end| end.is_none_or(|end| end > world.clock.now()));
        match random.u8(..10) {
            0..=2 => {
                let seconds = random.bool().then(|| random.u64(1..20));
                world.open(key, seconds);
                let end = seconds.map(|seconds| world.clock.now() + Duration::from_secs(seconds));
                model.insert(key.clone(), end);
            }
            3 | 4 => {
                world.disable(key);
                model.remove(key);
            }
            5 => world.clock.advance(Duration::from_secs(random.u64(1..15))),
            6 => tamper(&world, key, &mut random),
            7 => {
                let faults = [Fault::DiesBefore, Fault::DiesAfter, Fault::Lies, Fault::Unavailable];
                world.kernel.borrow_mut().fault = faults.get(random.usize(..6)).copied();
            }
            8 => world = world.restart(),
            _ => {
                check_converges(&mut world, &mut model, &keys, seed, step);
                continue;
            }
        }
        // Skipping this leaves requests queued, to be coalesced or lost in a restart.
        if random.u8(..4) > 0 {
            world.settle();
        }
        for (key, state) in
            states(&world, &keys).into_iter().filter(|(k, s)| before.get(k) != Some(s))
        {
            let fact = world.kernel.borrow().facts.get(&key).cloned();
            match state.1 {
                ActualState::Active => assert!(
                    fact.is_some_and(|f| f.rules == [Some(path(&key))]),
                    "seed {seed}, step {step}"
                ),
                ActualState::Disabled => assert_eq!(fact, None, "seed {seed}, step {step}"),
                _ => {}
            }
        }
    }
    check_converges(&mut world, &mut model, &keys, seed, 80);
}

/// With the helper well again, one pass makes all right, and the next finds nothing to do.
fn check_converges(world: &mut World, model: &mut Model, keys: &[LinkKey], seed: u64, step: u32) {
    world.kernel.borrow_mut().fault = None;
    let pass = |world: &mut World| {
        submit(&world.inbox, Work { full_pass: true, ..Work::default() });
        world.settle();
    };
    pass(world);
    model.retain(|_, end| end.is_none_or(|end| end > world.clock.now()));
    let waits = |key: &LinkKey| key.target().as_str() == "late";
    let open = model.iter().filter(|(key, _)| !waits(key));
    let facts = world.kernel.borrow().facts.clone();
    assert!(facts.keys().eq(open.clone().map(|(key, _)| key)), "seed {seed}, step {step}");
    for (key, end) in open {
        assert!(facts[key].is_healthy(path(key), *end), "seed {seed}, step {step}, {key}");
    }
    for link in keys.iter().filter_map(|key| world.link(key)) {
        let key = link.key().unwrap();
        let expected = match model.contains_key(&key) {
            true if waits(&key) => (DesiredState::Active, ActualState::PendingActivation),
            true => (DesiredState::Active, ActualState::Active),
            false => (DesiredState::Disabled, ActualState::Disabled),
        };
        assert_eq!(
            (link.desired_state, link.actual_state),
            expected,
            "seed {seed}, step {step}, {key}"
        );
    }
    world.kernel.borrow_mut().calls.clear();
    pass(world);
    assert_eq!(world.kernel.borrow().calls.iter().map(|call| call.0).collect::<Vec<_>>(), ["list"]);
}

fn tamper(world: &World, key: &LinkKey, random: &mut fastrand::Rng) {
    let right = healthy(key, path(key), None);
    let fact = match random.u8(..6) {
        0 => Fact::absent(key.clone()),
        1 => Fact { rules: vec![Some(path(key)); 2], ..right },
        2 => Fact { rules: vec![None], ..right },
        3 => Fact { elements: vec![Element { path: None, deadline: None }], ..right },
        4 => {
            std::fs::write(world.folder.path().join("nodes.tsv"), "?\nb\t10.77.0.9\t-\tactive\n")
                .unwrap();
            return;
        }
        _ => right,
    };
    world.kernel.borrow_mut().facts.insert(key.clone(), fact);
    world.kernel.borrow_mut().facts.retain(|_, fact| !fact.is_absent());
    world.mark();
}

fn states(world: &World, keys: &[LinkKey]) -> BTreeMap<LinkKey, (u64, ActualState)> {
    keys.iter()
        .filter_map(|key| {
            world.link(key).map(|link| (key.clone(), (link.version, link.actual_state)))
        })
        .collect()
}

fn path(key: &LinkKey) -> Path {
    let host = |name: &str| {
        1 + ["hub", "a", "b", "c", "late"].iter().position(|n| *n == name).unwrap() as u8
    };
    Path {
        from: [10, 77, 0, host(key.source().as_str())].into(),
        to: [10, 77, 0, host(key.target().as_str())].into(),
    }
}
