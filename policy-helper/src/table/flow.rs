//! Addresses, a protocol and a port, as the kernel's sets hold them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use smm_model::direct::Lane;
use smm_model::helper::Path;
use smm_model::nodes_file::{NodeFault, NodesFile};
use smm_model::{LinkKey, NodeId, Port, Protocol, Service};

/// Conntrack gives a ping its type and code for a port.
const ECHO_REQUEST: u16 = 0x0800;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub path: Path,
    pub protocol: u8,
    pub port: u16,
}

impl Flow {
    pub fn of(key: &LinkKey, path: Path) -> Self {
        Self::first_of(key.service(), path)
    }

    pub(super) fn first_of(service: Service, path: Path) -> Self {
        let port = if service == Service::PING { ECHO_REQUEST } else { service.port().first() };
        Self { path, protocol: service.protocol().number(), port }
    }

    pub fn of_nodes(key: &LinkKey, nodes: &NodesFile) -> Result<Self, NodeFault> {
        let (from, to) = (nodes.address(key.source())?, nodes.address(key.target())?);
        Ok(Self::of(key, Path { from, to }))
    }

    pub fn of_lane(&Lane { from, to, protocol, port }: &Lane) -> Self {
        Self { path: Path { from, to }, protocol: protocol.number(), port: port.get() }
    }

    pub fn lane(self) -> Option<Lane> {
        let (Path { from, to }, (protocol, port)) = (self.path, self.service()?);
        Some(Lane { from, to, protocol, port })
    }

    /// The Link that it would need, if both addresses have a name.
    pub fn key(self, names: &BTreeMap<Ipv4Addr, NodeId>) -> Option<LinkKey> {
        let (source, target) = (names.get(&self.path.from)?, names.get(&self.path.to)?);
        let (protocol, port) = self.service()?;
        LinkKey::new(source.clone(), target.clone(), protocol, port).ok()
    }

    /// `None` if no Link could have them.
    pub fn service(self) -> Option<(Protocol, Port)> {
        let protocol =
            [Protocol::Tcp, Protocol::Udp].into_iter().find(|p| p.number() == self.protocol);
        protocol.zip(Port::try_from(i64::from(self.port)).ok())
    }

    /// The kernel's form: each field padded to four bytes.
    pub(super) fn to_bytes(self) -> Vec<u8> {
        let [high, low] = self.port.to_be_bytes();
        let (from, to) = (self.path.from.octets(), self.path.to.octets());
        [from, to, [self.protocol, 0, 0, 0], [high, low, 0, 0]].concat()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[from, to, [protocol, ..], [high, low, ..]], []) = bytes.as_chunks::<4>() else {
            return None;
        };
        let path = Path { from: from.into(), to: to.into() };
        Some(Self { path, protocol, port: u16::from_be_bytes([high, low]) })
    }
}
