//! P2 where the hub has never seen the connection.

use anyhow::Result;
use smm_lab::probe::{Connection, End, Stream, expect_open};

use super::scene::Scene;

fn expect_all_reset(connections: [Connection; 2]) -> Result<()> {
    connections.iter().zip(End::BOTH).try_for_each(|(it, first)| it.expect_both_reset(first))
}

#[test]
fn a_direct_connection_that_was_cut_stays_cut_on_either_path() -> Result<()> {
    let scene = Scene::new()?;
    let (path, hub) = (scene.open(22)?, &scene.lab.hub);
    let open = || Ok::<_, anyhow::Error>([Connection::open(&path)?, Connection::open(&path)?]);
    let (first, second, third) = (open()?, open()?, open()?);
    hub.smm(&format!("link disable {path}"))?;
    let source_port = first[0].source_port;
    expect_all_reset(first)?;
    hub.smm(&format!("link add {path}"))?;
    expect_all_reset(second)?;
    scene.allow(&path, "")?;
    expect_all_reset(third)?;
    scene.expect_past_hub(&Stream::open_from(&path, source_port)?)
}

#[test]
fn a_connection_that_the_hub_cut_does_not_go_on_directly() -> Result<()> {
    let scene = Scene::new()?;
    let (path, hub) = (scene.a.tcp(&scene.b, 22), &scene.lab.hub);
    scene.open(80)?;
    hub.smm(&format!("link add {path}"))?;
    let connections = [Connection::open(&path)?, Connection::open(&path)?];
    hub.smm(&format!("link disable {path}"))?;
    scene.allow(&path, "")?;
    expect_all_reset(connections)
}

#[test]
fn a_silent_connection_is_cut_though_its_link_was_no_longer_direct() -> Result<()> {
    let mut scene = Scene::new()?;
    let path = scene.open(22)?;
    let connections = [Connection::open(&path)?, Connection::open(&path)?];
    scene.lab.hub.smm(&format!("link add {path}"))?;
    scene.lab.hub.start_control()?;
    scene.lab.hub.smm(&format!("link disable {path}"))?;
    scene.lab.hub.smm(&format!("link add {path}"))?;
    expect_all_reset(connections)
}

#[test]
fn until_a_node_has_cut_its_end_the_hub_picks_up_no_connection() -> Result<()> {
    let mut scene = Scene::with_short_leases()?;
    let path = scene.open(22)?;
    let connections = [Connection::open(&path)?, Connection::open(&path)?];
    scene.source.kill();
    scene.target.kill();
    scene.lab.hub.host.attempt(&format!("smm link disable {path}"))?;
    scene.expect_state(&path, "Disabled")?;
    scene.lab.hub.smm(&format!("link add {path} --direct"))?;
    scene.lab.hub.kill_daemons();
    scene.lab.hub.host.run("nft delete table inet ochenstarik_smm")?;
    scene.lab.hub.start()?;
    expect_open(std::slice::from_ref(&path))?;
    expect_all_reset(connections)?;

    scene.source.start()?;
    scene.target.start()?;
    scene.expect_path(&path, "direct")?;
    let stream = Stream::open(&path)?;
    scene.set_direct_path(false)?;
    scene.expect_through_hub(&stream)
}
