//! A node that is renamed keeps all that it had, and its connections go on.

use anyhow::Result;
use serde_json::json;
use smm_lab::api::Reply;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Hub, Lab, eventually};

use crate::model::steps::{A_TO_B, apply, plan, post, text};

fn rename(hub: &Hub, from: &str, to: &str) -> Result<Reply> {
    post(hub, &format!("/agents/{from}/rename"), json!({"newNodeId": to}))
}

#[test]
fn no_packet_is_lost_and_the_new_name_closes_its_links() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (agent, a) = lab.add_agent("a")?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 22), b.udp(&a, 53)]);
    hub.smm("link add a b 22 --for 1h")?;
    hub.allow(&paths[1..])?;
    let streams = Stream::open_all(&paths)?;
    rename(hub, "b", "db")?.expect(200)?;
    rename(hub, "a", "web")?.expect(200)?;
    assert_eq!(hub.json("reconcile")?["changed"], 0);
    streams.into_iter().try_for_each(Stream::expect_no_loss)?;
    let rules = hub.host.run("nft list ruleset")?;
    assert!(rules.contains("smm:web:db:tcp:22") && !rules.contains("smm:a:"), "{rules}");
    eventually("the agent follows", || {
        Ok(agent.attempt("status")?.stdout.contains("joined as web"))
    })?;
    eventually("the new name resolves", || Ok(a.host.resolve("db.smm")? == Some(b.address)))?;

    hub.smm("link disable --node web")?;
    expect_closed(&paths)
}

#[test]
fn blocks_grants_and_history_follow() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 22), b.tcp(&a, 22)]);
    apply(hub, A_TO_B, "")?.success()?;
    hub.allow(&paths[1..])?;
    expect_open(&paths)?;
    for line in ["grant add a b 80 --max 1h", "link disable a b 22", "node quarantine b"] {
        hub.smm(line)?;
    }
    rename(hub, "b", "db")?.expect(200)?;
    expect_closed(&paths)?;
    hub.smm("node release db")?;
    expect_open(&paths[1..])?;
    expect_closed(&paths[..1])?;
    assert_eq!(hub.list("grant list")?[0]["targetNodeId"], "db");
    assert_eq!(hub.list("audit --subject db --action link.create")?.len(), 2);
    Ok(())
}

#[test]
fn a_rename_that_a_crash_kept_from_the_kernel_is_finished_by_the_next_pass() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.allow(&path)?;
    let stream = Stream::open(&path[0])?;
    lab.hub.settings.insert("Control__HubHelperPath", "/nowhere".into());
    lab.hub.start_control()?;
    rename(&lab.hub, "b", "db")?.problem(503, "unconfirmed")?;
    lab.hub.settings.remove("Control__HubHelperPath");
    lab.hub.start_control()?;
    lab.hub.smm("reconcile")?;
    assert!(lab.hub.host.run("nft list ruleset")?.contains("smm:a:db:tcp:22"));
    stream.expect_no_loss()
}

#[test]
fn it_escapes_no_block_of_roots_and_takes_no_name_that_is_in_use() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.host.run("smm-firewall block b")?;
    rename(&lab.hub, "b", "db")?.problem(409, "blocked-by-root")?;
    lab.hub.host.run("smm-firewall unblock b")?;
    ["a", "hub"]
        .iter()
        .try_for_each(|name| rename(&lab.hub, "b", name)?.problem(409, "name-taken").map(drop))
}

#[test]
fn it_can_take_a_removed_nodes_name_and_none_of_its_links() -> Result<()> {
    let (lab, [a, b, c]) = Lab::with_nodes(["a", "b", "c"])?;
    lab.hub.allow(&[a.tcp(&b, 22), a.tcp(&b, 80), b.tcp(&c, 22), a.tcp(&c, 80)])?;
    lab.hub.allow(&[a.tcp(&c, 22)])?;
    expect_open(&[a.tcp(&b, 22), a.tcp(&c, 22)])?;
    let own = lab.hub.list("permit list --from a --to c --port 22")?.remove(0);
    lab.hub.smm(&format!("permit end {}", text(&own, "id")?))?;
    lab.hub.smm("node remove b --yes")?;
    rename(&lab.hub, "c", "b")?.expect(200)?;
    expect_open(&[a.tcp(&c, 80)])?;
    expect_closed(&[a.tcp(&c, 22)])
}

#[test]
fn a_file_with_a_former_name_or_a_removed_node_stays_usable() -> Result<()> {
    let (lab, [a, b, _c]) = Lab::with_nodes(["a", "b", "c"])?;
    let (hub, file) = (&lab.hub, "links: [{from: a, to: [b, c], ports: [22]}]");
    apply(hub, file, "")?.success()?;
    rename(hub, "b", "db")?.expect(200)?;
    hub.smm("node remove c --yes")?;
    let planned = plan(hub, file, "--detailed-exitcode")?;
    assert!(
        planned.stderr.contains("read as db") && planned.stderr.contains("c has been removed"),
        "{planned:?}"
    );
    planned.success()?;
    apply(hub, file, "")?.success()?;
    expect_open(&[a.tcp(&b, 22)])
}

#[test]
fn a_restore_keeps_closed_what_was_disabled_under_the_new_name() -> Result<()> {
    let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let paths = [22, 23, 24].map(|port| a.tcp(&b, port));
    lab.hub.allow(&paths)?;
    expect_open(&paths)?;
    let archive = lab.hub.host.run("smm-control backup")?;
    lab.hub.smm("link disable a b 22")?;
    rename(&lab.hub, "b", "db")?.expect(200)?;
    lab.hub.smm("link disable a db 23")?;
    lab.hub.kill_daemons();
    lab.hub.host.run(&format!("smm-control restore --yes {archive}"))?;
    lab.hub.start()?;
    lab.reconnect_nodes()?;
    expect_open(&paths[2..])?;
    expect_closed(&paths[..2])
}

#[test]
fn a_name_that_two_nodes_have_had_is_refused_in_a_file() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b", "c"])?;
    apply(&lab.hub, A_TO_B, "")?.success()?;
    for (from, to) in [("b", "old"), ("c", "b"), ("b", "c")] {
        rename(&lab.hub, from, to)?.expect(200)?;
    }
    plan(&lab.hub, A_TO_B, "")?.refusal("no node or group named \"b\"")?;
    assert_eq!(lab.hub.list("audit --subject old --action link.create")?.len(), 1);
    Ok(())
}
