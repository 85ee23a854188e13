use std::fs::File;

use anyhow::{Context, Result, anyhow};

use crate::{Host, Hub, Node, Underlay};

const HUB_PORT: u8 = 1;

/// A hub on an underlay, and the nodes that have joined it.
///
/// Dropping it prints the daemons' logs, which the test harness shows for a failed test only.
/// [`Lab::close`] ends it in silence.
pub struct Lab {
    pub hub: Hub,
    pub underlay: Underlay,
    pub nodes: Vec<Node>,
    last_port: u8,
    print_logs: bool,
}

impl Lab {
    /// A running hub with these nodes and no Link.
    pub fn with_nodes<const N: usize>(names: [&str; N]) -> Result<(Self, [Node; N])> {
        let mut lab = Self::boot()?;
        lab.hub.start()?;
        let nodes = lab.join_all(names)?;
        Ok((lab, nodes))
    }

    /// An initialised hub whose daemons have yet to start.
    pub fn boot() -> Result<Self> {
        let (hub, underlay) = (Hub::boot()?, Underlay::new()?);
        let lab = Self { hub, underlay, nodes: Vec::new(), last_port: HUB_PORT, print_logs: true };
        lab.connect_hub()?;
        Ok(lab)
    }

    /// A new host on the underlay, outside the mesh.
    pub fn add_host(&mut self, name: &str) -> Result<Host> {
        self.last_port = self.last_port.checked_add(1).context("the underlay is full")?;
        let host = Host::boot(name)?;
        self.underlay.plug(self.last_port, &host)?;
        Ok(host)
    }

    pub fn join(&mut self, name: &str) -> Result<Node> {
        let node = Node::join(self.add_host(name)?, &self.hub)?;
        self.nodes.push(node.clone());
        Ok(node)
    }

    pub fn join_all<const N: usize>(&mut self, names: [&str; N]) -> Result<[Node; N]> {
        let nodes: Vec<_> = names.iter().map(|name| self.join(name)).collect::<Result<_>>()?;
        nodes.try_into().map_err(|_| anyhow!("a node went missing"))
    }

    /// Kills the hub and boots a new one with nothing of the old but smm's files. The daemons are
    /// left for the caller to start.
    pub fn reboot_hub(&mut self) -> Result<()> {
        self.hub.kill_daemons();
        eprintln!("{}--- reboot", self.hub.logs());
        self.hub.host.run("tar -C / -cf /tmp/disk.tar etc/smm var/lib/smm")?;
        let disk = self.hub.host.enter(|| File::open("/tmp/disk.tar"))?;
        self.hub.host.power_off();
        self.underlay.unplug(HUB_PORT)?;

        self.hub = Hub::boot()?;
        let mut unpack = Host::command("tar");
        self.hub.host.output(unpack.args(["-C", "/", "-xpf", "-"]).stdin(disk))?.success()?;
        self.connect_hub()
    }

    /// Has every node shake hands with a hub that has lost its session keys.
    pub fn reconnect_nodes(&self) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.reconnect(&self.hub))
    }

    pub fn close(mut self) {
        self.print_logs = false;
    }

    /// `init` is safe to repeat, and after a reboot it stands in for systemd in making `/run/smm`.
    fn connect_hub(&self) -> Result<()> {
        self.underlay.plug(HUB_PORT, &self.hub.host)?;
        let endpoint = Underlay::address(HUB_PORT);
        self.hub.host.run(&format!("smm-control init --endpoint {endpoint}")).map(drop)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if self.print_logs {
            eprint!("{}", self.hub.logs());
        }
    }
}
