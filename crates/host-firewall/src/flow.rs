use std::net::{IpAddr, Ipv4Addr};

use smm_model::direct::DIRECT_INTERFACE;
use smm_model::mesh::INTERFACE;
use smm_model::{Port, Protocol};

/// A connection, as one machine on its way sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flow {
    pub way: Way,
    /// The first packet comes in by this, and if forwarded leaves by it too. If relayed, it only leaves by it.
    pub interface: String,
    pub source: Source,
    pub destination: IpAddr,
    pub protocol: Protocol,
    pub port: Port,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Forwarded,
    Delivered,
    /// From the mesh to a resource, by the node that serves it.
    Relayed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Address(IpAddr),
    /// One that no rule names, and so on no list, of friends or of the banned.
    Stranger,
    Unknown,
}

impl Flow {
    /// A Link's connection, on the hub or on its target.
    pub fn of_link(way: Way, from: Ipv4Addr, to: Ipv4Addr, protocol: Protocol, port: Port) -> Self {
        let (source, destination) = (Source::Address(from.into()), to.into());
        Self { way, interface: INTERFACE.into(), source, destination, protocol, port }
    }

    /// The same connection, as its target sees it come by a direct path.
    pub fn going_directly(self) -> Self {
        Self { interface: DIRECT_INTERFACE.into(), ..self }
    }

    /// Whether it comes through one of smm's tunnels, to which a fix can then be confined.
    pub fn is_on_mesh(&self) -> bool {
        [INTERFACE, DIRECT_INTERFACE].contains(&self.interface.as_str())
    }

    /// A connection that this node sends on to a resource, by that interface.
    pub fn of_resource(
        source: Source,
        to: Ipv4Addr,
        by: &str,
        (protocol, port): (Protocol, Port),
    ) -> Self {
        Self {
            way: Way::Relayed,
            interface: by.into(),
            source,
            destination: to.into(),
            protocol,
            port,
        }
    }
}
