//! A node in the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use smm_api::{DirectStanding, MAX_CANDIDATES, Offer, PathReport};
use smm_model::direct::Lane;
use smm_model::text::printable;
use smm_model::{NodeId, PublicKey};
use tokio::sync::watch;

const MAX_FAULT: usize = 300;

#[derive(Default)]
pub struct Tenant {
    /// The node that has its address, with the key of its `smm0`. `None` if that has left the mesh.
    pub member: Option<(NodeId, PublicKey)>,
    pub lanes: BTreeSet<Lane>,
    /// The version of its terms. Its agent holds a receiver while it waits for the next.
    pub version: watch::Sender<u64>,
    pub given: Option<u64>,
    pub confirmed: Option<u64>,
    pub lease_end: Duration,
    /// When it came into the ledger.
    pub since: Duration,
    pub asked_at: Option<Duration>,
    pub offer: Option<Offer>,
    /// One that it has offered after another node did.
    pub taken_key: Option<PublicKey>,
    pub fault: Option<String>,
    pub is_tunnel_down: bool,
    pub paths: BTreeMap<(Ipv4Addr, Ipv4Addr), PathReport>,
    pub seen_at: Option<SocketAddr>,
}

impl Tenant {
    /// A node may be hostile, so what is kept of its words is bounded and harmless. An agent that has
    /// just started has neither an offer nor a fault, and its tunnel stands as it was.
    pub fn hear(
        &mut self,
        DirectStanding { mut offer, fault, is_tunnel_down, paths }: DirectStanding,
    ) {
        let pairs = BTreeSet::from_iter(self.lanes.iter().map(|lane| (lane.from, lane.to)));
        let paths = paths.into_iter().map(|path| ((path.from, path.to), path));
        self.paths = paths.filter(|(pair, _)| pairs.contains(pair)).collect();
        self.fault = fault.map(|text| printable(&text).chars().take(MAX_FAULT).collect());
        self.is_tunnel_down = is_tunnel_down;
        offer.iter_mut().for_each(|offer| offer.candidates.truncate(MAX_CANDIDATES));
        if offer.is_some() || self.fault.is_some() {
            self.offer = offer;
        }
    }

    pub fn key(&self) -> Option<PublicKey> {
        self.offer.as_ref().map(|offer| offer.key)
    }

    /// Whether its agent is waiting for news, or is between two questions.
    pub fn is_in_touch(&self, now: Duration) -> bool {
        self.version.receiver_count() > 0
            || self.asked_at.is_some_and(|at| now < at + Duration::from_millis(500))
    }
}
