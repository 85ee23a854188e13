//! The node's `smm0`: its key, address and route, and the hub as its one peer.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use smm_model::Time;
use smm_model::mesh::{HANDSHAKE_LIFE, INTERFACE, KEEPALIVE_SECONDS};
use smm_wireguard::Interface;
use smm_wireguard::device::{self, Peer, PeerUpdate, Update};

use super::session::Session;

/// How long one of the hub's several addresses is tried: two handshakes and their answers.
const TRIAL: Duration = Duration::from_secs(12);

pub struct Tunnel {
    interface: Interface,
    mtu: u16,
    aim: Option<Aim>,
}

/// Where the peer was last pointed.
struct Aim {
    at: SocketAddr,
    since: Instant,
    /// The last handshake while it still pointed there.
    handshake: Option<Time>,
}

impl Tunnel {
    pub fn open(mtu: u16) -> Result<Self> {
        Ok(Self { interface: Interface::connect()?, mtu, aim: None })
    }

    pub async fn mend(&mut self, session: &Session) -> Result<()> {
        let (address, mesh) = {
            let member = session.member.borrow();
            (member.address, member.mesh.clone())
        };
        let (network, hub_key) = (mesh.network.net(), mesh.hub_public_key);
        let created = self.interface.create().await?;
        let live = device::read()?.with_context(|| format!("{INTERFACE} vanished"))?;
        let address = Ipv4Net::new(address, network.prefix_len())?;
        let mut faults = self.interface.mend(address, self.mtu).await?;
        let is_shadowed =
            faults == ["route"] && self.interface.faults(address, self.mtu).await? == faults;
        if is_shadowed {
            faults.clear();
        }

        let mut hub = live.peers.get(&hub_key).cloned().unwrap_or_default();
        // Left alone, an idle node would keep a dead session for two minutes, and be unreachable.
        if hub.last_handshake.is_some() && hub.last_handshake < session.hub_tunnel_since.take() {
            Update { remove: vec![hub_key], ..Update::default() }.apply()?;
            hub = Peer::default();
        }
        session.last_handshake.set(hub.last_handshake);
        let endpoint = self.endpoint(session, &hub, mesh.endpoint.port().get());
        let allowed = Some(network.into()).filter(|network| hub.allowed != [*network]);
        let mut update = Update {
            private_key: Some(&session.key).filter(|_| live.public_key != Some(session.public_key)),
            remove: live.peers.keys().copied().filter(|key| *key != hub_key).collect(),
            ..Update::default()
        };
        let is_wrong =
            !update.is_empty() || allowed.is_some() || hub.keepalive != KEEPALIVE_SECONDS;
        if is_wrong || endpoint.is_some() || !faults.is_empty() {
            // Switching the keepalive on makes the node speak at once, so the hub learns where it is.
            let peer = |keepalive| PeerUpdate {
                key: hub_key,
                allowed,
                endpoint,
                keepalive: Some(keepalive),
            };
            update.peers.push(peer(0));
            update.apply()?;
            Update {
                peers: vec![PeerUpdate { allowed: None, ..peer(KEEPALIVE_SECONDS) }],
                ..Update::default()
            }
            .apply()?;
        }
        faults.extend(is_wrong.then_some("peer"));
        if created {
            tracing::info!(%address, in_kernel = live.in_kernel, "created {INTERFACE}");
        } else if !faults.is_empty() {
            tracing::warn!("mended {INTERFACE}'s {}", faults.join(", "));
        }
        if is_shadowed {
            let rival = self.interface.overlap(network).await?.unwrap_or("a routing rule".into());
            bail!("{rival} takes the route to the mesh, {network}");
        }
        Ok(())
    }

    /// Where to point the peer, if that is not where it points.
    fn endpoint(&mut self, session: &Session, hub: &Peer, port: u16) -> Option<SocketAddr> {
        let is_alive = hub.last_handshake.is_some_and(|at| Time::now().since(at) < HANDSHAKE_LIFE);
        let mut addresses = session.hub_addresses.borrow_mut();
        let in_use =
            addresses.iter().position(|address| Some(*address) == hub.endpoint.map(|at| at.ip()));
        match (&self.aim, in_use) {
            (_, Some(index)) if is_alive => addresses.rotate_left(index),
            (Some(aim), Some(_)) if aim.since.elapsed() > TRIAL => addresses.rotate_left(1),
            _ => {}
        }
        let wanted = SocketAddr::new(*addresses.first()?, port);
        let is_there = hub.endpoint == Some(wanted);
        match &mut self.aim {
            Some(aim) if aim.at == wanted && is_there => aim.handshake = hub.last_handshake,
            // The hub itself spoke from elsewhere, as after a restore, and its name has yet to follow.
            Some(aim) if aim.at == wanted && is_alive && hub.last_handshake > aim.handshake => {
                return None;
            }
            aim => {
                *aim =
                    Some(Aim { at: wanted, since: Instant::now(), handshake: hub.last_handshake })
            }
        }
        (!is_there).then_some(wanted)
    }
}
