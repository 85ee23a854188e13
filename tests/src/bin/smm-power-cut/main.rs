//! One boot of the VM whose power `tests/vm/cut-power` cuts. It holds the hub against the journal of
//! the boot before, and then changes it until the next cut.

mod changes;
mod journal;
mod mesh;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use journal::{Change, History};
use mesh::Mesh;

#[derive(Parser)]
struct Options {
    /// The folder that outlives a cut
    #[arg(long)]
    disk: PathBuf,
    /// The journal of the boot before; empty at the first
    #[arg(long)]
    earlier: PathBuf,
    /// A serial port that leads out of the VM
    #[arg(long)]
    journal: PathBuf,
    /// Without it, nothing is changed
    #[arg(long)]
    seed: Option<u64>,
}

fn main() -> Result<()> {
    let Options { disk, earlier, journal, seed } = Options::parse();
    let is_first = earlier.metadata()?.len() == 0;
    let mesh = if is_first { Mesh::create(&disk) } else { Mesh::reopen(&disk) }?;
    let facts = mesh.facts()?;
    if !is_first {
        let last = History::read(&earlier)?.judge(&facts)?;
        println!("All {} facts are as acknowledged; {last}.", facts.len());
        mesh.expect_in_force(&facts)?;
    }
    if let Some(seed) = seed {
        Change { adds: facts.clone(), ..Change::default() }.record(&journal, || Ok(()))?;
        changes::make(&mesh, facts, seed, &journal)?;
    }
    mesh.lab.close();
    Ok(())
}
