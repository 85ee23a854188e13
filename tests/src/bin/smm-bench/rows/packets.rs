//! What the table and the guard cost each packet.

use std::net::{TcpListener, UdpSocket};
use std::time::Duration;

use anyhow::{Result, ensure};
use smm_lab::probe::Path;
use smm_lab::{Host, Lab};
use smm_model::mesh::INTERFACE;

use super::history::connect_many;
use crate::Bench;
use crate::meshes::{FEW_LINKS, Mesh};
use crate::report::{Line, Samples, Target, grouped, rounds, timed};
use crate::usage::wireguard_go_beside;

/// A rule that speaks of connections turns their tracking on, though no packet reaches it.
const TRACKING: &str = "table inet tracking { chain unused { ct state new; }; }";

/// How much of smm a hub's kernel holds. Each has the parts before it too.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Parts {
    None,
    Tracking,
    Table,
    Guard,
}

/// Two hubs, with their daemons stopped, take turns at many short transfers. One is bare, and they
/// swap half-way, so that nothing else about either hub counts.
pub fn throughput(bench: &Bench) -> Result<Vec<Line>> {
    let (links, data) = (bench.size.links[2], vec![7; bench.size.transfer_bytes / 16]);
    let mut meshes = [Mesh::build(links)?, Mesh::build(links)?];
    let is_in_kernel = wireguard_go_beside(meshes[0].lab.hub.control_id()?, INTERFACE)?.is_none();
    for mesh in &mut meshes {
        let table = mesh.table_script()?;
        mesh.lab.hub.kill_daemons();
        mesh.lab.hub.host.write("/tmp/table.nft", &table)?;
    }
    let mut line = |work: &str, parts: Parts| -> Result<Line> {
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..2 {
            meshes.swap(0, 1);
            leave_only(&mut meshes[0], parts)?;
            leave_only(&mut meshes[1], Parts::None)?;
            for at in [0, 1, 1, 0].into_iter().cycle().take(4 * bench.size.many * bench.size.few) {
                let millis = timed(|| meshes[at].tcp.transfer(&data))?;
                rates[at].push(data.len() as f64 * 8.0 / millis / 1e3);
            }
        }
        let [measured, bare] = rates.map(|rates| Samples::new("Mbit/s", rates));
        Ok(Line::new(work, measured).beside("no table or guard", bare))
    };
    let tunnel = if is_in_kernel { "kernel WireGuard" } else { "`wireguard-go`" };
    let work = format!("One TCP connection through the hub, {tunnel}, {} Links", grouped(links));
    let lines = vec![
        line(&work, Parts::Guard)?.target(Target::RatioAtLeast(0.95)),
        line("The same, without the guard", Parts::Table)?,
        line("The same, with only connection tracking", Parts::Tracking)?,
        line("The same, with nothing: the method's own error", Parts::None)?,
    ];
    meshes.into_iter().for_each(Mesh::close);
    Ok(lines)
}

fn leave_only(mesh: &mut Mesh, parts: Parts) -> Result<()> {
    let hub = &mut mesh.lab.hub;
    hub.start_firewall()?;
    hub.kill_firewall();
    hub.nft("flush ruleset")?;
    match parts {
        Parts::None => {}
        Parts::Tracking => _ = hub.nft(TRACKING)?,
        Parts::Table | Parts::Guard => _ = hub.host.run("nft -f /tmp/table.nft")?,
    }
    if parts != Parts::Guard {
        hub.host.sh("ip xfrm policy flush; tc qdisc delete dev smm0 clsact")?;
    }
    let is_guarded = hub.host.run("ip xfrm policy")?.contains("block");
    ensure!(is_guarded == (parts == Parts::Guard), "the guard is not as asked");
    Ok(())
}

/// This Link's rule is the last in the chain.
pub fn connect(bench: &Bench) -> Result<Vec<Line>> {
    let (large, count) = (bench.meshes.with(bench.size.most_links)?, bench.size.connections / 25);
    let (lone, [source, target]) = Lab::with_nodes(["source", "target"])?;
    let paths = [large.tcp.clone(), source.tcp(&target, large.tcp.port)];
    large.lab.hub.disable(&paths[..1])?;
    large.lab.hub.allow(&paths[..1])?;
    lone.hub.allow(&paths[1..])?;
    let rate = |path: &Path| {
        let listener =
            path.target.host.bind(|| TcpListener::bind((path.target.address, path.port)))?;
        let mut made = 0;
        let millis = timed(|| connect_many(path, &listener, count).map(|count| made = count))?;
        anyhow::Ok(made as f64 * 1e3 / millis)
    };
    let [measured, baseline] =
        rounds(2 * bench.size.many, "a second", || Ok([rate(&paths[0])?, rate(&paths[1])?]))?;
    lone.close();
    let work = format!("New TCP connections over the last of {} Links", grouped(large.links));
    Ok(vec![
        Line::new(work, measured).beside("one Link", baseline).target(Target::RatioAtLeast(0.9)),
    ])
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
