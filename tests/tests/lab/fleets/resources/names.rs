//! Where a resource's name may lead, and what happens when it moves.

use anyhow::Result;
use smm_lab::eventually;

use super::scene::*;

#[test]
fn new_connections_follow_the_name_and_live_ones_stay() -> Result<()> {
    let scene = Scene::new()?;
    scene.smm("link add app rds 53/udp")?;
    let (live, client) = (scene.connect(PORT)?, udp_socket(&scene.app, scene.app.address, 0)?);
    let answers = |at| is_answered(&client, scene.rds.address, &udp_socket(&scene.db, at, 53)?);
    eventually("the first address answers", || answers(FIRST))?;
    point_name(&scene.gate.host, &[SECOND])?;
    scene.expect_shown(&SECOND.to_string())?;
    assert_eq!(scene.connect(PORT)?.server.local_addr()?.ip(), SECOND);
    assert!(answers(SECOND)?);
    live.expect_alive()
}

#[test]
fn a_name_that_gains_an_address_outside_is_no_longer_served() -> Result<()> {
    let scene = Scene::new()?;
    let live = scene.connect(PORT)?;
    point_name(&scene.gate.host, &[FIRST, OUTSIDE])?;
    scene.expect_shown("db.internal is 198.51.100.200, outside Agent__Resources")?;
    live.expect_reset()?;
    scene.expect_closed(PORT)?;
    let doctor = scene.agent.attempt("doctor")?;
    assert!(!doctor.succeeded() && doctor.stdout.contains("rds: db.internal is"), "{doctor:?}");
    point_name(&scene.gate.host, &[FIRST])?;
    scene.connect(PORT).map(drop)
}

#[test]
fn a_failing_resolver_keeps_the_last_address_also_over_a_restart() -> Result<()> {
    let mut scene = Scene::new()?;
    let live = scene.connect(PORT)?;
    point_name(&scene.gate.host, &[])?;
    scene.agent.start()?;
    scene.expect_shown("198.51.100.2 is served for now")?;
    scene.connect(PORT)?;
    live.expect_alive()
}

#[test]
fn narrowing_the_setting_cuts_at_the_restart() -> Result<()> {
    let mut scene = Scene::new()?;
    let live = scene.connect(PORT)?;
    scene.agent.settings.insert("Agent__Resources", SECOND.to_string());
    scene.agent.start()?;
    live.expect_reset()?;
    scene.expect_closed(PORT)
}

#[test]
fn an_address_that_may_not_be_served_is_refused_and_nothing_is_stored() -> Result<()> {
    let networks = format!("{NETWORK},198.51.100.255,10.77.0.0/16,127.0.0.0/8,203.0.113.0/24");
    let scene = Scene::without_resource(&networks)?;
    let before = scene.kernel_state()?;
    for (host, cause) in [
        ("198.51.100.200", "outside Agent__Resources"),
        ("198.51.100.1", "the node itself"),
        ("198.51.100.255", "broadcast"),
        ("10.77.0.2", "mesh"),
        ("localhost", "loopback"),
        ("203.0.113.9", "no route"),
        ("nowhere.internal", "does not resolve"),
    ] {
        let add = format!("smm node add rds --address {host} --via gate");
        scene.lab.hub.host.attempt(&add)?.refusal(cause)?;
    }
    assert_eq!(scene.lab.hub.list("node list")?.len(), 2);
    assert_eq!(scene.kernel_state()?, before);
    Ok(())
}

#[test]
fn a_node_serves_nothing_by_default() -> Result<()> {
    let scene = Scene::without_resource("")?;
    scene.lab.hub.host.attempt(&format!("smm {ADD}"))?.refusal("Agent__Resources").map(drop)
}

#[test]
fn a_network_with_host_bits_stops_the_agent() -> Result<()> {
    let mut agent = smm_lab::Agent::install(smm_lab::Host::boot("gate")?)?;
    agent.settings.insert("Agent__Resources", "10.0.5.7/8".into());
    agent.attempt("run")?.refusal("Agent__Resources must be IPv4 networks").map(drop)
}

#[test]
fn a_resolver_that_hangs_holds_up_nothing_else() -> Result<()> {
    let scene = Scene::new()?;
    scene.gate.host.write("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30\n")?;
    let resolver = udp_socket(&scene.gate, [127, 0, 0, 1].into(), 53)?;
    point_name(&scene.gate.host, &[])?;
    eventually("the resolver is asked", || Ok(resolver.recv(&mut [0; 512]).is_ok()))?;
    scene.smm("link add app rds 80")?;
    scene.connect(80)?;
    let add = "smm node add cache --address cache.internal --via gate";
    scene.lab.hub.host.attempt(add)?.refusal("does not resolve (no answer)").map(drop)
}
