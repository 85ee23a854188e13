//! Every way to close a Link closes one to a resource, and no crash does.

use anyhow::Result;
use smm_lab::eventually;

use super::scene::*;
use crate::history::asking::{could, moment};

/// `close` resets a live connection and stops new ones, until `reopen`. Both run on the hub.
fn closes_until(close: &str, reopen: &str) -> Result<()> {
    let scene = Scene::new()?;
    let live = scene.connect(PORT)?;
    scene.lab.hub.host.run(close)?;
    live.expect_reset()?;
    scene.expect_closed(PORT)?;
    scene.lab.hub.host.run(reopen)?;
    scene.connect(PORT).map(drop)
}

#[test]
fn a_disable_cuts() -> Result<()> {
    closes_until("smm link disable app rds 5432", "smm link add app rds 5432")
}

#[test]
fn a_disable_cuts_one_port_out_of_a_wide_link() -> Result<()> {
    let scene = Scene::new()?;
    scene.smm("link add app rds all")?;
    let (doomed, kept) = (scene.connect(80)?, scene.connect(81)?);
    scene.smm("link disable app rds 80")?;
    doomed.expect_reset()?;
    scene.expect_closed(80)?;
    kept.expect_alive()?;
    scene.smm("link release app rds 80")?;
    scene.connect(80).map(drop)
}

#[test]
fn a_quarantine_of_the_resource_cuts() -> Result<()> {
    closes_until("smm node quarantine rds", "smm node release rds")
}

#[test]
fn a_quarantine_of_its_node_cuts() -> Result<()> {
    closes_until("smm node quarantine gate", "smm node release gate")
}

#[test]
fn roots_block_of_the_resource_cuts() -> Result<()> {
    closes_until("smm-firewall block rds", "smm-firewall unblock rds")
}

#[test]
fn roots_block_of_its_node_cuts() -> Result<()> {
    closes_until("smm-firewall block gate", "smm-firewall unblock gate")
}

#[test]
fn a_link_expires_with_the_agent_dead() -> Result<()> {
    let mut scene = Scene::new()?;
    let life = smm_lab::slowed(std::time::Duration::from_secs(4)).as_secs();
    scene.smm(&format!("link add app rds 80 --for {life}s"))?;
    let live = scene.connect(80)?;
    scene.agent.kill();
    eventually("the Link has ended", || Ok(!syn_arrives(&scene.app, &scene.rds, 80)?))?;
    live.expect_reset()
}

#[test]
fn removing_its_node_removes_the_resource() -> Result<()> {
    let scene = Scene::new()?;
    let live = scene.connect(PORT)?;
    scene.smm("node remove gate --yes")?;
    live.expect_cut()?;
    scene.expect_closed(PORT)?;
    eventually("only app is left", || Ok(scene.lab.hub.list("node list")?.len() == 1)).map(drop)
}

#[test]
fn connections_outlive_a_crash_of_the_agent() -> Result<()> {
    let mut scene = Scene::new()?;
    let live = scene.connect(PORT)?;
    scene.agent.kill();
    scene.connect(PORT)?;
    scene.agent.start()?;
    scene.smm("link add app rds 80")?;
    scene.connect(80)?;
    live.expect_alive()
}

#[test]
fn connections_outlive_a_crash_of_the_hubs_daemons() -> Result<()> {
    let mut scene = Scene::new()?;
    let live = scene.connect(PORT)?;
    scene.lab.hub.kill_daemons();
    scene.connect(PORT)?;
    scene.lab.hub.start()?;
    scene.smm("link add app rds 80")?;
    scene.connect(80)?;
    live.expect_alive()
}

#[test]
fn a_restore_brings_the_resource_back_and_keeps_a_disable() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.smm("link add app rds 80")?;
    scene.connect(80)?;
    let archive = scene.lab.hub.host.run("smm-control backup")?;
    scene.smm("link disable app rds 80")?;
    scene.lab.hub.kill_daemons();
    scene.lab.hub.host.run(&format!("smm-control restore --yes {archive}"))?;
    scene.lab.hub.start()?;
    scene.lab.reconnect_nodes()?;
    scene.connect(PORT)?;
    scene.expect_closed(80)
}

#[test]
fn the_history_of_access_to_a_resource_obeys_roots_block_on_its_node() -> Result<()> {
    let scene = Scene::new()?;
    scene.connect(PORT)?;
    let open = moment();
    scene.lab.hub.host.run("smm-firewall block gate")?;
    scene.expect_closed(PORT)?;
    eventually(
        "control has heard",
        || Ok(could(&scene.lab.hub, moment(), "--to rds")?.is_empty()),
    )?;
    assert_eq!(could(&scene.lab.hub, open, "--to rds")?, ["app rds tcp/5432"]);
    Ok(())
}
