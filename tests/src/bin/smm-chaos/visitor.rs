//! An ephemeral node that joins by a key and leaves while the faults strike. It must leave nothing behind.

use anyhow::Result;
use serde_json::json;
use smm_lab::api::Api;
use smm_lab::{Host, Hub};

const NAME: &str = "visitor";

pub struct Visitor {
    hub: Host,
    machine: Api,
    key: String,
    may_be_there: bool,
}

impl Visitor {
    /// Its tag has a single Link and a wide one.
    pub fn prepare(hub: &Hub, host: &Host) -> Result<Self> {
        let key = hub.smm("key add visitors --tag visitor --ephemeral")?;
        hub.smm("link add tag:visitor a 7000,40000-50000")?;
        Ok(Self {
            hub: hub.host.clone(),
            machine: Api::stranger(host, &key)?,
            key,
            may_be_there: false,
        })
    }

    /// Says how far it came.
    pub fn come_and_go(&mut self) -> Result<String> {
        let (route, mut body) = self.machine.application(&self.key)?;
        (body["key"], body["nodeId"], self.may_be_there) = (json!("visitors"), json!(NAME), true);
        let joined = self.machine.post(route, &body).and_then(|reply| reply.expect(200));
        let left = joined.and_then(|answer| {
            self.machine.certified(&answer)?.post("/api/v1/agent/leave", &json!({}))?.expect(200)
        });
        self.may_be_there = left.is_err();
        Ok(format!(
            "a visitor came and went: {}",
            left.map_or_else(|error| error.to_string(), |_| "ok".into())
        ))
    }

    /// Removes one that could not leave, since its silence would take minutes to tell.
    pub fn see_off(&mut self) -> Result<()> {
        if self.may_be_there {
            let removed = self.hub.attempt(&format!("smm node remove {NAME} --yes"))?;
            self.may_be_there = !removed.succeeded() && !removed.stderr.contains("no node named");
        }
        Ok(())
    }
}
