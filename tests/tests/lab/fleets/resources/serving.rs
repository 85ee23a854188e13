//! What passes to a resource, and what the hub says of it.

use std::io::{Read, Write};
use std::thread;

use anyhow::Result;
use smm_api::MAX_RESOURCES;
use smm_lab::eventually;
use smm_lab::probe::ping;

use super::scene::*;

#[test]
fn only_the_links_source_and_port_pass() -> Result<()> {
    let mut scene = Scene::new()?;
    let other = scene.lab.join("other")?;
    assert_eq!(scene.connect(PORT)?.server.peer_addr()?.ip().to_string(), "198.51.100.1");
    assert!(syn_arrives(&scene.app, &scene.rds, PORT)?);
    scene.expect_closed(PORT + 1)?;
    assert!(!syn_arrives(&other, &scene.rds, PORT)? && !ping(&scene.app, &scene.rds)?);
    // The hub's firewall lets the hub itself reach any node, so this is the agent's doing.
    assert!(!syn_arrives(&scene.lab.hub.node, &scene.rds, PORT)?);
    Ok(())
}

#[test]
fn udp_ping_ranges_and_all_pass() -> Result<()> {
    let scene = Scene::new()?;
    for service in ["53/udp", "ping", "7000-7002", "30000-32767"] {
        scene.smm(&format!("link add app rds {service}"))?;
    }
    [7000, 7002, 30000, 32767].into_iter().try_for_each(|port| scene.connect(port).map(drop))?;
    assert!(ping(&scene.app, &scene.rds)?);
    let client = udp_socket(&scene.app, scene.app.address, 0)?;
    let answers =
        |port| is_answered(&client, scene.rds.address, &udp_socket(&scene.db, FIRST, port)?);
    assert!(answers(53)? && !answers(54)?);
    scene.expect_closed(7003)?;

    scene.smm("link add app rds all")?;
    scene.connect(7003)?;
    assert!(answers(54)?);
    Ok(())
}

#[test]
fn large_transfers_pass_a_narrow_tunnel_without_icmp() -> Result<()> {
    let mut scene = Scene::without_resource(NETWORK)?;
    scene.agent.settings.insert("Agent__Mtu", "1280".into());
    scene.agent.start()?;
    scene.db.host.sh("nft 'table ip deaf { chain a {
        type filter hook input priority 0; ip protocol icmp drop; }; }'")?;
    scene.serve()?;
    let Live { client, server } = scene.connect(PORT)?;
    let data = Vec::from_iter((0..1_000_000_u32).map(|it| (it % 251) as u8));
    for (mut from, mut to) in [(&client, &server), (&server, &client)] {
        let (mut arrived, data) = (vec![0; data.len()], &data);
        from.set_write_timeout(Some(smm_lab::PATIENCE))?;
        thread::scope(|scope| {
            scope.spawn(move || from.write_all(data));
            to.read_exact(&mut arrived)
        })?;
        assert!(arrived == *data);
    }
    Ok(())
}

#[test]
fn a_resource_is_never_a_source() -> Result<()> {
    let scene = Scene::new()?;
    scene.lab.hub.host.attempt("smm link add rds app 22")?.refusal("source")?;
    scene.smm("link add * app 22")?;
    scene.db.host.run("ip route add default via 198.51.100.1")?;
    connect(&scene.gate, &scene.app, 22)?;
    assert!(!syn_arrives(&scene.db, &scene.app, 22)?);
    assert!(scene.lab.hub.list("link list")?.iter().all(|link| link["sourceNodeId"] != "rds"));
    Ok(())
}

#[test]
fn a_resource_gains_and_loses_the_links_of_a_tag() -> Result<()> {
    let scene = Scene::new()?;
    scene.smm("link add app tag:db 3306")?;
    scene.smm("node tag rds db")?;
    let live = scene.connect(3306)?;
    scene.smm("node untag rds db")?;
    live.expect_cut()?;
    scene.expect_closed(3306)
}

#[test]
fn a_resource_follows_a_rename_of_its_node() -> Result<()> {
    let scene = Scene::new()?;
    let live = scene.connect(PORT)?;
    scene.smm("node rename gate door")?;
    scene.expect_shown("\"door\"")?;
    scene.smm("link add app rds 80")?;
    scene.connect(80)?;
    live.expect_alive()
}

#[test]
fn a_resource_moves_to_another_node() -> Result<()> {
    let mut scene = Scene::without_resource(NETWORK)?;
    let before = scene.kernel_state()?;
    scene.serve()?;
    let _door = add_gate(&mut scene.lab, &scene.db, ("door", 9), NETWORK)?;
    scene.smm("node add rds --address db.internal --via door")?;
    assert_eq!(scene.connect(PORT)?.server.peer_addr()?.ip().to_string(), "198.51.100.9");
    eventually("gate has cleaned up", || Ok(scene.kernel_state()? == before)).map(drop)
}

#[test]
fn why_finds_what_stands_behind_a_resource() -> Result<()> {
    let scene = Scene::new()?;
    let why = || scene.lab.hub.host.attempt("smm why app rds 5432 --json")?.json();
    assert_eq!(why()?["cause"], "no-listener");
    let _listener = scene.db.host.bind(|| std::net::TcpListener::bind((FIRST, PORT)))?;
    assert_eq!(why()?["allowed"], true);
    point_name(&scene.gate.host, &[OUTSIDE])?;
    scene.expect_shown("outside Agent__Resources")?;
    assert_eq!(why()?["cause"], "resource-unserved");
    assert_eq!(scene.lab.hub.json("node show rds")?["status"], "offline");
    Ok(())
}

#[test]
fn a_node_serves_the_most_resources_and_no_more() -> Result<()> {
    let scene = Scene::new()?;
    let add = |number| format!("smm node add r{number} --address {SECOND} --via gate --tag many");
    let adds = Vec::from_iter((1..MAX_RESOURCES).map(add));
    let host = &scene.lab.hub.host;
    thread::scope(|scope| {
        let adding = adds.chunks(25).map(|some| scope.spawn(|| host.sh(&some.join("\n"))));
        Vec::from_iter(adding).into_iter().try_for_each(|it| it.join().unwrap().map(drop))
    })?;
    host.attempt(&add(MAX_RESOURCES))?.refusal(&MAX_RESOURCES.to_string())?;
    scene.smm("link add app tag:many all")?;
    for name in ["r1", "r99"] {
        let live = connect(&scene.app, &scene.resource(name)?, 80)?;
        assert_eq!(live.server.local_addr()?.ip(), SECOND);
    }
    scene.connect(PORT).map(drop)
}
