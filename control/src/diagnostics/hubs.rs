//! Whether a standby could take over now.

use smm_api::{HubInfo, HubState};
use smm_model::check::Check;

use crate::hub::Hub;

const NAME: &str = "standby";

/// None for a hub that has no standby.
pub fn checks(hub: &Hub) -> Vec<Check> {
    let check = |HubInfo { address, state, cause, version, .. }: HubInfo| {
        let (name, cause) = (address.name, cause.unwrap_or_default());
        match state {
            HubState::Active | HubState::Invited => None,
            HubState::Ready if version.as_deref() == Some(env!("CARGO_PKG_VERSION")) => {
                Some(Check::ok(NAME, format!("{name} could take over now")))
            }
            HubState::Ready => {
                let detail = format!("{name} could take over now, and runs smm {}", version?);
                Some(Check::warning(NAME, detail, "upgrade every hub to the same release"))
            }
            HubState::NotReady => {
                let fix = format!("journalctl -e -u smm-control  # on {name}");
                Some(Check::fault(NAME, format!("{name} cannot take over: {cause}"), fix))
            }
            HubState::Unreachable => {
                let detail = format!("{name} gives no answer at {}: {cause}", address.api);
                let fix = format!("smm hub remove {name}  # if it is gone for good");
                Some(Check::fault(NAME, detail + "; the mesh now depends on the database", fix))
            }
        }
    };
    hub.failover.hubs().into_iter().filter(|it| !it.is_here).filter_map(check).collect()
}
