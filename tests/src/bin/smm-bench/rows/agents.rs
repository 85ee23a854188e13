//! What many agents cost the hub.

use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use smm_api::MAX_SAMPLES;
use smm_lab::Host;
use smm_model::Time;

use super::changes::Switch;
use crate::Bench;
use crate::fleet::{REPORT_INTERVAL, report};
use crate::meshes::Mesh;
use crate::report::{Line, Samples, Target, grouped, millis, rounds, timed};
use crate::usage::resident;

/// Long enough for a burst to be under way, and far shorter than one.
const HEAD_START: Duration = Duration::from_millis(100);
const REMOTE_SMM: &str = "env SMM_CONFIG_DIR=/tmp/login smm";

pub fn heartbeats(bench: &Bench) -> Result<Vec<Line>> {
    let [_, medium, large] = bench.size.links;
    let (large, medium) = (bench.meshes.with(large)?, bench.meshes.with(medium)?);
    let (hub, desk) = (&large.lab.hub, remote_desk(&large)?);
    let disables = |host, smm| -> Result<[f64; 4]> {
        let switch = Switch::new(&large)?;
        let [quiet_last, quiet_end] = switch.off_from(host, smm)?;
        switch.on()?;
        let (length, [last, end]) = burst(&large, || {
            thread::sleep(HEAD_START);
            switch.off_from(host, smm)
        })?;
        let is_brief = large.fleet.agents.len() < 100;
        ensure!(is_brief || length > millis(HEAD_START) + last, "the burst ended before the cut");
        switch.on().map(|_| [last, end, quiet_last, quiet_end])
    };
    let [all, some, last, end, quiet_last, quiet_end, remote, quiet_remote] =
        rounds(bench.size.few, "ms", || {
            let (all, some) = (burst(&large, || Ok(()))?.0, burst(&medium, || Ok(()))?.0);
            let [last, end, quiet_last, quiet_end] = disables(&hub.host, "smm")?;
            let [remote, _, quiet_remote, _] = disables(desk, REMOTE_SMM)?;
            Ok([all, some, last, end, quiet_last, quiet_end, remote, quiet_remote])
        })?;
    let (many, fewer) = (large.fleet.agents.len(), medium.fleet.agents.len());
    Ok(vec![
        Line::new(format!("{} agents connect and report at once, none lost", grouped(many)), all)
            .beside(format!("{fewer} agents"), some)
            // Linear, to within a fifth.
            .target(Target::RatioAtMost((many / fewer * 12) as f64 / 10.0))
            .target(Target::AllUnder(5000.0)),
        Line::new("A disable meanwhile, to the last byte", last)
            .beside("no burst", quiet_last)
            .target(Target::AllUnder(250.0)),
        Line::new("The same, until the command returns", end).beside("no burst", quiet_end),
        Line::new("A disable meanwhile by a remote `smm`, to the last byte", remote)
            .beside("no burst", quiet_remote)
            .target(Target::AllUnder(250.0)),
    ])
}

/// Every agent drops its connection and, as a real one would, asks for its view and reports.
pub fn reconnect(bench: &Bench) -> Result<Vec<Line>> {
    let mesh = bench.meshes.with(bench.size.most_links)?;
    let (hub, fleet, desk) = (&mesh.lab.hub, &mesh.fleet, remote_desk(&mesh)?);
    let disable = |host: &Host, smm: &str| -> Result<[f64; 3]> {
        let switch = Switch::new(&mesh)?;
        let (all, [last, end]) = alongside(
            || fleet.reconnect(),
            || {
                thread::sleep(3 * HEAD_START);
                switch.off_from(host, smm)
            },
        )?;
        let is_brief = fleet.agents.len() < 100;
        ensure!(is_brief || all > millis(3 * HEAD_START) + end, "all were back before the cut");
        switch.on().map(|_| [all, last, end])
    };
    let [all, last, end, _, remote_last, remote_end] = rounds(bench.size.few, "ms", || {
        let ([a, b, c], [d, e, f]) = (disable(&hub.host, "smm")?, disable(desk, REMOTE_SMM)?);
        Ok([a, b, c, d, e, f])
    })?;
    mesh.pass()?;
    let (agents, links) = (grouped(mesh.fleet.agents.len()), grouped(mesh.links));
    let (_, peak) = resident(hub.control_id()?)?;
    let in_time = Target::AllUnder(250.0);
    Ok(vec![
        Line::new(format!("{agents} agents with {links} Links all connect anew"), all),
        Line::new("A disable meanwhile, to the last byte", last).target(in_time),
        Line::new("The same, until the command returns", end),
        Line::new("A disable meanwhile by a remote `smm`, to the last byte", remote_last)
            .target(in_time),
        Line::new("The same, until the command returns", remote_end),
        Line::new(
            "`smm-control` at its peak, since that mesh was built",
            Samples::new("MB", [peak]),
        )
        .target(Target::AllUnder(250.0)),
    ])
}

/// Ten agents send a week of samples through the API, six hours at a time. Control is restarted after
/// each, which has it prune. The file's growth is scaled to the large hub's nodes.
pub fn metrics_growth(bench: &Bench) -> Result<Vec<Line>> {
    let mut mesh = Mesh::build(bench.size.links[0])?;
    let database = mesh.database("metrics.db")?;
    let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let measure = || database.query_row(sql, [], |row| row.get::<_, f64>(0));
    let (before, start) = (measure()?, Time::now() - bench.size.metrics_span);
    let samples_in = |span: Duration| span.div_duration_f64(REPORT_INTERVAL) as u32;
    let times = Vec::from_iter(
        (0..samples_in(bench.size.metrics_span)).map(|n| start + REPORT_INTERVAL * n),
    );
    for part in times.chunks(samples_in(Duration::from_hours(6)) as usize) {
        let clients = mesh.fleet.clients()?;
        for batch in part.chunks(MAX_SAMPLES) {
            let reports = clients.iter().map(|client| report(client.clone(), batch.to_vec()));
            mesh.fleet.all(clients.len(), reports)?;
        }
        mesh.lab.hub.start_control()?;
        mesh.lab.hub.settle()?;
        thread::sleep(bench.size.settling / 5);
    }
    let nodes = bench.size.links[2] / 10;
    let week = (measure()? - before) * nodes as f64 / mesh.fleet.agents.len() as f64 / 1e6;
    mesh.close();
    let work = format!("`metrics.db` after a week, scaled to {} nodes", grouped(nodes));
    Ok(vec![Line::new(work, Samples::new("MB", [week])).target(Target::AllUnder(200.0))])
}

/// A host on which [`REMOTE_SMM`] is logged in.
fn remote_desk(mesh: &Mesh) -> Result<&Host> {
    let desk = &mesh.udp.source.host;
    if desk.read("/tmp/code").is_err() {
        desk.install("smm")?;
        desk.write("/tmp/code", &mesh.lab.hub.smm("operator add remote")?)?;
        desk.sh(&format!("{REMOTE_SMM} login </tmp/code"))?;
    }
    Ok(desk)
}

/// The milliseconds that `load` takes, and what `meanwhile` gives.
fn alongside<L, T>(
    load: impl FnOnce() -> Result<L> + Send,
    meanwhile: impl FnOnce() -> Result<T>,
) -> Result<(f64, T)> {
    thread::scope(|scope| {
        let loading = scope.spawn(|| timed(load));
        let value = meanwhile();
        Ok((loading.join().map_err(|_| anyhow!("the burst panicked"))??, value?))
    })
}

/// Every agent makes a new connection and reports, while `meanwhile` runs. Gives the milliseconds
/// until the last has its answer.
pub fn burst<T>(mesh: &Mesh, meanwhile: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let (fleet, clients) = (&mesh.fleet, mesh.fleet.clients()?);
    // Older than the mesh, so that no regular report has the same time.
    let (count, stamp) = (clients.len(), Time::now() - Duration::from_hours(1));
    let reports = clients.into_iter().map(move |client| report(client, vec![stamp]));
    let (millis, value) = alongside(|| fleet.all(count, reports), meanwhile)?;
    let sql = "SELECT count(*) FROM reporters CROSS JOIN points ON reporter = id AND taken_at = ?1";
    let stored: usize =
        mesh.database("metrics.db")?.query_row(sql, [stamp.millis()], |row| row.get(0))?;
    ensure!(stored == count, "{stored} of {count} heartbeats were stored");
    Ok((millis, value))
}
