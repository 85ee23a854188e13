//! The hub's `smm0`: its key, address and settings, and the peers that `nodes.tsv` names.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use smm_daemon::file;
use smm_daemon::wireguard::device::{self, Device, PeerUpdate, Update};
use smm_daemon::wireguard::{Interface, PrivateKey, port};
use smm_model::mesh::{DEFAULT_MTU, HANDSHAKE_LIFE, INTERFACE, KEEPALIVE_SECONDS, Mesh, files};
use smm_model::{PublicKey, Time};
use tokio::runtime::Runtime;

use super::guard::SETTINGS;
use super::sightings::{self, Sightings};
use crate::folder;

/// Where each peer was last heard from. A hub that speaks first after a reboot is reached at once;
/// otherwise its peers keep using dead session keys for 15 s.
const ENDPOINTS: &str = files::ENDPOINTS;

/// How long a peer that `nodes.tsv` does not name is left alone. If it is the file that is wrong,
/// control mends it within this time, and no tunnel is lost.
const GRACE: Duration = Duration::from_secs(1);

pub struct Tunnel {
    runtime: Runtime,
    interface: Interface,
    endpoints: BTreeMap<PublicKey, SocketAddr>,
    strangers: BTreeMap<PublicKey, Instant>,
    handshakes: Handshakes,
    sightings: Sightings,
}

/// Each peer's last handshake, and when that was first seen.
///
/// WireGuard refuses a handshake that is dated before the peer's last, so a node whose clock steps
/// back stays cut off for as long as the step. Making the peer anew forgets that date, and costs
/// nothing once its session has run out.
#[derive(Default)]
struct Handshakes(BTreeMap<PublicKey, (Time, Instant)>);

/// The peers that should be there.
struct Roster {
    allowed: BTreeMap<PublicKey, BTreeSet<Ipv4Addr>>,
    /// The hub's key and every node's, whether it has a tunnel or not.
    taken: BTreeSet<PublicKey>,
    /// A lost or damaged file is no reason to remove anybody.
    is_whole: bool,
}

impl Tunnel {
    pub fn open() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let interface = runtime.block_on(async { Interface::connect() })?;
        let saved = file::read(&folder::path(ENDPOINTS)).ok().flatten();
        let endpoints = saved.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        Ok(Self {
            runtime,
            interface,
            endpoints,
            strangers: BTreeMap::new(),
            handshakes: Handshakes::default(),
            sightings: Sightings::default(),
        })
    }

    pub fn exists(&self) -> Result<bool> {
        self.runtime.block_on(self.interface.exists())
    }

    pub fn remove(&self) -> Result<bool> {
        self.runtime.block_on(self.interface.remove())
    }

    /// What is wrong. It changes nothing, so it needs no lock.
    pub fn faults(&self, mesh: &Mesh) -> Result<Vec<String>> {
        match read_unless_port_is_taken(mesh)? {
            Some(live) => self.faults_of(mesh, &live, &Roster::read(mesh)?),
            None => Ok(vec![format!("{INTERFACE} is absent")]),
        }
    }

    /// As [`Self::faults`], without the kernel settings, which the helper may be unable to see.
    pub fn interface_faults(&self, mesh: &Mesh) -> Result<Vec<String>> {
        let live =
            read_unless_port_is_taken(mesh)?.with_context(|| format!("{INTERFACE} is absent"))?;
        self.misfits(mesh, &live, &Roster::read(mesh)?)
    }

    /// Whether [`Self::mend`] has work. Remembers where the peers are on the way.
    pub fn needs_mending(&mut self, mesh: &Mesh) -> Result<bool> {
        let Some(live) = device::read()? else {
            self.forget_sightings();
            return read_unless_port_is_taken(mesh).map(|_| true);
        };
        self.handshakes.observe(&live, Instant::now());
        let roster = Roster::read(mesh)?;
        self.remember(&live, &roster);
        self.strangers.retain(|key, _| !roster.allowed.contains_key(key));
        let greeted = live.peers.values().any(|peer| peer.keepalive != 0);
        let has_lapsed = self.handshakes.lapsed(Instant::now()).next().is_some();
        let sighted = sightings::wanted(&roster.taken);
        self.sightings.publish(Some(&live), &sighted);
        Ok(greeted
            || has_lapsed
            || !sightings::update(&live, &sighted, &roster.allowed).is_empty()
            || !self.faults_of(mesh, &live, &roster)?.is_empty())
    }

    /// With no interface, the hub sees nobody.
    pub fn forget_sightings(&mut self) {
        self.sightings.publish(None, &BTreeSet::new());
    }

    /// Gives what it found wrong. Hold the lock: the helper changes the file and the peers too.
    pub fn mend(&mut self, mesh: &Mesh) -> Result<Vec<String>> {
        let key = PrivateKey::read(&folder::path(files::PRIVATE_KEY))?;
        let port = mesh.bound_port();
        let is_taken = lasts(|| port::is_taken_from(device::read()?.as_ref(), port))?;
        // A `wireguard-go` that has failed to bind may never try again.
        if is_taken || lasts(|| device::read()?.as_ref().map_or(Ok(false), is_deaf))? {
            self.remove()?;
        }
        if is_taken {
            tracing::warn!("{}", port::taken_fault(port));
            return Ok(Vec::new());
        }
        let created = self.runtime.block_on(self.interface.create())?;
        if created {
            // Without it nodes find out later that their sessions are dead, and that is all.
            let _ = file::replace(&folder::path(files::TUNNEL_CREATED), "", 0o640);
        }
        let mut live = device::read()?.with_context(|| format!("{INTERFACE} vanished"))?;
        self.handshakes.observe(&live, Instant::now());
        let roster = Roster::read(mesh)?;
        let faults = self.faults_of(mesh, &live, &roster)?;
        SETTINGS.iter().filter(|setting| !setting.holds()).try_for_each(|setting| setting.set())?;

        let (port, lapsed) = (port.get(), Vec::from_iter(self.handshakes.lapsed(Instant::now())));
        live.peers.retain(|key, _| !lapsed.contains(key));
        let own = Update {
            private_key: Some(&key).filter(|key| live.public_key != Some(key.public())),
            listen_port: Some(port).filter(|port| live.listen_port != *port),
            ..Update::default()
        };
        own.apply()?;
        self.runtime.block_on(self.interface.mend(address(mesh), DEFAULT_MTU))?;
        let mut peers = self.peer_update(&live, &roster);
        peers.remove.extend(lapsed);
        peers.apply()?;
        let sighted = sightings::wanted(&roster.taken);
        self.sightings.apply(&sightings::update(&live, &sighted, &roster.allowed));
        lasts(|| is_deaf(&Device { listen_port: port, ..live.clone() }))?;
        Ok(if created { vec![format!("{INTERFACE} was absent")] } else { faults })
    }

    fn faults_of(&self, mesh: &Mesh, live: &Device, roster: &Roster) -> Result<Vec<String>> {
        let mut faults = self.misfits(mesh, live, roster)?;
        let settings = SETTINGS.iter().filter(|setting| !setting.holds());
        faults.extend(settings.map(|setting| format!("{setting} does not hold")));
        Ok(faults)
    }

    fn misfits(&self, mesh: &Mesh, live: &Device, roster: &Roster) -> Result<Vec<String>> {
        let mut wrong = self.runtime.block_on(self.interface.faults(address(mesh), DEFAULT_MTU))?;
        wrong.extend((live.public_key != Some(mesh.hub_public_key)).then_some("key"));
        let has_port = live.listen_port == mesh.bound_port().get() && !is_deaf(live)?;
        wrong.extend((!has_port).then_some("port"));
        let lacking = roster
            .allowed
            .iter()
            .any(|(key, hosts)| PeerUpdate::routing_hosts(live, *key, hosts).is_some());
        let extra = roster.strangers(live).next().is_some();
        wrong.extend((lacking || extra).then_some("list of peers"));
        Ok(wrong.iter().map(|what| format!("{INTERFACE} has the wrong {what}")).collect())
    }

    fn peer_update(&mut self, live: &Device, roster: &Roster) -> Update<'static> {
        let mut update = Update::default();
        for (key, hosts) in &roster.allowed {
            let found = live.peers.get(key);
            let routing = PeerUpdate::routing_hosts(live, *key, hosts);
            let endpoint = self.endpoints.get(key).copied().filter(|_| found.is_none());
            // A keepalive makes the hub speak first. It is switched off again on the next round.
            let keepalive = if endpoint.is_some() { KEEPALIVE_SECONDS } else { 0 };
            if routing.is_some() || found.is_some_and(|peer| peer.keepalive != 0) {
                let routing = routing.unwrap_or(PeerUpdate::routing(*key, &[], Vec::new()));
                update.peers.push(PeerUpdate { endpoint, keepalive: Some(keepalive), ..routing });
            }
        }
        let since =
            |key: &PublicKey| (*key, self.strangers.get(key).copied().unwrap_or_else(Instant::now));
        self.strangers = roster.strangers(live).map(since).collect();
        let overdue = self.strangers.iter().filter(|(_, since)| since.elapsed() >= GRACE);
        update.remove = overdue.map(|(key, _)| *key).collect();
        update
    }

    fn remember(&mut self, live: &Device, roster: &Roster) {
        let mut endpoints = self.endpoints.clone();
        endpoints.retain(|key, _| !roster.is_whole || roster.allowed.contains_key(key));
        let routed = live.peers.iter().filter(|(_, peer)| !peer.allowed.is_empty());
        endpoints.extend(routed.filter_map(|(key, peer)| Some((*key, peer.endpoint?))));
        if endpoints != self.endpoints {
            self.endpoints = endpoints;
            let saved = serde_json::to_vec(&self.endpoints).map_err(anyhow::Error::from);
            if let Err(error) =
                saved.and_then(|text| file::replace(&folder::path(ENDPOINTS), text, 0o600))
            {
                tracing::warn!("peers will be slower to return after a reboot: {error:#}");
            }
        }
    }
}

impl Roster {
    fn read(mesh: &Mesh) -> Result<Self> {
        let path = folder::path(files::NODES);
        let nodes = folder::read_nodes(&path, mesh.network)?;
        let keys = nodes.peers().filter_map(|peer| peer.public_key);
        Ok(Self {
            allowed: nodes.routes(),
            taken: keys.chain([mesh.hub_public_key]).collect(),
            is_whole: nodes.is_well_formed() && path.exists(),
        })
    }

    /// The peers that have addresses and should not. One with none is a matter for [`sightings`].
    fn strangers<'a>(&self, live: &'a Device) -> impl Iterator<Item = &'a PublicKey> {
        let routed = live.peers.iter().filter(|(_, peer)| !peer.allowed.is_empty());
        routed.map(|(key, _)| key).filter(|key| self.is_whole && !self.allowed.contains_key(key))
    }
}

impl Handshakes {
    fn observe(&mut self, live: &Device, now: Instant) {
        let seen = live.peers.iter().filter_map(|(key, peer)| {
            let at = peer.last_handshake?;
            let known = self.0.get(key).filter(|(before, _)| *before == at);
            Some((*key, known.copied().unwrap_or((at, now))))
        });
        self.0 = seen.collect();
    }

    fn lapsed(&self, now: Instant) -> impl Iterator<Item = PublicKey> {
        self.0
            .iter()
            .filter(move |(_, (_, seen))| now - *seen > HANDSHAKE_LIFE)
            .map(|(key, _)| *key)
    }
}

fn read_unless_port_is_taken(mesh: &Mesh) -> Result<Option<Device>> {
    let (live, port) = (device::read()?, mesh.bound_port());
    if port::is_taken_from(live.as_ref(), port)? {
        bail!("{}; `sudo ss -aunp 'sport = :{port}'` names it", port::taken_fault(port));
    }
    Ok(live)
}

/// Whether `wireguard-go` is up, and has no socket on the port that it reports.
fn is_deaf(live: &Device) -> Result<bool> {
    Ok(!live.in_kernel && port::interface_is_up()? && !port::is_bound(live.listen_port)?)
}

/// Whether a state outlasts the moment that `wireguard-go` takes to bind its port, or to let it go.
fn lasts(holds: impl Fn() -> Result<bool>) -> Result<bool> {
    let began = Instant::now();
    while holds()? {
        if began.elapsed() > GRACE {
            return Ok(true);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(false)
}

fn address(mesh: &Mesh) -> Ipv4Net {
    Ipv4Net::new_assert(mesh.network.hub(), mesh.network.net().prefix_len())
}

#[cfg(test)]
mod tests {
    use smm_daemon::wireguard::device::Peer;

    use super::*;

    #[test]
    fn a_peer_lapses_once_its_handshake_has_stood_for_a_sessions_life() {
        let (key, start) = (PublicKey::from_bytes([7; 32]), Instant::now());
        let mut handshakes = Handshakes::default();
        let mut lapsed_at = |seconds, handshake: Option<i64>| {
            let peer = Peer { last_handshake: handshake.map(Time::from_millis), ..Peer::default() };
            let peers = [(key, peer)].into();
            let now = start + Duration::from_secs(seconds);
            handshakes
                .observe(&Device { public_key: None, listen_port: 0, in_kernel: true, peers }, now);
            handshakes.lapsed(now).count() == 1
        };
        assert!(!lapsed_at(0, Some(9)) && !lapsed_at(120, Some(5)) && !lapsed_at(300, Some(5)));
        assert!(lapsed_at(301, Some(5)));
        assert!(!lapsed_at(302, None) && !lapsed_at(999, None));
    }
}
