//! One lab of the campaign: two hubs, PostgreSQL, two agents, and two plain peers pinned to each hub.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use smm_api::Link;
use smm_lab::probe::Path;
use smm_lab::{Agent, Host, Hub, Lab, Node, PATIENCE, Postgres, Underlay};

use super::faults::shut_out;
use super::witnesses::Witnesses;
use crate::means::Means;
use crate::operator::{Change, Operator};
use crate::probes::Probes;
use crate::world::Healing;

pub const NAMES: [&str; 2] = ["hub-1", "hub-2"];
/// Indices into each operator's paths. The one before these is always open, and the one after never.
pub const CHANGING: Range<usize> = 1..8;
/// For each of those paths, the only hub that can carry it. The agents' paths have none.
const PINNED_TO: [Option<usize>; 9] =
    [None, None, None, None, Some(0), Some(0), Some(1), Some(1), None];
const POLL: Duration = Duration::from_millis(100);

pub struct World {
    pub lab: Lab,
    pub postgres: Postgres,
    /// The hubs' ports on the switch.
    pub ports: [u8; 2],
    /// Each with its port.
    pub nodes: Vec<(u8, Host)>,
    /// The hub that was active when the mesh last healed.
    pub active: usize,
    pub shifts: [Arc<Shift>; 2],
    pub witnesses: Witnesses,
    second: Hub,
    agents: [Agent; 2],
}

/// The operator who types on one hub, active or not, and the probes of that operator's own paths.
/// So a command that hangs on one side of a partition keeps nothing from being tried on the other.
pub struct Shift {
    pub probes: Probes,
    operator: Mutex<Operator>,
}

impl World {
    pub fn build() -> Result<Self> {
        let mut lab = Lab::boot()?;
        lab.hub.start()?;
        let postgres = lab.move_to_postgres()?;
        let (mut second, port) = lab.add_hub(NAMES[1])?;
        let (ports, [p, q, r, s]) = ([1, port], lab.join_all(["p", "q", "r", "s"])?);
        let pinned = [[p, q], [r, s]];
        let witnessed = pinned.each_ref().map(|[source, target]| source.udp(target, 4000));
        lab.hub.allow(&witnessed)?;
        lab.hub.add_standby(&mut second, port)?;
        for (hub, peers) in pinned.iter().enumerate() {
            for peer in peers {
                // WireGuard would go to whichever hub spoke to it last.
                shut_out(&peer.host, "pinned", &[ports[1 - hub]])?;
                peer.aim_at(Underlay::address(ports[hub]))?;
            }
        }
        let ((first_agent, a), (second_agent, b)) = (lab.add_agent("a")?, lab.add_agent("b")?);
        let hosts = pinned.iter().flatten().chain([&a, &b]).map(|node| node.host.clone());
        let mut world = Self {
            shifts: [
                Shift::begin(&lab.hub, &paths([&a, &b], &pinned, 5000))?,
                Shift::begin(&second, &paths([&b, &a], &pinned, 6000))?,
            ],
            nodes: (port + 1..).zip(hosts).collect(),
            witnesses: Witnesses::start(witnessed)?,
            agents: [first_agent, second_agent],
            active: 0,
            lab,
            postgres,
            ports,
            second,
        };
        match world.await_healing(Instant::now())? {
            Healing { is_healed: true, .. } => Ok(world),
            Healing { last_flaw, .. } => bail!("the lab is unwell before any fault: {last_flaw}"),
        }
    }

    pub fn hub(&self, hub: usize) -> &Hub {
        [&self.lab.hub, &self.second][hub]
    }

    pub fn hub_mut(&mut self, hub: usize) -> &mut Hub {
        if hub == 0 { &mut self.lab.hub } else { &mut self.second }
    }

    pub fn host_at(&self, port: u8) -> Result<&Host> {
        let hubs = [0, 1].map(|hub| (self.ports[hub], &self.hub(hub).host));
        let nodes = self.nodes.iter().map(|(port, host)| (*port, host));
        let mut all = nodes.chain(hubs).chain([(self.postgres.port, &self.postgres.host)]);
        all.find_map(|(own, host)| (own == port).then_some(host)).context("the port is empty")
    }

    /// The daemons are left for the caller to start.
    pub fn reboot(&mut self, hub: usize) -> Result<()> {
        let victim = if hub == 0 { &mut self.lab.hub } else { &mut self.second };
        victim.kill_daemons();
        let mut operator = self.shifts[hub].operator();
        victim.reboot(&self.lab.underlay, self.ports[hub])?;
        operator.hub = victim.host.clone();
        self.witnesses.forget(hub);
        Ok(())
    }

    /// Waits until one hub is active and the other ready, the Links are settled, and every open one
    /// carries packets sent after `lifted`. It asks smm to mend nothing.
    pub fn await_healing(&mut self, lifted: Instant) -> Result<Healing> {
        let mut healing = Healing::default();
        while !healing.is_healed && lifted.elapsed() < PATIENCE {
            let now = Instant::now();
            let mut flaw = self.find_active().or_else(|| self.silence(lifted, now, false));
            if flaw.is_none() {
                flaw = self.audit(&mut healing.lost)?.or_else(|| self.silence(lifted, now, true));
            }
            healing.time = lifted.elapsed();
            match flaw {
                Some(flaw) => {
                    healing.last_flaw = flaw;
                    sleep(POLL);
                }
                None => {
                    self.shifts.iter().for_each(|it| it.operator().confirm(now, &it.probes));
                    healing.is_healed = true;
                }
            }
        }
        Ok(healing)
    }

    pub fn logs(&self) -> String {
        let hubs = [0, 1]
            .map(|hub| self.hub(hub).logs().replace("--- ", &format!("--- {}'s ", NAMES[hub])));
        let agents = self.agents.iter().map(|it| format!("--- {}\n{}", it.host.name(), it.log()));
        hubs.into_iter().chain(agents).collect()
    }

    pub fn close(self) {
        self.agents.into_iter().for_each(Agent::close);
        self.lab.close();
    }

    /// Gives a flaw unless both hubs agree that one is active and the other ready.
    fn find_active(&mut self) -> Option<String> {
        let views = [0, 1].map(|hub| {
            let hubs = self.hub(hub).list("hub list").unwrap_or_default();
            NAMES.map(|name| {
                let found = hubs.iter().find(|it| it["name"] == name);
                let word = |field| found.and_then(|it| it[field].as_str()).unwrap_or_default();
                format!("{} {}", word("state"), word("cause")).trim().to_owned()
            })
        });
        let states = [["active", "ready"], ["ready", "active"]];
        match states.iter().position(|states| views.iter().all(|view| view == states)) {
            Some(active) => self.active = active,
            None => return Some(format!("the hubs see each other as {views:?}")),
        }
        None
    }

    fn audit(&self, lost: &mut Vec<String>) -> Result<Option<String>> {
        let listed = self.hub(self.active).host.attempt("smm link list --json")?;
        let Ok(stored_links) = serde_json::from_str::<Vec<Link>>(&listed.stdout) else {
            return Ok(Some(format!("control does not answer: {}", listed.stderr.trim())));
        };
        if let Some(link) = stored_links.iter().find(|link| link.is_drifted()) {
            return Ok(Some(format!("the Link to port {} is {}", link.port, link.actual_state)));
        }
        for shift in &self.shifts {
            lost.extend(shift.operator().audit(&stored_links, Instant::now(), Duration::ZERO));
        }
        Ok(None)
    }

    /// Until the audit, only the Links that never change are known to be open.
    fn silence(&self, since: Instant, now: Instant, is_audited: bool) -> Option<String> {
        if !self.witnesses.has_crossed(self.active, since) {
            return Some(format!("nothing crosses between the peers of {}", NAMES[self.active]));
        }
        self.shifts.iter().find_map(|shift| {
            shift.operator().links.iter().enumerate().find_map(|(link, record)| {
                let is_due = (is_audited || !CHANGING.contains(&link))
                    && PINNED_TO[link].is_none_or(|hub| hub == self.active);
                record.intent.wanted_at(now).filter(|is_open| *is_open && is_due)?;
                let way = shift.probes.silent_since(link, since)?;
                Some(format!("{way} does not cross `{}`", record.path))
            })
        })
    }
}

impl Shift {
    pub fn operator(&self) -> MutexGuard<'_, Operator> {
        self.operator.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(hub: &Hub, paths: &[Path]) -> Result<Arc<Self>> {
        let with_means = Vec::from_iter(paths.iter().map(|path| (path.clone(), Means::Own)));
        let (probes, mut operator) = (Probes::start(paths)?, Operator::new(hub, &with_means, None));
        for link in 0..CHANGING.end {
            ensure!(operator.change(link, Change::Add(None), &probes)?, "{:?}", operator.diary);
        }
        operator.diary.clear();
        Ok(Arc::new(Self { probes, operator: Mutex::new(operator) }))
    }
}

/// In the order of [`PINNED_TO`].
fn paths([a, b]: [&Node; 2], [[p, q], [r, s]]: &[[Node; 2]; 2], port: u16) -> [Path; 9] {
    [
        a.tcp(b, port),
        a.tcp(b, port + 1),
        a.udp(b, port + 2),
        b.tcp(a, port + 3),
        p.tcp(q, port + 4),
        q.udp(p, port + 5),
        r.tcp(s, port + 6),
        s.udp(r, port + 7),
        b.tcp(a, port),
    ]
}
