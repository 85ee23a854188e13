//! A direct Link's usage is the hub's and the target's, with nothing counted twice.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use smm_lab::eventually;
use smm_lab::probe::{Connection, End, Path};

use super::meter;
use crate::direct::scene::Scene;

#[track_caller]
fn expect_usage(scene: &Scene, connections: u64, uncounted: u64) -> Result<()> {
    let mut both = [Value::Null, Value::Null];
    let waited = eventually("the usage is what the target has seen", || {
        let bytes = meter::read(&scene.b)?.iter().sum::<u64>() - uncounted;
        let shown = scene.lab.hub.list("link list --port 22")?[0]["usage"].take();
        both = [shown, json!({"connections": connections, "bytes": bytes})];
        Ok(both[0] == both[1])
    });
    waited.map(drop).with_context(|| format!("shown and seen: {both:?}"))
}

fn transfer(path: &Path) -> Result<()> {
    path.transfer(&[7; 20_000]).map(drop)
}

#[test]
fn usage_has_every_byte_and_connection_of_both_paths_once() -> Result<()> {
    let scene = Scene::new()?;
    let path = scene.open(22)?;
    meter::install(&scene.b)?;
    transfer(&path)?;
    let moving = Connection::open(&path)?;
    scene.set_direct_path(false)?;
    End::BOTH.into_iter().try_for_each(|end| moving.expect_heard(end))?;
    transfer(&path)?;
    expect_usage(&scene, 3, 0)
}

#[test]
fn usage_outlives_a_new_deadline_and_restarts_with_flows_off() -> Result<()> {
    let settings = [("Control__Flows", "false")];
    let mut scene = Scene::with(&settings, |lab| Ok([lab.add_host("a")?, lab.add_host("b")?]))?;
    let path = scene.a.tcp(&scene.b, 22);
    scene.allow(&path, "--for 1h")?;
    meter::install(&scene.b)?;
    transfer(&path)?;
    scene.allow(&path, "--for 2h")?;
    transfer(&path)?;
    expect_usage(&scene, 2, 0)?;
    transfer(&path)?;
    scene.target.start()?;
    scene.lab.hub.start_control()?;
    scene.expect_path(&path, "direct")?;
    transfer(&path)?;
    expect_usage(&scene, 4, 0)
}

#[test]
fn a_link_that_is_opened_anew_begins_unused() -> Result<()> {
    let scene = Scene::new()?;
    let path = scene.open(22)?;
    // This one keeps the table, and its count of first packets, in place.
    scene.open(23)?;
    meter::install(&scene.b)?;
    transfer(&path)?;
    scene.lab.hub.smm(&format!("link disable {path}"))?;
    scene.allow(&path, "")?;
    let before = meter::read(&scene.b)?.iter().sum();
    transfer(&path)?;
    expect_usage(&scene, 1, before)
}
