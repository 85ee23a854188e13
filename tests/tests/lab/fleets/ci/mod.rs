//! CI jobs that join with an OIDC token, and commands that ask for several Links.

mod endings;
mod jobs;

mod targets;
mod tokens;

use std::fs::File;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use smm_lab::provider::{BEARER, ISSUER, Provider};
use smm_lab::{Agent, Host, Lab, Node, Outcome, eventually};

/// What GitHub says of a job, as the provider's query.
const CLAIMS: &str = "sub=repo:acme/shop:ref:refs/heads/main&repository=acme/shop&repository_id=123&ref=refs/heads/main&run_id=4711";
const WITH: &str = "with --oidc github db-1:5432 --for 10m";
/// Runs until its stdin closes.
const WAIT: &str = "touch /tmp/running; cat";

/// The trust `github` gives the tag `ci`, which has a grant for port 5432 of `db-1`.
struct Scene {
    lab: Lab,
    db: Node,
    /// Its commands have GitHub's variables.
    runner: Agent,
    /// The runner before any job.
    clean: String,
    provider: Provider,
}

impl Scene {
    fn new(settings: &[(&'static str, &str)]) -> Result<Self> {
        let mut scene = Self::untrusted(settings)?;
        let code = scene.lab.hub.smm(&format!(
            "trust add github --issuer {ISSUER} --audience smm --claim repository_id=123 --claim ref=refs/heads/main --tag ci"
        ))?;
        scene.runner.settings.insert("SMM_HUB", code);
        scene.lab.hub.smm("grant add tag:ci db-1 5432 --max 15m").map(|_| scene)
    }

    fn untrusted(settings: &[(&'static str, &str)]) -> Result<Self> {
        let mut lab = Lab::named(settings)?;
        let (provider, db) = (Provider::start(&lab.hub.host)?, lab.join("db-1")?);
        let mut runner = Agent::install(lab.add_host("runner")?)?;
        provider.serve(&runner.host)?;
        runner.settings.extend([
            ("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{ISSUER}/ci/token?{CLAIMS}")),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", BEARER.into()),
        ]);
        Ok(Self { clean: traces(&runner.host)?, lab, db, runner, provider })
    }

    /// A good token, but for what `changes` says.
    fn token(&self, changes: &str) -> Result<String> {
        self.provider.token(&format!("audience=smm&{CLAIMS}&{changes}"))
    }

    fn command(&self, arguments: &str, script: &str) -> Command {
        let mut command = self.runner.command(&format!("{arguments} -- sh -c"));
        command.arg(script);
        command
    }

    fn run(&self, script: &str) -> Result<Outcome> {
        self.runner.host.output(&mut self.command(WITH, script))
    }

    fn run_with(&self, token: &str) -> Result<Outcome> {
        let mut command = self.command(&format!("--json {WITH}"), "echo ran");
        self.runner.host.output(command.env("SMM_OIDC_TOKEN", token))
    }

    fn spawn(&self, command: &mut Command) -> Result<Child> {
        let said = self.runner.host.enter(|| File::create("/tmp/said"))?;
        self.runner.host.spawn(command.stdin(Stdio::piped()).stderr(said))
    }

    /// Returns once the command has made `/tmp/running`, with the job's node.
    fn start(&self, command: &mut Command) -> Result<(Child, Node)> {
        let job = self.spawn(command)?;
        eventually("the job runs", || Ok(self.runner.host.attempt("rm /tmp/running")?.succeeded()))
            .with_context(|| self.said())?;
        let nodes = self.lab.hub.list("node list tag:ci")?;
        ensure!(nodes.len() == 1, "not one job: {nodes:?}");
        let address = nodes[0]["address"].as_str().context("no address")?.parse()?;
        Ok((job, Node { host: self.runner.host.clone(), address }))
    }

    fn said(&self) -> String {
        self.runner.host.read("/tmp/said").unwrap_or_default()
    }

    fn has_job(&self) -> Result<bool> {
        Ok(self.lab.hub.list("node list")?.iter().any(|node| node["ephemeral"] == true))
    }

    /// Neither the hub nor the runner has anything left of a job.
    fn expect_gone(&self) -> Result<()> {
        ensure!(!self.has_job()?, "the job's node is left: {}", self.said());
        let now = traces(&self.runner.host)?;
        ensure!(now == self.clean, "the runner was\n{}and is\n{now}", self.clean);
        Ok(())
    }

    fn expect_refused(&self, token: &str, kind: &str, cause: &str) -> Result<()> {
        let outcome = self.run_with(token)?;
        let is_refused =
            outcome.code == Some(125) && outcome.json()?["type"] == format!("urn:smm:{kind}");
        ensure!(
            is_refused && outcome.stderr.contains(cause),
            "not {kind} for {cause}: {outcome:?}"
        );
        ensure!(!outcome.stderr.contains(token), "the token is in the error");
        Ok(())
    }
}

fn traces(runner: &Host) -> Result<String> {
    runner.sh("cat /etc/hosts; ip -o link | cut -d: -f2; ip route; ip xfrm policy
               find /var/lib /run -path /run/lab -prune -o -path /run/sudo -prune -o -type f -size +0 -print
               grep -lx smm-agent /proc/[0-9]*/comm || true")
}
