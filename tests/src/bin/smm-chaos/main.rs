//! `make chaos`: a seeded campaign of faults against real hubs, judged by packets.

mod campaign;
mod faults;
mod flow;
mod kernel;
mod means;
mod operator;
mod probes;
mod report;
mod standby;
mod victims;
mod visitor;
mod world;

use std::process::ExitCode;
use std::time::Instant;
use std::{fs, iter, thread};

use anyhow::{Result, anyhow};
use clap::{Parser, ValueEnum, value_parser};
use fastrand::Rng;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::campaign::{Round, Sabotage};
use crate::faults::Kind;
use crate::report::{HEAL_TARGET, LONGEST_HEAL, LONGEST_HEAL_WITH_STANDBY};
use crate::standby::Sightings;

/// Most faults of two hubs wait out a lease, so a brief run has time for only a few.
const BRIEF_KINDS: [Kind; 2] = [Kind::Promote, Kind::Depose];

/// Strikes hubs in throwaway namespaces with faults. Prints Markdown, and exits 1 on a miss.
#[derive(Parser)]
struct Options {
    /// The first lab's seed; each further lab takes the next number [default: random]
    #[arg(long)]
    seed: Option<u32>,
    /// How many faults, over all the labs [default: 1000 with one hub, and 150 with two]
    #[arg(long, value_parser = value_parser!(u32).range(1..=100_000))]
    faults: Option<u32>,
    /// Only the labs with one hub, or those with two [default: one after the other]
    #[arg(long, value_parser = value_parser!(u8).range(1..=2))]
    hubs: Option<u8>,
    /// How many labs run side by side
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..=32))]
    labs: u32,
    /// Only these kinds of fault
    #[arg(long, value_delimiter = ',')]
    only: Vec<Kind>,
    /// Strike with each kind once, and judge no time. The direct Links get one more lab, and so do a few faults of two hubs
    #[arg(long, conflicts_with = "faults")]
    brief: bool,
}

/// What came of one lab.
#[derive(Default)]
struct Played {
    rounds: Vec<Round>,
    /// What the witnesses saw once the standby's fence was taken out.
    unfenced: Option<Sightings>,
    /// Why it ended early.
    stop: Option<String>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let (seed, began) =
        (options.seed.unwrap_or_else(|| fastrand::u32(..1_000_000)), Instant::now());
    eprintln!("Seed {seed}. Failures and slow heals are told as they happen.");
    // Each lab keeps some hundreds of sockets open.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    let (proofs, mut labs) = thread::scope(|scope| {
        let options = &options;
        // These mostly wait for leases and paths, so they start early.
        let early = [Options::run_lab, Options::run_standby_lab].map(|run| {
            options.brief.then(|| scope.spawn(move || run(options, seed, options.labs)))
        });
        let sabotages = [Sabotage::Guard, Sabotage::Gate];
        let proofs =
            side_by_side(sabotages.into_iter().filter(|_| options.hubs != Some(2)), |what| {
                campaign::sabotage(what).map(|tally| (what, tally))
            });
        let proofs = proofs.into_iter().collect::<Result<Vec<_>>>()?;
        let mut labs = side_by_side(0..options.labs, |lab| options.run_lab(seed, lab));
        labs.extend(
            early
                .into_iter()
                .flatten()
                .map(|lab| lab.join().unwrap_or(Err(anyhow!("a lab panicked")))),
        );
        anyhow::Ok((proofs, labs))
    })?;
    labs.extend(side_by_side(0..options.labs, |lab| options.run_standby_lab(seed, lab)));
    labs.retain(|lab| !lab.as_ref().is_ok_and(|it| it.rounds.is_empty() && it.stop.is_none()));
    let (mut misses, mut rounds, mut unfenced) = (Vec::new(), Vec::new(), None);
    let lab_count = labs.len();
    for lab in labs {
        match lab {
            Ok(played) => {
                rounds.extend(played.rounds);
                misses.extend(played.stop);
                unfenced = unfenced.or(played.unfenced);
            }
            Err(error) => misses.push(format!("{error:#}")),
        }
    }

    let rounds: Vec<&Round> = rounds.iter().collect();
    println!(
        "Seed {seed}: {} faults in {} labs, in {} s. {} build on {}.\n",
        rounds.len(),
        lab_count,
        began.elapsed().as_secs(),
        if cfg!(debug_assertions) { "Debug" } else { "Release" },
        machine()?
    );
    report::print(&rounds, &proofs, unfenced);

    let failed = rounds.iter().filter(|round| !round.failures().is_empty()).count();
    misses.extend((failed > 0).then(|| format!("{failed} faults failed; each is told above")));
    let blind = proofs.iter().filter(|(_, tally)| tally.ways.contains(&false));
    misses.extend(
        blind.map(|(what, _)| format!("some kind of probe saw no leak without the {what:?}")),
    );
    let (of_one, of_two) = report::by_hubs(&rounds);
    if !options.brief && report::percentile(&of_one, 99) >= HEAL_TARGET {
        misses.push(format!("more than 1 fault in 100 took {HEAL_TARGET:?} or longer to heal"));
    }
    if !options.brief && report::percentile(&of_one, 100) >= LONGEST_HEAL {
        misses.push(format!("a fault took {LONGEST_HEAL:?} or longer to heal"));
    }
    if !options.brief && report::percentile(&of_two, 100) >= LONGEST_HEAL_WITH_STANDBY {
        misses.push(format!("two hubs took {LONGEST_HEAL_WITH_STANDBY:?} or longer to heal"));
    }
    misses.iter().for_each(|miss| eprintln!("error: {miss}"));
    Ok(if misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Options {
    fn run_lab(&self, first_seed: u32, lab: u32) -> Result<Played> {
        let (seed, mut kinds) = (first_seed.wrapping_add(lab), self.kinds(1));
        let has_direct_links = match self.brief {
            true => lab == self.labs,
            false => seed % 2 == 1 || kinds.iter().all(|kind| kind.strikes_direct_links()),
        };
        let deal: Vec<Kind> = if self.brief {
            let own = kinds.into_iter().filter(|it| it.strikes_direct_links() == has_direct_links);
            let (first, step) = if has_direct_links { (0, 1) } else { (lab, self.labs) };
            own.skip(first as usize).step_by(step as usize).collect()
        } else {
            kinds.retain(|kind| has_direct_links || !kind.needs_direct_links());
            shuffled(&kinds, seed, (self.faults.unwrap_or(1000) + lab) / self.labs)
        };
        self.play(first_seed, seed, &deal, |ended| {
            campaign::run(seed.into(), has_direct_links, &deal, ended).map(|()| None)
        })
    }

    fn run_standby_lab(&self, first_seed: u32, lab: u32) -> Result<Played> {
        let (seed, mut deal) = (first_seed.wrapping_add(lab), self.kinds(2));
        if self.brief {
            deal.retain(|kind| {
                lab == self.labs && (BRIEF_KINDS.contains(kind) || !self.only.is_empty())
            });
        } else {
            deal = shuffled(&deal, seed, (self.faults.unwrap_or(150) + lab) / self.labs);
        }
        // The last lab is never one that is dealt nothing.
        let ends_in_sabotage = lab + 1 >= self.labs;
        self.play(first_seed, seed, &deal, |ended| {
            standby::run(seed.into(), &deal, ends_in_sabotage, ended)
        })
    }

    /// The kinds that were asked for, of those that strike a mesh with so many hubs.
    fn kinds(&self, hubs: u8) -> Vec<Kind> {
        let kinds = if self.only.is_empty() { Kind::value_variants() } else { &self.only };
        let is_wanted = |kind: &Kind| {
            kind.needs_standby() == (hubs == 2) && self.hubs.is_none_or(|asked| asked == hubs)
        };
        kinds.iter().copied().filter(is_wanted).collect()
    }

    /// Runs one lab, and tells of each failure as its round ends.
    fn play(
        &self,
        first_seed: u32,
        seed: u32,
        deal: &[Kind],
        run: impl FnOnce(&mut dyn FnMut(usize, Round)) -> Result<Option<Sightings>>,
    ) -> Result<Played> {
        let Some(first) = deal.first() else { return Ok(Played::default()) };
        let (hubs, slow) =
            if first.needs_standby() { (2, LONGEST_HEAL_WITH_STANDBY) } else { (1, HEAL_TARGET) };
        let replay = |faults: usize| {
            let only: Vec<String> = self.only.iter().map(|kind| kind.name()).collect();
            let only =
                if only.is_empty() { String::new() } else { format!(" ONLY={}", only.join(",")) };
            let size = match self.brief {
                true => format!("BRIEF=1 SEED={first_seed} LABS={}", self.labs),
                false => format!("SEED={seed} LABS=1 FAULTS={faults}"),
            };
            format!("make chaos HUBS={hubs} {size}{only}")
        };
        let mut rounds = Vec::new();
        let ran = run(&mut |number, round| {
            let mut lines = round.failures();
            if lines.is_empty() && round.healing.time >= slow && !self.brief {
                let (time, flaw) = (round.healing.time, &round.healing.last_flaw);
                let cause =
                    if flaw.is_empty() { "whole at the first look, which was late" } else { flaw };
                lines.push(format!("slow, {time:.1?}: {cause}"));
            }
            if !lines.is_empty() {
                let (name, lines) = (round.kind.name(), [lines, round.story.clone()].concat());
                eprintln!("{name}: {}\n  replay: {}", lines.join("\n  "), replay(number));
            }
            rounds.push(round);
        });
        let stop = ran
            .as_ref()
            .err()
            .map(|error| format!("{error:#}\n  replay: {}", replay(rounds.len() + 1)));
        stop.iter().for_each(|cause| eprintln!("a lab has stopped: {cause}"));
        Ok(Played { rounds, unfenced: ran.ok().flatten(), stop })
    }
}

/// Deck after shuffled deck, so that no kind is rare and a shorter run is a prefix.
fn shuffled(kinds: &[Kind], seed: u32, count: u32) -> Vec<Kind> {
    let mut rng = Rng::with_seed(seed.into());
    let decks = iter::repeat_with(|| {
        let mut deck = kinds.to_vec();
        rng.shuffle(&mut deck);
        deck
    });
    decks.take_while(|deck| !deck.is_empty()).flatten().take(count as usize).collect()
}

fn side_by_side<I: Send, T: Send>(
    inputs: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    thread::scope(|scope| {
        let labs: Vec<_> = inputs.into_iter().map(|it| scope.spawn(|| work(it))).collect();
        labs.into_iter().map(|lab| lab.join().unwrap_or(Err(anyhow!("a lab panicked")))).collect()
    })
}

fn machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    Ok(format!(
        "{} cores of {}, Linux {}",
        thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim()
    ))
}
