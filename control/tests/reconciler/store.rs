use std::time::Duration;

use smm_control::settings::Settings;
use smm_control::store::Store;
use smm_model::api::LinkFilter;
use smm_model::{ActualState, DesiredState};

use crate::world::{TestClock, World, key};

const DAY: Duration = Duration::from_hours(24);

fn enforce(world: &World) {
    world.store.enforce(&Settings::parse("", std::iter::empty()).unwrap().retention).unwrap();
}

#[test]
fn retention_deletes_only_what_is_old_and_finished() {
    let mut world = World::new();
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

#[test]
fn retention_never_revives_an_older_version() {
    let (mut world, link) = (World::new(), key("a:b:tcp:22"));
    for _ in 0..2 {
        world.open(&link, None);
        world.disable(&link);
    }
    world.settle();
    let history =
        |world: &World| world.store.read(|db| db.link_page(&LinkFilter::default())).unwrap();
    let seen = history(&world)
        .into_iter()
        .map(|(_, link)| (link.version, link.effective, link.desired_state));
    assert_eq!(
        seen.collect::<Vec<_>>(),
        [(4, true, DesiredState::Disabled), (2, false, DesiredState::Disabled)]
    );

    world.clock.advance(DAY * 91);
    enforce(&world);
    assert_eq!(history(&world), []);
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

#[test]
fn a_replay_repeats_no_effect_and_another_body_is_refused() {
    let (world, id) = (World::new(), uuid::Uuid::new_v4());
    let once = |body: &str, result: u8| world.store.write(|db| db.once(id, &body, || Ok(result)));
    assert_eq!((once("body", 1).unwrap(), once("body", 2).unwrap()), (1, 1));
    assert_eq!(once("other", 3).unwrap_err().0.status, 409);
}
