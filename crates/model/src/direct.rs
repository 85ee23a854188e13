//! What the hub and the nodes must agree on for direct paths.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::barrier::CutScope;
use crate::{Port, Protocol, PublicKey, Time};

/// A node's second WireGuard interface, whose peers are other nodes.
pub const DIRECT_INTERFACE: &str = "smm1";
/// A node tests a direct path with UDP to this port of the target. The hub resets TCP to this
/// port of its own mesh address, which shows a node that the mesh is up.
pub const PROBE_PORT: u16 = 7444;

/// The bits of a connection's mark in a node's conntrack.
pub mod marks {
    /// At the source, it may leave the hub. At the target, some of it has come directly.
    pub const DIRECT: u32 = 0x0100_0000;
    /// At the target: its last request came directly, so its answers go that way.
    pub const CAME_DIRECTLY: u32 = 0x0200_0000;
    /// This and the next mean the same on the hub.
    pub const CUT: u32 = 0x0400_0000;
    /// Conntrack did not see it begin, so it may have client and server swapped.
    pub const PICKED_UP: u32 = 0x0800_0000;
}

/// A Link of one TCP or UDP port, as the kernels know it. Only such a Link can go directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Lane {
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub from: Ipv4Addr,
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub to: Ipv4Addr,
    pub protocol: Protocol,
    pub port: Port,
}

/// The mesh folder's file `leases`. Control writes it before it gives a lease that it does not cover.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseFile {
    /// The length of the leases that control is giving, or 0 if it gives none.
    pub seconds: u64,
    /// When the last lease ends that `seconds` does not account for.
    pub earlier_end: Option<Time>,
    /// Those of the nodes' `smm1`. The hub takes each as a peer with no address, to see where it is.
    pub keys: BTreeSet<PublicKey>,
    /// The [`Lifted::count`] up to which control has had the nodes cut their connections.
    #[serde(default)]
    pub followed: u64,
}

/// The mesh folder's file `lifted`. Root may cut and open again while control is down, and the nodes
/// must still cut the connections that the hub never saw.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lifted {
    pub count: u64,
    /// The newest last.
    latest: Vec<CutScope>,
}

impl Lifted {
    const KEPT: usize = 64;

    pub fn add(&mut self, scope: CutScope) {
        self.latest.drain(..self.latest.len().saturating_sub(Self::KEPT - 1));
        self.latest.push(scope);
        self.count += 1;
    }

    /// What has been lifted since the count was so high. If that is no longer known, it may be anything.
    pub fn since(&self, count: u64) -> Vec<CutScope> {
        let missed = usize::try_from(self.count.saturating_sub(count)).unwrap_or(usize::MAX);
        self.latest
            .len()
            .checked_sub(missed)
            .map_or(vec![CutScope::All], |first| self.latest[first..].into())
    }
}

impl LeaseFile {
    /// When the last lease ends if none is given from now on. `None` if none can be running.
    pub fn last_end(&self, now: Time) -> Option<Time> {
        let current = (self.seconds > 0).then(|| now + Duration::from_secs(self.seconds));
        current.max(self.earlier_end.filter(|end| *end > now))
    }
}
