//! From a command to its effect on packets.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use smm_lab::Host;

use crate::floor::{self, Floor};
use crate::meshes::{FEW_LINKS, Mesh, PORTS};
use crate::other_tunnels::Nebula;
use crate::pulse::Pulse;
use crate::report::{Line, Samples, Target, grouped, millis, rounds, timed};
use crate::{Bench, fleet};

/// Drift that comes sooner after the last is taken for a storm, and waits its turn.
const CALM: Duration = Duration::from_secs(1);

const LONGEST_RELOAD: Duration = Duration::from_mins(5);

/// Closes and opens a mesh's UDP Link under a live stream.
pub struct Switch<'a> {
    mesh: &'a Mesh,
    pulse: Pulse,
}

impl<'a> Switch<'a> {
    pub fn new(mesh: &'a Mesh) -> Result<Self> {
        let switch = Self { mesh, pulse: Pulse::start(&mesh.udp)? };
        switch.pulse.first_since(Instant::now()).map(|_| switch)
    }

    /// Milliseconds to the last byte, and to the command's end.
    pub fn off(&self) -> Result<[f64; 2]> {
        self.off_from(&self.mesh.lab.hub.host, "smm")
    }

    /// As [`Self::off`], where the command line `smm` calls the hub from this host.
    pub fn off_from(&self, host: &Host, smm: &str) -> Result<[f64; 2]> {
        let start = Instant::now();
        host.run(&format!("{smm} link disable {}", self.mesh.udp))?;
        let end = Instant::now();
        Ok([self.pulse.last(end)?.unwrap_or(start), end].map(|moment| millis(moment - start)))
    }

    /// Milliseconds to the first byte, and to the command's end.
    pub fn on(&self) -> Result<[f64; 2]> {
        let start = Instant::now();
        self.mesh.lab.hub.smm(&format!("link add {}", self.mesh.udp))?;
        let end = Instant::now();
        Ok([self.pulse.first_since(start)?, end].map(|moment| millis(moment - start)))
    }
}

/// Each round closes and opens a Link on a large hub and on a tiny one, and takes the floor.
pub fn disable_and_add(bench: &Bench, links: usize) -> Result<Vec<Line>> {
    let (large, tiny) = (bench.meshes.with(links)?, bench.meshes.with(FEW_LINKS)?);
    let floor = Floor::on(&large.lab.hub)?;
    let cycle = |mesh| {
        let switch = Switch::new(mesh)?;
        sleep(bench.size.settling / 10);
        let [last, off] = switch.off()?;
        switch.on().map(|[_, on]| [last, off, on])
    };
    let [last, off, on, tiny_off, tiny_on, floor] = rounds(2 * bench.size.many, "ms", || {
        let ([last, off, on], [_, tiny_off, tiny_on]) = (cycle(&large)?, cycle(&tiny)?);
        let _stream = Switch::new(&large)?;
        sleep(bench.size.settling / 10);
        Ok([last, off, on, tiny_off, tiny_on, floor.take()?])
    })?;
    let ([nebula, small_nebula], links) = (nebula_reloads(bench, &large)?, grouped(links));
    let mut lines = vec![
        Line::new(
            format!("`smm link disable` to a live stream's last byte, {links} Links"),
            last.clone(),
        )
        .beside(floor::NAME, floor.clone())
        .target(Target::RatioAtMost(1.5))
        .target(Target::P95Under(100.0)),
        Line::new("The same", last)
            .beside("Nebula reloading as many rules", nebula)
            .target(Target::RatioAtMost(1.0)),
        Line::new(
            format!("Nebula's reload of only {FEW_LINKS} rules, to the last byte"),
            small_nebula,
        ),
    ];
    for (verb, end, tiny_end) in [("disable", off, tiny_off), ("add", on, tiny_on)] {
        lines.extend([
            Line::new(format!("`smm link {verb}` until it returns, {links} Links"), end.clone())
                .beside(floor::NAME, floor.clone())
                .target(Target::RatioAtMost(4.0)),
            Line::new("The same", end)
                .beside(format!("{FEW_LINKS} Links"), tiny_end)
                .target(Target::RatioAtMost(1.5)),
        ]);
    }
    Ok(lines)
}

/// From the signal to the last byte, on a target whose new rules leave the stream out: with a rule for
/// each other Link, and with a few. Nebula takes about a minute over the most.
fn nebula_reloads(bench: &Bench, mesh: &Mesh) -> Result<[Samples; 2]> {
    let nebula = Nebula::start(&[mesh.udp.source.clone(), mesh.udp.target.clone()], &bench.nebula)?;
    let path = nebula.path.source.udp(&nebula.path.target, mesh.udp.port);
    let rule = |host: &str, protocol: &str, port: u16| json!({"host": host, "proto": protocol, "port": port});
    let others = (1..mesh.links)
        .map(|at| rule(&fleet::name(at / PORTS.len()), "tcp", PORTS[at % PORTS.len()]));
    let (others, pulse) = (Vec::from_iter(others), Pulse::start(&path)?);
    let cut = |rules: &[Value]| {
        pulse.first_since(nebula.reload_target(&[rule("any", "udp", path.port)])?)?;
        let start = nebula.reload_target(rules)?;
        let last = pulse.last(start + LONGEST_RELOAD)?.unwrap_or(start);
        anyhow::Ok(millis(last - start))
    };
    let count = if mesh.links > bench.size.links[2] { 1 } else { bench.size.few };
    rounds(count, "ms", || Ok([cut(&others)?, cut(&others[..FEW_LINKS])?]))
}

pub fn flush(bench: &Bench) -> Result<Vec<Line>> {
    let bare = Host::boot("bare")?;
    let line = |links| {
        let mesh = bench.meshes.with(links)?;
        bare.write("/tmp/table.nft", &mesh.table_script()?)?;
        let [healed, loaded] = rounds(bench.size.few, "ms", || {
            let healed = heal(&mesh)?;
            let calm = Instant::now() + CALM;
            bare.run("nft flush ruleset")?;
            let loaded = timed(|| bare.run("nft -f /tmp/table.nft"))?;
            sleep(calm - Instant::now());
            Ok([healed, loaded])
        })?;
        let work = format!("`nft flush ruleset` to all {} Links passing again", grouped(links));
        Ok(Line::new(work, healed)
            .beside("`nft -f`", loaded)
            .target((links == bench.size.links[2]).then_some(Target::RatioAtMost(1.3))))
    };
    bench.size.links.map(line).into_iter().collect()
}

/// The file opens as many Links as a hub may have, on one that has only their nodes.
pub fn apply(bench: &Bench) -> Result<Vec<Line>> {
    let (mesh, bare) = (Mesh::build(bench.size.links[1])?, Host::boot("bare")?);
    let (hub, nodes, links) = (&mesh.lab.hub, mesh.fleet.agents.len(), bench.size.most_links);
    let entry = |node: usize| {
        let (from, to) = (fleet::name(node), fleet::name((node + 1) % nodes));
        json!({"from": from, "to": to, "ports": Vec::from_iter((7001..).take(links / nodes))})
    };
    hub.host.write(
        "/tmp/many.yaml",
        &json!({"links": Vec::from_iter((0..nodes).map(entry))}).to_string(),
    )?;
    hub.host.write("/tmp/none.yaml", "links: []")?;
    hub.smm("link disable --all --yes")?;
    let [applied, loaded] = rounds(bench.size.few.min(3), "ms", || {
        hub.smm("apply /tmp/none.yaml --yes")?;
        let applied = timed(|| hub.smm("apply /tmp/many.yaml --yes"))?;
        ensure!(hub.json("status")?["links"]["Active"] == links, "not every Link is open");
        if bare.read("/tmp/table.nft").is_err() {
            bare.write("/tmp/table.nft", &mesh.table_script()?)?;
        }
        bare.run("nft flush ruleset")?;
        Ok([applied, timed(|| bare.run("nft -f /tmp/table.nft"))?])
    })?;
    mesh.close();
    let line = Line::new(format!("`smm apply` that opens {} Links", grouped(links)), applied);
    Ok(vec![line.beside("`nft -f`", loaded).target(Target::RatioAtMost(3.0))])
}

/// One Link stands for all if it came back last. Only the commit that ends the filling may follow.
fn heal(mesh: &Mesh) -> Result<f64> {
    let (hub, Switch { pulse, .. }) = (&mesh.lab.hub, Switch::new(mesh)?);
    let start = Instant::now();
    hub.nft("flush ruleset")?;
    let passing = pulse.first_since(Instant::now())?;
    let generation = hub.ruleset_generation()?;
    drop(pulse);
    hub.settle()?;
    mesh.pass()?;
    ensure!(
        hub.ruleset_generation()? <= generation + 1,
        "some Links came back later than the timed one"
    );
    Ok(millis(passing - start))
}
