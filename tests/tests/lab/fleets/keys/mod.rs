//! Machines that join with a reusable key.

mod ephemeral;
mod joining;
mod off_switches;
mod refusals;

use std::fs::File;
use std::process::Child;

use anyhow::{Context, Result, ensure};
use smm_lab::probe::{Path, expect_open};
use smm_lab::{Agent, Lab, Node, Outcome, eventually};

/// The key `web` gives the tag `web`, which may reach port 5432 of `db-1`.
struct Scene {
    lab: Lab,
    db: Node,
    key: String,
}

impl Scene {
    fn new(key_options: &str) -> Result<Self> {
        Self::on(Lab::named(&[])?, key_options)
    }

    fn with_one_address_left(key_options: &str) -> Result<Self> {
        let mut lab = Lab::boot()?;
        lab.hub.host.sh("rm -r /etc/smm /var/lib/smm
                         smm-control init --endpoint 192.0.2.1 --network 10.77.0.0/29")?;
        lab.hub.start()?;
        lab.hub.host.sh("for name in a b c; do smm node add $name; done")?;
        Self::on(lab, key_options)
    }

    fn on(mut lab: Lab, key_options: &str) -> Result<Self> {
        let db = lab.join("db-1")?;
        let key = lab.hub.smm(&format!("key add web --tag web {key_options}"))?;
        lab.hub.smm("link add tag:web db-1 5432")?;
        Ok(Self { lab, db, key })
    }

    fn machine(&mut self, host_name: &str) -> Result<Agent> {
        Agent::install(self.lab.add_host(host_name)?)
    }

    fn join(&self, agent: &Agent, options: &str) -> Result<Outcome> {
        agent.host.feed(&mut agent.command(&format!("join {options}")), &self.key)
    }

    /// Starts a join, and returns once it has said that it will try again.
    fn join_in_vain(&self, agent: &Agent) -> Result<Child> {
        agent.host.write("/tmp/key", &self.key)?;
        let said = agent.host.enter(|| File::create("/tmp/said"))?;
        let join =
            agent.host.spawn(agent.command("join --retry 1m --code-file /tmp/key").stderr(said))?;
        eventually("the join tries again", || {
            Ok(agent.host.read("/tmp/said")?.contains("trying again"))
        })?;
        Ok(join)
    }

    /// A new machine that has joined, and its open path to the database.
    fn member(&mut self, name: &str) -> Result<(Agent, Path)> {
        let mut agent = self.machine(name)?;
        self.join(&agent, "")?.success()?;
        let path = self.connect(&mut agent)?;
        Ok((agent, path))
    }

    fn connect(&self, agent: &mut Agent) -> Result<Path> {
        let path = agent.connect(&self.lab.hub)?.tcp(&self.db, 5432);
        expect_open(std::slice::from_ref(&path)).map(|()| path)
    }

    fn node(&self, agent: &Agent, name: &str) -> Result<Node> {
        let shown = self.lab.hub.json(&format!("node show {name}"))?;
        let address = shown["address"].as_str().context("no address")?.parse()?;
        Ok(Node { host: agent.host.clone(), address })
    }

    fn names(&self) -> Result<Vec<String>> {
        let nodes = self.lab.hub.list("node list")?;
        Ok(nodes.iter().filter_map(|node| node["nodeId"].as_str().map(String::from)).collect())
    }

    /// A new machine is refused at once, though it would wait, and nothing changes.
    fn expect_refused(&mut self, host_name: &str, kind: &str) -> Result<()> {
        let (agent, before) = (self.machine(host_name)?, self.names()?);
        let outcome = self.join(&agent, "--json --retry 10s")?;
        let is_refused = outcome.json()?["type"] == format!("urn:smm:{kind}");
        ensure!(is_refused && !outcome.stderr.contains("trying again"), "not {kind}: {outcome:?}");
        ensure!(self.names()? == before, "the nodes have changed");
        ensure!(agent.host.sh("find /var/lib -type f")?.is_empty(), "a file is left");
        Ok(())
    }

    fn await_removal(&self, name: &str) -> Result<()> {
        eventually(&format!("{name} is removed"), || Ok(!self.names()?.contains(&name.into())))
            .map(drop)
    }
}
