//! Nodes that come and go.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread::{scope, sleep};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::gettid;
use rusqlite::Connection;
use serde_json::Value;
use smm_lab::probe::{expect_closed, expect_open, ping};
use smm_lab::{Agent, Node, eventually};
use smm_model::code::Code;

use super::changes::Switch;
use crate::meshes::Mesh;
use crate::report::{Line, Samples, Target, grouped, rounds, timed};
use crate::{Bench, fleet, usage};

const VISITORS_AT_ONCE: usize = 50;

/// The machines are real agents with real tunnels. They share the hub's processors, and so yield them.
pub fn joins(bench: &Bench) -> Result<Vec<Line>> {
    let (mut mesh, mut agents) = (Mesh::build(bench.size.links[0])?, Vec::new());
    schedule_as("--idle")?;
    for number in 0..bench.size.crowd {
        let mut agent = Agent::install(mesh.lab.add_host(&format!("machine-{number}"))?)?;
        agent.settings.clear();
        agent.start()?;
        agents.push(agent);
    }
    // Each waits for the key. Starting them all later would hold up the start of the disable.
    let start_join = |agent: &Agent| {
        let mut join =
            agent.command(&format!("join --name {} --retry 1m --json", agent.host.name()));
        agent.host.spawn(join.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()))
    };
    let commands = agents.iter().map(start_join).collect::<Result<Vec<_>>>()?;
    schedule_as("--other")?;
    let key = mesh.lab.hub.smm("key add crowd --tag crowd")?;
    mesh.lab.hub.smm("link add tag:crowd target ping")?;
    let (switch, start) = (Switch::new(&mesh)?, Instant::now());
    let join = |(agent, mut command): (&Agent, Child)| {
        command.stdin.take().context("no pipe")?.write_all(key.as_bytes())?;
        let joined: Value = serde_json::from_slice(&command.wait_with_output()?.stdout)?;
        let address = joined["address"]
            .as_str()
            .with_context(|| format!("the join failed: {joined}"))?
            .parse()?;
        let node = Node { host: agent.host.clone(), address };
        eventually("its Link passes", || ping(&node, &mesh.udp.target))
            .map(|_| start.elapsed().as_secs_f64())
    };
    let (times, cuts) = scope(|scope| -> Result<(Vec<f64>, Vec<f64>)> {
        let (machines, mut cuts) = (
            Vec::from_iter(agents.iter().zip(commands).map(|it| scope.spawn(|| join(it)))),
            Vec::new(),
        );
        while cuts.is_empty() || !machines.iter().all(|it| it.is_finished()) {
            cuts.push(switch.off()?[0]);
            switch.on()?;
        }
        let times =
            machines.into_iter().map(|it| it.join().map_err(|_| anyhow!("a machine panicked"))?);
        Ok((times.collect::<Result<_>>()?, cuts))
    })?;
    drop(switch);
    agents.into_iter().for_each(Agent::close);
    mesh.close();
    Ok(vec![
        Line::new(
            format!("{} machines join by one key at once, each to its first packet", times.len()),
            Samples::new("s", times),
        )
        .target(Target::AllUnder(20.0)),
        Line::new("A disable meanwhile, to the last byte", Samples::new("ms", cuts))
            .target(Target::AllUnder(250.0)),
    ])
}

/// For this thread, and whatever it starts.
fn schedule_as(policy: &str) -> Result<()> {
    let status =
        Command::new("chrt").args([policy, "--pid", "0", &gettid().to_string()]).status()?;
    ensure!(status.success(), "chrt has failed");
    Ok(())
}

pub fn tag(bench: &Bench) -> Result<Vec<Line>> {
    let meshes = [bench.meshes.with(bench.size.links[2])?, bench.meshes.with(bench.size.links[0])?];
    let each = |line: &str| meshes.iter().try_for_each(|mesh| mesh.lab.hub.smm(line).map(drop));
    let join = |mesh: &Mesh| {
        let path = [mesh.tcp.source.tcp(&mesh.tcp.target, 5001)];
        let time = timed(|| mesh.lab.hub.smm("node tag source bench"))?;
        expect_open(&path)?;
        mesh.lab.hub.smm("node untag source bench")?;
        expect_closed(&path).map(|()| time)
    };
    each("link add tag:bench target 5001")?;
    let [large, small] =
        rounds(bench.size.many, "ms", || Ok([join(&meshes[0])?, join(&meshes[1])?]))?;
    each("link disable tag:bench target 5001")?;
    let [nodes, few] = meshes.each_ref().map(|mesh| grouped(mesh.fleet.agents.len()));
    let work = format!(
        "`smm node tag` until its Link is confirmed, among {nodes} nodes and {} Links",
        grouped(meshes[0].links)
    );
    Ok(vec![
        Line::new(work, large)
            .beside(format!("{few} nodes"), small)
            .target(Target::RatioAtMost(1.5)),
    ])
}

/// The first twentieth come before the first look, so that control's threads and caches are there.
pub fn churn(bench: &Bench) -> Result<Vec<Line>> {
    let (mesh, count) = (Mesh::build(bench.size.links[0])?, bench.size.visitors);
    let key = Code::parse(&mesh.lab.hub.smm("key add visitors --tag visitor --ephemeral")?)?;
    mesh.lab.hub.smm("link add tag:visitor target 5001")?;
    let look_after = |prefix: &str, count: usize| -> Result<([f64; 3], f64)> {
        let visits =
            (0..count).map(|number| fleet::visit(key.clone(), format!("{prefix}-{number}")));
        let time = timed(|| mesh.fleet.all(VISITORS_AT_ONCE, visits))?;
        let (metrics, most) = (mesh.database("metrics.db")?, mesh.fleet.agents.len());
        let reporters = || {
            metrics.query_row("SELECT count(*) FROM reporters", [], |row| row.get::<_, usize>(0))
        };
        eventually("their reports are gone", || Ok(reporters()? <= most))?;
        sleep(bench.size.idle / 4);
        mesh.pass()?;
        let peers = mesh.lab.hub.host.run("wg show smm0 peers")?.lines().count();
        let (rows, lines) =
            (rows(&mesh.database("control.db")?)?, mesh.table_script()?.lines().count());
        Ok((
            [rows as f64, usage::resident(mesh.lab.hub.control_id()?)?.0, (lines + peers) as f64],
            time,
        ))
    };
    let ((before, _), (after, time)) =
        (look_after("early", count / 20)?, look_after("visitor", count)?);
    mesh.close();
    let line = |at: usize, work: &str, unit, most| {
        Line::new(work, Samples::new(unit, [after[at]]))
            .beside("before", Samples::new(unit, [before[at]]))
            .target(Target::RatioAtMost(most))
    };
    Ok(vec![
        Line::new(
            format!("{} ephemeral nodes join, get a Link, report and leave", grouped(count)),
            Samples::new("s", [time / 1e3]),
        ),
        line(
            0,
            "`control.db` afterwards, but for the audit, its history of access and the events",
            "rows",
            1.0,
        ),
        line(1, "Control's memory afterwards", "MB", 1.1),
        line(2, "The kernel's table and peers afterwards", "lines", 1.0),
    ])
}

fn rows(database: &Connection) -> Result<usize> {
    let sql =
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('audit', 'events')
         AND name NOT IN ('access_spans', 'node_spans', 'closure_spans', 'access_gaps')";
    let tables: Vec<String> =
        database.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let count = |table: &String| {
        database
            .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, usize>(0))
    };
    Ok(tables.iter().map(count).sum::<Result<_, _>>()?)
}
