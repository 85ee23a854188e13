//! The interface's key, port and peers.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use ipnet::IpNet;
use smm_model::PublicKey;
use smm_model::mesh::INTERFACE;
use wireguard_uapi::{WgSocket, set, xplatform};

pub use super::snapshot::{Device, Peer};
use super::{PrivateKey, kernel, userspace};

/// Changes to make. What is `None`, and every peer not named, stays as it is.
#[derive(Default)]
pub struct Update<'a> {
    pub private_key: Option<&'a PrivateKey>,
    pub listen_port: Option<u16>,
    pub remove: Vec<PublicKey>,
    pub peers: Vec<PeerUpdate>,
}

pub struct PeerUpdate {
    pub key: PublicKey,
    /// Added to its addresses.
    pub allowed: Vec<IpNet>,
    /// Drops its addresses first, which is not atomic.
    pub replaces_allowed: bool,
    pub endpoint: Option<SocketAddr>,
    /// Going from 0 to more makes the interface speak first.
    pub keepalive: Option<u16>,
}

impl PeerUpdate {
    /// As [`Self::routing`], for the hub's peers. `None` if it has just these.
    pub fn routing_hosts(
        live: &Device,
        key: PublicKey,
        hosts: &BTreeSet<Ipv4Addr>,
    ) -> Option<Self> {
        let found = live.peers.get(&key).map_or(&[][..], |peer| &peer.allowed);
        let update =
            Self::routing(key, found, hosts.iter().map(|it| IpAddr::from(*it).into()).collect());
        (!update.allowed.is_empty()).then_some(update)
    }

    /// The least that gives a peer just these addresses, with no gap where it only gains some.
    pub fn routing(key: PublicKey, found: &[IpNet], mut allowed: Vec<IpNet>) -> Self {
        let replaces_allowed = found.iter().any(|net| !allowed.contains(net));
        allowed.retain(|net| replaces_allowed || !found.contains(net));
        Self { key, allowed, replaces_allowed, endpoint: None, keepalive: None }
    }
}

/// That of `smm0`.
pub fn read() -> Result<Option<Device>> {
    read_of(INTERFACE)
}

/// `None` if there is no such interface.
pub fn read_of(name: &str) -> Result<Option<Device>> {
    if nix::net::if_::if_nametoindex(name).is_err() {
        return Ok(None);
    }
    let device =
        UnixStream::connect(socket_of(name)).map_or_else(|_| kernel::read(name), userspace::read);
    device.map(Some).with_context(|| format!("cannot read {name} as a WireGuard device"))
}

impl Update<'_> {
    pub fn is_empty(&self) -> bool {
        self.private_key.is_none()
            && self.listen_port.is_none()
            && self.remove.is_empty()
            && self.peers.is_empty()
    }

    /// To `smm0`.
    pub fn apply(&self) -> Result<()> {
        self.apply_to(INTERFACE)
    }

    pub fn apply_to(&self, name: &str) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let applied =
            if is_userspace(name) { self.to_userspace(name) } else { self.to_kernel(name) };
        applied.with_context(|| format!("cannot configure {name}"))
    }

    fn to_userspace(&self, name: &str) -> Result<()> {
        use xplatform::set::{AllowedIp, Device, Peer};
        let removed = self.remove.iter().map(|k| Peer::from_public_key(*k.as_bytes()).remove(true));
        let allowed = |net: IpNet| AllowedIp { ipaddr: net.addr(), cidr_mask: net.prefix_len() };
        let changed = self.peers.iter().map(|peer| Peer {
            endpoint: peer.endpoint,
            persistent_keepalive_interval: peer.keepalive,
            replace_allowed_ips: peer.replaces_allowed.then_some(true),
            allowed_ips: peer.allowed.iter().copied().map(allowed).collect(),
            ..Peer::from_public_key(*peer.key.as_bytes())
        });
        Ok(xplatform::Client::create(socket_of(name)).set(Device {
            private_key: self.private_key.map(|key| *key.as_bytes()),
            listen_port: self.listen_port,
            peers: removed.chain(changed).collect(),
            ..Device::default()
        })?)
    }

    fn to_kernel(&self, name: &str) -> Result<()> {
        use set::{AllowedIp, Device, Peer, WgPeerF};
        let removed = self.remove.iter().map(|key| Peer::from_public_key(key.as_bytes()));
        let removed = removed.map(|peer| peer.flags(vec![WgPeerF::RemoveMe]));
        let split = |net: IpNet| (net.addr(), net.prefix_len());
        let nets: Vec<Vec<(IpAddr, u8)>> =
            self.peers.iter().map(|p| p.allowed.iter().copied().map(split).collect()).collect();
        let changed = self.peers.iter().zip(&nets).map(|(peer, net)| Peer {
            flags: Vec::from_iter(peer.replaces_allowed.then_some(WgPeerF::ReplaceAllowedIps)),
            endpoint: peer.endpoint.as_ref(),
            persistent_keepalive_interval: peer.keepalive,
            allowed_ips: (net.iter())
                .map(|(ipaddr, length)| AllowedIp { ipaddr, cidr_mask: Some(*length) })
                .collect(),
            ..Peer::from_public_key(peer.key.as_bytes())
        });
        Ok(WgSocket::connect()?.set_device(Device {
            private_key: self.private_key.map(PrivateKey::as_bytes),
            listen_port: self.listen_port,
            peers: removed.chain(changed).collect(),
            ..Device::from_ifname(name)
        })?)
    }
}

/// A socket file alone proves nothing: a killed `wireguard-go` leaves it behind.
fn is_userspace(name: &str) -> bool {
    UnixStream::connect(socket_of(name)).is_ok()
}

fn socket_of(name: &str) -> String {
    format!("/run/wireguard/{name}.sock")
}
