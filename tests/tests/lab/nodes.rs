//! Nodes come and go, and one in a bad state stops no other (P8).

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use smm_lab::probe::{Stream, expect_closed, expect_open, ping};
use smm_lab::{Lab, NODES_FILE, TABLE};

#[test]
fn a_link_to_a_reserved_node_opens_when_the_node_joins() -> Result<()> {
    let (mut lab, [a]) = Lab::with_nodes(["a"])?;
    lab.hub.smm("node add late")?;
    let reserved = lab.hub.json("node show late")?;
    let policy = lab.hub.json("link add a late 22")?;
    assert_eq!(policy["actualState"], "PendingActivation");
    let pass = lab.hub.json("reconcile")?;
    assert!(pass["deferredIds"] == json!([policy["id"]]) && pass["failed"] == 0, "{pass}");

    let late = lab.join("late")?;
    assert_eq!(reserved["address"], late.address.to_string());
    expect_open(&[a.tcp(&late, 22)])
}

#[test]
fn a_removed_node_is_cut_off_and_its_successor_inherits_nothing() -> Result<()> {
    let (mut lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let paths = [a.udp(&b, 1), a.udp(&c, 2), c.tcp(&b, 3)];
    lab.hub.allow(&paths)?;
    let bystander = Stream::open(&paths[0])?;
    let doomed = Stream::open_all(&paths[1..])?;

    lab.hub.smm("node remove c --yes")?;
    let returned = Instant::now();
    doomed.iter().try_for_each(|stream| stream.expect_cut_since(returned))?;
    assert!(!ping(&c, &lab.hub.node)?);
    assert_eq!(lab.hub.host.run("wg show smm0 peers")?.lines().count(), 2);

    let successor = lab.join("c")?;
    expect_closed(&[a.udp(&successor, 2), successor.tcp(&b, 3)])?;
    bystander.expect_no_loss()
}

#[test]
fn a_node_whose_record_cannot_be_mended_stops_no_other() -> Result<()> {
    let (mut lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    let (bad, good) = ([a.tcp(&b, 22)], [a.tcp(&c, 22)]);
    lab.hub.allow(&bad)?;
    lab.hub.allow(&good)?;
    lab.hub.kill_firewall();
    // A mount point cannot be replaced, so the damage stays.
    lab.hub.host.sh(&format!(
        "sed -i 's/{}/junk/' {NODES_FILE}; mount --bind {NODES_FILE} {NODES_FILE}",
        b.address
    ))?;
    lab.hub.nft(&format!("flush chain {TABLE} links"))?;
    expect_closed(&good)?;

    let pass = lab.hub.host.attempt("smm reconcile --json")?;
    assert!(!pass.succeeded());
    let failed = pass.json()?["failedIds"].as_array().cloned().unwrap_or_default();
    assert!(failed.contains(&lab.hub.policy(&bad[0])?["id"]), "{pass:?}");
    assert_eq!(lab.hub.policy(&good[0])?["actualState"], "Active");
    expect_open(&good)?;
    lab.hub.disable(&good)?;
    lab.hub.disable(&bad)?;
    expect_closed(&[good, bad].concat())
}
