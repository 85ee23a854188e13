//! Says which way a direct Link's traffic takes, and why.

use smm_api::{Detour, PathInUse, Way};
use smm_model::direct::{DIRECT_INTERFACE, PROBE_PORT};
use smm_model::{LinkKey, NodeId};

use super::doubt::PATIENCE;
use super::entry::{SOURCE, TARGET};
use super::ledger::Ledger;

impl Ledger {
    /// For an open Link that is asked to be direct.
    pub fn path_of(&self, key: &LinkKey) -> PathInUse {
        let Some((lane, entry)) =
            self.by_key.get(key).and_then(|lane| self.entries.get_key_value(lane))
        else {
            return match self.ready_at {
                Some(_) if self.queued.contains_key(key) => by_hub(
                    Detour::Searching,
                    None,
                    "a node has yet to confirm a cut for an earlier holder of an address".into(),
                    None,
                ),
                Some(_) => by_hub(
                    Detour::KindOfLink,
                    None,
                    "only one TCP or UDP port between two nodes can go directly".into(),
                    None,
                ),
                None => PathInUse {
                    way: Way::Unknown,
                    ..by_hub(
                        Detour::Searching,
                        None,
                        "control has yet to check the Links".into(),
                        None,
                    )
                },
            };
        };
        let (now, names) = (self.now.uptime, [key.source(), key.target()]);
        let tenants = [lane.from, lane.to].map(|address| &self.tenants[&address]);
        let reports = tenants.map(|tenant| tenant.paths.get(&(lane.from, lane.to)));
        let has_lease =
            [SOURCE, TARGET].into_iter().all(|end| self.passes_until(*lane, entry, end) > now);
        if entry.wish.is_draining {
            return by_hub(Detour::Draining, None, "it is being drained".into(), None);
        }
        for (name, tenant) in names.into_iter().zip(tenants) {
            let doctor = Some(format!("on {name}: sudo smm-agent doctor"));
            if let Some(fault) = &tenant.fault {
                return by_hub(
                    Detour::Unfit,
                    Some(name),
                    format!("{name} cannot carry direct Links: {fault}"),
                    doctor,
                );
            } else if tenant.asked_at.is_none() && now < tenant.since + PATIENCE && !has_lease {
                return by_hub(
                    Detour::Searching,
                    None,
                    "the hub is calling the nodes' agents".into(),
                    None,
                );
            } else if !tenant.is_in_touch(now) {
                let detail = format!(
                    "no agent on {name} asks for a lease; it may be absent, stopped, out of reach or too old"
                );
                let way = if has_lease { Way::Unknown } else { Way::Hub };
                return PathInUse { way, ..by_hub(Detour::NoAgent, Some(name), detail, doctor) };
            } else if tenant.is_tunnel_down {
                return by_hub(
                    Detour::NoLease,
                    Some(name),
                    format!(
                        "{name} has no lease, as the hub does not answer it through the tunnel"
                    ),
                    doctor,
                );
            }
        }
        if let Some(cause) = self.failure.as_ref().filter(|_| !has_lease) {
            return by_hub(
                Detour::NoLease,
                None,
                format!("the hub cannot record its leases: {cause}"),
                Some("smm doctor".into()),
            );
        }
        let is_installed = has_lease && entry.ends.iter().all(|end| end.installed_until > now);
        let detours = reports.map(|report| {
            report.filter(|_| is_installed).map_or(Some(Detour::Searching), |it| it.detour)
        });
        let [source, target] = names;
        match detours.into_iter().flatten().max() {
            None => {
                let at = reports[SOURCE]
                    .and_then(|it| it.endpoint)
                    .map(|at| format!(" at {at}"))
                    .unwrap_or_default();
                PathInUse {
                    way: Way::Direct,
                    cause: None,
                    node_id: None,
                    detail: format!("{source} reaches {target}{at}"),
                    fix: None,
                }
            }
            Some(Detour::Filtered) => by_hub(
                Detour::Filtered,
                Some(target),
                format!("the tunnel to {target} is up, but probes through it get no answer"),
                Some(format!(
                    "on {target}: let the firewall admit {DIRECT_INTERFACE}, or UDP {PROBE_PORT} and the Links' ports on it"
                )),
            ),
            Some(Detour::NoPath) => by_hub(
                Detour::NoPath,
                None,
                "no handshake gets through between the nodes; a NAT or firewall allows no path"
                    .into(),
                Some("on one of them, set Agent__DirectPort and let that UDP port in".into()),
            ),
            Some(_) => {
                by_hub(Detour::Searching, None, "the nodes are looking for each other".into(), None)
            }
        }
    }
}

fn by_hub(cause: Detour, node: Option<&NodeId>, detail: String, fix: Option<String>) -> PathInUse {
    PathInUse { way: Way::Hub, cause: Some(cause), node_id: node.cloned(), detail, fix }
}
