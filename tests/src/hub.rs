use std::collections::BTreeMap;
use std::fs::File;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use smm_api::MetricPoint;
use smm_model::Time;

use crate::api::Api;
use crate::probe::Path;
use crate::{Daemon, Frozen, Host, Node, Underlay, eventually};

pub const MARKER: &str = "/var/lib/smm/mesh/reconcile-requested";
pub const NODES_FILE: &str = "/var/lib/smm/mesh/nodes.tsv";
pub const CONTROL_USER: &str = "smm-control";
const CONTROL_USER_ID: u32 = 64077;

/// A host with smm installed as a package would leave it, and the daemons that run on it.
pub struct Hub {
    pub host: Host,
    /// The hub as the target of a Link.
    pub node: Node,
    /// The environment of the next start of control.
    pub settings: BTreeMap<&'static str, String>,
    firewall: Option<Daemon>,
    control: Option<Daemon>,
}

impl Hub {
    /// Installs the programs, the user and the sudoers file. Nothing is initialised or started.
    pub fn boot() -> Result<Self> {
        Self::install(Host::boot("hub")?)
    }

    pub(crate) fn install(host: Host) -> Result<Self> {
        for program in ["smm-policy-helper", "smm", "smm-control", "smm-firewall"] {
            host.install(program)?;
        }
        let mut set_up = Host::command("sh");
        set_up.args(["-c", include_str!("hub.sh"), "hub", CONTROL_USER]);
        set_up.arg(CONTROL_USER_ID.to_string()).arg(include_str!("../../packaging/sudoers"));
        host.output(&mut set_up)?.success()?;
        let node = Node { host: host.clone(), address: Ipv4Addr::new(10, 77, 0, 1) };
        Ok(Self { host, node, settings: BTreeMap::new(), firewall: None, control: None })
    }

    /// Starts both daemons and waits until they have nothing left to do.
    pub fn start(&mut self) -> Result<()> {
        self.start_firewall()?;
        self.start_control()?;
        self.settle()
    }

    /// Starts `smm-firewall run`, after killing the one before.
    pub fn start_firewall(&mut self) -> Result<()> {
        self.kill_firewall();
        let mut run = Host::command("smm-firewall");
        self.firewall = Some(Daemon::start(&self.host, "smm-firewall", run.arg("run"))?);
        Ok(())
    }

    /// Starts `smm-control serve`, after killing the one before.
    pub fn start_control(&mut self) -> Result<()> {
        self.kill_control();
        let mut serve = Self::as_control_user("smm-control");
        if self.host.is_in_user_namespace() {
            // Only root can enter the namespace, so the user changes afterwards.
            serve = Host::command("setpriv");
            serve.args(["--reuid", CONTROL_USER, "--regid", CONTROL_USER]);
            serve.args(["--clear-groups", "smm-control"]);
        }
        serve.arg("serve").envs(&self.settings);
        self.control = Some(Daemon::start(&self.host, "smm-control", &mut serve)?);
        Ok(())
    }

    pub fn terminate_firewall(&mut self) -> Result<()> {
        self.firewall.take().context("smm-firewall is not running")?.terminate()
    }

    pub fn terminate_control(&mut self) -> Result<()> {
        self.control.take().context("smm-control is not running")?.terminate()
    }

    pub fn freeze_firewall(&self) -> Result<Frozen<'_>> {
        self.firewall.as_ref().context("smm-firewall is not running")?.freeze()
    }

    pub fn freeze_control(&self) -> Result<Frozen<'_>> {
        self.control.as_ref().context("smm-control is not running")?.freeze()
    }

    pub fn firewall_id(&self) -> Result<u32> {
        self.firewall.as_ref().map(Daemon::id).context("smm-firewall is not running")
    }

    pub fn control_id(&self) -> Result<u32> {
        self.control.as_ref().map(Daemon::id).context("smm-control is not running")
    }

    pub fn kill_firewall(&mut self) {
        self.firewall = None;
    }

    pub fn kill_control(&mut self) {
        self.control = None;
    }

    pub fn kill_daemons(&mut self) {
        self.kill_control();
        self.kill_firewall();
    }

    /// Puts a new machine on this port of the switch, with nothing of the old but smm's files
    /// and the empty `/run/smm` that systemd would make. The daemons are left for the caller.
    pub fn reboot(&mut self, underlay: &Underlay, port: u8) -> Result<()> {
        self.kill_daemons();
        // A helper that outlives control may still be writing, for which tar exits 1.
        self.host.sh(
            "tar -C / -cf /tmp/disk.tar etc/smm var/lib/smm --no-recursion run/smm || [ $? = 1 ]",
        )?;
        let disk = self.host.enter(|| File::open("/tmp/disk.tar"))?;
        self.host.power_off();
        underlay.unplug(port)?;

        let is_confined = self.host.is_in_user_namespace();
        let boot = if is_confined { Host::boot_in_user_namespace } else { Host::boot };
        let settings = std::mem::take(&mut self.settings);
        *self = Self { settings, ..Self::install(boot(self.host.name())?)? };
        let mut unpack = Host::command("tar");
        self.host.output(unpack.args(["-C", "/", "-xpf", "-"]).stdin(disk))?.success()?;
        underlay.plug(port, &self.host)
    }

    pub fn as_control_user(program: &str) -> Command {
        let mut command = Host::command(program);
        command.uid(CONTROL_USER_ID).gid(CONTROL_USER_ID);
        command
    }

    /// Waits until control has made a pass and no other is asked for.
    #[track_caller]
    pub fn settle(&self) -> Result<()> {
        eventually("the hub has settled", || {
            let status = self.host.attempt("smm status --json")?.json()?;
            Ok(status["firewall"] == "available"
                && status["reconcileRequested"] == false
                && !status["lastPass"].is_null())
        })
        .map(drop)
    }

    /// Runs `smm ARGUMENTS`, which must succeed.
    pub fn smm(&self, arguments: &str) -> Result<String> {
        self.host.run(&format!("smm {arguments}"))
    }

    pub fn json(&self, arguments: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.smm(&format!("{arguments} --json"))?)?)
    }

    pub fn list(&self, arguments: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.json(arguments)?)?)
    }

    /// Opens a Link for each path.
    pub fn allow(&self, paths: &[Path]) -> Result<()> {
        paths.iter().try_for_each(|path| self.smm(&format!("link add {path}")).map(drop))
    }

    pub fn disable(&self, paths: &[Path]) -> Result<()> {
        paths.iter().try_for_each(|path| self.smm(&format!("link disable {path}")).map(drop))
    }

    /// The newest record for the path.
    pub fn policy(&self, path: &Path) -> Result<Value> {
        let matches = |policy: &Value| {
            policy["sourceNodeId"] == path.source.name()
                && policy["targetNodeId"] == path.target.name()
                && policy["protocol"] == path.protocol.name()
                && policy["port"] == path.port
        };
        let policies = self.list("link list --history")?;
        policies.into_iter().find(matches).with_context(|| format!("no record for {path}"))
    }

    /// Waits until `smm node show` gives this status.
    #[track_caller]
    pub fn expect_status(&self, node: &str, status: &str) -> Result<()> {
        eventually(&format!("{node} is {status}"), || {
            Ok(self.json(&format!("node show {node}"))?["status"] == status)
        })
        .map(drop)
    }

    /// The node's history, oldest first.
    pub fn metrics(&self, node: &str) -> Result<Vec<MetricPoint>> {
        let reply = Api::local(self).get(&format!("/api/v1/control/agents/{node}/metrics"))?;
        let mut points: Vec<MetricPoint> = serde_json::from_value(reply.expect(200)?)?;
        points.reverse();
        Ok(points)
    }

    /// Waits until a sample that the node takes from now on has arrived.
    #[track_caller]
    pub fn expect_report(&self, node: &str) -> Result<()> {
        let now = Time::now();
        eventually(&format!("{node} reports"), || {
            Ok(self.metrics(node)?.last().is_some_and(|point| point.taken_at > now))
        })
        .map(drop)
    }

    /// How many events of this type there have been.
    pub fn count_events(&self, kind: &str) -> Result<usize> {
        let lines = self.smm("events --json")?;
        let events: Vec<Value> = lines.lines().map(str::parse).collect::<Result<_, _>>()?;
        Ok(events.iter().filter(|event| event["type"] == kind).count())
    }

    /// The generation that the marker holds, if it stands.
    pub fn marker(&self) -> Option<String> {
        self.host.read(MARKER).ok()
    }

    pub fn logs(&self) -> String {
        let log = |name| {
            let text = self.host.read(&format!("/run/lab/{name}.log")).unwrap_or_default();
            format!("--- {name}\n{text}")
        };
        ["smm-firewall", "smm-control"].map(log).concat()
    }
}
