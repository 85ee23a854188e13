//! A disable can be undone as a unit, and the undo brings back nothing else.

use anyhow::Result;
use serde_json::{Value, json};
use smm_lab::probe::{Connection, End, expect_closed, expect_open};
use smm_lab::{Hub, Lab};

use crate::model::steps::{A_TO_B, apply, attempt, briefly, outwait, post};

fn undo(hub: &Hub, node: &str) -> Result<Value> {
    post(hub, "/links/undo", json!({"select": {"node": node}}))?.expect(200)
}

#[test]
fn it_brings_back_permits_with_their_ends_and_grants_and_the_files_links() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [a.tcp(&b, 22), a.tcp(&b, 80), b.tcp(&a, 80)];
    apply(&lab.hub, A_TO_B, "")?.success()?;
    lab.hub.allow(&paths[1..2])?;
    lab.hub.smm("link add b a 80 --for 1h")?;
    lab.hub.smm("grant add a b 443 --max 1h")?;
    expect_open(&paths)?;
    let (permits, connection) = (lab.hub.list("permit list")?, Connection::open(&paths[1])?);
    lab.hub.smm("link disable --node b")?;
    lab.hub.smm("link disable --node b")?;
    lab.hub.start_control()?;
    expect_closed(&paths)?;

    let undone = undo(&lab.hub, "b")?;
    assert!(undone["restoredPermits"] == 2 && undone["resumedGrants"] == 1, "{undone}");
    expect_open(&paths)?;
    connection.expect_both_reset(End::Client)?;
    assert_eq!(lab.hub.list("permit list")?, permits);
    assert!(lab.hub.list("block list")?.is_empty());
    assert_eq!(undo(&lab.hub, "b")?["changed"], false);
    Ok(())
}

#[test]
fn what_has_expired_or_another_disable_has_named_stays_closed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, paths) = (&lab.hub, [22, 23, 24, 25].map(|port| a.tcp(&b, port)));
    apply(hub, A_TO_B, "")?.success()?;
    hub.allow(&paths[1..3])?;
    hub.smm(&format!("link add a b 25 {}", briefly()))?;
    expect_open(&paths)?;
    for line in ["link disable a b 22", "link disable --node b", "link disable a b 23"] {
        hub.smm(line)?;
    }
    outwait();
    undo(hub, "b")?;
    expect_open(&paths[2..3])?;
    expect_closed(&[&paths[..2], &paths[3..]].concat())
}

#[test]
fn it_opens_nothing_in_a_quarantine_and_hands_nothing_to_a_new_machine() -> Result<()> {
    let (lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 22), a.tcp(&c, 22)]);
    hub.allow(&paths)?;
    hub.smm("grant add a c 443 --max 1h")?;
    expect_open(&paths)?;
    for line in ["link disable --node a", "node quarantine b", "node replace c --yes"] {
        hub.smm(line)?;
    }
    let undone = undo(hub, "a")?;
    assert!(undone["restoredPermits"] == 1 && undone["resumedGrants"] == 0, "{undone}");
    expect_closed(&paths)?;
    hub.smm("node release b")?;
    expect_open(&paths[..1])
}

#[test]
fn a_release_says_what_it_leaves() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22")?;
    lab.hub.smm("link disable --node b")?;
    let released = attempt(&lab.hub, "link release --node b")?;
    assert!(released.stderr.contains("`smm link undo --node b`"), "{released:?}");
    Ok(())
}

#[test]
fn a_link_that_two_disables_name_opens_when_both_are_undone() -> Result<()> {
    let (lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 22), a.tcp(&b, 80), a.tcp(&c, 80)]);
    apply(hub, A_TO_B, "")?.success()?;
    hub.allow(&paths[1..])?;
    expect_open(&paths)?;
    hub.smm("link disable --all --yes")?;
    hub.smm("link disable --node b")?;
    let undone = attempt(hub, "link undo --all --yes")?;
    assert!(undone.stderr.contains("--node b` still stands for 2 Links"), "{undone:?}");
    expect_open(&paths[2..])?;
    expect_closed(&paths[..2])?;
    undo(hub, "b")?;
    expect_open(&paths)
}

#[test]
fn it_brings_back_nothing_of_a_disable_that_was_released_or_pruned() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 23), a.tcp(&b, 80)]);
    hub.allow(&paths[..1])?;
    expect_open(&paths[..1])?;
    for line in [
        "link disable --node b",
        "link release --node b",
        "link add a b 80",
        "link disable --node b",
    ] {
        hub.smm(line)?;
    }
    undo(hub, "b")?;
    expect_open(&paths[1..])?;
    expect_closed(&paths[..1])?;
    hub.smm("link disable --node b")?;
    apply(hub, A_TO_B, "--prune")?.success()?;
    undo(hub, "b")?;
    expect_closed(&paths)
}
