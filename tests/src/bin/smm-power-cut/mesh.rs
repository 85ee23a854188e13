//! A hub whose state is on the disk, two nodes, and the facts that can be read from them.

use std::path::Path as FilePath;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use smm_api::{Link, NodeStatus};
use smm_lab::probe::{Path, expect_closed, expect_open};
use smm_lab::{Lab, Node, eventually};
use smm_model::barrier::Barriers;
use smm_model::mesh::files;
use smm_model::{DesiredState, Time};

use crate::journal::Facts;

/// The node that is quarantined and blocked.
pub const SUSPECT: &str = "b";
pub const QUARANTINED: &str = "quarantined b";
pub const BLOCKED: &str = "blocked b";
/// What the name of a node starts with that has a key and no host.
pub const SPARE: &str = "spare-";
/// What the reason of each change starts with.
pub const REASON: &str = "change-";
const PEER_FILE: &str = "/run/lab/smm0.conf";

pub struct Mesh {
    pub lab: Lab,
    pub paths: Vec<Path>,
}

impl Mesh {
    pub fn create(disk: &FilePath) -> Result<Self> {
        let (mut lab, disk) = (Lab::boot()?, disk.display());
        lab.hub
            .host
            .sh(&format!("cp -a /var/lib/smm {disk}; mount --bind {disk}/smm /var/lib/smm"))?;
        lab.hub.start()?;
        let nodes = lab.join_all(["a", SUSPECT])?;
        for node in &nodes {
            node.host.run(&format!("cp {PEER_FILE} {disk}/{}.conf", node.name()))?;
        }
        // The copies are not smm's to make safe.
        nix::unistd::sync();
        // So that even a short run has paths that must come back open.
        lab.hub.smm("link add a hub 5000,5001")?;
        lab.hub.smm("link add a hub 5000,5001 --udp")?;
        Ok(Self::of(lab, &nodes))
    }

    /// Starts the hub from what the disk has kept, and waits until it has nothing left to do.
    pub fn reopen(disk: &FilePath) -> Result<Self> {
        let (mut lab, disk) = (Lab::boot()?, disk.display());
        lab.hub.host.run(&format!("mount --bind {disk}/smm /var/lib/smm"))?;
        let waiting = barriers(&lab)?.cuts.len();
        println!("Cuts that waited on the disk: {waiting}");
        lab.hub.start()?;
        eventually("every cut is recorded", || Ok(barriers(&lab)?.cuts.is_empty()))?;
        lab.hub.settle()?;
        let known = nodes(&lab)?;
        let mut reconnect = |name: &str| {
            let node = known.iter().find(|node| node.node_id.as_str() == name);
            let address = node.with_context(|| format!("the node {name} is lost"))?.address;
            let node = Node { host: lab.add_host(name)?, address };
            node.host.sh(&format!(
                "cp {disk}/{name}.conf {PEER_FILE}
                 ip link add smm0 up type wireguard
                 ip address add {address}/24 dev smm0"
            ))?;
            node.reconnect(&lab.hub).map(|()| node)
        };
        let nodes = [reconnect("a")?, reconnect(SUSPECT)?];
        Ok(Self::of(lab, &nodes))
    }

    pub fn facts(&self) -> Result<Facts> {
        let (hub, mut facts) = (&self.lab.hub, Facts::new());
        let links: Vec<Link> = serde_json::from_value(hub.json("link list")?)?;
        for link in links.iter().filter(|link| link.desired_state == DesiredState::Active) {
            let days =
                |end: Time| end.since(Time::now()).div_duration_f64(Duration::from_hours(24));
            let Link { source_node_id: source, target_node_id: target, protocol, port, .. } = link;
            let days = link.expires_at.map(|end| days(end).round() as u32);
            facts.insert(link_fact(&format!("{source} {target} {protocol} {port}"), days));
        }
        for node in nodes(&self.lab)? {
            if node.status == NodeStatus::Quarantined {
                facts.insert(format!("quarantined {}", node.node_id));
            }
            if node.node_id.as_str().starts_with(SPARE) {
                facts.insert(node.node_id.to_string());
            }
        }
        let blocks = barriers(&self.lab)?.blocks;
        facts.extend(blocks.iter().map(|block| format!("blocked {}", block.subject.operands())));
        for record in hub.list("audit --all")? {
            let reason = record["details"]["reason"].as_str();
            facts.extend(reason.filter(|reason| reason.starts_with(REASON)).map(Into::into));
        }
        Ok(facts)
    }

    /// Fails unless packets pass just where the facts say, and WireGuard has just the nodes' keys.
    pub fn expect_in_force(&self, facts: &Facts) -> Result<()> {
        let (open, closed): (Vec<_>, Vec<_>) = (self.paths.iter().cloned())
            .partition(|path| link_on(path, facts).is_some() && !is_barred(path, facts));
        expect_open(&open)?;
        expect_closed(&closed)?;
        let keys = nodes(&self.lab)?.into_iter().filter_map(|node| node.public_key);
        let peers = self.lab.hub.host.run("wg show smm0 peers")?;
        ensure!(
            Facts::from_iter(keys.map(|key| key.to_string()))
                == peers.lines().map(Into::into).collect(),
            "WireGuard's peers are not the hub's nodes"
        );
        self.lab.hub.host.run("smm-firewall status")?;
        println!("Packets pass on {} paths, and not on {}.", open.len(), closed.len());
        Ok(())
    }

    fn of(lab: Lab, [a, b]: &[Node; 2]) -> Self {
        let hub = &lab.hub.node;
        let ends = [(a, b, 5000), (b, a, 5000), (a, hub, 5000), (a, hub, 5001)];
        let paths = ends.iter().flat_map(|(from, to, port)| from.tcp_and_udp(to, *port)).collect();
        Self { lab, paths }
    }
}

pub fn link_fact(operands: &str, days: Option<u32>) -> String {
    format!("link {operands} {}", days.map_or("for good".into(), |days| format!("for {days}d")))
}

/// The fact of the path's Link.
pub fn link_on<'a>(path: &Path, facts: &'a Facts) -> Option<&'a String> {
    facts.iter().find(|fact| fact.starts_with(&format!("link {} ", path.helper_operands())))
}

pub fn is_barred(path: &Path, facts: &Facts) -> bool {
    [path.source.name(), path.target.name()].contains(&SUSPECT)
        && (facts.contains(QUARANTINED) || facts.contains(BLOCKED))
}

fn nodes(lab: &Lab) -> Result<Vec<smm_api::Node>> {
    Ok(serde_json::from_value(lab.hub.json("node list")?)?)
}

fn barriers(lab: &Lab) -> Result<Barriers> {
    let read = || smm_daemon::barriers::read(files::FOLDER.as_ref());
    lab.hub.host.enter(|| read().map_err(std::io::Error::other))
}
