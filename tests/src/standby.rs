//! A hub among others.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Host, Hub, Underlay, eventually};

impl Hub {
    /// Has the machine on this port of the switch join under its host's name, and waits until it is ready.
    pub fn add_standby(&self, standby: &mut Self, port: u8) -> Result<()> {
        let name = standby.host.name().to_owned();
        let code = self.smm(&format!("hub add {name} --endpoint {}", Underlay::address(port)))?;
        standby.host.feed(Host::command("smm-control").arg("join"), &code)?.success()?;
        standby.start_firewall()?;
        standby.start_control()?;
        let ready = self.expect_hub(&name, "ready");
        ready.with_context(|| standby.logs()).map(drop)
    }

    /// Stops control, moves its database to this URL or to `sqlite`, and starts it again.
    pub fn move_store(&mut self, target: &str) -> Result<()> {
        self.terminate_control()?;
        self.host.run(&format!("smm-control store move {target}"))?;
        self.start_control()
    }

    /// What this hub says of that one.
    pub fn hub_info(&self, name: &str) -> Result<Value> {
        let found = self.list("hub list")?.into_iter().find(|hub| hub["name"] == name);
        found.with_context(|| format!("it knows no hub {name}"))
    }

    /// Waits until this hub gives that one this state. Control may be starting afresh meanwhile.
    #[track_caller]
    pub fn expect_hub(&self, name: &str, state: &str) -> Result<Value> {
        let mut shown = Value::Null;
        let waited = eventually(&format!("{name} is {state}"), || {
            shown = self.hub_info(name).unwrap_or_else(|error| format!("{error:#}").into());
            Ok(shown["state"] == state)
        });
        waited.with_context(|| format!("it is {shown}")).map(|_| shown)
    }
}
