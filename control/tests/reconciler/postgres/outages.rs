use std::thread;
use std::time::Duration;

use serde_json::json;
use smm_control::error::{Error, Result};
use smm_control::store::{Author, Store, WRITER_LOCK};
use smm_lab_postgres::ScratchDatabase;

use super::relay::Relay;
use crate::world::TestClock;

fn start() -> (ScratchDatabase, Relay, Store) {
    let database = ScratchDatabase::create().unwrap();
    let relay = Relay::to(&database);
    let store = Store::open_postgres(&relay.server, TestClock::new()).unwrap();
    assert_eq!(count(&store).unwrap(), 0);
    (database, relay, store)
}

fn count(store: &Store) -> Result<u64> {
    store.read(|db| db.counter("count"))
}

fn add(store: &Store) -> Result<()> {
    store.write(|db| db.set_counter("count", db.counter("count")? + 1))
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let mut tries = (0..600).inspect(|_| thread::sleep(Duration::from_millis(50)));
    assert!(tries.any(|_| holds()));
}

#[test]
fn connections_that_the_server_has_ended_are_made_again() {
    let (database, _relay, store) = start();
    let others = "FROM pg_stat_activity WHERE usename = 'smm' AND datname = current_database()";
    database.sql(&format!("SELECT pg_terminate_backend(pid, 9000) {others}")).unwrap();
    eventually(|| add(&store).is_ok());
    eventually(|| count(&store).is_ok_and(|it| it == 1));
}

#[test]
fn a_silent_server_is_waited_for_once_and_used_again_when_it_answers() {
    let (_database, relay, store) = start();
    relay.with(|it| it.silent_below = usize::MAX);
    assert!(add(&store).unwrap_err().is_store_failure());
    let untried =
        |_: &smm_control::store::Db<'_>| -> Result<()> { panic!("it began a transaction") };
    assert!(store.read(untried).unwrap_err().detail.contains("PostgreSQL does not answer"));
    assert!(store.write(untried).unwrap_err().is_store_failure());

    relay.with(|it| it.silent_below = it.made);
    eventually(|| add(&store).is_ok());
    assert_eq!(count(&store).unwrap(), 1);
}

#[test]
fn a_connection_that_is_cut_off_by_itself_fails_and_is_replaced() {
    let (_database, relay, store) = start();
    relay.with(|it| it.silent_below = it.made);
    assert!(count(&store).unwrap_err().is_store_failure());
    add(&store).unwrap();
}

#[test]
fn a_caller_in_a_hurry_gives_up_on_a_silent_server_and_condemns_it_for_nobody_else() {
    let (_database, relay, store) = start();
    relay.with(|it| it.silent_below = it.made);
    let error = store.require_answer_within(Duration::from_millis(50)).unwrap_err();
    assert!(error.detail.ends_with("does not answer within 50ms"), "{error}");
    assert_eq!(count(&store).unwrap(), 0);
}

#[test]
fn a_slow_statement_is_not_taken_for_silence() {
    let (database, _relay, store) = start();
    let slow = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2.5); RETURN NULL; END';
                CREATE TRIGGER slow AFTER INSERT ON counters EXECUTE FUNCTION slow()";
    database.sql(slow).unwrap();
    add(&store).unwrap();
}

#[test]
fn a_commit_whose_answer_is_lost_is_not_reported_as_done() {
    let (_database, relay, store) = start();
    relay.with(|it| it.loses_commit = true);
    assert!(add(&store).unwrap_err().has_unknown_outcome());
    assert_eq!(count(&store).unwrap(), 1);
}

#[test]
fn a_failure_that_the_caller_overlooks_still_fails_the_commit() {
    let (_database, _relay, store) = start();
    let stored = store.write(|db| {
        db.set_counter("count", 1)?;
        let _ =
            [db.start_rotation("twice"), db.start_rotation("twice"), db.counter("count").map(drop)];
        Ok(())
    });
    assert!(stored.is_err_and(|it| it.is_store_failure() && !it.has_unknown_outcome()));
    assert_eq!(count(&store).unwrap(), 0);
}

#[test]
fn a_writer_that_is_cut_off_loses_the_lock_and_its_change() {
    let (database, relay, store) = start();
    let is_free = || {
        database.sql(&format!("SELECT pg_try_advisory_xact_lock({WRITER_LOCK})")).unwrap() == "t"
    };
    let stored = store.write(|db| {
        db.set_counter("count", 1).and_then(|()| db.counter("count"))?;
        assert!(!is_free());
        relay.with(|it| it.silent_below = it.made);
        eventually(is_free);
        Ok(())
    });
    assert!(stored.unwrap_err().is_store_failure());
    assert_eq!(database.sql("SELECT count(*) FROM counters").unwrap(), "0");
}

#[test]
fn a_writer_that_is_busy_with_other_work_keeps_its_transaction() {
    let (_database, _relay, store) = start();
    let stored = store.write(|db| {
        thread::sleep(Duration::from_millis(3500));
        db.set_counter("count", 1)
    });
    assert_eq!(stored.and_then(|()| count(&store)).unwrap(), 1);
}

#[test]
fn two_hubs_write_in_turn_and_number_their_records_without_a_gap() {
    let (database, relay, one) = start();
    let other = Store::open_postgres(&relay.server, TestClock::new()).unwrap();
    let record = |store: &Store, is_kept: bool| {
        store.write(|db| {
            db.set_counter("count", db.counter("count")? + 1)?;
            db.audit(&Author::named("test"), "test", "mesh", json!({}))?;
            if is_kept { Ok(()) } else { Err(Error::invalid("no")) }
        })
    };
    thread::scope(|scope| {
        for store in [&one, &other] {
            scope.spawn(move || {
                (0..40).for_each(|at| assert_eq!(record(store, at % 2 == 0).is_ok(), at % 2 == 0))
            });
        }
    });
    assert_eq!(count(&one).unwrap(), 40);
    assert_eq!(database.sql("SELECT count(*), max(sequence) FROM audit").unwrap(), "40|40");
}

#[test]
fn a_read_sees_one_moment() {
    let (_database, _relay, store) = start();
    let seen = store.read(|db| Ok((db.counter("count")?, add(&store)?, db.counter("count")?)));
    assert_eq!(seen.unwrap(), (0, (), 0));
}

#[tokio::test]
async fn the_store_can_be_called_from_a_task() {
    let (_database, _relay, store) = start();
    add(&store).unwrap();
}
