//! What stands around `smm1` outside nftables, and so outlasts `nft flush ruleset`.
//!
//! xfrm policies block each packet from a mesh address unless the table has admitted it. `smm0` is
//! exempt from them. A routing rule leads what the table has steered into `smm1`.

use anyhow::{Result, ensure};
use ipnet::Ipv4Net;
use netlink_packet_xfrm::{Mark, XFRM_POLICY_FWD, XFRM_POLICY_IN};
use smm_model::direct::DIRECT_INTERFACE;

use super::side::Place;
use crate::kernel::routing_rules::{self, Rule};
use crate::kernel::sysctl::{DISABLE_POLICY, LOOSE_RP_FILTER};
use crate::kernel::xfrm::{Group, Policy};

/// The byte of a packet's mark that is ours. Both values have the bit that passes the resources' fence.
pub const MARK_MASK: u32 = 0xff00_0000;
pub const ADMITTED: u32 = 0x7300_0000;
pub const STEERED: u32 = 0x7100_0000;
pub const ROUTING_TABLE: u32 = 7701;

/// "smd" and a byte that tells the policies apart.
const POLICIES: Group = Group(0x736d_6400);

/// Call it before `smm1` has a peer.
pub fn mend(Place { mesh, .. }: Place) -> Result<()> {
    ensure!(
        !DISABLE_POLICY.is_on("all")?,
        "net.ipv4.conf.all.disable_policy switches the guard off"
    );
    let block = |direction| Policy {
        direction,
        from: mesh,
        to: Ipv4Net::default(),
        mark: None,
        allows: false,
    };
    let mark = Some(Mark { value: ADMITTED, mask: MARK_MASK });
    let allow = |direction| Policy { mark, allows: true, ..block(direction) };
    POLICIES.mend(&[
        allow(XFRM_POLICY_IN),
        allow(XFRM_POLICY_FWD),
        block(XFRM_POLICY_IN),
        block(XFRM_POLICY_FWD),
    ])?;
    let steering = Rule { comes_by: None, mark: STEERED, table: Some(ROUTING_TABLE) };
    routing_rules::mend(MARK_MASK, [steering].into()).map(drop)
}

pub fn mend_interface() -> Result<()> {
    DISABLE_POLICY.set(DIRECT_INTERFACE, false)?;
    LOOSE_RP_FILTER.set(DIRECT_INTERFACE, true).map(drop)
}

/// Only once `smm1` is gone. True if there was anything.
pub fn remove() -> Result<bool> {
    Ok(routing_rules::mend(MARK_MASK, [].into())? | POLICIES.mend(&[])?)
}
