//! A block stands until somebody lifts it, and is in plain view until then.

use anyhow::Result;
use serde_json::json;
use smm_lab::api::Api;
use smm_lab::probe::{Path, expect_closed, expect_open};
use smm_lab::{Hub, Lab};

use super::steps::{A_TO_B, Job, apply, attempt, await_order, plan, post, text};

#[test]
fn a_saved_plan_does_not_open_a_hand_made_link_that_was_disabled() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.allow(&path)?;
    expect_a_disable_to_outlast_a_saved_plan(&lab.hub, &path)
}

#[test]
fn a_saved_plan_does_not_open_a_jobs_link_that_was_disabled() -> Result<()> {
    let (mut lab, [b]) = Lab::with_nodes(["b"])?;
    let (agent, a) = lab.add_agent("a")?;
    let path = [a.tcp(&b, 22)];
    let job = Job::start(&lab.hub, &agent, &path[0])?;
    expect_a_disable_to_outlast_a_saved_plan(&lab.hub, &path)?;
    job.finish()
}

#[test]
fn a_plan_names_the_permit_that_keeps_a_held_link_open() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, path) = (&lab.hub, [a.tcp(&b, 22)]);
    apply(hub, A_TO_B, "")?.success()?;
    hub.disable(&path)?;
    hub.smm("link add a b 22 --for 1h")?;
    expect_open(&path)?;
    let said = plan(hub, A_TO_B, "")?.success()?;
    assert!(said.contains("! held") && said.contains("open by root's permit"), "{said}");

    let left = plan(hub, A_TO_B, "--json")?.json()?["left"][0].take();
    hub.smm(&format!("permit end {}", text(&left["keptBy"], "id")?))?;
    expect_closed(&path)
}

#[test]
fn a_release_opens_what_was_applied_during_the_quarantine() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let path = [a.tcp(&b, 22)];
    lab.hub.smm("node quarantine b")?;
    apply(&lab.hub, A_TO_B, "")?.success()?;
    expect_closed(&path)?;
    lab.hub.smm("node release b")?;
    expect_open(&path)
}

#[test]
fn disabling_the_wrong_direction_fails_and_names_the_open_one() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (open, once_open) = ([a.tcp(&b, 22)], [b.tcp(&a, 22)]);
    lab.hub.allow(&once_open)?;
    lab.hub.disable(&once_open)?;
    lab.hub.allow(&open)?;
    let refused = attempt(&lab.hub, "link disable b a 22")?;
    assert_eq!(refused.code, Some(1), "{refused:?}");
    refused.refusal("a -> b tcp/22")?;
    expect_open(&open)
}

#[test]
fn repeating_a_disable_succeeds_though_the_reverse_is_open() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let both = [a.tcp(&b, 22), b.tcp(&a, 22)];
    lab.hub.allow(&both)?;
    expect_open(&both)?;
    lab.hub.disable(&both[1..])?;
    assert!(lab.hub.smm("link disable b a 22")?.contains("nothing changed"));
    expect_open(&both[..1])?;
    expect_closed(&both[1..])
}

#[test]
fn why_and_link_show_list_every_permit_and_block_with_its_reason() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b"])?;
    let hub = &lab.hub;
    apply(hub, "links: [{from: a, to: b, ports: [22], reason: backups}]", "")?.success()?;
    hub.smm("link disable a b 22 --reason incident\x1b[2J")?;
    let link = hub.json("link add a b 22 --for 1h --reason forensics")?;
    hub.smm("node quarantine b --reason malware")?;
    for command in ["why a b 22".into(), format!("link show {}", text(&link, "id")?)] {
        let said = attempt(hub, &command)?.stdout;
        let line = |word: &str| said.lines().rfind(|line| line.contains(word)).unwrap_or_default();
        for (reason, with) in [
            ("backups", "file:a:b:tcp:22"),
            ("forensics", "in 1h"),
            ("incident", "smm link release a b 22"),
            ("malware", "smm node release b"),
        ] {
            assert!(line(reason).contains(with) && line(reason).contains("root"), "{said}");
        }
        assert!(!said.contains('\x1b'), "{said}");
    }
    Ok(())
}

#[test]
fn standing_blocks_are_listed_and_counted_until_they_are_lifted() -> Result<()> {
    let (lab, _) = Lab::with_nodes(["a", "b", "c"])?;
    let hub = &lab.hub;
    for line in ["link add a b 22", "link disable a b 22", "node quarantine c"] {
        hub.smm(line)?;
    }
    assert_eq!(hub.json("status")?["standingBlocks"], json!({"disable": 1, "quarantine": 1}));
    assert!(hub.smm("status")?.contains("1 quarantine, 1 disable"));
    let metrics = Api::local(hub).get("/metrics")?.body;
    assert!(metrics.contains("smm_blocks{kind=\"quarantine\"} 1.0\n"), "{metrics}");
    assert_eq!(hub.list("block list --node c")?.len(), 1);

    for block in hub.list("block list")? {
        hub.host.run(text(&block, "undo")?)?;
    }
    assert_eq!(hub.json("status")?["standingBlocks"], json!({}));
    Ok(())
}

fn expect_a_disable_to_outlast_a_saved_plan(hub: &Hub, path: &[Path]) -> Result<()> {
    expect_open(path)?;
    hub.disable(path)?;
    plan(hub, A_TO_B, "--out /tmp/saved")?.success()?;
    hub.smm("apply /tmp/saved")?;
    expect_closed(path)?;
    hub.smm("link release a b 22")?;
    expect_open(path)
}

#[test]
fn a_rollback_after_the_orders_end_opens_nothing_of_a_node_that_was_disabled() -> Result<()> {
    let (lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
    let (hub, path) = (&lab.hub, [a.tcp(&b, 22)]);
    apply(hub, A_TO_B, "")?.success()?;
    expect_open(&path)?;
    apply(hub, "links: [{from: a, to: b, ports: [80]}]", "--batches 1")?.success()?;
    hub.smm("link disable --node b")?;
    post(hub, "/changes/1/steer", json!({"command": "rollback"}))?.expect(200)?;
    await_order(hub, 1, "rolledBack")?;
    expect_closed(&path)
}
