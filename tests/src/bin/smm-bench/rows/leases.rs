//! What many direct Links cost an agent, and what many leases cost the hub.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use smm_lab::{Agent, Lab, eventually};
use smm_model::direct::DIRECT_INTERFACE;

use crate::Bench;
use crate::fleet::{Fleet, name};
use crate::report::{Line, Samples, Target, grouped, rounds};
use crate::usage::{processor_time, resident, wireguard_go_beside};

/// A third of the default lease.
const RENEWAL: Duration = Duration::from_secs(10);

/// The peers are simulated and answer no probe, so the agent never stops looking for them.
pub fn agents_memory(bench: &Bench) -> Result<Vec<Line>> {
    let (mut lab, peers) = (Lab::boot()?, bench.size.direct_peers);
    lab.hub.start()?;
    let mut agent = Agent::install(lab.add_host("busy")?)?;
    agent.settings.clear();
    agent.enlist(&lab.hub)?;
    let fleet = Fleet::enrol(&lab.hub, peers)?;
    fleet.come_alive()?;
    let links = (0..peers).map(|peer| match peer % 2 {
        0 => (name(peer), "busy".into(), vec![5432]),
        _ => ("busy".into(), name(peer), vec![5432]),
    });
    let measure = || {
        rounds(bench.size.few, "MB", || {
            agent.attempt("status")?;
            sleep(bench.size.idle / 10);
            Ok([resident(agent.id()?)?.0])
        })
    };
    fleet.open(links.clone())?;
    let [by_hub] = measure()?;
    fleet.open_as(links, true)?;
    let has_peers = || {
        let listed = agent.host.attempt(&format!("wg show {DIRECT_INTERFACE} allowed-ips"))?;
        fleet.check().map(|()| listed.stdout.matches("/32").count() == peers)
    };
    eventually("the agent has its peers", has_peers)?;
    let [direct] = measure()?;
    ensure!(has_peers()?, "the agent has lost peers");

    let line = Line::new(format!("`smm-agent`, resident, with {peers} direct peers"), direct);
    let mut lines =
        vec![line.beside("the same Links on the hub", by_hub).target(Target::AllUnder(10.0))];
    if let Some(id) = wireguard_go_beside(agent.id()?, DIRECT_INTERFACE)? {
        let peak = Samples::new("MB", [resident(id)?.1]);
        lines.push(Line::new("Their `wireguard-go`, at its peak", peak));
    }
    agent.close();
    lab.close();
    Ok(lines)
}

/// The agents stand in a ring, and then one Link of each is made direct.
pub fn controls_work(bench: &Bench) -> Result<Vec<Line>> {
    let mesh = bench.meshes.with(bench.size.links[2])?;
    let (hub, fleet, agents) = (&mesh.lab.hub, &mesh.fleet, mesh.fleet.agents.len());
    let daemons = [hub.control_id()?, hub.firewall_id()?];
    let shares = || {
        let (before, start) = (daemons.map(processor_time), Instant::now());
        sleep(bench.size.idle);
        let share = |(id, before): (u32, Result<Duration>)| {
            Ok((processor_time(id)? - before?).div_duration_f64(start.elapsed()) * 100.0)
        };
        daemons.into_iter().zip(before).map(share).collect::<Result<Vec<f64>>>()
    };
    let ring = (0..agents).map(|at| (name(at), name((at + agents - 1) % agents), vec![443]));
    fleet.open(ring.clone())?;
    sleep(bench.size.idle / 6);
    let without = shares()?;
    ensure!(fleet.leases.renewals() == 0, "an agent with no direct Link took a lease");

    fleet.open_as(ring, true)?;
    let is_leased = || fleet.check().map(|()| fleet.leases.links() == 2 * agents);
    eventually("every Link is leased at both ends", is_leased)?;
    sleep(bench.size.idle / 6);
    let (before, with) = (fleet.leases.renewals(), shares()?);
    let renewals = fleet.leases.renewals() - before;
    let due = agents * (bench.size.idle.div_duration_f64(RENEWAL) as usize).saturating_sub(1);
    ensure!(is_leased()? && renewals >= due, "only {renewals} leases were renewed");

    let percent = |share: f64| Samples::new("% of a core", [share]);
    let beside = |work: String, at: usize| {
        Line::new(work, percent(with[at])).beside("no direct Link", percent(without[at]))
    };
    let (agents, renewals) = (grouped(agents), grouped(renewals));
    Ok(vec![
        beside(format!("`smm-control`, while {agents} agents renew {renewals} leases"), 0),
        Line::new("What the leases add", percent(with[0] - without[0]))
            .target(Target::AllUnder(5.0)),
        beside("`smm-firewall` there".into(), 1),
    ])
}
