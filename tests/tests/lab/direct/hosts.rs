//! Direct paths beside what else a node has.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use anyhow::{Context, Result};
use smm_lab::probe::{Stream, expect_closed, expect_open};
use smm_lab::{Host, Node, PATIENCE, Underlay};

use super::scene::{Scene, TARGET, load};

/// One to which the node sends on its port 8080, and whose own connections it masquerades, as Docker does.
fn add_container(node: &Node) -> Result<Node> {
    let (host, address) = (Host::boot("container")?, Ipv4Addr::new(172, 17, 0, 2));
    node.host.cable("veth0", &host, "eth0")?;
    host.sh("ip address add 172.17.0.2/16 dev eth0; ip link set eth0 up; ip route add default via 172.17.0.1")?;
    node.host.tune("ipv4/ip_forward", 1)?;
    node.host.sh("ip address add 172.17.0.1/16 dev veth0; ip link set veth0 up")?;
    load(&node.host, "table ip docker {
        chain a { type nat hook prerouting priority -100; fib daddr type local tcp dport 8080 dnat to 172.17.0.2:80; }
        chain b { type nat hook postrouting priority 100; ip saddr 172.17.0.0/16 oifname != veth0 masquerade; }
    }")?;
    Ok(Node { host, address })
}

fn converse(ends: &mut [TcpStream; 2]) -> Result<()> {
    for speaker in [0, 1] {
        ends[speaker].write_all(b"word")?;
        ends[1 - speaker].set_read_timeout(Some(PATIENCE))?;
        ends[1 - speaker].read_exact(&mut [0; 4]).context("the word did not arrive")?;
    }
    Ok(())
}

#[test]
fn a_containers_published_port_works_on_either_path_and_is_cut() -> Result<()> {
    let scene = Scene::new()?;
    let container = add_container(&scene.b)?;
    let (listener, path) =
        (container.host.enter(|| TcpListener::bind("0.0.0.0:80"))?, scene.open(8080)?);
    let connect = || -> Result<[TcpStream; 2]> {
        let to = (scene.b.address, 8080).into();
        Ok([
            scene.a.host.enter(|| TcpStream::connect_timeout(&to, PATIENCE))?,
            listener.accept()?.0,
        ])
    };
    scene.expect_unseen(|| converse(&mut connect()?))?;
    let (mut moving, mut silent) = (connect()?, connect()?);
    scene.set_direct_path(false)?;
    converse(&mut moving)?;

    let _frozen = scene.source.freeze()?;
    scene.lab.hub.smm(&format!("link disable {path}"))?;
    scene.lab.hub.smm(&format!("link add {path}"))?;
    silent[1].write_all(b"word")?;
    silent[1].set_read_timeout(Some(PATIENCE))?;
    assert_eq!(
        silent[1].read(&mut [0; 4]).map_err(|it| it.kind()),
        Err(std::io::ErrorKind::ConnectionReset)
    );
    Ok(())
}

#[test]
fn a_containers_own_connections_stay_on_the_hub() -> Result<()> {
    let scene = Scene::new()?;
    let container = add_container(&scene.a)?;
    scene.open(22)?;
    scene.expect_through_hub(&Stream::open(&container.tcp(&scene.b, 22))?)
}

#[test]
fn strict_rp_filter_and_icmp_errors_work_and_the_lan_gets_nothing() -> Result<()> {
    let mut scene = Scene::new()?;
    [&scene.a, &scene.b]
        .iter()
        .try_for_each(|node| node.host.tune("ipv4/conf/all/rp_filter", 1))?;
    let path = scene.a.udp(&scene.b, 53);
    scene.allow(&path, "")?;
    scene.expect_unseen(|| expect_open(std::slice::from_ref(&path)))?;
    let refused = || {
        let socket = scene.a.host.enter(|| std::net::UdpSocket::bind("0.0.0.0:0"))?;
        socket.connect((scene.b.address, 53)).and_then(|()| socket.send(b"word"))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        assert_eq!(
            socket.recv(&mut [0; 4]).map_err(|it| it.kind()),
            Err(std::io::ErrorKind::ConnectionRefused)
        );
        Ok(())
    };
    scene.expect_unseen(refused)?;

    let neighbour = Node { host: scene.lab.add_host("neighbour")?, ..scene.a.clone() };
    let (a, b, gateway) = (scene.a.address, scene.b.address, Underlay::address(TARGET));
    neighbour.host.sh(&format!("ip route add {b} via {gateway}; ip address add {a}/32 dev lo"))?;
    scene.b.host.tune("ipv4/conf/all/rp_filter", 0)?;
    scene.b.host.tune("ipv4/conf/eth0/rp_filter", 0)?;
    let sneaking = neighbour.udp(&scene.b, 53);
    expect_closed(std::slice::from_ref(&sneaking))?;
    // It is the guard that has stopped it.
    scene.target.kill();
    scene.b.host.run("ip xfrm policy flush")?;
    smm_lab::eventually("it arrives with no guard", || sneaking.delivers()).map(drop)
}

#[test]
fn a_saved_ruleset_loads_and_a_node_that_leaves_keeps_nothing() -> Result<()> {
    let scene = Scene::new()?;
    let stream = Stream::open(&scene.open(22)?)?;
    let frozen = scene.target.freeze()?;
    scene
        .b
        .host
        .sh("nft list ruleset >/tmp/saved; (echo flush ruleset; cat /tmp/saved) | nft -f -")?;
    scene.expect_past_hub(&stream)?;
    drop(frozen);
    scene.target.attempt("leave --yes")?.success()?;
    assert_eq!(scene.b.host.sh("ip xfrm policy; nft list ruleset; ip rule | grep fwmark || true; ip link | grep smm || true")?, "");
    stream.expect_cut_since(std::time::Instant::now())
}
