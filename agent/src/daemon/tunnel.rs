//! The node's `smm0`: its guard, key, address and route, and the hub as its one peer.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use smm_daemon::service::FailureLog;
use smm_daemon::wireguard::device::{self, Device, Peer, PeerUpdate, Update};
use smm_daemon::wireguard::{Interface, port};
use smm_model::Time;
use smm_model::mesh::{INTERFACE, Mesh};

use super::aim::Aim;
use super::liveness::SILENCE;
use super::session::Session;
use super::surroundings::Surroundings;
use crate::settings::Settings;
use crate::{guard, routes};

/// WireGuard repeats a lost handshake after 5 s. A new peer's first is repeated sooner, a few times.
pub const QUICK_RETRY: Duration = Duration::from_secs(1);
const QUICK_RETRIES: u8 = 3;

pub struct Tunnel {
    interface: Interface,
    mtu: u16,
    keepalive: u16,
    aim: Aim,
    surroundings: Surroundings,
    /// A new `smm0` takes the old one's port, so that the hub's greeting still finds the node.
    port: u16,
    port_changed: Instant,
    peer_made: Instant,
    quick_retries: u8,
    hairpin: FailureLog,
}

impl Tunnel {
    pub fn open(settings: &Settings) -> Result<Self> {
        Ok(Self {
            interface: Interface::connect()?,
            mtu: settings.mtu,
            keepalive: settings.keepalive_seconds,
            aim: Aim::default(),
            surroundings: Surroundings::default(),
            port: 0,
            port_changed: Instant::now(),
            peer_made: Instant::now(),
            quick_retries: 0,
            hairpin: FailureLog::default(),
        })
    }

    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// Whether [`Self::mend`] should be called again after [`QUICK_RETRY`].
    pub fn awaits_handshake(&self) -> bool {
        self.quick_retries > 0
    }

    pub async fn mend(&mut self, session: &Session) -> Result<()> {
        let (address, mesh) = {
            let member = session.member.borrow();
            (member.address, member.mesh.clone())
        };
        let network = mesh.network.net();
        let created = self.interface.create().await?;
        let was_unguarded = self.guard(address)?;
        if created && self.port != 0 && !port::is_bound(self.port)? {
            Update { listen_port: Some(self.port), ..Update::default() }.apply()?;
        }
        let live = device::read()?.with_context(|| format!("{INTERFACE} vanished"))?;
        self.port = live.listen_port;
        let address = Ipv4Net::new(address, network.prefix_len())?;
        let mut faults = self.interface.mend(address, self.mtu).await?;
        let is_shadowed =
            faults == ["route"] && self.interface.faults(address, self.mtu).await? == faults;
        if is_shadowed {
            faults.clear();
        }
        let was_wrong = self.mend_peer(session, &mesh, &live, !faults.is_empty())?;
        faults.extend(was_wrong.then_some("peer"));
        faults.extend(was_unguarded.then_some("guard"));
        if created {
            tracing::info!(%address, in_kernel = live.in_kernel, "created {INTERFACE}");
        } else if !faults.is_empty() {
            tracing::warn!("mended {INTERFACE}'s {}", faults.join(", "));
        }
        if is_shadowed
            && let Some(stray) = routes::stray(&self.interface, network, mesh.network.hub()).await?
        {
            bail!(stray.detail);
        }
        Ok(())
    }

    /// Without the guard the node gets no address. Without the hairpin it works all the same.
    fn guard(&mut self, address: Ipv4Addr) -> Result<bool> {
        let was_amiss = guard::mend(address).context("the mesh address cannot be guarded")?;
        if was_amiss || self.hairpin.current().is_none() {
            let mended = guard::hairpin::mend(address);
            self.hairpin.note("let this node reach its own published ports", mended);
        }
        Ok(was_amiss)
    }

    /// True if the key or the peer was wrong.
    fn mend_peer(
        &mut self,
        session: &Session,
        mesh: &Mesh,
        live: &Device,
        must_speak: bool,
    ) -> Result<bool> {
        let (key, now) = (mesh.hub_public_key, Instant::now());
        let mut hub = live.peers.get(&key).cloned().unwrap_or_default();
        let must_turn = self.must_turn(session, &hub);
        if must_turn {
            hub = Peer::default();
        }
        session.liveness.borrow_mut().observe(&hub, Time::now(), now);
        let allowed = [mesh.network.net().into()];
        let mut update = Update {
            private_key: Some(&session.key).filter(|_| live.public_key != Some(session.public_key)),
            remove: live.peers.keys().copied().filter(|other| *other != key).collect(),
            ..Update::default()
        };
        let is_amiss = hub.allowed != allowed || hub.keepalive != self.keepalive;
        let is_wrong = !update.is_empty() || is_amiss && !must_turn;

        let is_alive = session.liveness.borrow().is_alive(now);
        let port = mesh.endpoint.port().get();
        let mut endpoint =
            self.aim.correct(&mut session.hub_addresses.borrow_mut(), port, &hub, is_alive);
        let target = endpoint.or(hub.endpoint);
        if self.needs_new_peer(session, live.peers.get(&key).filter(|_| !must_turn)) {
            update.remove.push(key);
            (hub, endpoint, self.peer_made) = (Peer::default(), target, now);
        }
        session.last_handshake.set(hub.last_handshake);
        update.listen_port = self.needs_new_port(session, now).then_some(0);
        let has_moved = target.is_some_and(|at| self.has_moved(session, at));
        if has_moved {
            // `wireguard-go` sends from the address that is gone until it is given the endpoint again.
            endpoint = target;
        }

        if is_wrong || must_speak || endpoint.is_some() || !update.is_empty() {
            // Switching the keepalive on makes the node speak at once, so the hub learns where it is.
            let peer = |found, keepalive| PeerUpdate {
                endpoint,
                keepalive,
                ..PeerUpdate::routing(key, found, allowed.into())
            };
            update.peers.push(peer(&hub.allowed, Some(0)));
            update.apply()?;
            Update { peers: vec![peer(&allowed, Some(self.keepalive))], ..Update::default() }
                .apply()?;
        }
        Ok(is_wrong)
    }

    /// Whether the session is with a hub that is not the active one. All hubs have one key, so
    /// WireGuard would follow any that speaks.
    fn must_turn(&mut self, session: &Session, hub: &Peer) -> bool {
        let is_behind = session.hubs.is_tunnel_behind.take();
        let is_astray = hub.endpoint.is_some_and(|at| {
            !(session.hub_addresses.borrow().contains(&at.ip())
                && at.port() == session.member.borrow().mesh.endpoint.port().get())
                && session.hubs.is_standby(&session.member.borrow().roster, at)
        });
        if is_astray && !is_behind {
            tracing::warn!("a hub that is not the active one has drawn the tunnel to itself");
        }
        if is_behind || is_astray {
            (self.aim, self.surroundings) = Default::default();
            session.liveness.take();
        }
        is_behind || is_astray
    }

    /// Only a new peer shakes hands at once. Left alone, an idle node would keep a session that the
    /// hub has lost for two minutes, and be unreachable.
    fn needs_new_peer(&mut self, session: &Session, hub: Option<&Peer>) -> bool {
        let hub_since = session.hub_tunnel_since.take();
        let is_new = match hub.map(|hub| hub.last_handshake) {
            None => true,
            Some(Some(at)) => Some(at) < hub_since,
            Some(None) if self.peer_made.elapsed() < QUICK_RETRY => return false,
            Some(None) if self.quick_retries > 0 => {
                self.quick_retries -= 1;
                return true;
            }
            Some(None) => return hub_since.is_some(),
        };
        self.quick_retries = if is_new { QUICK_RETRIES } else { 0 };
        is_new
    }

    /// A NAT or firewall can hold a dead entry for one port, which the node's own retries keep fresh.
    /// While the hub is away altogether the port stays, since the hub will greet it there.
    fn needs_new_port(&mut self, session: &Session, now: Instant) -> bool {
        let is_stuck = session.liveness.borrow().silence(now).is_some()
            && session.api_answers()
            && now - self.port_changed >= SILENCE;
        if is_stuck {
            tracing::warn!("the hub's API answers and its tunnel does not; trying another port");
            self.port_changed = now;
        }
        is_stuck
    }

    fn has_moved(&mut self, session: &Session, hub: SocketAddr) -> bool {
        let Some(change) = self.surroundings.change(hub) else { return false };
        tracing::info!("{change}; connecting anew");
        session.lookup_due.notify_one();
        session.reconnect();
        true
    }
}
