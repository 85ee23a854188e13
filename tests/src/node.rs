use std::net::Ipv4Addr;

use anyhow::{Context, Result};

use crate::probe::{Path, Protocol, ping};
use crate::{Host, Hub, eventually};

const KEY_FILE: &str = "/run/lab/private.key";
const PEER_FILE: &str = "/run/lab/smm0.conf";

/// A host and one of its addresses: an end of a [`Path`].
#[derive(Clone)]
pub struct Node {
    pub host: Host,
    pub address: Ipv4Addr,
}

impl Node {
    /// Joins as a plain WireGuard peer, doing what wg-quick would with the file that `smm` prints.
    pub fn join(host: Host, hub: &Hub) -> Result<Self> {
        let name = host.name();
        let key = host.sh(&format!("umask 077; wg genkey >{KEY_FILE}; wg pubkey <{KEY_FILE}"))?;
        let file = hub.smm(&format!("node add {name} --public-key {key}"))?;
        let setting = |wanted: &str| {
            file.lines()
                .filter_map(|line| line.split_once('='))
                .find_map(|(key, value)| (key.trim() == wanted).then(|| value.trim()))
                .with_context(|| format!("no {wanted} in the wg-quick file:\n{file}"))
        };
        let (address, mtu, route) = (setting("Address")?, setting("MTU")?, setting("AllowedIPs")?);
        let (_, peer) = file.split_once("[Peer]").context("no peer in the wg-quick file")?;
        let private_key = host.read(KEY_FILE)?;
        host.write(PEER_FILE, &format!("[Interface]\nPrivateKey = {private_key}[Peer]{peer}"))?;
        host.sh(&format!(
            "ip link add smm0 type wireguard || wireguard-go smm0
             ip address add {address} dev smm0
             ip link set smm0 mtu {mtu} up
             ip route replace {route} dev smm0"
        ))?;
        let address = address.split('/').next().unwrap_or(address).parse()?;
        let node = Self { host, address };
        node.reconnect(hub)?;
        Ok(node)
    }

    /// Shakes hands afresh. Left alone, WireGuard takes 15 s to notice that the hub lost its keys.
    pub fn reconnect(&self, hub: &Hub) -> Result<()> {
        self.forget_keys()?;
        eventually(&format!("{} can ping the hub", self.name()), || ping(self, &hub.node)).map(drop)
    }

    /// Its next packet begins a handshake.
    pub fn forget_keys(&self) -> Result<()> {
        self.host.run(&format!("wg setconf smm0 {PEER_FILE}")).map(drop)
    }

    /// Has a plain peer look for its hub at this address.
    pub fn aim_at(&self, hub: Ipv4Addr) -> Result<()> {
        self.host.sh(&format!("sed -i 's/^Endpoint = .*:/Endpoint = {hub}:/' {PEER_FILE}"))?;
        self.forget_keys()
    }

    pub fn name(&self) -> &str {
        self.host.name()
    }

    pub fn tcp(&self, target: &Node, port: u16) -> Path {
        Path { source: self.clone(), target: target.clone(), protocol: Protocol::Tcp, port }
    }

    pub fn udp(&self, target: &Node, port: u16) -> Path {
        Path { protocol: Protocol::Udp, ..self.tcp(target, port) }
    }

    pub fn tcp_and_udp(&self, target: &Node, port: u16) -> [Path; 2] {
        [self.tcp(target, port), self.udp(target, port)]
    }
}
