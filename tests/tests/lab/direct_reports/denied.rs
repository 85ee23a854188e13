//! What a target refuses on a direct path is in `smm denied`.

use std::net::UdpSocket;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use smm_lab::eventually;

use crate::direct::scene::Scene;

fn attempt(scene: &Scene, times: usize) -> Result<()> {
    let socket = scene.a.host.enter(|| UdpSocket::bind((scene.a.address, 0)))?;
    (0..times).try_for_each(|_| Ok(socket.send_to(&[7], (scene.b.address, 53)).map(drop)?))
}

#[track_caller]
fn expect_attempts(scene: &Scene, count: u64) -> Result<()> {
    let row =
        |it: &Value| json!([it["sourceNodeId"], it["targetNodeId"], it["port"], it["attempts"]]);
    let mut rows = Vec::new();
    let waited = eventually(&format!("one row has {count} attempts"), || {
        rows = scene.lab.hub.list("denied")?.iter().map(row).collect();
        Ok(rows == [json!(["a", "b", 53, count])])
    });
    waited.map(drop).with_context(|| format!("there are {rows:?}"))
}

#[test]
fn attempts_by_the_hub_and_directly_are_one_row_and_a_silent_agent_is_named() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.open(22)?;
    attempt(&scene, 2)?;
    scene.turn_source_hostile()?;
    scene.expect_unseen(|| attempt(&scene, 3))?;
    expect_attempts(&scene, 5)?;
    let warnings = scene.lab.hub.host.attempt("smm denied")?.stderr;
    assert!(warnings.contains("No agent answers on a,"), "{warnings}");
    Ok(())
}
