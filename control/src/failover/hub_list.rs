//! The state of each hub, as this one knows it.

use std::time::Duration;

use smm_api::{HubAddress, HubInfo, HubState};
use smm_model::Time;

use super::election::Election;
use super::greeting::Stance;

impl Election {
    /// This hub is always among them.
    pub fn hub_list(&self, now: Duration) -> Vec<HubInfo> {
        let own = HubInfo { is_here: true, ..heard(&self.stance(now)) };
        let others = self.membership.others().map(|hub| match self.word_of(&hub.name, now) {
            Some(stance) => heard(stance),
            None => {
                let failure = self.peers.get(&hub.name).and_then(|it| it.failure.clone());
                let cause = failure.unwrap_or("it has yet to answer".into());
                unheard(hub.clone(), HubState::Unreachable, cause)
            }
        });
        let invited = self.membership.invitations.iter();
        let invited = invited.filter(|(_, it)| Time::now() < it.expires_at).map(|(name, it)| {
            let (endpoint, api) =
                (it.endpoint.clone(), it.endpoint.with_port(own.address.api.port()));
            let address = HubAddress { name: name.clone(), endpoint, api, console: None };
            unheard(
                address,
                HubState::Invited,
                format!("its code lasts until {:.0}", it.expires_at),
            )
        });
        let mut all = Vec::from_iter(others.chain(invited).chain([own.clone()]));
        all.sort_by(|a, b| a.address.name.cmp(&b.address.name));
        all
    }
}

fn heard(stance: &Stance) -> HubInfo {
    let state = match stance.obstacle {
        _ if stance.is_forwarding => HubState::Active,
        None => HubState::Ready,
        Some(_) => HubState::NotReady,
    };
    let (cause, version) = (stance.obstacle.clone(), Some(stance.version.clone()));
    HubInfo { address: stance.from.clone(), state, cause, version, is_here: false }
}

fn unheard(address: HubAddress, state: HubState, cause: String) -> HubInfo {
    HubInfo { address, state, cause: Some(cause), version: None, is_here: false }
}
