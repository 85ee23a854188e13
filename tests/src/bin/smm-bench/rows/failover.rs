//! How long streams between two real agents stand still while another hub takes over.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use smm_lab::probe::Stream;
use smm_lab::{Agent, Lab, eventually};

use super::direct::longest_gaps;
use crate::Bench;
use crate::fleet::{self, Fleet};
use crate::meshes::PORTS;
use crate::report::{Line, Target, grouped, rounds};

/// The first hub's port on the switch.
const FIRST: u8 = 1;
/// The hub lease is renewed this often, and the moment between two renewals matters.
const RENEWAL: Duration = Duration::from_millis(500);

pub fn gaps(bench: &Bench) -> Result<Vec<Line>> {
    let lines = bench.size.failover_links.iter().map(|&links| gaps_with(bench, links));
    Ok(lines.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// Each round unplugs the first hub, plugs it in again, and promotes it.
fn gaps_with(bench: &Bench, links: usize) -> Result<[Line; 2]> {
    let mut lab = Lab::boot()?;
    lab.hub.start()?;
    let _postgres = lab.move_to_postgres()?;
    let mut enlist = |name| {
        let mut agent = Agent::install(lab.add_host(name)?)?;
        agent.settings.clear();
        agent.enlist(&lab.hub).map(|node| (agent, node))
    };
    let ((first, source), (second, target)) = (enlist("source")?, enlist("target")?);
    let (agents, paths) = ([first, second], source.tcp_and_udp(&target, 5000));
    let nodes = links / PORTS.len();
    Fleet::enrol(&lab.hub, nodes)?.open((0..nodes).map(|node| match node {
        // Two short, to make room for the two that carry traffic.
        0 => (fleet::name(0), target.name().into(), PORTS[2..].into()),
        _ => (fleet::name(node), fleet::name(node - 1), PORTS.into()),
    }))?;
    lab.hub.allow(&paths)?;
    let (mut standby, port) = lab.add_hub("hub-2")?;
    lab.hub.add_standby(&mut standby, port)?;

    let streams = [Stream::open(&paths[0])?, Stream::open(&paths[1])?];
    let flow = || streams.iter().try_for_each(Stream::expect_flowing);
    let await_calm = |next: &str| {
        for agent in &agents {
            eventually(&format!("the agent would follow to {next}"), || {
                Ok(agent.attempt("status")?.stdout.contains(&format!("would follow to {next}")))
            })?;
        }
        sleep(bench.size.settling + RENEWAL.mul_f64(fastrand::f64()));
        anyhow::Ok(())
    };
    let [tcp_unplugged, udp_unplugged, tcp_promoted, udp_promoted] =
        rounds(bench.size.few, "ms", || {
            lab.hub.expect_hub("hub-2", "ready")?;
            await_calm("hub-2")?;
            let unplugged = longest_gaps(&streams, || {
                lab.underlay.set_connected(FIRST, false).and_then(|()| flow())
            })?;
            lab.underlay.set_connected(FIRST, true)?;
            standby.expect_hub("hub-1", "ready")?;
            await_calm("hub-1")?;
            let promoted =
                longest_gaps(&streams, || standby.smm("hub promote hub-1").and_then(|_| flow()))?;
            Ok([unplugged[0], unplugged[1], promoted[0], promoted[1]])
        })?;
    agents.into_iter().for_each(Agent::close);
    lab.close();
    let work = |when| format!("A TCP stream's longest gap {when}, {} Links", grouped(links));
    Ok([
        Line::new(work("when the active hub is unplugged"), tcp_unplugged)
            .beside("UDP", udp_unplugged)
            .target(Target::AllUnder(10_000.0)),
        Line::new(work("at `smm hub promote`"), tcp_promoted)
            .beside("UDP", udp_promoted)
            .target(Target::AllUnder(1000.0)),
    ])
}
