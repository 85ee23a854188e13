//! What the agent has found out about the hubs of a mesh that has several.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use smm_api::Roster;
use smm_model::NodeId;
use smm_model::check::Check;
use tokio::sync::{Notify, watch};

#[derive(Default)]
pub struct Hubs {
    /// Sends each time that the agent has moved to a new epoch.
    pub moves: watch::Sender<()>,
    /// The tunnel has yet to follow the last move.
    pub is_tunnel_behind: Cell<bool>,
    /// The hub that is taken for active gives no view, so another may be about to take over.
    pub is_in_doubt: watch::Sender<bool>,
    pub roster_changed: Notify,
    /// By host. A move waits for no resolver, which may itself lie behind the hub that has failed.
    pub addresses: RefCell<BTreeMap<String, Vec<IpAddr>>>,
    /// Whether the agent would hear of it if that hub took over, and why not.
    pub reached: RefCell<BTreeMap<NodeId, Result<(), String>>>,
    /// The epoch of the hub that is taken for active, if that is too low.
    pub refused_epoch: Cell<Option<u64>>,
}

impl Hubs {
    pub fn doubt(&self, is_in_doubt: bool) {
        self.is_in_doubt
            .send_if_modified(|known| std::mem::replace(known, is_in_doubt) != is_in_doubt);
    }

    /// Whether this is WireGuard's endpoint of a hub that is not the active one.
    pub fn is_standby(&self, roster: &Roster, endpoint: SocketAddr) -> bool {
        let addresses = self.addresses.borrow();
        let mut found = roster.hubs.iter().filter(|hub| {
            let known = addresses.get(hub.endpoint.host());
            hub.endpoint.port().get() == endpoint.port()
                && known.is_some_and(|known| known.contains(&endpoint.ip()))
        });
        found.clone().next().is_some() && found.all(|hub| !roster.is_active(hub))
    }

    /// For `smm-agent status`. A mesh that has never had a standby has none.
    pub fn check(&self, roster: &Roster) -> Option<Check> {
        let (active, epoch) = (roster.active.as_ref()?, roster.epoch);
        if let Some(refused) = self.refused_epoch.get() {
            return Some(Check::fault(
                "hubs",
                format!("{active} is at epoch {refused}, and this node has already seen {epoch}"),
                "bring back the hub that was active last, or join again with a code from `smm node replace NAME`",
            ));
        }
        let uses = format!("uses {active}, at epoch {epoch}");
        let others = Vec::from_iter(roster.hubs.iter().filter(|hub| !roster.is_active(hub)));
        let reached = self.reached.borrow();
        for hub in &others {
            let cause = match reached.get(&hub.name) {
                Some(Ok(())) => continue,
                Some(Err(cause)) => cause,
                None => "it has not answered yet",
            };
            return Some(Check::warning(
                "hubs",
                format!("{uses}; it could not follow to {}: {cause}", hub.name),
                format!(
                    "check that smm-control is running there, and that {} can be reached",
                    hub.api
                ),
            ));
        }
        let names = Vec::from_iter(others.iter().map(|hub| hub.name.as_str())).join(" or ");
        let follows = format!("{uses}, and would follow to {names}");
        Some(Check::ok("hubs", if others.is_empty() { uses } else { follows }))
    }
}
