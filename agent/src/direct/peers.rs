//! The interface `smm1`, and its peers: the other ends of the direct Links, and the hub.
//!
//! The hub's peer has no address, and carries nothing. By its handshakes the hub sees this tunnel
//! from outside any NAT.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ipnet::IpNet;
use smm_api::{Detour, LeaseTerms, Offer, PathReport};
use smm_daemon::wireguard::device::{self, Device, PeerUpdate, Update};
use smm_daemon::wireguard::{Interface, PrivateKey};
use smm_model::PublicKey;
use smm_model::direct::DIRECT_INTERFACE;
use tokio::sync::Notify;

use super::prober::Prober;
use super::search::Search;
use super::side::{Pairing, Place, Side};
use super::{candidates, guard};
use crate::settings::Settings;

/// Making a peer anew takes the kernel some milliseconds, for which the agent stands still.
const MOST_AFRESH: usize = 16;
/// With Links both ways, one path may be put into use a moment after the other.
const LAG: Duration = Duration::from_secs(3);

pub struct Peers {
    pub interface: Interface,
    pub changes: Arc<Notify>,

    settings: Settings,
    /// With the index of the interface that it is bound to.
    prober: Option<(u32, Prober)>,
    searches: BTreeMap<PublicKey, Search>,
    /// When each path was last in use, or first wanted.
    last_used: BTreeMap<Pairing, Instant>,
    pub is_searching: bool,
    pub is_hub_new: bool,
}

impl Peers {
    pub fn new(interface: &Interface, settings: &Settings) -> Self {
        Self {
            interface: interface.other(DIRECT_INTERFACE),
            changes: Arc::default(),

            settings: settings.clone(),
            prober: None,
            searches: BTreeMap::new(),
            last_used: BTreeMap::new(),
            is_searching: false,
            is_hub_new: false,
        }
    }

    /// The guard and the table must stand.
    pub async fn mend(
        &mut self,
        place: Place,
        terms: &LeaseTerms,
    ) -> Result<(Offer, Vec<PathReport>)> {
        let mut live = self.mend_interface(place, terms.taken_key).await?;
        if std::mem::take(&mut self.is_hub_new) && live.peers.remove(&place.hub_key).is_some() {
            self.searches.remove(&place.hub_key);
            Update { remove: vec![place.hub_key], ..Update::default() }
                .apply_to(DIRECT_INTERFACE)?;
        }
        let wanted = BTreeSet::from_iter(terms.links.iter().map(|link| place.pairing(&link.lane)));
        let in_use = self.prober(place.own)?.follow(&wanted);
        let hub = device::read()?.and_then(|it| it.peers.get(&place.hub_key)?.endpoint);
        let (own, now) = (candidates::own_networks(place.mesh, hub)?, Instant::now());

        let keys =
            BTreeSet::from_iter(terms.peers.iter().map(|it| it.offer.key).chain([place.hub_key]));
        self.searches.retain(|key, _| keys.contains(key));
        let mut update = Update {
            remove: live.peers.keys().copied().filter(|key| !keys.contains(key)).collect(),
            ..Update::default()
        };
        let found_hub = live
            .peers
            .get(&place.hub_key)
            .is_some_and(|it| it.last_handshake.is_some() && it.endpoint == hub);
        self.is_searching = false;
        self.mend_peer(&mut update, &live, (place.hub_key, None), Vec::from_iter(hub), found_hub);
        let mut detours = BTreeMap::new();
        for peer in terms.peers.iter().filter(|it| it.offer.key != place.hub_key) {
            let (key, address) = (peer.offer.key, peer.address);
            let is_used = Side::BOTH.into_iter().any(|side| in_use.contains(&(side, address)));
            let detour = self.mend_peer(
                &mut update,
                &live,
                (key, Some(address)),
                candidates::of_peer(peer, &own, place.mesh),
                is_used,
            );
            detours.insert(address, (detour, live.peers.get(&key).and_then(|it| it.endpoint)));
        }
        update.apply_to(DIRECT_INTERFACE)?;

        let since =
            |pairing| self.last_used.get(pairing).filter(|_| !in_use.contains(pairing)).copied();
        self.last_used =
            wanted.iter().map(|pairing| (*pairing, since(pairing).unwrap_or(now))).collect();
        let report = |(pairing @ (side, peer), since): (&Pairing, &Instant)| {
            let (from, to) =
                if *side == Side::Outbound { (place.own, *peer) } else { (*peer, place.own) };
            let (detour, endpoint) = *detours.get(peer)?;
            let lagging = if now - *since < LAG { Detour::Searching } else { Detour::Filtered };
            let detour = (!in_use.contains(pairing)).then(|| detour.unwrap_or(lagging));
            Some(PathReport { from, to, detour, endpoint: endpoint.filter(|_| detour.is_none()) })
        };
        let offer = Offer {
            key: live.public_key.with_context(|| format!("{DIRECT_INTERFACE} has no key"))?,
            candidates: candidates::offered(&own, live.listen_port),
        };
        Ok((offer, self.last_used.iter().filter_map(report).collect()))
    }

    /// True if the interface was there.
    pub async fn remove(&mut self) -> Result<bool> {
        (self.prober, self.is_searching) = (None, false);
        self.searches.clear();
        self.interface.remove().await
    }

    async fn mend_interface(
        &mut self,
        Place { own, mesh, .. }: Place,
        taken: Option<PublicKey>,
    ) -> Result<Device> {
        if self.interface.create().await? {
            tracing::info!("created {DIRECT_INTERFACE}");
        }
        guard::mend_interface()?;
        let read = || {
            device::read_of(DIRECT_INTERFACE)?
                .with_context(|| format!("{DIRECT_INTERFACE} vanished"))
        };
        let (live, port) = (read()?, self.settings.direct_port);
        // The key lasts as long as the interface, and is stored nowhere.
        let key = live.public_key.is_none_or(|key| Some(key) == taken).then(PrivateKey::generate);
        if key.is_some() {
            self.searches.clear();
        }
        let listen_port = Some(port).filter(|port| *port != 0 && *port != live.listen_port);
        let update = Update { private_key: key.as_ref(), listen_port, ..Update::default() };
        update.apply_to(DIRECT_INTERFACE)?;
        let faults = self.interface.mend(own.into(), self.settings.mtu).await?;
        self.interface.route_in(guard::ROUTING_TABLE, mesh).await?;
        if update.is_empty() && faults.is_empty() { Ok(live) } else { read() }
    }

    fn prober(&mut self, own: Ipv4Addr) -> Result<&Prober> {
        let index = nix::net::if_::if_nametoindex(DIRECT_INTERFACE)?;
        let prober = match self.prober.take().filter(|(known, _)| *known == index) {
            Some((_, prober)) => prober,
            None => Prober::start(own, self.changes.clone())?,
        };
        Ok(&self.prober.insert((index, prober)).1)
    }

    /// Gives why the peer is not in use, if it is not.
    fn mend_peer(
        &mut self,
        update: &mut Update<'_>,
        live: &Device,
        (key, address): (PublicKey, Option<Ipv4Addr>),
        candidates: Vec<SocketAddr>,
        is_in_use: bool,
    ) -> Option<Detour> {
        let (now, mut found) = (Instant::now(), live.peers.get(&key));
        let search = self.searches.entry(key).or_insert_with(|| Search::new(now, found.is_some()));
        let next = search.step(now, candidates, found.and_then(|it| it.last_handshake), is_in_use);
        if next.as_ref().is_some_and(|it| it.is_afresh)
            && found.is_some()
            && update.remove.len() < MOST_AFRESH
        {
            update.remove.push(key);
            found = None;
        }
        let allowed = Vec::from_iter(address.map(|it| IpNet::from(IpAddr::from(it))));
        if next.is_some() || found.is_none_or(|it| it.allowed != allowed) {
            update.peers.push(PeerUpdate {
                endpoint: next.map(|it| it.endpoint),
                keepalive: Some(self.settings.keepalive_seconds),
                ..PeerUpdate::routing(key, found.map_or(&[], |it| &it.allowed), allowed)
            });
        }
        self.is_searching |= !is_in_use && search.is_eager(now);
        (!is_in_use).then(|| search.detour(now))
    }
}
