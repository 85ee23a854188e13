//! A direct Link's usage outlives the rewriting of its counters, and the programs that report it.

use anyhow::Result;
use smm_lab::eventually;
use smm_lab::probe::Path;

use super::meter::{self, expect_usage};
use crate::direct::scene::Scene;

/// A timed Link that has carried one transfer.
fn used_once() -> Result<(Scene, Path)> {
    let settings = [("Control__Flows", "false")];
    let scene = Scene::with(&settings, |lab| Ok([lab.add_host("a")?, lab.add_host("b")?]))?;
    let path = scene.a.tcp(&scene.b, 22);
    scene.allow(&path, "--for 1h")?;
    meter::install(&scene.b)?;
    transfer(&scene, &path).map(|()| (scene, path))
}

/// What passes in the moment of a rewrite is not counted, so it waits for the last packet.
fn transfer(scene: &Scene, path: &Path) -> Result<()> {
    path.transfer(&[7; 20_000])?;
    let is_over = || Ok(scene.b.host.run("ss -Htn state last-ack sport = 22")?.trim().is_empty());
    eventually("the connection has ended", is_over).map(drop)
}

fn extend(scene: &Scene, path: &Path) -> Result<()> {
    scene.lab.hub.smm(&format!("link add {path} --direct --for 2h"))?;
    eventually("the target has the new deadline", || {
        Ok(scene.b.host.run("nft list set ip smm_direct inbound")?.contains("expires 1h"))
    })
    .map(drop)
}

#[test]
fn usage_outlives_a_new_deadline_and_restarts_with_flows_off() -> Result<()> {
    let (mut scene, path) = used_once()?;
    extend(&scene, &path)?;
    scene.expect_path(&path, "direct")?;
    transfer(&scene, &path)?;
    expect_usage(&scene, 2)?;
    transfer(&scene, &path)?;
    scene.target.start()?;
    scene.lab.hub.start_control()?;
    scene.expect_path(&path, "direct")?;
    transfer(&scene, &path)?;
    expect_usage(&scene, 4)
}

#[test]
fn usage_that_was_not_yet_reported_outlives_a_new_deadline_and_a_crash() -> Result<()> {
    let (mut scene, path) = used_once()?;
    extend(&scene, &path)?;
    scene.target.start()?;
    expect_usage(&scene, 1)
}
