//! One fault after another in one lab, and the proofs that the probes can see a leak.

use std::sync::{Arc, PoisonError};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use fastrand::Rng;
use serde_json::Value;
use smm_lab::TABLE;

use crate::faults::{CLOCK_STEP, Fault, Kind};
use crate::means::Means;
use crate::operator::Change;
use crate::probes::Tally;
use crate::standby::Sightings;
use crate::victims;
use crate::world::{CHANGING, CHANGING_DIRECT, Healing, World};

/// Longer than any pass that an earlier fault may still have coming.
const CALM: Duration = Duration::from_millis(1200);
const EXPOSURE: Duration = Duration::from_millis(1500);

/// One fault and what came of it.
pub struct Round {
    pub kind: Kind,
    pub tally: Tally,
    pub sightings: Sightings,
    pub healing: Healing,
    pub needless_pass: bool,
    pub asked: u64,
    pub acknowledged: u64,
    pub partial: u64,
    /// The fault's deeds and the operator's commands.
    pub story: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Sabotage {
    Guard,
    Gate,
}

/// Strikes once with each of `kinds`, and hands each round over as it ends. It stops early at a
/// hub that does not heal, as the next fault might take the last defence.
pub fn run(
    seed: u64,
    has_direct_links: bool,
    kinds: &[Kind],
    mut ended: impl FnMut(usize, Round),
) -> Result<()> {
    let (mut world, mut rng) = (World::build(has_direct_links, kinds.len())?, Rng::with_seed(seed));
    let is_userspace = victims::has_wireguard_go(&world.lab.hub.host);
    for (number, kind) in (1..).zip(kinds) {
        let kind = match *kind {
            Kind::KillWireguardGo if !is_userspace => Kind::DeleteSmm0,
            kind => kind,
        };
        // A generator for each round, so that what timing decides in one cannot shift the next.
        let round = play(&mut world, kind, rng.fork());
        let round = round.with_context(|| format!("fault {number}, {}", kind.name()))?;
        let (is_healed, has_failed) = (round.healing.is_healed, !round.failures().is_empty());
        ended(number, round);
        if has_failed {
            eprintln!("{}", last_lines(&world.logs(), 8));
        }
        if !is_healed {
            break;
        }
    }
    world.close();
    Ok(())
}

/// Takes one defence out, with nobody left to mend it, and strikes with what that defence is for.
pub fn sabotage(what: Sabotage) -> Result<Tally> {
    let mut world = World::build(false, 0)?;
    world.lab.hub.kill_firewall();
    let hub = &world.lab.hub;
    match what {
        Sabotage::Guard => hub.host.sh("ip xfrm policy flush; tc qdisc delete dev smm0 clsact")?,
        Sabotage::Gate => hub.nft(&format!(
            "flush chain {TABLE} gate
             add rule {TABLE} gate iifname smm0 meta mark set meta mark | 0x01000000"
        ))?,
    };
    let before = world.probes.take_tally()?;
    ensure!(before.leaked == 0, "it leaked before the fault: {:?}", before.leaks);
    match what {
        Sabotage::Guard => hub.nft("flush ruleset")?,
        Sabotage::Gate => hub.nft(&format!("insert rule {TABLE} links accept"))?,
    };
    // A change order would wait for a kernel that nobody mends.
    for link in CHANGING.filter(|link| world.operator().links[*link].means != Means::Order) {
        world.operator().change(link, Change::Disable, &world.probes)?;
    }
    sleep(EXPOSURE);
    let tally = world.probes.take_tally()?;
    world.close();
    Ok(tally)
}

impl Round {
    /// All but slowness, which is judged over the whole campaign.
    pub fn failures(&self) -> Vec<String> {
        let Healing { time, last_flaw, is_healed, lost } = &self.healing;
        let leaks = self.tally.leaks.iter().map(|leak| format!("leak: {leak}"));
        let at_once = self.sightings.at_once;
        leaks
            .chain((at_once > 0).then(|| format!("both hubs forwarded, for {at_once} datagrams")))
            .chain(lost.iter().map(|change| format!("lost: {change}")))
            .chain((!is_healed).then(|| format!("not healed after {time:.1?}: {last_flaw}")))
            .chain(self.needless_pass.then(|| "another program's table caused a pass".into()))
            .collect()
    }
}

fn play(world: &mut World, kind: Kind, mut rng: Rng) -> Result<Round> {
    let pass_before = (kind == Kind::ForeignChurn).then(|| last_pass(world));
    // A change calls the helper, which could bring to light damage that nothing else had seen.
    let is_quiet = rng.u8(..4) == 0 && kind != Kind::KillHelper || kind == Kind::OutlastLease;
    let mut among = Vec::from_iter(CHANGING);
    if world.has_direct_links() {
        if kind.strikes_direct_links() {
            world.await_direct_paths()?;
            among.clear();
        }
        among.extend(CHANGING_DIRECT);
    }
    if kind == Kind::StepClockBack {
        world.operator().clock_behind += CLOCK_STEP;
    }
    let changes = start_changes(world, if is_quiet { 0 } else { 2 }, among, rng.fork());
    // The fault falls before, within or after the first change.
    let (lead, length) = (rng.u32(..150), kind.longest() * rng.u32(10..=100) / 100);
    sleep(Duration::from_millis(if kind == Kind::KillHelper { 0 } else { lead.into() }));
    let mut fault = Fault::default();
    if rng.u8(..6) == 0 && kind.may_strike_unseen() {
        fault.kill_daemons(world);
    }
    fault.strike(kind, world, &mut rng)?;
    if fault.lasts() {
        sleep(length);
    }
    // The daemons' own start counts towards the time to heal.
    let lifted = Instant::now();
    fault.lift(world)?;
    changes.join().map_err(|_| anyhow!("the operator panicked"))??;

    let healing = world.await_healing(lifted)?;
    if let Some(path) = fault.planted {
        world.probes.forbid(path, Some(Instant::now()));
    }
    let needless_pass = match pass_before {
        Some(before) => before? != last_pass(world)?,
        None => false,
    };
    let mut operator = world.operator();
    fault.deeds.append(&mut operator.diary);
    Ok(Round {
        kind,
        tally: world.probes.take_tally()?,
        sightings: Sightings::default(),
        healing,
        needless_pass,
        asked: std::mem::take(&mut operator.asked),
        acknowledged: std::mem::take(&mut operator.acknowledged),
        partial: std::mem::take(&mut operator.partial),
        story: fault.deeds,
    })
}

fn start_changes(
    world: &World,
    count: u8,
    among: Vec<usize>,
    mut rng: Rng,
) -> JoinHandle<Result<()>> {
    let (operator, probes) = (Arc::clone(&world.operator), Arc::clone(&world.probes));
    thread::spawn(move || {
        let mut operator = operator.lock().unwrap_or_else(PoisonError::into_inner);
        (0..count).try_for_each(|_| {
            sleep(Duration::from_millis(rng.u64(..100)));
            operator.change_at_random(among[rng.usize(..among.len())], rng.fork(), &probes)
        })
    })
}

fn last_pass(world: &World) -> Result<Value> {
    sleep(CALM);
    Ok(world.lab.hub.json("status")?["lastPass"]["startedAt"].take())
}

/// The end of each program's log.
pub fn last_lines(logs: &str, count: usize) -> String {
    let end = |log: &str| {
        let lines: Vec<&str> = log.lines().collect();
        let kept = lines.iter().enumerate().filter(|(at, _)| *at == 0 || at + count >= lines.len());
        kept.map(|(_, line)| format!("    {line}\n")).collect::<String>()
    };
    logs.split("--- ").map(end).collect()
}
