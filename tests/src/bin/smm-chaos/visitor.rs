//! An ephemeral node that comes and goes while the faults strike. It must leave nothing behind.

use anyhow::Result;
use serde_json::{Value, json};
use smm_lab::api::Api;
use smm_lab::provider::{ISSUER, Provider};
use smm_lab::{Host, Hub};

pub struct Visitor {
    hub: Host,
    machine: Api,
    key: String,
    provider: Provider,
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
            provider: Provider::start(&hub.host)?,
            may_be_there: false,
        })
    }

    /// Says how far it came.
    pub fn come_and_go(&mut self, is_job: bool) -> Result<String> {
        let (route, body) = self.machine.application(&self.key)?;
        let (who, visit) = match is_job {
            true => ("a CI job", self.as_job(&body)),
            false => ("a machine with a key", self.with_key(route, body)),
        };
        self.may_be_there |= visit.is_err();
        let end = visit.map_or_else(|error| error.to_string(), |()| "ok".into());
        Ok(format!("{who} came and went: {end}"))
    }

    /// Removes those that could not leave, since their silence would take minutes to tell.
    pub fn see_off(&mut self) -> Result<()> {
        if self.may_be_there {
            let listed = self.hub.attempt("smm node list --json")?;
            let Ok(nodes) = serde_json::from_str::<Vec<Value>>(&listed.stdout) else {
                return Ok(());
            };
            self.may_be_there = false;
            let left = nodes.iter().filter(|node| node["tags"] == json!(["visitor"]));
            for name in left.filter_map(|node| node["nodeId"].as_str()) {
                self.may_be_there |=
                    !self.hub.attempt(&format!("smm node remove {name} --yes"))?.succeeded();
            }
        }
        Ok(())
    }

    fn with_key(&self, route: &str, mut body: Value) -> Result<()> {
        (body["key"], body["nodeId"]) = (json!("visitors"), json!("visitor"));
        let joined = self.machine.certified(&self.machine.post(route, &body)?.expect(200)?)?;
        joined.post("/api/v1/agent/leave", &json!({}))?.expect(200).map(drop)
    }

    /// It goes with its trust.
    fn as_job(&self, keys: &Value) -> Result<()> {
        self.hub.run(&format!(
            "smm trust add jobs --issuer {ISSUER} --audience smm --claim sub=job --tag visitor"
        ))?;
        let body = json!({
            "trust": "jobs",
            "token": self.provider.token("audience=smm&sub=job")?,
            "certificateSigningRequestPem": keys["certificateSigningRequestPem"],
            "wireguardPublicKey": keys["wireguardPublicKey"],
        });
        self.machine.post("/api/v1/job-enroll", &body)?.expect(200)?;
        self.hub.run("smm trust revoke jobs --nodes --yes").map(drop)
    }
}
