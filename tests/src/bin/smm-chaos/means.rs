//! The ways in which the operator opens and closes a path.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use smm_api::Link;
use smm_lab::probe::Path;
use smm_lab::{Host, Outcome};
use smm_model::{ActualState, DesiredState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Means {
    /// A Link of its own.
    Own,
    /// The same, which goes directly between two agents.
    Direct,
    /// Its source gains and loses a tag, which has a standing permit.
    Tag,
    /// A Link on these ports, which another may overlap.
    Range(&'static str),
    /// It is cut out of a standing Link on these ports, and put back.
    Hole(&'static str),
    /// A policy file of its own gains and loses it.
    File,
    /// The same through change orders, some of which are rolled back.
    Order,
    /// Such a file loses and gains a `never` rule over a standing Link.
    Never,
    /// Its source's agent asks for it, and the operator approves.
    Request,
    /// Its source, which has no other Link, is put in quarantine and released.
    Quarantine,
}

impl Means {
    /// What must be run once, before the first change.
    pub fn preparation(self, path: &Path) -> Vec<String> {
        let standing = format!("link add {}", self.link(path));
        match self {
            Self::Tag => vec![format!(
                "link add tag:t{0} {1} {0}/{2}",
                path.port,
                path.target.name(),
                path.protocol.name()
            )],
            Self::Hole(_) | Self::Never => vec![standing],
            Self::Quarantine => vec![standing, format!("node quarantine {}", path.source.name())],
            _ => Vec::new(),
        }
    }

    pub fn takes_lifetimes(self) -> bool {
        matches!(self, Self::Own | Self::Direct | Self::Range(_) | Self::Request)
    }

    /// Does what `smm link VERB` would, and gives the last command that it typed.
    pub fn carry_out(
        self,
        verb: &str,
        path: &Path,
        lifetime: Option<Duration>,
        hub: &Host,
    ) -> Result<(String, Outcome)> {
        let option = lifetime.map(|time| format!(" --for {}s", time.as_secs())).unwrap_or_default();
        let (source, opens) = (path.source.name(), verb == "add");
        let arguments = match (self, opens) {
            (Self::Tag, true) => format!("node tag {source} t{}", path.port),
            (Self::Tag, false) => format!("node untag {source} t{}", path.port),
            (Self::Hole(_), true) => format!("link undo {path} --yes"),
            (Self::Hole(_), false) => format!("link disable {path}"),
            (Self::Direct, true) => format!("link add {}{option} --direct", self.link(path)),
            (Self::Quarantine, true) => format!("node release {source}"),
            (Self::Quarantine, false) => format!("node quarantine {source}"),
            (Self::File, _) => return apply(hub, path, opens.then_some("links"), ""),
            (Self::Never, _) => return apply(hub, path, (!opens).then_some("never"), ""),
            (Self::Order, true) => return apply(hub, path, Some("links"), " --batches 1"),
            (Self::Order, false) => match order_to_roll_back(hub)? {
                Some(id) => format!("change rollback {id}"),
                None => return apply(hub, path, None, " --batches 1"),
            },
            (Self::Request, true) => {
                let Path { target, port, protocol, .. } = path;
                let asking = format!(
                    "smm-agent request {} {port}/{}{option} --json",
                    target.name(),
                    protocol.name()
                );
                let asked = path.source.host.attempt(&asking)?;
                if !asked.succeeded() {
                    return Ok((asking, asked));
                }
                format!("request approve {}", word(&asked.json()?["id"]))
            }
            _ => format!("link {verb} {}{option}", self.link(path)),
        };
        let command = format!("smm {arguments}");
        hub.attempt(&command).map(|outcome| (command, outcome))
    }

    /// After a change that failed: whether nothing of it still goes on or waits.
    pub fn wind_up(self, hub: &Host) -> Result<bool> {
        match self {
            Self::Order => Ok(listed(hub, "change list --limit 1")?.is_some_and(|orders| {
                orders.iter().all(|it| it["state"] != "running" && it["state"] != "rolling-back")
            })),
            Self::Request => {
                let waiting = listed(hub, "request list --state pending")?;
                for request in waiting.iter().flatten() {
                    hub.attempt(&format!("smm request deny {}", word(&request["id"])))?;
                }
                Ok(waiting.is_some())
            }
            _ => Ok(true),
        }
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Self::Range(_) | Self::Hole(_))
    }

    /// Of the Link that carries the path.
    pub fn comment(self, path: &Path) -> String {
        format!(
            "smm:{}:{}:{}:{}",
            path.source.name(),
            path.target.name(),
            path.protocol.name(),
            self.ports(path)
        )
    }

    pub fn is_wanted_by(self, path: &Path, link: &Link) -> bool {
        link.desired_state == DesiredState::Active
            && link.actual_state != ActualState::Suspended
            && link.key().is_ok_and(|key| key.comment() == self.comment(path))
            && !link
                .except
                .iter()
                .any(|hole| (hole.port().first()..=hole.port().last()).contains(&path.port))
    }

    fn link(self, path: &Path) -> String {
        format!(
            "{} {} {}/{}",
            path.source.name(),
            path.target.name(),
            self.ports(path),
            path.protocol.name()
        )
    }

    fn ports(self, path: &Path) -> String {
        match self {
            Self::Range(ports) | Self::Hole(ports) => ports.into(),
            _ => path.port.to_string(),
        }
    }
}

/// Applies the path's own policy file, which has it under this key, or is empty.
fn apply(hub: &Host, path: &Path, key: Option<&str>, options: &str) -> Result<(String, Outcome)> {
    let mut file = json!({"name": format!("port-{}", path.port), "links": []});
    if let Some(key) = key {
        let (from, to, protocol) = (path.source.name(), path.target.name(), path.protocol.name());
        file[key] = json!([{"from": from, "to": to, "ports": path.port, "protocol": protocol}]);
    }
    let arguments = format!("apply - --yes{options}");
    let outcome = hub.feed(Host::command("smm").args(arguments.split(' ')), &file.to_string())?;
    Ok((format!("echo '{file}' | smm {arguments}"), outcome))
}

/// Every third order, if it is the newest and has succeeded.
fn order_to_roll_back(hub: &Host) -> Result<Option<u64>> {
    let newest = listed(hub, "change list --limit 1")?.unwrap_or_default().pop();
    let id = newest.filter(|it| it["state"] == "succeeded").and_then(|it| it["id"].as_u64());
    Ok(id.filter(|id| id % 3 == 0))
}

/// `None` if control does not answer.
fn listed(hub: &Host, arguments: &str) -> Result<Option<Vec<Value>>> {
    Ok(serde_json::from_str(&hub.attempt(&format!("smm {arguments} --json"))?.stdout).ok())
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
