//! The daemons' memory, and their processor time at rest.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use smm_lab::{Agent, Host, Lab, eventually};
use smm_model::mesh::INTERFACE;

use super::agents::burst;
use crate::Bench;
use crate::report::{Line, Samples, Target, grouped, rounds};
use crate::usage::{processor_time, resident, wireguard_go_beside};

const EXPORTER: &str = "prometheus-node-exporter";
const EXPORTER_ADDRESS: &str = "127.0.0.1:9100";

pub fn memory(bench: &Bench) -> Result<Vec<Line>> {
    let large = bench.meshes.with(bench.size.links[2])?;
    let (hub, control) = (&large.lab.hub, large.lab.hub.control_id()?);
    let (lab, agent) = lone_agent()?;
    agent.host.install(&bench.exporter)?;
    let mut serve = Host::command(EXPORTER);
    serve.arg(format!("--web.listen-address={EXPORTER_ADDRESS}"));
    let mut exporter = agent.host.spawn(serve.stderr(std::process::Stdio::null()))?;
    let scrape = format!("curl -q --silent --fail http://{EXPORTER_ADDRESS}/metrics");

    let [of_agent, of_control, of_exporter] = rounds(bench.size.few, "MB", || {
        eventually("the exporter answers", || Ok(agent.host.attempt(&scrape)?.succeeded()))?;
        agent.attempt("status")?;
        burst(&large, || large.pass().and(hub.smm("link list")).and(hub.smm("node list")))?;
        sleep(bench.size.idle / 10);
        Ok([resident(agent.id()?)?.0, resident(control)?.0, resident(exporter.id())?.0])
    })?;
    exporter.kill().and_then(|()| exporter.wait())?;
    let (nodes, links) = (grouped(large.fleet.agents.len()), grouped(large.links));
    let peak = |id| resident(id).map(|(_, peak)| Samples::new("MB", [peak]));
    let mut lines = vec![
        Line::new("`smm-agent`, resident", of_agent)
            .beside(format!("`{EXPORTER}`"), of_exporter.clone())
            .target(Target::AllUnder(8.0)),
        Line::new(format!("`smm-control`, resident, {nodes} agents and {links} Links"), of_control)
            .beside(format!("`{EXPORTER}`"), of_exporter)
            .target(Target::AllUnder(100.0)),
        Line::new(
            "The same, at its peak: all agents connect anew during a pass and two lists",
            peak(control)?,
        )
        .target(Target::AllUnder(100.0)),
        Line::new("`smm-firewall` there, at its peak", peak(hub.firewall_id()?)?),
    ];
    for (place, beside) in [("on a node", agent.id()?), ("on that hub", control)] {
        if let Some(id) = wireguard_go_beside(beside, INTERFACE)? {
            lines.push(Line::new(format!("`wireguard-go` {place}, at its peak"), peak(id)?));
        }
    }
    agent.close();
    lab.close();
    Ok(lines)
}

pub fn idle(bench: &Bench) -> Result<Vec<Line>> {
    let large = bench.meshes.with(bench.size.links[2])?;
    let (hub, nodes) = (&large.lab.hub, grouped(large.fleet.agents.len()));
    let (lab, agent) = lone_agent()?;
    let seconds = bench.size.idle.as_secs();
    let mut watched = vec![
        (format!("`smm-agent` and its children, over {seconds} s"), agent.id()?, Some(0.1)),
        (format!("`smm-control`, with {nodes} agents reporting"), hub.control_id()?, Some(4.0)),
        ("`smm-firewall` there".into(), hub.firewall_id()?, None),
    ];
    for (place, beside) in [("on a node", agent.id()?), ("on that hub", hub.control_id()?)] {
        let found = wireguard_go_beside(beside, INTERFACE)?;
        watched.extend(found.map(|id| (format!("`wireguard-go` {place}"), id, None)));
    }
    // By then every agent has made its connections.
    sleep(bench.size.idle * 2 / 3);
    let before: Vec<_> =
        watched.iter().map(|(_, id, _)| processor_time(*id)).collect::<Result<_>>()?;
    let start = Instant::now();
    sleep(bench.size.idle);
    let line = |((work, id, budget), before): ((String, u32, Option<f64>), Duration)| {
        let share = (processor_time(id)? - before).div_duration_f64(start.elapsed());
        let measured = Samples::new("% of a core", [share * 100.0]);
        Ok(Line::new(work, measured).target(budget.map(Target::AllUnder)))
    };
    let lines = watched.into_iter().zip(before).map(line).collect();
    ensure!(lab.hub.json("node show lone")?["status"] == "online", "the agent went offline");
    large.fleet.check()?;
    agent.close();
    lab.close();
    lines
}

/// A real agent with default settings, that has joined, reported and been given ten Links.
fn lone_agent() -> Result<(Lab, Agent)> {
    let mut lab = Lab::named(&[])?;
    let mut agent = Agent::install(lab.add_host("lone")?)?;
    agent.settings.clear();
    agent.enlist(&lab.hub)?;
    lab.hub.smm("link add lone hub 8000-8009")?;
    lab.hub.expect_status("lone", "online")?;
    Ok((lab, agent))
}
