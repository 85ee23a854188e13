//! A node's mesh address is reachable through the mesh alone.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use smm_lab::probe::{Path, Stream, expect_closed, expect_open};
use smm_lab::{Agent, Host, Lab, Node, Underlay, eventually};

const NODE_PORT: u8 = 2;
const FORGED: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 99);
const KERNEL_STATE: &str = "ip xfrm policy; nft list ruleset";

struct Scene {
    lab: Lab,
    agent: Agent,
    node: Node,
    neighbour: Node,
}

impl Scene {
    fn new() -> Result<Self> {
        let mut lab = Lab::named(&[])?;
        let (agent, node) = lab.add_agent("a")?;
        let neighbour = neighbour_of(&mut lab, &node)?;
        Ok(Self { lab, agent, node, neighbour })
    }

    /// From the neighbour's own address, and from one of the mesh.
    fn sneaking(&self, port: u16) -> Vec<Path> {
        let forger = Node { address: FORGED, ..self.neighbour.clone() };
        [&self.neighbour, &forger].iter().flat_map(|it| it.tcp_and_udp(&self.node, port)).collect()
    }

    /// A container, to which the node sends on what comes for its port 8080, as Docker would.
    fn publish(&self) -> Result<Node> {
        let (host, address) = (Host::boot("container")?, Ipv4Addr::new(172, 17, 0, 2));
        self.node.host.cable("veth0", &host, "eth0")?;
        host.sh("ip address add 172.17.0.2/16 dev eth0; ip link set eth0 up
                 ip route add default via 172.17.0.1")?;
        self.node.host.tune("ipv4/ip_forward", 1)?;
        let rule = "fib daddr type local tcp dport 8080 dnat to 172.17.0.2";
        self.node.host.sh(&format!(
            "ip link add docker0 up type bridge; ip link set veth0 master docker0 up
             ip address add 172.17.0.1/16 dev docker0
             nft 'table ip docker {{
                 chain a {{ type nat hook prerouting priority -100; {rule}; }}
                 chain b {{ type nat hook output priority -100; {rule}; }}
             }}'"
        ))?;
        Ok(Node { host, address })
    }
}

/// A machine on the node's LAN, in no mesh, with a route to its mesh address.
fn neighbour_of(lab: &mut Lab, node: &Node) -> Result<Node> {
    let host = lab.add_host("neighbour")?;
    let gateway = Underlay::address(NODE_PORT);
    host.sh(&format!(
        "ip route add {} via {gateway}; ip address add {FORGED}/32 dev lo",
        node.address
    ))?;
    node.host.tune("ipv4/conf/all/rp_filter", 0)?;
    node.host.tune("ipv4/conf/eth0/rp_filter", 0)?;
    Ok(Node { host, address: Underlay::address(NODE_PORT + 1) })
}

fn expect_delivered(paths: &[Path]) -> Result<()> {
    paths
        .iter()
        .try_for_each(|it| eventually(&format!("`{it}` delivers"), || it.delivers()).map(drop))
}

/// Whether a connection to port 8080 of `address` is answered by the container.
fn reaches(source: &Node, address: Ipv4Addr, container: &Node) -> Result<bool> {
    use std::net::{TcpListener, TcpStream};
    let _listener = container.host.bind(|| TcpListener::bind((container.address, 8080)))?;
    let patience = smm_lab::slowed(std::time::Duration::from_millis(500));
    source.host.enter(|| Ok(TcpStream::connect_timeout(&(address, 8080).into(), patience).is_ok()))
}

#[test]
fn the_lan_cannot_reach_the_mesh_address_and_a_lost_guard_comes_back() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.agent.kill();
    scene.node.host.run("ip xfrm policy flush")?;
    expect_delivered(&scene.sneaking(22))?;
    let said = scene.agent.attempt("doctor")?.stdout;
    assert!(said.contains("the LAN can reach"), "{said}");
    scene.agent.start()?;
    expect_closed(&scene.sneaking(22))?;

    let whole = scene.node.host.sh(KERNEL_STATE)?;
    scene.node.host.sh("ip xfrm policy flush; nft flush ruleset
                        echo 0 >/proc/sys/net/ipv4/conf/smm0/disable_policy")?;
    eventually("the guard is back", || Ok(scene.node.host.sh(KERNEL_STATE)? == whole))?;
    expect_closed(&scene.sneaking(22))?;
    expect_open(&[scene.lab.hub.node.tcp(&scene.node, 22)])
}

#[test]
fn the_guard_holds_with_the_agent_dead_and_the_ruleset_flushed() -> Result<()> {
    let mut scene = Scene::new()?;
    let own_address = Node { address: Underlay::address(NODE_PORT), ..scene.node.clone() };
    let meant = [
        scene.lab.hub.node.tcp(&scene.node, 23),
        scene.node.tcp(&scene.node, 24),
        scene.node.udp(&scene.node, 24),
        scene.neighbour.tcp(&own_address, 25),
    ];
    let stream = Stream::open(&scene.lab.hub.node.tcp(&scene.node, 26))?;
    scene.agent.kill();
    scene.node.host.run("nft flush ruleset")?;
    expect_open(&meant)?;
    expect_closed(&scene.sneaking(22))?;
    stream.expect_no_loss()
}

#[test]
fn a_published_port_serves_a_link_and_the_node_but_not_the_lan() -> Result<()> {
    let mut scene = Scene::new()?;
    let (b, container) = (scene.lab.join("b")?, scene.publish()?);
    scene.lab.hub.smm("link add b a 8080")?;
    for source in [&b, &scene.node] {
        eventually("the container answers", || reaches(source, scene.node.address, &container))?;
    }
    assert!(reaches(&scene.neighbour, Underlay::address(NODE_PORT), &container)?);
    assert!(!reaches(&scene.neighbour, scene.node.address, &container)?);
    Ok(())
}

#[test]
fn an_interface_that_is_exempt_from_the_guard_is_named() -> Result<()> {
    let scene = Scene::new()?;
    scene.node.host.tune("ipv4/conf/eth0/disable_policy", 1)?;
    expect_delivered(&scene.sneaking(22))?;
    let doctor = scene.agent.attempt("doctor")?;
    assert!(!doctor.succeeded() && doctor.stdout.contains("be reached from eth0"), "{doctor:?}");
    Ok(())
}

#[test]
fn leave_and_teardown_remove_the_guard() -> Result<()> {
    let mut scene = Scene::new()?;
    scene.agent.attempt("teardown")?.refusal("stop it first")?;
    for command in ["teardown", "leave --yes"] {
        scene.agent.start()?;
        assert!(scene.node.host.sh(KERNEL_STATE)?.contains("smm_agent"));
        scene.agent.kill();
        scene.agent.attempt(command)?.success()?;
        assert_eq!(scene.node.host.sh(KERNEL_STATE)?, "");
    }
    Ok(())
}

#[test]
fn a_plain_peers_file_guards_its_address() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let node = lab.join("a")?;
    let sneaking = neighbour_of(&mut lab, &node)?.tcp_and_udp(&node, 22);
    let key = node.host.run("wg show smm0 public-key")?;
    let file = lab.hub.smm(&format!("node add a --public-key {key}"))?;
    let hook = |name: &str| {
        let line = file.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(" = "));
        node.host.sh(&line.context("no such hook")?.replace("%i", "smm0"))
    };
    expect_open(&sneaking)?;
    hook("PreUp")?;
    hook("PostUp")?;
    expect_closed(&sneaking)?;
    expect_open(&[lab.hub.node.tcp(&node, 22)])?;
    hook("PostDown")?;
    assert_eq!(node.host.run("ip xfrm policy")?, "");
    Ok(())
}
