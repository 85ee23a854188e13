//! The policy file, judged by packets.

use std::time::Instant;

use anyhow::Result;
use smm_lab::api::Api;
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Hub, Lab};

const LAYERS: &str = "
groups: {web: [w1, w2]}
layers:
  postgres: {provides: database, links: [{from: web, to: db, ports: [5432]}]}
  app: {needs: [database], links: [{from: w1, to: w2, ports: [53], protocol: udp}]}
  reports: {links: [{from: w1, to: db, ports: [5432]}]}
tests: [{from: db, to: web, port: 5432, expect: deny}]
";

fn apply(hub: &Hub, file: &str) -> Result<String> {
    hub.host.write("/tmp/policy.yaml", file)?;
    hub.smm("apply /tmp/policy.yaml --yes")
}

/// The exit code, and all that it printed.
fn attempt(hub: &Hub, arguments: &str) -> Result<(String, String)> {
    let said = hub.host.sh(&format!("smm {arguments} 2>&1 || echo $?"))?;
    Ok((said.lines().last().unwrap_or_default().into(), said))
}

fn refused(hub: &Hub, arguments: &str, words: &str) -> Result<()> {
    hub.host.attempt(&format!("smm {arguments}"))?.refusal(words).map(drop)
}

#[test]
fn layers_open_and_close_and_a_shared_link_loses_no_packet() -> Result<()> {
    let (lab, [w1, w2, db]) = Lab::with_nodes(["w1", "w2", "db"])?;
    let (hub, all) = (&lab.hub, [w1.tcp(&db, 5432), w2.tcp(&db, 5432), w1.udp(&w2, 53)]);
    hub.host.write("/tmp/policy.yaml", &format!("{LAYERS}enable: [app, reports]"))?;
    let (code, said) = attempt(hub, "plan /tmp/policy.yaml --out /tmp/plan --detailed-exitcode")?;
    assert!(code == "2" && said.contains("pulled in: app needs database"), "{said}");
    expect_closed(&all)?;
    assert!(hub.smm("apply /tmp/plan")?.ends_with("revision=1 changed=3\n"));
    expect_open(&all)?;
    expect_closed(&[db.tcp(&w1, 5432)])?;
    let generation = hub.ruleset_generation()?;
    assert!(hub.smm("apply /tmp/policy.yaml")?.ends_with("revision=1 changed=0\n"));
    assert_eq!(hub.ruleset_generation()?, generation);
    hub.smm("plan /tmp/policy.yaml --detailed-exitcode")?;

    let (shared, dropped) = (Stream::open(&all[0])?, Stream::open(&all[2])?);
    hub.host.write("/tmp/policy.yaml", &format!("{LAYERS}enable: [reports]"))?;
    let steps = hub.json("plan /tmp/policy.yaml")?["steps"].take();
    assert_eq!(
        [&steps[0]["layer"], &steps[1]["layer"]],
        ["app", "postgres"],
        "teardown is the reverse"
    );
    refused(hub, "apply /tmp/policy.yaml", "would close 2 Links")?;
    hub.smm("apply /tmp/policy.yaml --yes")?;
    dropped.expect_cut_since(Instant::now())?;
    shared.expect_no_loss()?;
    expect_closed(&all[1..])?;

    assert!(hub.smm("apply --revision 1")?.ends_with("revision=3 changed=2\n"));
    assert_eq!(hub.list("policy history")?.len(), 3);
    expect_open(&all)
}

#[test]
fn a_stale_plan_a_failing_test_and_a_bad_name_change_nothing() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "db-1"])?;
    let hub = &lab.hub;
    let file = |port: u16| format!("links:\n  - {{from: a, to: db-1, ports: [{port}]}}\n");
    for port in [1, 2] {
        hub.host.write(&format!("/tmp/{port}.yaml"), &file(port))?;
        hub.smm(&format!("plan /tmp/{port}.yaml --out /tmp/{port}.plan"))?;
    }
    let raced = hub.host.sh("for n in 1 2; do smm apply /tmp/$n.plan 2>&1 & done; wait")?;
    assert_eq!(
        ["changed=1", "the hub is at 1"].map(|it| raced.matches(it).count()),
        [1, 1],
        "{raced}"
    );
    let winner = hub.list("link list")?[0]["port"].as_u64().unwrap() as u16;

    hub.host.write("/tmp/3.yaml", &file(3))?;
    hub.smm("plan /tmp/3.yaml --out /tmp/3.plan")?;
    hub.host.sh("sed 's/\"port\": 3/\"port\": 4/' /tmp/3.plan >/tmp/edited.plan")?;
    refused(hub, "apply /tmp/edited.plan", "changed since the plan")?;
    hub.smm("link add a db-1 3")?;
    refused(hub, "apply /tmp/3.plan", "changed since the plan")?;
    refused(hub, "plan /tmp/3.yaml --out /tmp/3.yaml", "is no plan")?;

    hub.host.write("/tmp/4.yaml", &(file(4) + "  - {from: a, to: db-2, ports: [4]}"))?;
    refused(
        hub,
        "apply /tmp/4.yaml --yes",
        "line 3, column 19: no node or group named \"db-2\"; did you mean \"db-1\"?",
    )?;
    let failing = file(4) + "tests: [{from: a, to: db-1, port: 4, expect: deny}]";
    hub.host.write("/tmp/4.yaml", &failing)?;
    refused(hub, "apply /tmp/4.yaml --yes", "/tmp/4.yaml:3:9: a -> db-1 tcp/4 should be denied")?;
    let body = serde_json::json!({"proposal": {"file": failing}, "revision": 1, "digest": ""});
    let reply = Api::local(hub).post("/api/v1/control/policy/apply", &smm_lab::api::keyed(body))?;
    reply.problem(422, "policy-tests-failed")?;
    expect_open(&[a.tcp(&b, winner)])?;
    expect_closed(&[a.tcp(&b, 3 - winner), a.tcp(&b, 4)])
}

#[test]
fn a_disable_holds_a_link_against_every_apply_until_it_is_released() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 22), a.tcp(&b, 80)]);
    let file = "links: [{from: a, to: b, ports: [22, 80]}]";
    apply(hub, file)?;
    expect_open(&paths)?;
    refused(hub, "link extend a b 22 --for 1h", "policy file")?;
    hub.smm("link disable a b 22")?;
    for text in [file, "links: []", file] {
        let said = apply(hub, text)?;
        assert_eq!(
            said.contains("! held") && said.contains("disabled by root"),
            text == file,
            "{said}"
        );
        expect_closed(&paths[..1])?;
    }
    assert!(attempt(hub, "why a b 22")?.1.contains("smm link release a b 22"));
    hub.smm("link release a b 22")?;
    expect_open(&paths)?;
    assert!(hub.smm("link release a b 22")?.contains("nothing changed"));

    // A Link that a quarantine kept from ever opening is held too.
    let more = "links: [{from: a, to: b, ports: [22, 80, 443]}]";
    hub.smm("node quarantine b")?;
    assert!(apply(hub, more)?.contains("! waits"));
    hub.smm("link disable --node b")?;
    hub.smm("node release b")?;
    assert!(apply(hub, more)?.ends_with("changed=0\n"));
    let all = [22, 80, 443].map(|port| a.tcp(&b, port));
    expect_closed(&all)?;
    hub.smm("link release --node b")?;
    expect_open(&all)?;

    hub.smm("link disable a b 22")?;
    hub.host.sh("smm node remove b --yes; smm node add b")?;
    let plan = hub.json("plan /tmp/policy.yaml")?;
    assert_eq!([&plan["left"][0]["link"]["port"], &plan["steps"][0]["link"]["port"]], [22, 80]);
    Ok(())
}

#[test]
fn hand_made_links_are_left_alone_unless_adopted() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, named, timed) = (&lab.hub, a.tcp_and_udp(&b, 22), [b.tcp(&a, 80)]);
    hub.allow(&named)?;
    hub.smm("link add b a 80 --for 1h")?;
    let exported = hub.smm("policy export")?;
    assert!(apply(hub, &exported)?.ends_with("changed=0\n"));
    apply(hub, "links: []")?;
    expect_open(&named)?;

    let stream = Stream::open(&named[0])?;
    hub.host.write("/tmp/export.yaml", &exported)?;
    assert!(hub.smm("apply /tmp/export.yaml --adopt")?.ends_with("changed=2\n"));
    stream.expect_no_loss()?;
    apply(hub, "links: []")?;
    expect_closed(&named)?;
    expect_open(&timed)
}
