//! Two hubs and their database. `lab.hub` is hub-1, and is active at first.

use anyhow::{Context, Result};
use serde_json::Value;
use smm_lab::{Agent, Host, Hub, Lab, Node, Postgres, Underlay, eventually};

use crate::direct::scene::load;

/// Their ports on the switch.
pub const FIRST: u8 = 1;
pub const SECOND: u8 = 3;

pub struct Scene {
    pub lab: Lab,
    pub second: Hub,
    pub postgres: Postgres,
}

impl Scene {
    pub fn new() -> Result<Self> {
        Self::with(&[])
    }

    /// With these settings on both hubs.
    pub fn with(settings: &[(&'static str, &str)]) -> Result<Self> {
        let mut scene = Self::before_joining(settings)?;
        scene.lab.hub.add_standby(&mut scene.second, SECOND)?;
        Ok(scene)
    }

    /// hub-1 runs on PostgreSQL, and hub-2 is a machine with smm installed.
    pub fn before_joining(settings: &[(&'static str, &str)]) -> Result<Self> {
        let mut lab = Lab::named(settings)?;
        let postgres = lab.move_to_postgres()?;
        let (mut second, _) = lab.add_hub("hub-2")?;
        second.settings.clone_from(&lab.hub.settings);
        Ok(Self { lab, second, postgres })
    }

    /// The agents `a` and `b`.
    pub fn agents(&mut self) -> Result<([Agent; 2], [Node; 2])> {
        let [(first, a), (second, b)] = [self.lab.add_agent("a")?, self.lab.add_agent("b")?];
        Ok(([first, second], [a, b]))
    }

    /// Takes hub-1 off the switch, and waits until hub-2 forwards.
    #[track_caller]
    pub fn fail_over(&self) -> Result<()> {
        self.lab.hub.expect_hub("hub-2", "ready")?;
        self.lab.underlay.set_connected(FIRST, false)?;
        self.second.expect_hub("hub-2", "active").map(drop)
    }

    /// Puts hub-1 back, and waits until it could take over.
    #[track_caller]
    pub fn bring_first_back(&self) -> Result<()> {
        self.lab.underlay.set_connected(FIRST, true)?;
        self.second.expect_hub("hub-1", "ready").map(drop)
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        eprint!("=== hub-2\n{}=== hub-1\n", self.second.logs());
    }
}

/// Has the host lose all that comes from these ports of the switch, and from no other.
pub fn shut_out(host: &Host, ports: &[u8]) -> Result<()> {
    let rules = ports.iter().map(|port| format!("ip saddr {} drop;", Underlay::address(*port)));
    let chain =
        format!("chain a {{ type filter hook input priority 0; {} }}", String::from_iter(rules));
    load(host, &format!("table ip apart; delete table ip apart; table ip apart {{ {chain}; }}"))
}

/// The epoch that this hub knows.
pub fn epoch(hub: &Hub) -> Result<u64> {
    let known: Value = smm_lab::api::Api::local(hub).get("/api/v1/active-hub")?.expect(200)?;
    known["epoch"].as_u64().context("it has no epoch")
}

/// Waits until the audit has this action.
#[track_caller]
pub fn expect_audited(hub: &Hub, action: &str) -> Result<()> {
    let has_it = || Ok(hub.list("audit")?.iter().any(|it| it["action"] == action));
    eventually(&format!("{action} is audited"), has_it).map(drop)
}
