//! `make chaos`: a seeded campaign of faults against real hubs, judged by packets.

mod campaign;
mod faults;
mod flow;
mod kernel;
mod means;
mod operator;
mod probes;
mod report;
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
use crate::report::{HEAL_TARGET, LONGEST_HEAL};

/// Strikes hubs in throwaway namespaces with faults. Prints Markdown, and exits 1 on a miss.
#[derive(Parser)]
struct Options {
    /// The first lab's seed; each further lab takes the next number [default: random]
    #[arg(long)]
    seed: Option<u32>,
    /// How many faults, over all the labs
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000))]
    faults: u32,
    /// How many labs run side by side
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..=32))]
    labs: u32,
    /// Only these kinds of fault
    #[arg(long, value_delimiter = ',')]
    only: Vec<Kind>,
    /// Strike with each kind once, and judge no time. The direct Links get one more lab
    #[arg(long, conflicts_with = "faults")]
    brief: bool,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let (seed, began) =
        (options.seed.unwrap_or_else(|| fastrand::u32(..1_000_000)), Instant::now());
    eprintln!("Seed {seed}. Failures and slow heals are told as they happen.");
    // Each lab keeps some hundreds of sockets open.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    let (proofs, labs) = thread::scope(|scope| {
        // It mostly waits for leases and paths, so it starts early.
        let direct = options.brief.then(|| scope.spawn(|| options.run_lab(seed, options.labs)));
        let proofs = side_by_side([Sabotage::Guard, Sabotage::Gate], |what| {
            campaign::sabotage(what).map(|tally| (what, tally))
        });
        let proofs = proofs.into_iter().collect::<Result<Vec<_>>>()?;
        let mut labs = side_by_side(0..options.labs, |lab| options.run_lab(seed, lab));
        labs.extend(direct.map(|lab| lab.join().unwrap_or(Err(anyhow!("a lab panicked")))));
        anyhow::Ok((proofs, labs))
    })?;
    let (mut misses, mut rounds, lab_count) = (Vec::new(), Vec::new(), labs.len());
    for lab in labs {
        match lab {
            Ok(played) => rounds.extend(played),
            Err(error) => misses.push(format!("{error:#}")),
        }
    }

    let rounds: Vec<&Round> = rounds.iter().collect();
    println!(
        "Seed {seed}: {} faults in {} labs side by side, in {} s. {} build on {}.\n",
        rounds.len(),
        lab_count,
        began.elapsed().as_secs(),
        if cfg!(debug_assertions) { "Debug" } else { "Release" },
        machine()?
    );
    report::print(&rounds, &proofs);

    let failed = rounds.iter().filter(|round| !round.failures().is_empty()).count();
    misses.extend((failed > 0).then(|| format!("{failed} faults failed; each is told above")));
    let blind = proofs.iter().filter(|(_, tally)| tally.ways.contains(&false));
    misses.extend(
        blind.map(|(what, _)| format!("some kind of probe saw no leak without the {what:?}")),
    );
    if !options.brief && report::percentile(&rounds, 99) >= HEAL_TARGET {
        misses.push(format!("more than 1 fault in 100 took {HEAL_TARGET:?} or longer to heal"));
    }
    if !options.brief && report::percentile(&rounds, 100) >= LONGEST_HEAL {
        misses.push(format!("a fault took {LONGEST_HEAL:?} or longer to heal"));
    }
    misses.iter().for_each(|miss| eprintln!("error: {miss}"));
    Ok(if misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Options {
    fn run_lab(&self, first_seed: u32, lab: u32) -> Result<Vec<Round>> {
        let seed = first_seed.wrapping_add(lab);
        let kinds = if self.only.is_empty() { Kind::value_variants() } else { &self.only };
        let has_direct_links = match self.brief {
            true => lab == self.labs,
            false => seed % 2 == 1 || kinds.iter().all(|kind| kind.strikes_direct_links()),
        };
        let deal: Vec<Kind> = if self.brief {
            let own =
                kinds.iter().copied().filter(|it| it.strikes_direct_links() == has_direct_links);
            let (first, step) = if has_direct_links { (0, 1) } else { (lab, self.labs) };
            own.skip(first as usize).step_by(step as usize).collect()
        } else {
            // Deck after shuffled deck, so that no kind is rare and a shorter run is a prefix.
            let mut rng = Rng::with_seed(seed.into());
            let decks = iter::repeat_with(|| {
                let mut deck = kinds.to_vec();
                deck.retain(|kind| has_direct_links || !kind.needs_direct_links());
                rng.shuffle(&mut deck);
                deck
            });
            decks.flatten().take(((self.faults + lab) / self.labs) as usize).collect()
        };
        if deal.is_empty() {
            return Ok(Vec::new());
        }
        let replay = |faults: usize| {
            let only: Vec<String> = self.only.iter().map(|kind| kind.name()).collect();
            let only =
                if only.is_empty() { String::new() } else { format!(" ONLY={}", only.join(",")) };
            match self.brief {
                true => format!("make chaos BRIEF=1 SEED={first_seed} LABS={}{only}", self.labs),
                false => format!("make chaos SEED={seed} LABS=1 FAULTS={faults}{only}"),
            }
        };
        let mut rounds = Vec::new();
        let ran = campaign::run(seed.into(), has_direct_links, &deal, |number, round| {
            let mut lines = round.failures();
            if lines.is_empty() && round.healing.time >= HEAL_TARGET && !self.brief {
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
        ran.map_err(|error| anyhow!("{error:#}\n  replay: {}", replay(rounds.len() + 1)))?;
        Ok(rounds)
    }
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
