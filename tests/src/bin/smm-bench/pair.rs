//! Two real agents on one LAN, with direct Links from the first to the second.

use anyhow::{Result, ensure};
use smm_lab::probe::Path;
use smm_lab::{Agent, Lab, Node, eventually};

/// The two nodes' ports on the underlay's switch.
pub const PORTS: [u8; 2] = [2, 3];

pub struct Pair {
    pub lab: Lab,
    pub agents: [Agent; 2],
    pub nodes: [Node; 2],
}

impl Pair {
    /// Every setting has its default.
    pub fn build() -> Result<Self> {
        let mut lab = Lab::named(&[])?;
        let mut enlist = |name| {
            let mut agent = Agent::install(lab.add_host(name)?)?;
            agent.settings.clear();
            agent.enlist(&lab.hub).map(|node| (agent, node))
        };
        let ((first, source), (second, target)) = (enlist("source")?, enlist("target")?);
        Ok(Self { lab, agents: [first, second], nodes: [source, target] })
    }

    pub fn paths(&self, port: u16) -> [Path; 2] {
        self.nodes[0].tcp_and_udp(&self.nodes[1], port)
    }

    pub fn allow(&self, path: &Path) -> Result<()> {
        self.lab.hub.smm(&format!("link add {path} --direct")).map(drop)
    }

    /// Waits until a run of `traffic` leaves no packet on the hub.
    pub fn await_direct(&self, paths: &[Path], traffic: impl Fn() -> Result<()>) -> Result<()> {
        eventually("the traffic has left the hub", || Ok(self.on_hub(paths, &traffic)?.0 == 0))
            .map(drop)
    }

    /// Fails if any packet of `traffic` crosses the hub.
    pub fn directly<T>(&self, paths: &[Path], traffic: impl FnOnce() -> Result<T>) -> Result<T> {
        let (packets, value) = self.on_hub(paths, traffic)?;
        ensure!(packets == 0, "the hub carried {packets} packets of a direct Link");
        Ok(value)
    }

    /// How many packets of these Links cross the hub while `traffic` runs.
    pub fn on_hub<T>(
        &self,
        paths: &[Path],
        traffic: impl FnOnce() -> Result<T>,
    ) -> Result<(u64, T)> {
        let before = self.lab.hub.packets_passed(paths)?;
        let value = traffic()?;
        Ok((self.lab.hub.packets_passed(paths)? - before, value))
    }

    pub fn close(self) {
        self.agents.into_iter().for_each(Agent::close);
        self.lab.close();
    }
}
