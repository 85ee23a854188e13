//! What a plan tells, and which files it refuses.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::probe::{expect_closed, expect_open};

use super::steps::{A_TO_B, apply, attempt, plan, text};

#[test]
fn a_deny_test_that_a_live_link_contradicts_fails_and_names_the_permit() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, denied) = (&lab.hub, [b.tcp(&a, 80)]);
    hub.allow(&denied)?;
    let file = format!("{A_TO_B}\ntests: [{{from: b, to: a, port: 80, expect: deny}}]");
    plan(hub, &file, "")?.refusal("root's permit")?;
    apply(hub, &file, "")?.refusal("root's permit")?;
    expect_open(&denied)?;
    assert!(hub.list("policy history")?.is_empty());

    apply(hub, &file, "--prune")?.success()?;
    expect_closed(&denied)
}

#[test]
fn a_plan_lists_the_links_and_grants_that_the_file_does_not_name() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    apply(hub, A_TO_B, "")?.success()?;
    hub.smm("link add b a 80")?;
    hub.smm("grant add b a 443 --max 1h")?;
    let said = plan(hub, A_TO_B, "--detailed-exitcode")?.success()?;
    assert!(said.contains("b -> a tcp/80") && said.contains("b -> a tcp/443"), "{said}");
    assert_eq!(plan(hub, A_TO_B, "--prune --detailed-exitcode")?.code, Some(2));
    Ok(())
}

#[test]
fn pruning_asks_and_then_ends_what_the_file_does_not_name() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, paths) = (&lab.hub, [a.tcp(&b, 22), b.tcp(&a, 80)]);
    hub.allow(&paths[1..])?;
    hub.smm("grant add b a 443 --max 1h")?;
    apply(hub, A_TO_B, "")?.success()?;
    attempt(hub, "apply /tmp/policy.yaml --prune")?.refusal("end 1 permit and remove 1 grant")?;
    expect_open(&paths)?;

    apply(hub, A_TO_B, "--prune")?.success()?;
    expect_open(&paths[..1])?;
    expect_closed(&paths[1..])?;
    assert!(hub.list("grant list")?.is_empty());
    Ok(())
}

#[test]
fn a_saved_plan_prunes_only_what_it_showed() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, later) = (&lab.hub, [b.tcp(&a, 80)]);
    plan(hub, A_TO_B, "--out /tmp/plain")?.success()?;
    plan(hub, A_TO_B, "--prune --out /tmp/pruning")?.success()?;
    hub.allow(&later)?;
    attempt(hub, "apply /tmp/plain --prune")?.refusal("made without --prune")?;
    let stale = attempt(hub, "apply /tmp/pruning --json")?.json()?;
    assert_eq!(stale["type"], "urn:smm:plan-stale");
    expect_open(&later)
}

#[test]
fn layers_close_only_when_the_file_says_that_none_is_on() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (path, layers) = ([a.tcp(&b, 22)], format!("layers: {{ssh: {{{A_TO_B}}}}}\n"));
    apply(&lab.hub, &format!("{layers}enable: ssh"), "")?.success()?;
    apply(&lab.hub, &layers, "")?.refusal("enable: []")?;
    expect_open(&path)?;
    apply(&lab.hub, &format!("{layers}enable: []"), "")?.success()?;
    expect_closed(&path)
}

#[test]
fn a_changed_reason_reaches_an_open_link() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let file = |reason| format!("links: [{{from: a, to: b, ports: [22], reason: {reason}}}]");
    apply(&lab.hub, &file("backups"), "")?.success()?;
    let before = lab.hub.policy(&a.tcp(&b, 22))?;
    apply(&lab.hub, &file("deploys"), "")?.success()?;
    let after = lab.hub.json(&format!("link show {}", text(&before, "id")?))?;
    assert!(after["reason"] == "deploys" && after["actualState"] == "Active", "{after}");
    Ok(())
}
