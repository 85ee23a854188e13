//! This node's place in the mesh, and its two parts in Links.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use smm_model::PublicKey;
use smm_model::direct::Lane;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub own: Ipv4Addr,
    pub mesh: Ipv4Net,
    pub hub_key: PublicKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// This node is the source.
    Outbound,
    Inbound,
}

/// The Links of one side with one other node, which all take the same path.
pub type Pairing = (Side, Ipv4Addr);

impl Side {
    pub const BOTH: [Self; 2] = [Self::Outbound, Self::Inbound];
}

impl Place {
    pub fn pairing(self, lane: &Lane) -> Pairing {
        if lane.from == self.own { (Side::Outbound, lane.to) } else { (Side::Inbound, lane.from) }
    }
}
