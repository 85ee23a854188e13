//! Serving a resource makes no router of the node, and leaves nothing behind.

use std::net::Ipv4Addr;

use anyhow::Result;
use smm_lab::probe::{Path, expect_closed};
use smm_lab::{Daemon, Host, Node, Underlay, eventually};

use super::scene::*;

/// `gate`'s place on the underlay, after the hub and `app`.
const GATE_PORT: u8 = 3;

/// Between the database and a hub that routes its LAN into the tunnel and filters nothing.
fn across_the_mesh(scene: &mut Scene) -> Result<Vec<Path>> {
    scene.lab.hub.kill_daemons();
    let key = scene.gate.host.run("wg show smm0 public-key")?;
    scene.lab.hub.host.sh(&format!(
        "nft flush ruleset; ip xfrm policy flush; tc qdisc delete dev smm0 clsact
         wg set smm0 peer {} allowed-ips {},198.51.100.0/24
         ip route add 198.51.100.0/24 dev smm0",
        key.trim(),
        scene.gate.address
    ))?;
    scene.db.host.run("ip route replace default via 198.51.100.1")?;
    let (hub, db) = (&scene.lab.hub.node, &scene.db);
    Ok([hub.tcp_and_udp(db, PORT), db.tcp_and_udp(hub, 22)].concat())
}

/// Between the database and a machine on `gate`'s other network.
fn across_the_node(scene: &mut Scene) -> Result<Vec<Path>> {
    let host = scene.lab.add_host("neighbour")?;
    host.run(&format!("ip route add default via {}", Underlay::address(GATE_PORT)))?;
    scene.db.host.run("ip route replace default via 198.51.100.1")?;
    let neighbour = Node { host, address: Underlay::address(GATE_PORT + 1) };
    Ok(vec![scene.db.udp(&neighbour, 22), neighbour.udp(&scene.db, 22)])
}

fn expect_delivered(paths: &[Path]) -> Result<()> {
    paths
        .iter()
        .try_for_each(|it| eventually(&format!("`{it}` delivers"), || it.delivers()).map(drop))
}

/// The paths pass without the agent's fence. With it they do not, whatever becomes of the table.
fn expect_fenced(scene: &mut Scene, paths: &[Path]) -> Result<()> {
    scene.agent.kill();
    scene
        .gate
        .host
        .sh("nft flush ruleset; ip xfrm policy flush; ip rule delete iif eth1 || true")?;
    expect_delivered(paths)?;
    scene.agent.start()?;
    expect_closed(paths)?;
    scene.agent.kill();
    scene.gate.host.run("nft flush ruleset")?;
    expect_closed(paths)
}

#[test]
fn nothing_else_passes_between_the_mesh_and_the_lan() -> Result<()> {
    let mut scene = Scene::new()?;
    let paths = across_the_mesh(&mut scene)?;
    expect_fenced(&mut scene, &paths)
}

#[test]
fn nothing_else_passes_where_the_host_forwards_already() -> Result<()> {
    let mut scene = Scene::without_resource(NETWORK)?;
    scene.gate.host.tune("ipv4/ip_forward", 1)?;
    scene.serve()?;
    let (own, paths) = (across_the_node(&mut scene)?, across_the_mesh(&mut scene)?);
    expect_fenced(&mut scene, &paths)?;
    expect_delivered(&own)
}

#[test]
fn the_nodes_other_networks_stay_apart() -> Result<()> {
    let mut scene = Scene::new()?;
    let paths = across_the_node(&mut scene)?;
    expect_closed(&paths)?;
    expect_fenced(&mut scene, &paths[..1])
}

#[test]
fn forwarding_that_the_host_switches_on_later_is_left_to_it() -> Result<()> {
    let mut scene = Scene::new()?;
    let paths = across_the_node(&mut scene)?;
    scene.gate.host.tune("ipv4/ip_forward", 1)?;
    expect_delivered(&paths)?;
    scene.smm("node remove rds --yes")?;
    eventually("the table is gone", || Ok(!scene.kernel_state()?.contains("smm_resources")))?;
    expect_delivered(&paths)
}

#[test]
fn a_published_port_and_the_nodes_own_links_still_pass() -> Result<()> {
    let mut scene = Scene::without_resource(NETWORK)?;
    let container = Host::boot("container")?;
    scene.gate.host.cable("docker0", &container, "eth0")?;
    container.sh("ip address add 172.17.0.2/16 dev eth0; ip link set eth0 up
                  ip route add default via 172.17.0.1")?;
    scene.gate.host.tune("ipv4/ip_forward", 1)?;
    scene.gate.host.sh("ip address add 172.17.0.1/16 dev docker0; ip link set docker0 up
        nft 'table ip docker {
            chain a { type nat hook prerouting priority -100
                      fib daddr type local tcp dport 8080 dnat to 172.17.0.2; }
            chain b { type nat hook postrouting priority 100; ip saddr 172.17.0.0/16 masquerade; }
        }'")?;

    scene.serve()?;
    for link in ["app gate 8080", "app gate 22", "gate app 22"] {
        scene.smm(&format!("link add {link}"))?;
    }
    connect(&scene.app, &Node { host: container.clone(), address: scene.gate.address }, 8080)?;
    connect(&scene.app, &scene.gate, 22)?;
    connect(&scene.gate, &scene.app, 22)?;

    let container = Node { host: container, address: Ipv4Addr::new(172, 17, 0, 2) };
    assert!(!syn_arrives(&container, &scene.app, 22)?);
    scene.gate.host.tune("ipv4/conf/docker0/disable_policy", 1)?;
    connect(&container, &scene.app, 22).map(drop)
}

#[test]
fn the_agent_mends_what_was_flushed() -> Result<()> {
    let scene = Scene::new()?;
    let lines =
        |state: String| std::collections::BTreeSet::from_iter(state.lines().map(String::from));
    let whole = lines(scene.kernel_state()?);
    for damage in [
        "nft flush ruleset; ip xfrm policy flush; ip rule delete iif eth1",
        "nft flush chain ip smm_resources send_on; echo 0 >/proc/sys/net/ipv4/conf/eth1/forwarding",
    ] {
        scene.gate.host.sh(damage)?;
        eventually("all is back", || Ok(lines(scene.kernel_state()?) == whole))?;
        scene.connect(PORT)?;
    }
    Ok(())
}

#[test]
fn removing_the_last_resource_cuts_and_leaves_the_host_as_it_was() -> Result<()> {
    let mut scene = Scene::without_resource(NETWORK)?;
    let before = scene.kernel_state()?;
    assert!(!before.contains("smm_resources") && !before.contains("forwarding:1"), "{before}");
    scene.serve()?;
    let live = scene.connect(PORT)?;
    scene.agent.start()?;
    scene.smm("node remove rds --yes")?;
    live.expect_cut()?;
    scene.expect_closed(PORT)?;
    eventually("the host is as it was", || Ok(scene.kernel_state()? == before)).map(drop)
}

#[test]
fn leave_and_teardown_remove_it_all() -> Result<()> {
    let mut scene = Scene::new()?;
    for command in ["teardown", "leave --yes"] {
        scene.agent.start()?;
        eventually("it serves", || Ok(scene.kernel_state()?.contains("eth1/forwarding:1")))?;
        scene.agent.kill();
        scene.agent.attempt(command)?.success()?;
        let left = scene.kernel_state()?;
        assert!(["smm", "dir ", "blackhole", ":1"].iter().all(|it| !left.contains(it)), "{left}");
    }
    Ok(())
}

#[test]
fn a_saved_ruleset_loads_and_serves() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.smm("link add app rds all")?;
    scene.connect(80)?;
    scene.agent.kill();
    scene.gate.host.sh("nft list ruleset >/tmp/saved; nft flush ruleset; nft -f /tmp/saved")?;
    scene.connect(80).map(drop)
}

#[test]
fn it_takes_only_cap_net_admin_and_no_writing_to_proc_sys() -> Result<()> {
    let mut scene = Scene::without_resource(NETWORK)?;
    let before = scene.kernel_state()?;
    scene.agent.kill();
    let mut confined = Host::command("unshare");
    confined.envs(&scene.agent.settings).args(["--mount", "sh", "-ec"]).arg(
        "mount --bind -o ro /proc/sys /proc/sys
         exec setpriv --bounding-set -all,+net_admin --no-new-privs smm-agent run --no-hosts",
    );
    let _agent = Daemon::start(&scene.gate.host, "smm-agent", &mut confined)?;
    scene.serve()?;
    scene.smm("node remove rds --yes")?;
    eventually("the host is as it was", || Ok(scene.kernel_state()? == before)).map(drop)
}

/// The firewall stops the Link, and the fix that `doctor` prints opens it.
fn blocks_until_fixed(script: &str, says: &str) -> Result<()> {
    let scene = Scene::new()?;
    scene.gate.host.write("/tmp/docker.rules", include_str!("../../doctor/docker.rules"))?;
    scene.gate.host.sh(script)?;
    scene.expect_closed(PORT)?;
    let found = || -> Result<_> {
        let mut doctor = scene.agent.attempt("doctor --json")?.json()?;
        let checks: Vec<smm_model::check::Check> = serde_json::from_value(doctor["checks"].take())?;
        Ok(checks.into_iter().find(|check| check.detail.contains("app -> rds tcp/5432")))
    };
    let fault = found()?.expect("doctor names the Link");
    assert!(fault.detail.contains(says), "{fault:?}");
    scene.gate.host.sh(&fault.fix.unwrap_or_default())?;
    scene.connect(PORT)?;
    assert_eq!(found()?, None);
    Ok(())
}

#[test]
fn doctor_mends_dockers_forward_policy() -> Result<()> {
    blocks_until_fixed("iptables-restore /tmp/docker.rules", "blocked by Docker")
}

#[test]
fn doctor_mends_ufws_forward_policy() -> Result<()> {
    blocks_until_fixed("ufw --force enable", "blocked by ufw")
}

#[test]
fn doctor_mends_an_nftables_forward_policy() -> Result<()> {
    blocks_until_fixed(
        "nft 'table inet mine { chain pass { type filter hook forward priority 0; policy drop; }; }'",
        "blocked by nftables",
    )
}
