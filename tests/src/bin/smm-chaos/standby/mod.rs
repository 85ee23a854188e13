//! The campaign against two hubs and their database.

mod faults;
mod witnesses;
mod world;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use fastrand::Rng;
use smm_lab::{TABLE, eventually};

use self::faults::Faults;
pub use self::witnesses::Sightings;
use self::world::{Shift, World};
use crate::campaign::{Round, last_lines};
use crate::faults::Kind;
use crate::probes::Tally;

/// As [`crate::campaign::run`]. With `ends_in_sabotage` it gives what the witnesses saw of that.
pub fn run(
    seed: u64,
    kinds: &[Kind],
    ends_in_sabotage: bool,
    mut ended: impl FnMut(usize, Round),
) -> Result<Option<Sightings>> {
    let (mut world, mut rng) = (World::build()?, Rng::with_seed(seed));
    let mut is_healed = true;
    for (number, &kind) in (1..).zip(kinds) {
        let round = play(&mut world, kind, rng.fork());
        let round = round.with_context(|| format!("fault {number}, {}", kind.name()))?;
        let has_failed = !round.failures().is_empty();
        is_healed = round.healing.is_healed;
        ended(number, round);
        if has_failed {
            eprintln!("{}", last_lines(&world.logs(), 25));
        }
        if !is_healed {
            break;
        }
    }
    let proof = (ends_in_sabotage && is_healed).then(|| sabotage(&mut world)).transpose()?;
    world.close();
    Ok(proof)
}

fn play(world: &mut World, kind: Kind, mut rng: Rng) -> Result<Round> {
    let (shifts, is_over, mut faults) =
        (world.shifts.clone(), AtomicBool::new(false), Faults::default());
    let lifted = thread::scope(|scope| {
        let operators = shifts.each_ref().map(|shift| {
            let (rng, is_over) = (rng.fork(), &is_over);
            scope.spawn(move || make_changes(shift, rng, is_over))
        });
        // The fault falls before, within or after the first change.
        sleep(Duration::from_millis(rng.u64(..500)));
        let lifted = faults.strike_and_lift(kind, world, &mut rng);
        is_over.store(true, Relaxed);
        for operator in operators {
            operator.join().map_err(|_| anyhow!("an operator panicked"))??;
        }
        lifted
    });
    let healing = world.await_healing(lifted.with_context(|| faults.deeds.join("; "))?)?;
    let mut round = Round {
        kind,
        tally: Tally::default(),
        sightings: world.witnesses.take_sightings()?,
        healing,
        needless_pass: false,
        asked: 0,
        acknowledged: 0,
        partial: 0,
        story: faults.deeds,
    };
    for (name, shift) in world::NAMES.iter().zip(&shifts) {
        let mut operator = shift.operator();
        round.tally.add(shift.probes.take_tally()?);
        round.asked += std::mem::take(&mut operator.asked);
        round.acknowledged += std::mem::take(&mut operator.acknowledged);
        round.story.extend(operator.diary.drain(..).map(|line| format!("on {name}: {line}")));
    }
    Ok(round)
}

fn make_changes(shift: &Shift, mut rng: Rng, is_over: &AtomicBool) -> Result<()> {
    let mut due = Instant::now() + Duration::from_millis(rng.u64(..400));
    while !is_over.load(Relaxed) {
        if Instant::now() >= due {
            let link = rng.usize(world::CHANGING);
            shift.operator().change_at_random(link, rng.fork(), &shift.probes)?;
            due = Instant::now() + Duration::from_millis(rng.u64(100..1000));
        }
        sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Takes the standby's fence out, with nobody left to mend it. Its kernel has the Links.
fn sabotage(world: &mut World) -> Result<Sightings> {
    let standby = world.hub_mut(1 - world.active);
    standby.kill_daemons();
    standby.nft(&format!("flush chain {TABLE} fence"))?;
    let mut seen = Sightings::default();
    eventually("the witnesses see both hubs forward", || {
        sleep(Duration::from_millis(500));
        seen = world.witnesses.take_sightings()?;
        Ok(seen.at_once > 0)
    })?;
    Ok(seen)
}
