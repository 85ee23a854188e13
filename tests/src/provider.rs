//! The provider of `tests/oidc-provider`, on the loopback of a lab's hub.

use std::env;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::host::Host;
use crate::tunnel::forward;

pub const ISSUER: &str = "http://127.0.0.1:9400";
pub const BEARER: &str = "runner-secret";
/// Of the client `smm`, where people sign in.
pub const CLIENT_SECRET: &str = "top:secret+/ word";
const PORT: u16 = 9400;
const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/oidc-provider");

pub struct Provider {
    process: Child,
    hub: Host,
}

impl Provider {
    /// One that gives CI jobs their tokens.
    pub fn start(hub: &Host) -> Result<Self> {
        Self::run(hub, "provider.js")
    }

    /// One at which people sign in.
    pub fn for_people(hub: &Host) -> Result<Self> {
        Self::run(hub, "people.js")
    }

    /// `route` is below `/admin/`.
    pub fn admin(&self, route: &str) -> Result<()> {
        self.hub.run(&format!("curl -sSf {ISSUER}/admin/{route}")).map(drop)
    }

    fn run(hub: &Host, script: &str) -> Result<Self> {
        let mut node = Command::new(env::var_os("SMM_NODE").unwrap_or("node".into()));
        node.args([format!("{FOLDER}/{script}"), PORT.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = hub.spawn_in_network(node.stderr(Stdio::null()))?;
        let mut lines = BufReader::new(process.stdout.as_mut().context("no pipe")?).lines();
        let is_ready = lines.any(|line| line.is_ok_and(|line| line == "ready"));
        let provider = Self { process, hub: hub.clone() };
        ensure!(is_ready, "the OIDC provider did not start; `make test` installs its packages");
        Ok(provider)
    }

    /// Makes it answer on the runner's loopback too.
    pub fn serve(&self, runner: &Host) -> Result<()> {
        let listener = runner.enter(|| TcpListener::bind((Ipv4Addr::LOCALHOST, PORT)))?;
        forward(listener, self.hub.clone(), PORT);
        Ok(())
    }

    pub fn token(&self, query: &str) -> Result<String> {
        self.ask(&format!("token?{query}"))?["value"].as_str().map(String::from).context("no token")
    }

    /// `route` is below `/ci/`.
    pub fn ask(&self, route: &str) -> Result<Value> {
        let mut curl = Host::command("curl");
        curl.args(["-sS", "--fail-with-body", "--oauth2-bearer", BEARER]);
        Ok(self.hub.output(curl.arg(format!("{ISSUER}/ci/{route}")))?.success()?.parse()?)
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        // Both fail only for a process that is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
        // What `serve` started would keep the host alive.
        self.hub.power_off();
    }
}
