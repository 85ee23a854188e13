//! Asking for a direct path, by hand, in a file and by a grant.

use anyhow::Result;
use smm_lab::probe::Stream;
use smm_lab::{Hub, Lab};

use crate::model::steps::{A_TO_B, apply, attempt, await_order, plan, restore};

const DIRECT_A_TO_B: &str = "links: [{from: a, to: b, ports: [22], direct: true}]";

/// The ports of the open Links that are asked to be direct.
fn direct_ports(hub: &Hub) -> Result<Vec<u64>> {
    let links = hub.list("link list")?;
    let direct = links.iter().filter(|it| it["direct"] == true);
    Ok(direct.filter_map(|it| it["port"].as_u64()).collect())
}

#[test]
fn adding_a_link_again_sets_whether_it_is_direct_and_loses_no_packet() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    hub.smm("link add a b 22")?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    assert!(hub.smm("link add a b 22 --direct --dry-run")?.contains("make a -> b tcp/22 direct"));
    hub.smm("link add a b 22 --direct")?;
    assert_eq!(direct_ports(hub)?, [22]);
    assert!(hub.smm("permit list")?.contains("in force, direct"));
    assert!(hub.smm("link add a b 22 --direct")?.contains("nothing changed"));

    let plain = attempt(hub, "link add a b 22")?;
    assert!(plain.stderr.contains("a -> b tcp/22 is no longer direct"), "{plain:?}");
    assert!(direct_ports(hub)?.is_empty());
    let audit = hub.smm("audit --action link.reroute")?;
    assert!(audit.contains("direct=true") && audit.contains("direct=false"), "{audit}");
    stream.expect_no_loss()
}

#[test]
fn an_extend_a_rename_and_a_restore_keep_a_link_direct() -> Result<()> {
    let (mut lab, _) = Lab::with_nodes(["a", "b"])?;
    lab.hub.smm("link add a b 22 --direct --for 1h")?;
    lab.hub.smm("link extend a b 22 --for 2h")?;
    lab.hub.smm("node rename b c")?;
    let archive = lab.hub.host.run("smm-control backup")?;
    restore(&mut lab, &archive)?;
    assert_eq!(direct_ports(&lab.hub)?, [22]);
    Ok(())
}

#[test]
fn links_that_can_never_go_directly_are_accepted_with_a_warning() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    for (command, kind) in [
        ("link add a b ping", "ping"),
        ("link add a b 2000-9000", "a wide Link"),
        ("link add a hub 22", "a Link to the hub"),
        ("grant add a b all --max 1h", "a wide Link"),
    ] {
        let added = attempt(hub, &format!("{command} --direct"))?;
        let warning = format!("{kind} cannot go directly, so it stays on the hub");
        assert!(added.succeeded() && added.stderr.contains(&warning), "{added:?}");
    }
    let planned = plan(hub, "links: [{from: b, to: a, port: ping, direct: true}]", "")?;
    assert!(planned.stderr.contains("ping cannot go directly"), "{planned:?}");
    Ok(())
}

#[test]
fn a_change_of_direct_in_a_file_is_planned_and_loses_no_packet() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    apply(hub, A_TO_B, "")?.success()?;
    let stream = Stream::open(&a.tcp(&b, 22))?;
    let said = apply(hub, DIRECT_A_TO_B, "")?.success()?;
    assert!(said.contains("+ direct  a -> b tcp/22") && said.contains("changed=1"), "{said}");
    assert_eq!(direct_ports(hub)?, [22]);
    assert_eq!(plan(hub, DIRECT_A_TO_B, "--detailed-exitcode")?.code, Some(0));

    let said = apply(hub, A_TO_B, "")?.success()?;
    assert!(said.contains("- direct  a -> b tcp/22"), "{said}");
    assert!(direct_ports(hub)?.is_empty());
    stream.expect_no_loss()
}

#[test]
fn a_rollback_takes_a_change_of_direct_back() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    apply(hub, A_TO_B, "")?.success()?;
    let file = "links: [{from: [a, b], to: [a, b], ports: [23]}, {from: a, to: b, port: 22, direct: true}]";
    apply(hub, file, "--batches 2 --pause manual --detach")?.success()?;
    await_order(hub, 1, "paused")?;
    assert_eq!(direct_ports(hub)?, [22]);
    hub.smm("change rollback 1")?;
    await_order(hub, 1, "rolledBack")?;
    assert!(direct_ports(hub)?.is_empty());
    Ok(())
}

#[test]
fn an_export_keeps_links_and_grants_direct() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    hub.host.sh(
        "smm link add a b 22 --direct; smm link add a b 23; smm grant add a b 24 --max 1h --direct",
    )?;
    apply(hub, &hub.smm("policy export")?, "--adopt")?.success()?;
    assert!(hub.list("permit list")?.iter().all(|it| it["kind"] == "file"));
    assert_eq!(direct_ports(hub)?, [22]);
    assert!(hub.smm("grant list")?.contains("active, direct, in the file"));
    Ok(())
}

#[test]
fn only_the_requests_that_a_direct_grant_approves_are_direct() -> Result<()> {
    let (mut lab, _) = Lab::with_nodes(["b"])?;
    let (agent, _) = lab.add_agent("a")?;
    let hub = &lab.hub;
    hub.smm("grant add a b 22,23 --max 1h --direct")?;
    agent.attempt("request b 22 --for 1h")?.success()?;
    let too_long = agent.attempt("request b 23 --for 2h --json")?.json()?;
    hub.smm(&format!("request approve {}", too_long["id"].as_str().unwrap_or_default()))?;
    assert_eq!(hub.list("link list")?.len(), 2);
    assert_eq!(direct_ports(hub)?, [22]);
    Ok(())
}
