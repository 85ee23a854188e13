//! A machine's other firewalls. An `accept` of smm's ends only smm's chain, so any of them can
//! still drop a Link's packets.
//!
//! [`HostFirewalls::read`] lists them and never changes them, and [`Sockets`] says whether anything listens
//! behind them. All else here is pure.

mod fix;
mod flow;
mod iptables;
mod nft;
mod packet;
mod read;
mod ruleset;
mod sockets;
#[cfg(test)]
mod tests;
mod walk;

use serde::{Deserialize, Serialize};
use smm_model::check::Check;
use smm_model::mesh::INTERFACE;
use smm_model::text::printable;

use self::fix::{Fix, distinct};
pub use self::flow::{Flow, Source, Way};
pub use self::ruleset::Table;
pub use self::sockets::Sockets;
pub use self::walk::Obstacle;

/// The agent's own table, in the family `ip`. It drops nothing.
pub const AGENT_TABLE: &str = "smm_agent";
/// That of an agent which serves resources, in the same family.
pub const RESOURCES_TABLE: &str = "smm_resources";
/// The same, for direct paths.
pub const DIRECT_TABLE: &str = "smm_direct";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostFirewalls {
    pub tables: Vec<Table>,
    /// Why some tables could not be listed.
    pub unread: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passes,
    Blocked(Finding),
    CannotTell(Finding),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// The firewall, table, chain and rule, in words.
    pub cause: String,
    /// A shell command, with a comment on how to make it last where that is needed.
    pub fix: String,
    pub obstacles: Vec<Obstacle>,
}

impl HostFirewalls {
    /// For one who could not look at all.
    pub fn unread(cause: impl Into<String>) -> Self {
        Self { tables: Vec::new(), unread: vec![cause.into()] }
    }

    /// Walks the first packet, its reply and a later packet through every table.
    pub fn judge(&self, flow: &Flow) -> Verdict {
        let seen = walk::all(&self.tables, flow);
        if let Some(place) = seen.redirect {
            let cause = format!("{place} may send it to another address or port");
            return unknown(&cause, "use another port, unless that is meant");
        }
        let (certain, doubtful): (Vec<_>, Vec<_>) =
            seen.stops.into_iter().partition(|stop| stop.is_certain);
        let finding = |stops: &[walk::Stop<'_>]| {
            let fixes: Vec<Fix> = stops.iter().map(|stop| Fix::of(stop, flow)).collect();
            let causes = stops.iter().zip(&fixes).map(|(stop, fix)| {
                let doubt = stop.doubt.map(|rule| format!(", depending on {rule}"));
                format!("{} ({}{})", fix.firewall, stop.obstacle, doubt.unwrap_or_default())
            });
            Finding {
                cause: printable(&distinct(causes).join(" and ")),
                fix: printable(&Fix::line(&fixes)),
                obstacles: stops.iter().map(|stop| stop.obstacle.clone()).collect(),
            }
        };
        if !certain.is_empty() {
            Verdict::Blocked(finding(&certain))
        } else if !doubtful.is_empty() {
            Verdict::CannotTell(finding(&doubtful))
        } else if !self.unread.is_empty() {
            unknown(
                &self.unread.join("; "),
                "look at those rules as root; on a node, `sudo smm-agent doctor` does",
            )
        } else {
            Verdict::Passes
        }
    }

    /// The rule that may hand the connection to another address or port, as Docker's do for a
    /// published port.
    pub fn redirect(&self, flow: &Flow) -> Option<Obstacle> {
        walk::all(&self.tables, flow).redirect
    }

    /// A fault for each flowtable that carries the mesh's established flows past the gate.
    pub fn flowtable_faults(&self) -> Vec<Check> {
        let mut faults = Vec::new();
        for table in &self.tables {
            for name in &table.mesh_flowtables {
                let detail = format!(
                    "flowtable {name} of table {table} includes {INTERFACE}, so live connections \
                     can outlast their Link"
                );
                let fix = Fix::line(&[Fix::of_flowtable(table, name)]);
                faults.push(Check::fault("flowtable", printable(&detail), printable(&fix)));
            }
        }
        faults
    }

    pub fn check(&self, flow: &Flow) -> Check {
        let finding = self
            .checks("firewall", [(format!("{}/{}", flow.port, flow.protocol), flow.clone())])
            .pop();
        finding.unwrap_or_else(|| Check::ok("firewall", "no other firewall stops it"))
    }

    /// One check for each distinct finding among these named flows. None if all pass.
    pub fn checks(
        &self,
        name: &str,
        flows: impl IntoIterator<Item = (String, Flow)>,
    ) -> Vec<Check> {
        let mut groups: Vec<(Verdict, Vec<String>)> = Vec::new();
        for (label, flow) in flows {
            let verdict = self.judge(&flow);
            match groups.iter_mut().find(|(known, _)| *known == verdict) {
                Some((_, labels)) => labels.push(label),
                None => groups.push((verdict, vec![label])),
            }
        }
        let check = |(verdict, labels): (Verdict, Vec<String>)| {
            let what = match labels.len() {
                1..=3 => labels.join(", "),
                n => format!("{} and {} more", labels[..2].join(", "), n - 2),
            };
            match verdict {
                Verdict::Passes => None,
                Verdict::Blocked(Finding { cause, fix, .. }) => {
                    Some(Check::fault(name, format!("{what}: blocked by {cause}"), fix))
                }
                Verdict::CannotTell(Finding { cause, fix, .. }) => {
                    Some(Check::warning(name, format!("{what}: may be blocked: {cause}"), fix))
                }
            }
        };
        groups.into_iter().filter_map(check).collect()
    }
}

fn unknown(cause: &str, fix: &str) -> Verdict {
    Verdict::CannotTell(Finding { cause: printable(cause), fix: fix.into(), obstacles: Vec::new() })
}
