//! From a command to its effect on packets.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use smm_lab::Host;

use crate::Bench;
use crate::meshes::{FEW_LINKS, Mesh};
use crate::pulse::Pulse;
use crate::report::{Line, Target, grouped, millis, rounds, timed};

/// Drift that comes sooner after the last is taken for a storm, and waits its turn.
const CALM: Duration = Duration::from_secs(1);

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

    /// Milliseconds to the first byte.
    pub fn on(&self) -> Result<f64> {
        let start = Instant::now();
        self.mesh.lab.hub.smm(&format!("link add {}", self.mesh.udp))?;
        Ok(millis(self.pulse.first_since(start)? - start))
    }
}

pub fn disable(bench: &Bench) -> Result<Vec<Line>> {
    let (large, tiny) = (bench.meshes.with(bench.size.links[2])?, bench.meshes.with(FEW_LINKS)?);
    let cut = |mesh| {
        let switch = Switch::new(mesh)?;
        switch.off().and_then(|times| switch.on().map(|_| times))
    };
    let [last, end, tiny_last, tiny_end] = rounds(bench.size.many, "ms", || {
        let ([last, end], [tiny_last, tiny_end]) = (cut(&large)?, cut(&tiny)?);
        Ok([last, end, tiny_last, tiny_end])
    })?;
    let (links, baseline) = (grouped(large.links), format!("{FEW_LINKS} Links"));
    Ok(vec![
        Line::new(format!("`smm link disable` to a live stream's last byte, {links} Links"), last)
            .beside(&baseline, tiny_last)
            .target(Target::RatioAtMost(2.0))
            .target(Target::P95Under(100.0)),
        Line::new("The same, until the command returns", end).beside(baseline, tiny_end),
    ])
}

pub fn add(bench: &Bench) -> Result<Vec<Line>> {
    let line = |links| {
        let mesh = bench.meshes.with(links)?;
        let [first, listing] = rounds(bench.size.few, "ms", || {
            let switch = Switch::new(&mesh)?;
            Ok([switch.off().and_then(|_| switch.on())?, timed(|| mesh.list_table())?])
        })?;
        Ok(Line::new(format!("`smm link add` to the first byte, {} Links", grouped(links)), first)
            .beside("`nft -j list table`", listing)
            .target((links == bench.size.links[2]).then_some(Target::RatioAtMost(0.6))))
    };
    bench.size.links.map(line).into_iter().collect()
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
            .target((links == bench.size.links[2]).then_some(Target::RatioAtMost(3.0))))
    };
    bench.size.links.map(line).into_iter().collect()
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
