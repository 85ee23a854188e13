//! Switches forwarding on for the resources, and for nothing else.
//!
//! Linux forwards by the interface that a packet came in on. So `smm0` must forward, and for the
//! answers each interface that leads to a resource. xfrm policies then block what lacks the table's
//! mark between the mesh and any other network. An interface that did not forward before gets a
//! routing rule too, which blocks the rest. Both outlast `nft flush ruleset`, when nothing is marked.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use anyhow::Result;
use ipnet::Ipv4Net;
use netlink_packet_xfrm::{Mark, XFRM_POLICY_FWD, XFRM_POLICY_OUT};
use serde::{Deserialize, Serialize};
use smm_model::mesh::INTERFACE;

use super::table::MARK;
use crate::kernel::routing_rules::{self, Rule};
use crate::kernel::sysctl::{FORWARDING, SRC_VALID_MARK};
use crate::kernel::xfrm::{Group, Policy};

/// "smr" and a byte that tells the policies apart.
const POLICIES: Group = Group(0x736d_7200);

/// The interfaces that forward only because the agent asked, each with `ip_forward` as it was then.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence(BTreeMap<String, bool>);

impl Fence {
    /// Notes the interfaces that [`Self::mend`] will switch on, and switches off those not needed.
    pub fn claim(&mut self, needed: &BTreeSet<&str>) -> Result<()> {
        let host_forwards = FORWARDING.is_on("all")?;
        // Whoever has set `ip_forward` since, as Docker does, wants every interface to forward.
        self.0.retain(|_, forwarded| *forwarded || !host_forwards);
        for interface in self.0.keys().filter(|it| !needed.contains(it.as_str())) {
            FORWARDING.set(interface, false)?;
        }
        self.0.retain(|interface, _| needed.contains(interface.as_str()));
        for interface in needed {
            if !FORWARDING.is_on(interface)? {
                self.0.insert((*interface).into(), host_forwards);
            }
        }
        Ok(())
    }

    /// True if anything was amiss.
    pub fn mend(&self, own: Ipv4Addr, mesh: Ipv4Net) -> Result<bool> {
        let others = self.0.keys().map(String::as_str).filter(|it| *it != INTERFACE).collect();
        let mut was_amiss = POLICIES.mend(&policies(own, mesh))? | block_unmarked(&others)?;
        // `rp_filter` looks up the way back, and must not meet the routing rule there.
        was_amiss |= SRC_VALID_MARK.set(INTERFACE, true)?;
        for interface in self.0.keys() {
            was_amiss |= FORWARDING.set(interface, true)?;
        }
        Ok(was_amiss)
    }

    /// True if there was anything.
    pub fn remove(&mut self) -> Result<bool> {
        self.claim(&BTreeSet::new())?;
        let stood = block_unmarked(&BTreeSet::new())? | POLICIES.mend(&[])?;
        if stood && !SRC_VALID_MARK.is_on("default")? {
            SRC_VALID_MARK.set(INTERFACE, false)?;
        }
        Ok(stood)
    }
}

/// Leaves `iif INTERFACE fwmark 0/MARK blackhole` for just these. True if anything was amiss.
fn block_unmarked(interfaces: &BTreeSet<&str>) -> Result<bool> {
    let rule = |it: &&str| Rule { comes_by: Some((*it).into()), mark: 0, table: None };
    routing_rules::mend(MARK, interfaces.iter().map(rule).collect())
}

/// The guard exempts `smm0` from the policies for forwarding, so its packets are judged as they leave.
fn policies(own: Ipv4Addr, mesh: Ipv4Net) -> [Policy; 6] {
    let (anywhere, mark) = (Ipv4Net::default(), Some(Mark { value: MARK, mask: MARK }));
    let block = |direction, from, to| Policy { direction, from, to, mark: None, allows: false };
    let allow = |direction, from, to| Policy { allows: true, ..block(direction, from, to) };
    [
        allow(XFRM_POLICY_OUT, own.into(), anywhere),
        allow(XFRM_POLICY_OUT, mesh, mesh),
        Policy { mark, ..allow(XFRM_POLICY_OUT, mesh, anywhere) },
        Policy { mark, ..allow(XFRM_POLICY_FWD, anywhere, mesh) },
        block(XFRM_POLICY_OUT, mesh, anywhere),
        block(XFRM_POLICY_FWD, anywhere, mesh),
    ]
}
