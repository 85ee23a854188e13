//! On the lanes that control names, the hub picks up no connection that it does not know.

use std::ops::Range;

use anyhow::Result;
use serde_json::{Value, json};
use smm_lab::probe::{Connection, End, Path, expect_closed, expect_open};
use smm_lab::{HELPER, Host, Hub, Lab, TABLE, eventually};

use super::without_control;

#[test]
fn an_unknown_connection_is_reset_at_either_end_under_any_link() -> Result<()> {
    let (lab, [a, b]) = without_control(["a", "b"])?;
    let (hub, paths) = (&lab.hub, [22, 2000, 2001].map(|port| a.tcp(&b, port)));
    apply(hub, [connect(22), connect("2000-3000"), refuse(&paths[..2])])?;
    let [single, wide, other] = paths.each_ref().map(Connection::open);
    let (single, wide, other) = (single?, wide?, other?);
    hub.flush_conntrack()?;
    single.expect_both_reset(End::Client)?;
    wide.expect_both_reset(End::Server)?;
    End::BOTH.into_iter().try_for_each(|end| other.expect_heard(end))
}

#[test]
fn known_and_new_connections_work_as_usual() -> Result<()> {
    let (lab, [a, b]) = without_control(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    apply(&lab.hub, [connect(22)])?;
    let known = Connection::open(&paths[0])?;
    apply(&lab.hub, [refuse(&paths)])?;
    End::BOTH.into_iter().try_for_each(|end| known.expect_heard(end))?;
    expect_open(&paths)
}

#[test]
fn a_packet_that_conntrack_calls_invalid_is_dropped() -> Result<()> {
    let (lab, [a, b]) = without_control(["a", "b"])?;
    let paths = [a.tcp(&b, 22)];
    apply(&lab.hub, [connect(22), refuse(&paths)])?;
    let connection = Connection::open(&paths[0])?;
    lab.hub.host.tune("netfilter/nf_conntrack_tcp_loose", 0)?;
    lab.hub.flush_conntrack()?;
    End::BOTH.into_iter().try_for_each(|end| connection.expect_unheard(end))?;
    // It was not reset, so it goes on once the lane has left the set.
    apply(&lab.hub, [refuse(&[])])?;
    End::BOTH.into_iter().try_for_each(|end| connection.expect_heard(end))
}

#[test]
fn mending_the_base_chains_keeps_the_lanes() -> Result<()> {
    let (lab, [a, b]) = without_control(["a", "b"])?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 22), a.udp(&b, 53)]);
    apply(hub, [refuse(&paths)])?;
    assert_eq!(hub.marker(), None);
    hub.nft(&format!("flush chain {TABLE} unknown"))?;
    eventually("the chain is mended", || Ok(hub.host.run("smm-firewall status").is_ok()))?;
    assert_eq!(listed(hub)?, refuse(&paths)["refuseUnknown"]["lanes"]);
    Ok(())
}

#[test]
fn nothing_opens_on_a_lane_that_cannot_be_put_in_the_set() -> Result<()> {
    let (mut lab, [a, b]) = without_control(["a", "b"])?;
    lab.hub.kill_firewall();
    lab.hub.nft(&format!("flush chain {TABLE} unknown; delete set {TABLE} refusing_unknown"))?;
    assert_eq!(listed(&lab.hub)?, json!([]));
    let paths = [22, 2000, 23, 2001].map(|port| a.tcp(&b, port));
    let changes = [connect(22), connect("2000-3000"), connect(23), refuse(&paths[..2])];
    assert_eq!(refusals(&lab.hub, &changes)?, [true, true, false, true]);
    expect_open(&paths[2..])?;
    expect_closed(&paths[..2])
}

#[test]
fn ten_thousand_lanes_replace_others_in_a_user_namespace() -> Result<()> {
    let mut lab = Lab::boot_in_user_namespace()?;
    lab.hub.start_firewall()?;
    let lanes = |ports: Range<u16>| {
        let lane =
            |port| json!({"from": "10.77.0.2", "to": "10.77.0.3", "protocol": "tcp", "port": port});
        Value::from_iter(ports.map(lane))
    };
    for lanes in [lanes(1..10_001), lanes(9990..10_010)] {
        apply(&lab.hub, [json!({"refuseUnknown": {"lanes": lanes}})])?;
        assert!(listed(&lab.hub)? == lanes);
    }
    Ok(())
}

fn connect(port: impl Into<Value>) -> Value {
    let key = json!({"source": "a", "target": "b", "protocol": "tcp", "port": port.into()});
    json!({"connect": {"key": key, "deadline": null}})
}

fn refuse(paths: &[Path]) -> Value {
    let lane = |Path { source, target, protocol, port }: &Path| json!({"from": source.address, "to": target.address, "protocol": protocol.name(), "port": port});
    json!({"refuseUnknown": {"lanes": Value::from_iter(paths.iter().map(lane))}})
}

fn apply<const N: usize>(hub: &Hub, changes: [Value; N]) -> Result<()> {
    assert_eq!(refusals(hub, &changes)?, [false; N]);
    Ok(())
}

/// Which of the changes the helper refuses.
fn refusals(hub: &Hub, changes: &[Value]) -> Result<Vec<bool>> {
    let document = json!({"version": 1, "changes": changes}).to_string();
    let answer = hub.host.feed(Host::command(HELPER).arg("link-apply"), &document)?.json()?;
    let outcomes = answer["outcomes"].as_array().into_iter().flatten();
    Ok(outcomes.map(|outcome| !outcome["refusal"].is_null()).collect())
}

fn listed(hub: &Hub) -> Result<Value> {
    Ok(hub.host.attempt(&format!("{HELPER} link-list --json"))?.json()?["refusingUnknown"].take())
}
