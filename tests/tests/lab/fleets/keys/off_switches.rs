//! Revoking and suspending a key.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Stream, expect_closed, expect_open};

use super::Scene;

#[test]
fn a_revoked_key_admits_nobody_and_its_nodes_stay() -> Result<()> {
    let mut scene = Scene::new("")?;
    let (_agent, path) = scene.member("web-1")?;
    scene.lab.hub.smm("key revoke web")?;
    scene.expect_refused("web-2", "key-revoked")?;
    expect_open(&[path])
}

#[test]
fn revoking_with_its_nodes_cuts_their_streams_alone() -> Result<()> {
    let mut scene = Scene::new("")?;
    let (_agent, path) = scene.member("web-1")?;
    scene.key = scene.lab.hub.smm("key add second --tag web")?;
    let (_other, bystander) = scene.member("web-2")?;
    let (doomed, bystander) = (Stream::open(&path)?, Stream::open(&bystander)?);
    scene.lab.hub.smm("key revoke web --nodes --yes")?;
    doomed.expect_cut_since(Instant::now())?;
    bystander.expect_no_loss()
}

#[test]
fn a_quarantine_suspends_the_key_until_the_release() -> Result<()> {
    let mut scene = Scene::new("")?;
    let _sick = scene.member("web-1")?;
    scene.lab.hub.smm("node quarantine web-1")?;
    scene.expect_refused("web-2", "key-suspended")?;
    scene.lab.hub.smm("node release web-1")?;
    scene.member("web-2").map(drop)
}

#[test]
fn a_resumed_key_admits_others_and_the_quarantine_stays() -> Result<()> {
    let mut scene = Scene::new("")?;
    let (_sick, path) = scene.member("web-1")?;
    scene.lab.hub.host.sh("smm node quarantine web-1; smm key resume web")?;
    scene.member("web-2")?;
    expect_closed(&[path])
}

#[test]
fn keep_key_leaves_the_key_in_use() -> Result<()> {
    let mut scene = Scene::new("")?;
    let (_sick, path) = scene.member("web-1")?;
    scene.lab.hub.smm("node quarantine web-1 --keep-key")?;
    scene.member("web-2")?;
    expect_closed(&[path])
}

#[test]
fn a_node_in_quarantine_does_not_free_the_key_by_leaving() -> Result<()> {
    let mut scene = Scene::new("--ephemeral")?;
    let (sick, _) = scene.member("web-1")?;
    scene.lab.hub.smm("node quarantine web-1")?;
    sick.attempt("leave --yes")?.success()?;
    scene.expect_refused("web-2", "key-suspended")
}

#[test]
fn a_restore_does_not_revive_a_revoked_key() -> Result<()> {
    let mut scene = Scene::new("")?;
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    scene.lab.hub.smm("key revoke web")?;
    restore(&mut scene, &archive)?;
    scene.expect_refused("web-1", "key-revoked")
}

#[test]
fn a_restore_gives_back_no_use() -> Result<()> {
    let mut scene = Scene::new("--uses 1")?;
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    scene.member("web-1")?;
    restore(&mut scene, &archive)?;
    scene.expect_refused("web-2", "key-spent")
}

fn restore(scene: &mut Scene, archive: &str) -> Result<()> {
    scene.lab.hub.kill_daemons();
    scene.lab.hub.host.run(&format!("smm-control restore --yes {archive}"))?;
    scene.lab.hub.start()
}
