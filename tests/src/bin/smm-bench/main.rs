//! `make bench`: prints the table of `docs/performance.md`.

mod fleet;
mod floor;
mod lessee;
mod meshes;
mod other_tunnels;
mod pair;
mod pulse;
mod report;
mod rows;
mod usage;

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::meshes::Meshes;
use crate::pair::Pair;
use crate::rows::{LAST_OF_LARGEST_HUB, ROWS};

const USAGE: &str =
    "usage: smm-bench [--brief | --emulated] [--exporter PATH] [--nebula PATH] [ROW...]";

/// How much work a run does.
#[derive(Clone, Copy)]
pub struct Size {
    /// Links on the small, the medium and the large hub. Each has an agent for every ten.
    pub links: [usize; 3],
    /// Links on a hub that is at its limit.
    pub most_links: usize,
    /// Links on each mesh whose hubs take over from each other.
    pub failover_links: &'static [usize],
    pub past_records: usize,
    pub audit_records: usize,
    pub connections: usize,
    /// Machines that join at once, and ephemeral nodes that come and go.
    pub crowd: usize,
    pub visitors: usize,
    /// Of one agent.
    pub direct_peers: usize,
    /// Samples for which a direct path has to be found anew.
    pub direct_rounds: usize,
    pub settling: Duration,
    /// Samples of something that takes seconds, and of something quick.
    pub few: usize,
    pub many: usize,
    pub transfer_bytes: usize,
    pub packets: u32,
    pub idle: Duration,
    pub metrics_span: Duration,
}

const FULL: Size = Size {
    links: [100, 1000, 10_000],
    most_links: 50_000,
    failover_links: &[meshes::FEW_LINKS, 10_000],
    past_records: 100_000,
    audit_records: 1_000_000,
    connections: 10_000,
    crowd: 200,
    visitors: 10_000,
    direct_peers: 100,
    direct_rounds: 20,
    settling: Duration::from_secs(1),
    few: 5,
    many: 20,
    transfer_bytes: 16 << 20,
    packets: 20_000,
    idle: Duration::from_secs(60),
    metrics_span: Duration::from_hours(7 * 24),
};

const BRIEF: Size = Size {
    links: [20, 20, 40],
    most_links: 40,
    failover_links: &[20],
    past_records: 100,
    audit_records: 1000,
    connections: 50,
    crowd: 2,
    visitors: 20,
    direct_peers: 2,
    direct_rounds: 1,
    settling: Duration::ZERO,
    few: 1,
    many: 2,
    transfer_bytes: 1 << 16,
    packets: 100,
    idle: Duration::from_millis(500),
    metrics_span: Duration::from_hours(2),
};

/// For an emulated machine, which only the row `throughput` is run on.
const EMULATED: Size = Size { links: [100; 3], transfer_bytes: 4 << 20, many: 10, ..FULL };

pub struct Bench {
    pub size: Size,
    pub meshes: Meshes,
    /// A row that leaves it whole puts it back for the next.
    pub pair: Cell<Option<Pair>>,
    /// The path of `prometheus-node-exporter`.
    pub exporter: String,
    /// The path of `nebula`, which has `nebula-cert` beside it.
    pub nebula: String,
}

fn main() -> Result<()> {
    let (mut size, mut brief, mut chosen) = (FULL, false, Vec::new());
    let (mut exporter, mut nebula) = (None, None);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.to_lowercase().as_str() {
            "--brief" => (size, brief) = (BRIEF, true),
            "--emulated" => size = EMULATED,
            "--exporter" => exporter = arguments.next(),
            "--nebula" => nebula = arguments.next(),
            name if ROWS.iter().any(|(row, _)| *row == name) => chosen.push(name.to_owned()),
            _ => {
                let names: Vec<_> = ROWS.iter().map(|(name, _)| *name).collect();
                bail!("no row named {argument:?}; there are {}\n{USAGE}", names.join(", "));
            }
        }
    }
    let bench = Bench {
        size,
        meshes: Meshes::default(),
        pair: Cell::default(),
        exporter: exporter.unwrap_or("/usr/bin/prometheus-node-exporter".into()),
        nebula: nebula.unwrap_or("/usr/bin/nebula".into()),
    };
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    let start = Instant::now();
    println!("{}\n\n{}", usage::machine()?, report::HEADING);
    for (name, row) in ROWS {
        if chosen.is_empty() || chosen.iter().any(|wanted| wanted == name) {
            for line in row(&bench).with_context(|| format!("the row {name} failed"))? {
                println!("{}", line.markdown(name, !brief));
            }
        }
        if *name == LAST_OF_LARGEST_HUB && size.most_links > size.links[2] {
            bench.meshes.close_one(size.most_links);
        }
    }
    println!("\nThe run took {:.0} s.", start.elapsed().as_secs_f64());
    bench.pair.take().into_iter().for_each(Pair::close);
    bench.meshes.close();
    Ok(())
}
