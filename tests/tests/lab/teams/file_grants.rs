//! Grants in a policy file.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Path, Stream, expect_closed};
use smm_lab::{Agent, sleep_until};

use super::Scene;
use super::until::soon;
use crate::model::steps::{apply, attempt, plan};

const FILE: &str = "grants: [{from: build, to: db, port: 22, max: 1h}]";

fn with_agent() -> Result<(Scene, Agent, Path)> {
    let mut scene = Scene::new()?;
    let (agent, node) = scene.lab.add_agent("build")?;
    let path = node.tcp(&scene.db, 22);
    Ok((scene, agent, path))
}

fn is_granted(agent: &Agent) -> Result<bool> {
    Ok(agent.attempt("request db 22 --for 1h --json")?.json()?["state"] == "approved")
}

#[test]
fn dropping_a_grant_from_the_file_cuts_the_access_that_it_gave() -> Result<()> {
    let (scene, agent, path) = with_agent()?;
    let hub = &scene.lab.hub;
    assert!(apply(hub, FILE, "")?.success()?.contains("+ grant"));
    assert!(is_granted(&agent)?);
    let stream = Stream::open(&path)?;
    plan(hub, FILE, "--detailed-exitcode")?.success()?;
    attempt(hub, "grant remove build db 22")?.refusal("is in the policy file")?;
    apply(hub, "name: other\nlinks: []", "")?.success()?;
    stream.expect_flowing()?;
    apply(hub, "links: []", "")?.success()?;
    stream.expect_cut_since(Instant::now())?;
    assert!(!is_granted(&agent)?);
    Ok(())
}

#[test]
fn a_disable_holds_however_the_file_is_applied_again() -> Result<()> {
    let (scene, agent, path) = with_agent()?;
    apply(&scene.lab.hub, FILE, "")?.success()?;
    assert!(is_granted(&agent)?);
    scene.smm("link disable build db 22")?;
    for file in [FILE, "links: []", FILE, &format!("name: other\n{FILE}")] {
        apply(&scene.lab.hub, file, "")?.success()?;
        assert!(!is_granted(&agent)?, "{file}");
    }
    expect_closed(&[path])?;
    scene.smm("grant resume build db 22")?;
    assert!(is_granted(&agent)?);
    Ok(())
}

#[test]
fn nothing_that_a_grant_gives_outlasts_its_until() -> Result<()> {
    let (scene, agent, path) = with_agent()?;
    let (until, over) = soon();
    apply(&scene.lab.hub, &FILE.replace("1h", &format!("1h, until: {until}")), "")?.success()?;
    assert!(is_granted(&agent)?);
    Stream::open(&path)?.expect_cut_since(over)?;
    sleep_until(over);
    assert!(!is_granted(&agent)? && scene.lab.hub.list("grant list")?.is_empty());
    apply(&scene.lab.hub, FILE, "")?.success()?;
    assert!(is_granted(&agent)?);
    Ok(())
}

#[test]
fn an_export_can_be_adopted_with_its_grants_and_rules() -> Result<()> {
    let scene = Scene::new()?;
    let hub = &scene.lab.hub;
    apply(
        hub,
        "never: [{from: tag:staging, to: tag:prod}, {from: db, to: web, ports: [20-30]}]",
        "",
    )?
    .success()?;
    hub.smm("grant add laptop db 22 --max 90m --group deploy")?;
    let (file, before) = (hub.smm("policy export")?, hub.list("grant list")?);
    apply(hub, &file, "--adopt --prune")?.success()?;
    let after = hub.list("grant list")?;
    assert_eq!(
        (after.len(), &after[0]["id"], &after[0]["file"]),
        (1, &before[0]["id"], &"default".into())
    );
    assert_eq!(hub.smm("policy export")?, file);
    Ok(())
}
