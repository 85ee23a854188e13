//! What the table and the guard cost each packet.

use std::net::UdpSocket;
use std::time::Duration;

use anyhow::{Result, ensure};
use smm_lab::Host;

use crate::Bench;
use crate::meshes::{FEW_LINKS, Mesh};
use crate::report::{Line, Target, grouped, rounds, timed};

pub fn throughput(bench: &Bench) -> Result<Vec<Line>> {
    let (large, mut open) = (bench.meshes.with(bench.size.links[2])?, Mesh::build(FEW_LINKS)?);
    open.lab.hub.kill_daemons();
    open.lab.hub.host.sh("nft flush ruleset; ip xfrm policy flush")?;
    let data = vec![7; bench.size.transfer_bytes];
    let rate = |mesh: &Mesh| {
        timed(|| mesh.tcp.transfer(&data)).map(|millis| data.len() as f64 * 8.0 / millis / 1e3)
    };
    let [guarded, unguarded] =
        rounds(bench.size.many * 2, "Mbit/s", || Ok([rate(&large)?, rate(&open)?]))?;
    open.close();
    let work = format!("One TCP connection, node to node, {} Links", grouped(large.links));
    let line = Line::new(work, guarded).beside("no table or guard", unguarded);
    Ok(vec![line.target(Target::RatioAtLeast(0.95))])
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
