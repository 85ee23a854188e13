//! What a reading of the interface shows, whichever WireGuard is behind it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use ipnet::IpNet;
use smm_model::{PublicKey, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub public_key: Option<PublicKey>,
    pub listen_port: u16,
    pub in_kernel: bool,
    pub peers: BTreeMap<PublicKey, Peer>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    pub allowed: Vec<IpNet>,
    pub endpoint: Option<SocketAddr>,
    pub keepalive: u16,
    pub last_handshake: Option<Time>,
    pub received_bytes: u64,
    pub sent_bytes: u64,
}

impl Peer {
    /// Whether it has sent anything but requests for a handshake, as it does while it hears nothing.
    pub fn has_answered_since(&self, before: &Self) -> bool {
        const INITIATION_BYTES: u64 = 148;
        !self.received_bytes.saturating_sub(before.received_bytes).is_multiple_of(INITIATION_BYTES)
    }
}

pub(crate) fn handshake_time(since_1970: Duration) -> Option<Time> {
    (!since_1970.is_zero()).then(|| Time::from_millis(0) + since_1970)
}
