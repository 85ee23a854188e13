//! P10: the off switch needs no database.

use std::time::Instant;

use anyhow::Result;
use rusqlite::Connection;
use serde_json::json;
use smm_lab::api::{Api, keyed};
use smm_lab::probe::{Path, Stream, expect_closed, expect_open};
use smm_lab::{HELPER, Hub, Lab, Spy};

use super::{DATABASE, expect_recorded, expect_state};

/// Disables a Link while the database has failed, restarts everything, and then mends the database.
fn cuts_first<T>(
    fail: impl FnOnce(&mut Hub) -> Result<T>,
    mend: impl FnOnce(&mut Hub, T) -> Result<()>,
) -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (doomed, kept) = ([a.tcp(&b, 22)], [a.udp(&b, 22)]);
    lab.hub.allow(&[doomed.clone(), kept.clone()].concat())?;
    let (stream, bystander) = (Stream::open(&doomed[0])?, Stream::open(&kept[0])?);
    let failure = fail(&mut lab.hub)?;
    lab.hub.start_control()?;

    let said = lab.hub.host.attempt("smm link disable a b 22 --reason leak")?;
    stream.expect_cut_since(Instant::now())?;
    assert!(said.succeeded() && said.stderr.contains("the cut holds"), "{said:?}");
    assert!(
        !said.stdout.contains("nothing changed") && !said.stderr.contains("no Link"),
        "{said:?}"
    );
    lab.hub.host.attempt("smm link disable a bb 22")?.refusal("no node named")?;
    assert!(!lab.hub.host.attempt("smm link disable b a 22")?.succeeded(), "the wrong direction");
    assert!(!lab.hub.host.attempt("smm link list")?.stdout.contains("2 open"));
    assert!(lab.hub.host.attempt("smm doctor")?.stdout.contains("not yet in the database"));

    lab.hub.start_firewall()?;
    lab.hub.start_control()?;
    lab.hub.host.attempt("smm reconcile")?;
    lab.hub.host.attempt(&format!("{HELPER} link-connect a b tcp 22 0"))?.refusal("has cut it")?;
    expect_closed(&doomed)?;
    bystander.expect_no_loss()?;

    mend(&mut lab.hub, failure)?;
    expect_recorded(&lab.hub)?;
    lab.hub.smm("reconcile")?;
    expect_state(&lab.hub, &doomed[0], "Disabled")?;
    let records = lab.hub.list("audit --action link.disable")?;
    assert!(records.len() == 1 && records[0]["details"]["reason"] == "leak", "{records:?}");
    lab.reconnect_nodes()?;
    expect_open(&kept)?;
    expect_closed(&doomed)?;
    lab.hub.allow(&doomed)?;
    expect_open(&doomed)
}

fn fill_disk(hub: &mut Hub) -> Result<()> {
    hub.terminate_control()?;
    hub.host.sh("mount -o remount,size=32m /var/lib; ! cat /dev/zero >/var/lib/filler").map(drop)
}

fn make_room(hub: &mut Hub, (): ()) -> Result<()> {
    hub.host.run("rm /var/lib/filler").map(drop)
}

fn lock(hub: &Hub, statements: &str) -> Result<Connection> {
    let lock =
        || Connection::open(DATABASE).and_then(|it| it.execute_batch(statements).map(|()| it));
    hub.host.enter(|| lock().map_err(std::io::Error::other))
}

/// SQLite looks its files up by name again as it closes.
fn unlock(hub: &mut Hub, lock: Connection) -> Result<()> {
    hub.host.enter(|| lock.close().map_err(|(_, error)| std::io::Error::other(error)))
}

#[test]
fn a_disable_cuts_on_a_full_disk() -> Result<()> {
    cuts_first(fill_disk, make_room)
}

#[test]
fn a_disable_cuts_on_a_disk_too_full_to_open_the_database() -> Result<()> {
    let fail = |hub: &mut Hub| {
        fill_disk(hub)?;
        hub.host.sh("rm /var/lib/smm/control/*-shm; ! cat /dev/zero >>/var/lib/filler").map(drop)
    };
    cuts_first(fail, make_room)
}

#[test]
fn a_disable_cuts_while_another_program_writes_the_database() -> Result<()> {
    cuts_first(|hub| lock(hub, "BEGIN IMMEDIATE"), unlock)
}

#[test]
fn a_disable_cuts_while_another_program_keeps_readers_out_too() -> Result<()> {
    let fail = |hub: &mut Hub| {
        hub.terminate_control()?;
        lock(hub, "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    };
    cuts_first(fail, unlock)
}

#[test]
fn a_disable_cuts_with_a_damaged_database_and_outlives_the_restore() -> Result<()> {
    let damage = |hub: &mut Hub| {
        let archive = hub.host.run("smm-control backup")?;
        hub.terminate_control()?;
        hub.host.sh(&format!("head -c 9000 /dev/urandom >{DATABASE}")).map(|_| archive)
    };
    cuts_first(damage, |hub, archive| {
        hub.kill_daemons();
        let said = hub.host.attempt(&format!("smm-control restore --yes {archive}"))?;
        assert!(said.stderr.contains("audit records since the backup are lost"), "{said:?}");
        hub.start()
    })
}

#[test]
fn cuts_that_name_what_the_backup_lacks_outlive_the_restore() -> Result<()> {
    let (mut lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let (paths, kept) = ([a.tcp(&b, 22), c.tcp(&b, 22)], [a.tcp(&b, 80)]);
    lab.hub.allow(&[&paths[..], &kept].concat())?;
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.host.sh("smm link disable a b 22; smm link add a b 22; smm node add later")?;
    expect_open(&paths)?;
    let id = lab.hub.policy(&paths[0])?["id"].take();
    let locked = lock(&lab.hub, "BEGIN IMMEDIATE")?;
    lab.hub.smm(&format!("link disable {}", id.as_str().unwrap()))?;
    lab.hub.host.attempt("smm node quarantine c --except-from later")?.refusal("are cut")?;
    lab.hub.kill_daemons();
    unlock(&mut lab.hub, locked)?;

    lab.hub.host.run(&format!("smm-control restore --yes {archive}"))?;
    lab.hub.start()?;
    expect_recorded(&lab.hub)?;
    lab.reconnect_nodes()?;
    expect_open(&kept)?;
    expect_state(&lab.hub, &paths[0], "Disabled")?;
    expect_state(&lab.hub, &paths[1], "Suspended")?;
    expect_closed(&paths)
}

#[test]
fn a_cut_that_neither_the_kernel_nor_the_database_takes_is_partial_until_one_does() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    let spy = Spy::attach(&mut lab.hub)?;
    let locked = lock(&lab.hub, "BEGIN IMMEDIATE")?;
    spy.inject("exit 1")?;
    lab.hub.host.attempt("smm link disable a b 22")?.refusal("not confirmed")?;
    let policy = lab.hub.policy(&paths[0])?;
    assert!(policy["desiredState"] == "Disabled" && policy["actualState"] == "Partial", "{policy}");
    expect_open(&paths)?;

    spy.inject("")?;
    expect_state(&lab.hub, &paths[0], "Disabled")?;
    expect_closed(&paths)?;
    unlock(&mut lab.hub, locked)
}

#[test]
fn a_remote_operator_cuts_on_a_full_disk() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let [a, b] = lab.join_all(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    let alice = Api::invited(&a.host, &lab.hub, "operator add alice")?;
    fill_disk(&mut lab.hub)?;
    lab.hub.start_control()?;
    let disable = keyed(json!({"select": {"node": "a"}}));
    let answer = alice.post("/api/v1/control/links/disable", &disable)?.expect(200)?;
    assert!(answer["unrecorded"] == true && answer["links"][0]["actualState"] == "Disabled");
    expect_closed(&paths)
}

#[test]
fn a_cut_that_waits_outlives_a_reboot_and_keeps_its_place_in_line() -> Result<()> {
    let (mut lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let [disabled, suspended, reopened] = [a.tcp(&b, 1), c.tcp(&b, 1), a.tcp(&b, 2)].map(|it| [it]);
    let all: Vec<Path> = [&disabled, &suspended, &reopened].map(|it| it[0].clone()).into();
    lab.hub.allow(&all)?;
    expect_open(&all)?;
    let locked = lock(&lab.hub, "BEGIN IMMEDIATE")?;
    lab.hub.smm("link disable a b 1,2")?;
    lab.hub.host.attempt("smm node quarantine c")?.refusal("are cut and stay so")?;
    expect_closed(&all)?;
    lab.hub.kill_daemons();
    unlock(&mut lab.hub, locked)?;

    lab.reboot_hub()?;
    lab.hub.start_firewall()?;
    lab.hub.start_control()?;
    lab.hub.allow(&reopened)?;
    expect_recorded(&lab.hub)?;
    lab.reconnect_nodes()?;
    expect_open(&reopened)?;
    expect_state(&lab.hub, &suspended[0], "Suspended")?;
    expect_closed(&[disabled, suspended].concat())
}
