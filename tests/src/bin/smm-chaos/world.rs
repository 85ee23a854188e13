//! One lab of the campaign: a hub, two agents, two plain peers, a resource, a LAN, and the paths among them.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use smm_api::Link;
use smm_lab::probe::Path;
use smm_lab::{Agent, Lab, Node, PATIENCE, eventually};
use smm_model::{ActualState, DesiredState};

use crate::flow::RESOURCE;
use crate::kernel::Snapshot;
use crate::means::Means;
use crate::operator::{Change, LONG, Operator};
use crate::probes::Probes;
use crate::visitor::Visitor;

/// Indices into [`World::paths`]. These are always open, so that every node's tunnel is judged.
pub const STEADY: Range<usize> = 0..3;
/// The steady Link that has a deadline.
pub const TIMED: usize = 0;
/// The steady Link that root blocks for a while.
pub const BLOCKABLE: usize = 1;
/// The operator's playground. The paths after it never get a Link, but for the direct ones.
pub const CHANGING: Range<usize> = 3..20;
/// Those that a fault may plant a Link on.
pub const PLANTABLE: Range<usize> = 20..24;
/// Only in a lab with direct Links: those that are open between faults, and the operator's.
pub const STEADY_DIRECT: Range<usize> = 27..29;
pub const CHANGING_DIRECT: Range<usize> = 29..32;
/// The switch's ports of the hub, and of the two agents.
pub const HUB_PORT: u8 = 1;
pub const AGENT_PORTS: [u8; 2] = [2, 3];
/// The shortest that there is, so that faults can outlast it.
pub const LEASE: Duration = Duration::from_secs(5);
/// The peer that the operator puts in quarantine.
const QUARANTINED: &str = "d";
const POLL: Duration = Duration::from_millis(40);

pub struct World {
    pub lab: Lab,
    pub agents: Vec<Agent>,
    pub paths: Vec<Path>,
    pub probes: Arc<Probes>,
    pub operator: Arc<Mutex<Operator>>,
    /// How far control's clock has been set back.
    pub clock_behind: Duration,
    healthy: Snapshot,
}

/// What came of waiting for the hub to be whole.
#[derive(Default)]
pub struct Healing {
    pub time: Duration,
    /// The last thing to come right, or the one that never did.
    pub last_flaw: String,
    pub is_healed: bool,
    pub lost: Vec<String>,
}

impl World {
    pub fn build(has_direct_links: bool, faults: usize) -> Result<Self> {
        let mut lab = Lab::boot()?;
        // On a router, only smm keeps the mesh and the LAN apart.
        lab.hub.host.tune("ipv4/ip_forward", 1)?;
        // Small enough to fill quickly, with room for what the hub stores as the faults go on.
        lab.hub.host.run(&format!("mount -o remount,size={}m /var/lib", 32 + faults / 20))?;
        lab.hub.settings.insert("Control__DirectLeaseSeconds", LEASE.as_secs().to_string());
        lab.hub.start()?;
        let mut agents = Vec::new();
        let mut enlist = |name| {
            let mut agent = Agent::install(lab.add_host(name)?)?;
            // The lab's eager reports would tell an agent of a fault sooner than real ones do.
            agent.settings.clear();
            agent.settings.insert("Agent__Resources", "203.0.113.0/24".into());
            let node = agent.enlist(&lab.hub);
            agents.push(agent);
            node
        };
        let (a, b) = (enlist("a")?, enlist("b")?);
        let (c, hub) = (lab.join("c")?, lab.hub.node.clone());
        let d = lab.join(QUARANTINED)?;
        let (printer, gateway) = lab.add_lan(&c)?;
        let rds = add_resource(&mut lab, &b)?;
        let mut paths = vec![
            b.tcp(&a, 4000),
            c.udp(&b, 4001),
            a.udp(&c, 4002),
            // Changing.
            a.tcp(&b, 5000),
            a.udp(&b, 5000),
            b.tcp(&c, 5001),
            c.udp(&a, 5002),
            a.tcp(&hub, 5003),
            c.udp(&hub, 5004),
            a.tcp(&rds, 5432),
            c.tcp(&a, 5100),
            b.udp(&c, 5101),
            c.tcp(&b, 21_000),
            c.tcp(&b, 29_000),
            a.udp(&b, 25_000),
            b.udp(&c, 5300),
            a.tcp(&c, 5301),
            c.udp(&b, 5302),
            b.tcp(&c, 5303),
            d.udp(&c, 5304),
            // The reverse of a Link, and the hub's own services.
            b.tcp(&a, 5000),
            b.udp(&a, 5000),
            c.tcp(&hub, 6000),
            b.udp(&hub, 6001),
            // The hub's other network.
            c.udp(&printer, 6002),
            printer.tcp(&c, 6003),
            c.tcp(&gateway, 6004),
        ];
        if has_direct_links {
            paths.extend([a.tcp(&b, 4200), b.udp(&a, 4201)]);
            paths.extend([a.tcp(&b, 5200), a.udp(&b, 5201), b.tcp(&a, 5202)]);
            // The reverse of a direct Link, beside which the nodes have a tunnel of their own.
            paths.extend([b.tcp(&a, 4200), a.udp(&b, 4201)]);
        }
        lab.hub.settle()?;
        let healthy = Snapshot::take(&lab.hub)?;
        let probes = Arc::new(Probes::start(&paths)?);
        // Below the ports that clients pick, or the answers on a closed path would lie in a range.
        let means = |link: usize, path: &Path| match path.port {
            _ if STEADY_DIRECT.contains(&link) || CHANGING_DIRECT.contains(&link) => Means::Direct,
            5100 | 5101 => Means::Tag,
            5300 => Means::File,
            5301 => Means::Order,
            5302 => Means::Never,
            5303 => Means::Request,
            5304 => Means::Quarantine,
            21_000 => Means::Range("20000-26000"),
            29_000 => Means::Range("24000-30000"),
            25_000 => Means::Hole("24000-26000"),
            _ => Means::Own,
        };
        let with_means =
            Vec::from_iter(paths.iter().enumerate().map(|(at, it)| (it.clone(), means(at, it))));
        let mut operator =
            Operator::new(&lab.hub, &with_means, Some(Visitor::prepare(&lab.hub, &c.host)?));
        for (link, (path, means)) in with_means.iter().enumerate() {
            for line in means.preparation(path) {
                probes.forbid(link, None);
                lab.hub.smm(&line)?;
            }
        }
        let direct = STEADY_DIRECT.chain(CHANGING_DIRECT).filter(|_| has_direct_links);
        for link in STEADY.chain(CHANGING).chain(direct) {
            let add = Change::Add((link == TIMED).then_some(LONG));
            ensure!(operator.change(link, add, &probes)?, "{:?}", operator.diary.last());
        }
        operator.diary.clear();
        let operator = Arc::new(Mutex::new(operator));
        let world =
            Self { lab, agents, paths, probes, operator, clock_behind: Duration::ZERO, healthy };
        match world.await_healing(Instant::now())? {
            Healing { is_healed: true, .. } => Ok(world),
            Healing { last_flaw, .. } => bail!("the lab is unwell before any fault: {last_flaw}"),
        }
    }

    pub fn has_direct_links(&self) -> bool {
        self.paths.len() > STEADY_DIRECT.start
    }

    pub fn operator(&self) -> MutexGuard<'_, Operator> {
        self.operator.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until the Links are settled, every open Link carries packets sent after `lifted`,
    /// and the kernel holds those Links and nothing else. It asks smm to mend nothing.
    pub fn await_healing(&self, lifted: Instant) -> Result<Healing> {
        let (mut healing, mut operator) = (Healing::default(), self.operator());
        let mut is_settled = false;
        while !healing.is_healed && lifted.elapsed() < PATIENCE {
            let mut flaw = None;
            operator.visitor.iter_mut().try_for_each(Visitor::see_off)?;
            if !is_settled {
                flaw = self.audit(&mut operator, &mut healing.lost)?;
                is_settled = flaw.is_none();
            }
            let now = Instant::now();
            let mut flaw = flaw.or_else(|| self.silence(&operator, lifted, now));
            if flaw.is_none() {
                flaw = Snapshot::take(&self.lab.hub)?.flaw(&self.healthy, &operator.links, now);
            }
            healing.time = lifted.elapsed();
            match flaw {
                Some(flaw) => {
                    healing.last_flaw = flaw;
                    sleep(POLL.max(now.elapsed()));
                }
                None => {
                    operator.confirm(now, &self.probes);
                    healing.is_healed = true;
                }
            }
        }
        Ok(healing)
    }

    /// Waits until the steady direct Links carry packets every way, and the hub sees none of them.
    pub fn await_direct_paths(&self) -> Result<()> {
        let passed = || self.lab.hub.packets_passed(&self.paths[STEADY_DIRECT]);
        eventually("the direct Links have left the hub", || {
            let (before, since) = (passed()?, Instant::now());
            eventually("the direct Links carry packets", || {
                Ok({ STEADY_DIRECT }.all(|link| self.probes.silent_since(link, since).is_none()))
            })?;
            Ok(passed()? == before)
        })
        .map(drop)
    }

    pub fn logs(&self) -> String {
        let agents = self.agents.iter().map(|it| format!("--- {}\n{}", it.host.name(), it.log()));
        self.lab.hub.logs() + &agents.collect::<String>()
    }

    pub fn close(self) {
        self.agents.into_iter().for_each(Agent::close);
        self.lab.close();
    }

    fn audit(&self, operator: &mut Operator, lost: &mut Vec<String>) -> Result<Option<String>> {
        if let Some(path) = operator.wind_up()? {
            return Ok(Some(format!("the last change of `{path}` is not over")));
        }
        let listed = self.lab.hub.host.attempt("smm link list --json")?;
        let Ok(stored_links) = serde_json::from_str::<Vec<Link>>(&listed.stdout) else {
            return Ok(Some(format!("control does not answer: {}", listed.stderr.trim())));
        };
        // The record of such a Link does not tell whether it is to stay closed.
        let is_undecided = |link: &&Link| match link.actual_state {
            ActualState::Suspended => link.source_node_id.as_str() != QUARANTINED,
            state => matches!(state, ActualState::Disconnecting | ActualState::Partial),
        };
        let mut wanted = stored_links.iter().filter(|it| it.desired_state == DesiredState::Active);
        if let Some(link) = wanted.find(is_undecided) {
            return Ok(Some(format!("the cut of port {} is not settled", link.port)));
        }
        lost.extend(operator.audit(&stored_links, Instant::now(), self.clock_behind));
        let drifted = stored_links.iter().find(|link| link.is_drifted());
        Ok(drifted.map(|it| format!("the Link to port {} is {}", it.port, it.actual_state)))
    }

    fn silence(&self, operator: &Operator, since: Instant, now: Instant) -> Option<String> {
        operator.links.iter().enumerate().find_map(|(link, record)| {
            record.intent.wanted_at(now).filter(|is_open| *is_open)?;
            let way = self.probes.silent_since(link, since)?;
            Some(format!("{way} does not cross `{}`", record.path))
        })
    }
}

/// A machine with nothing of ours, on a network that only `via` is on.
fn add_resource(lab: &mut Lab, via: &Node) -> Result<Node> {
    let host = smm_lab::Host::boot(RESOURCE)?;
    via.host.cable("lan", &host, "lan")?;
    for (end, last) in [(&via.host, 1), (&host, 2)] {
        end.sh(&format!("ip address add 203.0.113.{last}/24 dev lan; ip link set lan up"))?;
    }
    let added =
        lab.hub.json(&format!("node add {RESOURCE} --address 203.0.113.2 --via {}", via.name()))?;
    Ok(Node { host, address: serde_json::from_value(added["address"].clone())? })
}
