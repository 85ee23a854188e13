//! Planning a policy file.

use std::fmt::Write;

use anyhow::{Result, ensure};

use crate::Bench;
use crate::fleet;
use crate::meshes::Mesh;
use crate::report::{Line, Target, grouped, rounds, timed};

/// A file with an entry for each Link, all new, on a hub that has as many already.
pub fn plan(bench: &Bench) -> Result<Vec<Line>> {
    let [_, medium, large] = bench.size.links;
    let (large, medium) = (bench.meshes.with(large)?, bench.meshes.with(medium)?);
    for mesh in [&large, &medium] {
        let mut file = String::from("links:\n");
        for link in 0..mesh.links {
            let (from, port) = (fleet::name(link / 10), 7000 + link % 10 * 2);
            writeln!(file, "  - {{from: {from}, to: target, ports: [{port}]}}")?;
        }
        mesh.lab.hub.host.write("/tmp/policy.yaml", &file)?;
    }
    let plan = |mesh: &Mesh| {
        timed(|| {
            let said = mesh.lab.hub.smm("plan /tmp/policy.yaml")?;
            ensure!(said.contains(&format!(" {} to open", mesh.links)), "not all were planned");
            Ok(())
        })
    };
    let [all, some] = rounds(bench.size.many, "ms", || Ok([plan(&large)?, plan(&medium)?]))?;
    let line = Line::new(format!("`smm plan`, {} Links to open", grouped(large.links)), all);
    let linear = (large.links * 12 / medium.links) as f64 / 10.0;
    Ok(vec![
        line.beside(format!("{} Links", grouped(medium.links)), some)
            .target(Target::RatioAtMost(linear)),
    ])
}
