//! What the table and the guard cost each packet.

use std::net::UdpSocket;
use std::time::Duration;

use anyhow::{Result, ensure};
use smm_lab::Host;

use crate::Bench;
use crate::meshes::{FEW_LINKS, Mesh};
use crate::report::{Line, Target, grouped, rounds, timed};

/// Both figures are of one hub, with its daemons stopped, whose table and guard come and go.
pub fn throughput(bench: &Bench) -> Result<Vec<Line>> {
    let mut mesh = Mesh::build(bench.size.links[2])?;
    let (table, data) = (mesh.table_script()?, vec![7; bench.size.transfer_bytes]);
    mesh.lab.hub.kill_daemons();
    mesh.lab.hub.host.write("/tmp/table.nft", &table)?;
    let rate = |mesh: &Mesh| {
        timed(|| mesh.tcp.transfer(&data)).map(|millis| data.len() as f64 * 8.0 / millis / 1e3)
    };
    let [guarded, unguarded] = rounds(bench.size.many, "Mbit/s", || {
        mesh.lab.hub.host.sh("nft flush ruleset; ip xfrm policy flush")?;
        let unguarded = rate(&mesh)?;
        mesh.lab.hub.start_firewall()?;
        mesh.lab.hub.kill_firewall();
        mesh.lab.hub.host.sh("nft flush ruleset; nft -f /tmp/table.nft")?;
        ensure!(mesh.lab.hub.host.run("ip xfrm policy")?.contains("block"), "there is no guard");
        Ok([rate(&mesh)?, unguarded])
    })?;
    let work = format!("One TCP connection, node to node, {} Links", grouped(mesh.links));
    mesh.close();
    let line = Line::new(work, guarded).beside("no table or guard", unguarded);
    Ok(vec![line.target(Target::RatioAtLeast(0.95))])
}

/// A connection's first packet walks the rules, and this Link's is the last.
pub fn connect(bench: &Bench) -> Result<Vec<Line>> {
    let (large, tiny) = (bench.meshes.with(bench.size.links[2])?, bench.meshes.with(FEW_LINKS)?);
    let connect = |mesh: &Mesh| timed(|| mesh.tcp.transfer(&[7]));
    let [measured, baseline] =
        rounds(bench.size.many * 5, "ms", || Ok([connect(&large)?, connect(&tiny)?]))?;
    let work = format!("A new connection and its first byte, {} Links", grouped(large.links));
    Ok(vec![Line::new(work, measured).beside(format!("{FEW_LINKS} Links"), baseline)])
}

pub fn denied(bench: &Bench) -> Result<Vec<Line>> {
    let (links, packets) = (bench.size.links[2], bench.size.packets);
    let (large, tiny) = (bench.meshes.with(links)?, bench.meshes.with(FEW_LINKS)?);
    let (large, tiny) = (Gate::copy_of(&large)?, Gate::copy_of(&tiny)?);
    let [measured, baseline] =
        rounds(bench.size.many, "µs", || Ok([large.knock(packets)?, tiny.knock(packets)?]))?;
    let work = format!("Sending one denied packet, {} Links", grouped(links));
    let line = Line::new(work, measured).beside(format!("{FEW_LINKS} Links"), baseline);
    Ok(vec![line.target(Target::RatioAtMost(1.2))])
}

/// A hub's table behind a plain cable named `smm0`. WireGuard's cost would hide the table's, and on
/// a cable the whole verdict is reached within the sender's system call.
struct Gate {
    sender: UdpSocket,
    listener: UdpSocket,
    _hosts: [Host; 2],
}

impl Gate {
    fn copy_of(mesh: &Mesh) -> Result<Self> {
        let (hub, node) = (Host::boot("gate")?, Host::boot("knocker")?);
        let (near, far) = (mesh.lab.hub.node.address, mesh.udp.source.address);
        hub.cable("smm0", &node, "eth0")?;
        hub.sh(&format!("ip address add {near}/20 dev smm0; ip link set smm0 up"))?;
        node.sh(&format!("ip address add {far}/20 dev eth0; ip link set eth0 up"))?;
        let listener = hub.enter(|| UdpSocket::bind((near, 0)))?;
        let sender = node.enter(|| UdpSocket::bind((far, 0)))?;
        sender.connect(listener.local_addr()?)?;
        sender.send(b"open")?;
        listener.set_read_timeout(Some(Duration::from_secs(5)))?;
        listener.recv(&mut [0; 8])?;
        listener.set_nonblocking(true)?;
        hub.feed(Host::command("nft").args(["-f", "-"]), &mesh.table_script()?)?.success()?;
        Ok(Self { sender, listener, _hosts: [hub, node] })
    }

    /// Microseconds for each packet.
    fn knock(&self, packets: u32) -> Result<f64> {
        let millis =
            timed(|| Ok((0..packets).try_for_each(|_| self.sender.send(b"knock").map(drop))?))?;
        ensure!(self.listener.recv(&mut [0; 8]).is_err(), "a denied packet arrived");
        Ok(millis * 1e3 / f64::from(packets))
    }
}
