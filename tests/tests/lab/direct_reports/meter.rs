//! A count of the bytes of port 22 at the target, by either path, to hold smm's figures against.

use anyhow::{Context, Result};
use smm_lab::Node;

use crate::direct::scene::load;

const METER: &str = "table ip tally {
    counter sent {}
    counter received {}
    chain a { type filter hook input priority 0; tcp dport 22 counter name sent; }
    chain b { type filter hook output priority 0; tcp sport 22 counter name received; }
}";

pub fn install(target: &Node) -> Result<()> {
    load(&target.host, METER)
}

/// From the source, and to it.
pub fn read(target: &Node) -> Result<[u64; 2]> {
    let of = |name: &str| -> Result<u64> {
        let listed =
            target.host.attempt(&format!("nft -j list counter ip tally {name}"))?.json()?;
        listed["nftables"][1]["counter"]["bytes"].as_u64().context("there is no meter")
    };
    Ok([of("sent")?, of("received")?])
}
