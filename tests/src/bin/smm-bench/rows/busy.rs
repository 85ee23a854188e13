//! A disable while the hub is at its busiest.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::changes::Switch;
use crate::Bench;
use crate::fleet;
use crate::meshes::Mesh;
use crate::report::{Line, Samples, Target, grouped};

const TARGET_MS: f64 = 250.0;

pub fn disable(bench: &Bench) -> Result<Vec<Line>> {
    let [_, medium, large] = bench.size.links;
    let (mesh, links, sources) = (Mesh::build(medium)?, large * 3, medium / 10);
    let names = Vec::from_iter((0..sources).map(fleet::name)).join(", ");
    let file = format!(
        "links:\n  - {{from: [{names}], to: target, ports: [7001-{}]}}",
        7000 + links / sources
    );
    mesh.lab.hub.host.write("/tmp/many.yaml", &file)?;
    mesh.lab.hub.host.write("/tmp/none.yaml", "links: []")?;
    let links = grouped(links);
    let jobs = [
        ("smm apply /tmp/many.yaml --yes", format!("an apply that opens {links} Links")),
        ("smm reconcile", "a pass over them".into()),
        ("smm-control backup", "a backup of them".into()),
        ("smm apply /tmp/none.yaml --yes", "an apply that closes them".into()),
    ];

    // A first round times each job, so that the others can spread their disables over it.
    let mut lengths = Vec::new();
    for (command, _) in &jobs {
        let start = Instant::now();
        mesh.lab.hub.host.run(command)?;
        lengths.push(start.elapsed());
    }
    let (mut cuts, rounds) = (jobs.each_ref().map(|_| Vec::new()), bench.size.few as u32);
    for round in 0..rounds {
        for (((command, _), length), cuts) in jobs.iter().zip(&lengths).zip(&mut cuts) {
            cuts.push(cut_during(&mesh, command, *length * (2 * round + 1) / (2 * rounds))?);
        }
    }
    mesh.close();
    let line = |(((_, job), length), cuts): ((&(&str, String), &Duration), Vec<f64>)| {
        let work = format!("`smm link disable` to the last byte, during {job} ({length:.1?})");
        Line::new(work, Samples::new("ms", cuts)).target(Target::AllUnder(TARGET_MS))
    };
    Ok(jobs.iter().zip(&lengths).zip(cuts).map(line).collect())
}

fn cut_during(mesh: &Mesh, command: &str, delay: Duration) -> Result<f64> {
    let (switch, host) = (Switch::new(mesh)?, &mesh.lab.hub.host);
    let [last, _] = scope(|scope| {
        let job = scope.spawn(|| host.run(command));
        sleep(delay);
        let cut = switch.off();
        job.join().map_err(|_| anyhow!("`{command}` panicked"))?.and(cut)
    })?;
    switch.on().map(|_| last)
}
