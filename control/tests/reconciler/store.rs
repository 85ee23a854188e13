use std::time::Duration;

use smm_api::{Health, Heartbeat, LinkFilter, Mutation, Sample};
use smm_control::clock::Clock;
use smm_control::commands::Ask;
use smm_control::error::Kind;
use smm_control::settings::Settings;
use smm_control::store::{Author, Metrics, Store};
use smm_model::{ActualState, DesiredState};

use crate::world::{Database, TestClock, World, key, on_both_databases};

const DAY: Duration = Duration::from_hours(24);

on_both_databases!(
    retention_deletes_only_what_is_old_and_finished,
    retention_never_revives_an_older_version,
    a_replay_repeats_no_effect_and_another_body_is_refused,
);

fn enforce(world: &World) {
    world.store.enforce(&Settings::parse("", std::iter::empty()).unwrap().retention).unwrap();
}

fn retention_deletes_only_what_is_old_and_finished(database: Database) {
    let mut world = World::on(database);
    let [finished, active, drifted, recent] =
        [1, 2, 3, 4].map(|port| key(&format!("a:b:tcp:{port}")));
    for link in [&finished, &active, &drifted, &recent] {
        world.open(link, None);
    }
    world.settle();
    world.kernel.borrow_mut().refuses.insert(drifted.clone());
    world.disable(&finished);
    world.disable(&drifted);
    world.settle();
    world.clock.advance(DAY * 89);
    world.disable(&recent);
    world.settle();
    enforce(&world);
    assert!(world.link(&finished).is_some());

    world.clock.advance(DAY * 2);
    enforce(&world);
    let states = [&finished, &active, &drifted, &recent]
        .map(|k| world.link(k).map(|link| link.actual_state));
    assert_eq!(
        states,
        [None, Some(ActualState::Active), Some(ActualState::Partial), Some(ActualState::Disabled)]
    );
    assert!(*world.store.read(|db| db.resumable()).unwrap().start() > 0, "old events leave a gap");
}

fn retention_never_revives_an_older_version(database: Database) {
    let (mut world, link) = (World::on(database), key("a:b:tcp:22"));
    for _ in 0..2 {
        world.open(&link, None);
        world.disable(&link);
    }
    world.settle();
    let history = |world: &World| {
        world.store.read(|db| db.link_page(&LinkFilter::default(), &Default::default())).unwrap()
    };
    let seen =
        history(&world).into_iter().map(|(_, link)| (link.version, link.effective, link.desired));
    assert_eq!(
        seen.collect::<Vec<_>>(),
        [(4, true, DesiredState::Disabled), (2, false, DesiredState::Disabled)]
    );

    world.clock.advance(DAY * 91);
    enforce(&world);
    assert!(history(&world).is_empty());
}

#[test]
fn a_database_from_a_newer_release_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    drop(Store::open(folder.path(), TestClock::new()).unwrap());
    let path = folder.path().join("control.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = std::fs::read(&path).unwrap();

    let error = Store::open(folder.path(), TestClock::new()).err().unwrap();
    assert!(format!("{error:#}").contains("from a newer smm (schema 999"), "{error:#}");
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

fn a_replay_repeats_no_effect_and_another_body_is_refused(database: Database) {
    let (world, idempotency_key) = (World::on(database), uuid::Uuid::new_v4());
    let once = |reason: &str, result: u8| {
        let body = Mutation { reason: Some(reason.into()), idempotency_key };
        let ask = Ask::by(Author::named("test")).once("test", (), &body)?;
        ask.commit(&world.store, &world.orders, |_| Ok(result)).map(|(outcome, _)| outcome.value)
    };
    assert_eq!((once("body", 1).unwrap(), once("body", 2).unwrap()), (1, 1));
    assert_eq!(once("other", 3).unwrap_err().kind, Kind::IdempotencyKeyReused);
}

#[test]
fn an_older_database_is_copied_and_then_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let old = rusqlite::Connection::open(folder.path().join("control.db")).unwrap();
    old.execute_batch(include_str!("../../src/store/migrations/1-links.sql")).unwrap();
    old.execute_batch(
        "INSERT INTO nodes VALUES ('a', 'reserved', '10.77.0.2', NULL, 1); PRAGMA user_version = 1",
    )
    .unwrap();
    drop(old);

    let store = Store::open(folder.path(), TestClock::new()).unwrap();
    let nodes = store.read(|db| db.nodes()).unwrap();
    assert_eq!(
        nodes.iter().map(|node| node.address.to_string()).collect::<Vec<_>>(),
        ["10.77.0.2"]
    );
    let copy = rusqlite::Connection::open(folder.path().join("control.db.schema-1")).unwrap();
    assert_eq!(copy.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
}

#[test]
fn metrics_are_stored_once_and_kept_within_their_age_and_number() {
    let (folder, clock, node) =
        (tempfile::tempdir().unwrap(), TestClock::new(), "a".parse().unwrap());
    let metrics = Metrics::open(folder.path(), clock.clone());
    let sample = |age: u64| Sample {
        taken_at: clock.now() - Duration::from_secs(age),
        health: Health::default(),
    };
    let samples = [500, 40, 30, 20, 10, 0].map(sample).into();
    let future = Sample { taken_at: clock.now() + Duration::from_hours(48), ..sample(0) };
    let heartbeat = Heartbeat { agent_version: "0".into(), sent_at: clock.now(), samples };
    let ages = || -> Vec<u64> {
        let points = metrics.history(&node, None, 100).unwrap();
        points.iter().map(|(_, point)| clock.now().since(point.taken_at).as_secs()).collect()
    };
    (0..2).for_each(|_| metrics.record(&node, &heartbeat).unwrap());
    assert_eq!(ages(), [0, 10, 20, 30, 40, 500]);
    metrics.record(&node, &Heartbeat { samples: vec![future], ..heartbeat }).unwrap();
    metrics.enforce(Duration::from_secs(400)).unwrap();
    assert_eq!(ages(), [0, 10, 20, 30, 40]);
    metrics.enforce(Duration::from_secs(75)).unwrap();
    assert_eq!(ages(), [0, 10, 20]);
}

#[test]
fn metrics_over_six_hours_old_are_merged_and_keep_their_peaks() {
    let (folder, clock, node) =
        (tempfile::tempdir().unwrap(), TestClock::new(), "a".parse().unwrap());
    let metrics = Metrics::open(folder.path(), clock.clone());
    let now = clock.now().millis() / 600_000 * 600_000;
    let sample = |(minutes, cpu): (i64, f32)| Sample {
        taken_at: smm_model::Time::from_millis(now - minutes * 60_000),
        health: Health {
            cpu_percent: Some(cpu),
            uptime_seconds: Some(1000 - minutes as u64),
            ..Health::default()
        },
    };
    let report = |samples: &[(i64, f32)]| {
        let samples = samples.iter().copied().map(sample).collect();
        let heartbeat = Heartbeat { agent_version: "0".into(), sent_at: clock.now(), samples };
        metrics.record(&node, &heartbeat).unwrap();
        metrics.enforce(Duration::from_hours(24)).unwrap();
        let points = metrics.history(&node, None, 100).unwrap().into_iter();
        Vec::from_iter(
            points.map(|(_, it)| (1000 - it.uptime_seconds.unwrap(), it.cpu_percent.unwrap())),
        )
    };
    let merged = report(&[(371, 5.0), (370, 1.0), (365, 99.0), (361, 2.0), (360, 3.0), (359, 4.0)]);
    assert_eq!(merged, [(359, 4.0), (360, 3.0), (361, 99.0), (371, 5.0)]);
    // One that arrives late joins its step.
    assert_eq!(report(&[(375, 7.0)]), [(359, 4.0), (360, 3.0), (361, 99.0), (371, 7.0)]);
}

#[test]
fn damaged_metrics_are_set_aside() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("metrics.db"), [b'x'; 5000]).unwrap();
    let metrics = Metrics::open(folder.path(), TestClock::new());
    assert!(metrics.last_seen().unwrap().is_empty());
    assert_eq!(std::fs::read(folder.path().join("metrics.db.damaged")).unwrap(), [b'x'; 5000]);
}
