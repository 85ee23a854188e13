use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result};

use crate::probe::ping;
use crate::{Daemon, Frozen, Host, Hub, Node, Outcome, clock, eventually};

/// A host with `smm-agent` installed. Like a lab, it prints its log unless it is closed.
pub struct Agent {
    pub host: Host,
    /// The environment of each command from now on. At first it asks for a report every second.
    pub settings: BTreeMap<&'static str, String>,
    daemon: Option<Daemon>,
    print_log: bool,
}

impl Agent {
    pub fn install(host: Host) -> Result<Self> {
        host.install("smm-agent")?;
        let settings = [("Agent__ReportSeconds", "1".into())].into();
        Ok(Self { host, settings, daemon: None, print_log: true })
    }

    /// Adds the node on the hub, joins with the code, and starts the agent.
    pub fn enlist(&mut self, hub: &Hub) -> Result<Node> {
        self.join(&hub.smm(&format!("node add {}", self.host.name()))?)?.success()?;
        self.connect(hub)
    }

    pub fn join(&self, code: &str) -> Result<Outcome> {
        self.host.feed(&mut self.command("join"), code)
    }

    /// Starts the agent, and waits until the node can ping the hub.
    pub fn connect(&mut self, hub: &Hub) -> Result<Node> {
        self.start()?;
        let shown = hub.json(&format!("node show {}", self.host.name()))?;
        let address = shown["address"].as_str().context("the node has no address")?.parse()?;
        let node = Node { host: self.host.clone(), address };
        eventually(&format!("{} can ping the hub", node.name()), || ping(&node, &hub.node))?;
        Ok(node)
    }

    /// Starts `smm-agent run`, after killing the one before.
    pub fn start(&mut self) -> Result<()> {
        self.kill();
        self.daemon = Some(Daemon::start(&self.host, "smm-agent", &mut self.command("run"))?);
        Ok(())
    }

    pub fn id(&self) -> Result<u32> {
        self.daemon.as_ref().map(Daemon::id).context("smm-agent is not running")
    }

    pub fn freeze(&self) -> Result<Frozen<'_>> {
        self.daemon.as_ref().context("smm-agent is not running")?.freeze()
    }

    pub fn kill(&mut self) {
        self.daemon = None;
    }

    pub fn terminate(&mut self) -> Result<()> {
        self.daemon.take().context("smm-agent is not running")?.terminate()
    }

    /// Puts the clock of each command from now on this many seconds ahead.
    pub fn shift_clock(&mut self, seconds: i64) {
        self.settings.extend(clock::shifted(seconds));
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Host::command("smm-agent");
        command.args(arguments.split_whitespace()).envs(&self.settings);
        command
    }

    /// Runs `smm-agent ARGUMENTS`, however it ends.
    pub fn attempt(&self, arguments: &str) -> Result<Outcome> {
        self.host.output(&mut self.command(arguments))
    }

    pub fn log(&self) -> String {
        self.host.read("/run/lab/smm-agent.log").unwrap_or_default()
    }

    pub fn close(mut self) {
        self.print_log = false;
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if self.print_log {
            eprint!("--- smm-agent on {}\n{}", self.host.name(), self.log());
        }
    }
}
