//! Keeps the node's mesh address from being reached by any way but the mesh.
//!
//! Linux takes a packet for any of its addresses on any interface. Two xfrm policies block all that
//! is sent to this one, and `disable_policy` exempts `smm0`, as the kernel exempts `lo`. They judge a
//! packet by the address that it had before DNAT, so they cover a container's published port. Unlike
//! a firewall rule they outlast `nft flush ruleset`, with the agent dead too.

pub mod hairpin;

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use netlink_packet_xfrm::{Mark, XFRM_POLICY_FWD, XFRM_POLICY_IN};
use smm_model::mesh::INTERFACE;

use crate::kernel::sysctl::{DISABLE_POLICY, FOLDER};
use crate::kernel::xfrm::{Group, Policy};
use crate::resources;

/// "smm" and a byte that tells the policies apart.
const POLICIES: Group = Group(0x736d_6d00);

/// Call it once `smm0` exists, and before that has the address. True if anything was amiss.
pub fn mend(address: Ipv4Addr) -> Result<bool> {
    Ok(DISABLE_POLICY.set(INTERFACE, true)? | POLICIES.mend(&policies(address))?)
}

pub fn stands(address: Ipv4Addr) -> Result<bool> {
    POLICIES.stands(&policies(address))
}

/// Only once `smm0` is gone. What served resources goes with it. True if there was anything.
pub fn remove() -> Result<bool> {
    Ok(POLICIES.mend(&[])? | hairpin::remove()? | resources::remove()?)
}

/// The other interfaces whose packets are not checked. `all` may be among them.
pub fn exempt_interfaces() -> Result<Vec<String>> {
    let mut exempt = Vec::new();
    for entry in std::fs::read_dir(FOLDER).with_context(|| format!("cannot list {FOLDER}"))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if ![INTERFACE, "lo", "default"].contains(&&*name) && DISABLE_POLICY.is_on(&name)? {
            exempt.push(name);
        }
    }
    exempt.sort();
    Ok(exempt)
}

fn policies(address: Ipv4Addr) -> [Policy; 3] {
    let (from, to) = (Ipv4Net::default(), address.into());
    let block = |direction| Policy { direction, from, to, mark: None, allows: false };
    let mark = Some(Mark { value: hairpin::MARK, mask: u32::MAX });
    [
        Policy { mark, allows: true, ..block(XFRM_POLICY_IN) },
        block(XFRM_POLICY_IN),
        block(XFRM_POLICY_FWD),
    ]
}
