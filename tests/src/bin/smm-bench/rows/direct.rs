//! A direct Link between two real agents: its speed, its changes of path, and its end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use smm_lab::probe::{Path, Stream};
use smm_lab::{Agent, Underlay, eventually};

use crate::Bench;
use crate::other_tunnels::{self, Nebula};
use crate::pair::{PORTS, Pair};
use crate::pulse::Pulse;
use crate::report::{Line, Target, millis, rounds, timed};

/// Streams that have kept to one way for this long have moved there.
const SETTLED: Duration = Duration::from_millis(200);
const CONNECTIONS: &str = "/proc/sys/net/netfilter/nf_conntrack_count";

/// For the other two tunnels the agents are dead, and their tables and guards are gone.
pub fn throughput(bench: &Bench) -> Result<Vec<Line>> {
    let mut pair = bench.pair.take().map_or_else(Pair::build, Ok)?;
    let (plain, nebula) =
        (other_tunnels::wireguard(&pair)?, Nebula::start(&pair.nodes, &bench.nebula)?);
    let (paths, data) = ([pair.paths(5000)[0].clone()], vec![7; bench.size.transfer_bytes]);
    pair.allow(&paths[0])?;
    let rate = |path: &Path| {
        timed(|| path.transfer(&data)).map(|millis| data.len() as f64 * 8.0 / millis / 1e3)
    };
    let mut is_odd = false;
    let [of_direct, of_plain, of_nebula] = rounds(bench.size.direct_rounds, "Mbit/s", || {
        is_odd = !is_odd;
        if pair.agents[0].id().is_err() {
            pair.agents.iter_mut().try_for_each(Agent::start)?;
            eventually("the Link is back", || paths[0].is_open())?;
        }
        pair.await_direct(&paths, || paths[0].transfer(&[7]).map(drop))?;
        // Agents that have just started list the connections and report.
        sleep(bench.size.settling);
        let direct = pair.directly(&paths, || rate(&paths[0]))?;
        let peer = pair.nodes[0].host.run("wg show smm1 endpoints")?;
        let is_on_lan = peer.contains(&format!("{}:", Underlay::address(PORTS[1])));
        ensure!(is_on_lan, "the direct path runs through another tunnel: {peer}");

        for agent in &mut pair.agents {
            agent.kill();
            agent.host.sh("nft flush ruleset; ip xfrm policy flush")?;
        }
        let tracked = || anyhow::Ok(pair.nodes[1].host.read(CONNECTIONS)?.trim().parse::<u32>()?);
        let before = tracked()?;
        let others = match is_odd {
            true => (rate(&plain)?, rate(&nebula.path)?),
            false => rate(&nebula.path).and_then(|second| Ok((rate(&plain)?, second)))?,
        };
        ensure!(tracked()? <= before, "conntrack still follows the other tunnels");
        Ok([direct, others.0, others.1])
    })?;
    drop(nebula);
    pair.close();
    Ok(vec![
        Line::new(
            "One TCP connection over a direct Link, none of it on the hub",
            of_direct.clone(),
        )
        .beside("plain WireGuard", of_plain)
        .target(Target::RatioAtLeast(0.95)),
        Line::new("The same", of_direct)
            .beside("Nebula", of_nebula)
            .target(Target::RatioAtLeast(1.0)),
    ])
}

/// The switch drops all between the two nodes, and later passes it again. Nobody is told.
pub fn gaps(bench: &Bench) -> Result<Vec<Line>> {
    let pair = bench.pair.take().map_or_else(Pair::build, Ok)?;
    let paths = pair.paths(5100);
    paths.iter().try_for_each(|path| pair.allow(path))?;
    let streams = [Stream::open(&paths[0])?, Stream::open(&paths[1])?];
    let flow = || {
        sleep(SETTLED);
        streams.iter().try_for_each(Stream::expect_flowing)
    };
    pair.await_direct(&paths, flow)?;
    let gaps = rounds(bench.size.direct_rounds, "ms", || {
        let [tcp_away, udp_away] = longest_gaps(&streams, || {
            pair.lab.underlay.set_apart(PORTS, true)?;
            ensure!(pair.on_hub(&paths, flow)?.0 > 0, "the streams did not move to the hub");
            Ok(())
        })?;
        let [tcp_back, udp_back] = longest_gaps(&streams, || {
            pair.lab.underlay.set_apart(PORTS, false)?;
            pair.await_direct(&paths, flow)
        })?;
        Ok([tcp_away, udp_away, tcp_back, udp_back])
    })?;
    bench.pair.set(Some(pair));
    let works = [
        "A TCP stream's longest gap, when its direct path is silently dropped",
        "The same for UDP",
        "A TCP stream's longest gap, when its direct path returns",
        "The same for UDP",
    ];
    let line = |(work, gap)| Line::new(work, gap).target(Target::AllUnder(500.0));
    Ok(works.into_iter().zip(gaps).map(line).collect())
}

pub fn disable(bench: &Bench) -> Result<Vec<Line>> {
    let pair = bench.pair.take().map_or_else(Pair::build, Ok)?;
    let ([_, direct], [_, by_hub]) = (pair.paths(5200), pair.paths(5201));
    let cut = |path: &Path, is_direct: bool| {
        let (pulse, paths) = (Pulse::start(path)?, [path.clone()]);
        let beat = || pulse.first_since(Instant::now() + SETTLED / 4).map(drop);
        match is_direct {
            true => pair.allow(path).and_then(|()| pair.await_direct(&paths, beat))?,
            false => pair.lab.hub.allow(&paths).and_then(|()| beat())?,
        }
        let start = Instant::now();
        pair.lab.hub.disable(&paths)?;
        let end = Instant::now();
        anyhow::Ok(
            [pulse.last(end)?.unwrap_or(start), end]
                .map(|moment| millis(moment.saturating_duration_since(start))),
        )
    };
    let [last, end, hub_last, hub_end] = rounds(bench.size.direct_rounds, "ms", || {
        let ([last, end], [hub_last, hub_end]) = (cut(&direct, true)?, cut(&by_hub, false)?);
        Ok([last, end, hub_last, hub_end])
    })?;
    bench.pair.set(Some(pair));
    Ok(vec![
        Line::new("`smm link disable` to a direct stream's last byte", last)
            .beside("through the hub", hub_last),
        Line::new("The same, until the command returns", end).beside("through the hub", hub_end),
    ])
}

/// For each stream, the most milliseconds that either end heard nothing while `change` ran.
pub fn longest_gaps(
    streams: &[Stream; 2],
    change: impl FnOnce() -> Result<()>,
) -> Result<[f64; 2]> {
    let is_over = AtomicBool::new(false);
    let watch = || {
        let (mut heard, mut longest) = ([[(0, Instant::now()); 2]; 2], [Duration::ZERO; 2]);
        while !is_over.load(Ordering::Relaxed) {
            for ((stream, heard), longest) in streams.iter().zip(&mut heard).zip(&mut longest) {
                for (direction, (count, at)) in stream.directions().iter().zip(heard) {
                    *longest = at.elapsed().max(*longest);
                    if direction.received != *count {
                        (*count, *at) = (direction.received, Instant::now());
                    }
                }
            }
            sleep(Duration::from_millis(2));
        }
        longest.map(millis)
    };
    thread::scope(|scope| {
        let (watcher, changed) = (scope.spawn(watch), change());
        is_over.store(true, Ordering::Relaxed);
        changed.and(watcher.join().map_err(|_| anyhow!("the watcher panicked")))
    })
}
