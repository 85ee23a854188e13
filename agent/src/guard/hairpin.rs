//! Lets the node reach a container's published port by its own mesh address.
//!
//! The container's answers come in by a bridge, where the guard would block them. This rule marks
//! them once DNAT is undone. Nobody can forge such a packet: the kernel drops one that arrives with
//! a source address of its own. The rule only opens, so losing it exposes nothing.
//!
//! ```text
//! table ip smm_agent { chain hairpin {
//!     type filter hook input priority 1000; ip saddr ADDRESS ip daddr ADDRESS meta mark set MARK
//! } }
//! ```

use std::net::Ipv4Addr;

use anyhow::Result;
use nix::libc::NF_INET_LOCAL_IN;
use smm_host_firewall::AGENT_TABLE;

use smm_daemon::nftables::expressions::Address::{Destination, Source};
use smm_daemon::nftables::expressions::set_mark;
use smm_daemon::nftables::{self, Table};

pub const MARK: u32 = 0x736d_6d30;
const CHAIN: &str = "hairpin";
const PRIORITY: i32 = 1000;

pub fn mend(address: Ipv4Addr) -> Result<()> {
    if stands(address)? {
        return Ok(());
    }
    let mut table = Table::new(AGENT_TABLE);
    table.chain(CHAIN, "filter", NF_INET_LOCAL_IN, PRIORITY);
    table.rule(CHAIN, &[&Source.is(address), &Destination.is(address), &set_mark(MARK)]);
    table.write()
}

pub fn stands(address: Ipv4Addr) -> Result<bool> {
    let names_it = |rule: &[u8]| rule.windows(4).any(|bytes| bytes == address.octets());
    Ok(nftables::rules(AGENT_TABLE, names_it)?.contains(&true))
}

/// True if it was there.
pub fn remove() -> Result<bool> {
    nftables::remove(AGENT_TABLE)
}
