//! A deposed hub forwards nothing. The nodes are plain peers, which go on sending to it.

use std::time::Instant;

use anyhow::Result;
use smm_lab::probe::{Path, Stream, expect_closed, expect_open};

use super::scene::{FIRST, SECOND, Scene, shut_out};

fn with_stream() -> Result<(Scene, [Path; 1], Stream)> {
    let mut scene = Scene::new()?;
    let [a, b] = scene.lab.join_all(["a", "b"])?;
    let path = [a.udp(&b, 53)];
    scene.lab.hub.allow(&path)?;
    let stream = Stream::open(&path[0])?;
    Ok((scene, path, stream))
}

/// The Link is in the first hub's kernel all the while, so only the fence stops it.
fn disable_on_successor(scene: &Scene, path: &[Path], stream: &Stream) -> Result<Instant> {
    scene.second.expect_hub("hub-2", "active")?;
    let taken_at = Instant::now();
    scene.second.disable(path)?;
    let live = scene.lab.hub.host.run("nft list set inet ochenstarik_smm live")?;
    assert!(live.contains("smm:a:b:udp:53"), "{live}");
    stream.expect_cut_since(taken_at)?;
    expect_closed(path).map(|()| taken_at)
}

#[test]
fn not_with_its_control_frozen_nor_when_that_thaws() -> Result<()> {
    let (scene, path, stream) = with_stream()?;
    let frozen = scene.lab.hub.freeze_control()?;
    let taken_at = disable_on_successor(&scene, &path, &stream)?;
    drop(frozen);
    scene.second.expect_hub("hub-1", "ready")?;
    stream.expect_cut_since(taken_at)
}

#[test]
fn not_while_it_reaches_only_the_nodes_nor_when_it_comes_back() -> Result<()> {
    let (mut scene, path, stream) = with_stream()?;
    shut_out(&scene.lab.hub.host, &[SECOND, scene.postgres.port])?;
    shut_out(&scene.second.host, &[FIRST])?;
    let taken_at = disable_on_successor(&scene, &path, &stream)?;
    // It still takes itself for the last active hub.
    scene.lab.hub.start_firewall()?;
    scene.lab.hub.start_control()?;
    expect_closed(&path)?;
    shut_out(&scene.lab.hub.host, &[])?;
    shut_out(&scene.second.host, &[])?;
    scene.second.expect_hub("hub-1", "ready")?;
    stream.expect_cut_since(taken_at)
}

#[test]
fn a_hub_that_loses_only_the_database_hands_over() -> Result<()> {
    let (scene, path, stream) = with_stream()?;
    shut_out(&scene.lab.hub.host, &[scene.postgres.port])?;
    disable_on_successor(&scene, &path, &stream).map(drop)
}

#[test]
fn hubs_that_lose_only_each_other_leave_the_active_one_forwarding() -> Result<()> {
    let (scene, path, stream) = with_stream()?;
    scene.lab.underlay.set_apart([FIRST, SECOND], true)?;
    scene.lab.hub.expect_hub("hub-2", "unreachable")?;
    std::thread::sleep(super::database_outage::BEYOND_THE_LEASE);
    expect_open(&path)?;
    assert_eq!(scene.second.hub_info("hub-2")?["state"], "ready");
    scene.lab.hub.disable(&path)?;
    stream.expect_cut_since(Instant::now())
}
