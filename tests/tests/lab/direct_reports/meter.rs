//! A count of the bytes of port 22 at the target, by either path, to hold smm's figures against.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use smm_lab::{Node, eventually};

use crate::direct::scene::{Scene, load};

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

/// Waits until the Link's usage has these connections, and the meter's bytes.
#[track_caller]
pub fn expect_usage(scene: &Scene, connections: u64) -> Result<()> {
    let mut both = [Value::Null, Value::Null];
    let waited = eventually("the usage is what the target has seen", || {
        let bytes: u64 = read(&scene.b)?.iter().sum();
        let shown = scene.lab.hub.list("link list --port 22/tcp")?[0]["usage"].take();
        both = [shown, json!({"connections": connections, "bytes": bytes})];
        if both[0] != both[1] {
            // A reading serves for two seconds.
            std::thread::sleep(Duration::from_millis(700));
        }
        Ok(both[0] == both[1])
    });
    waited.map(drop).with_context(|| format!("shown and seen: {both:?}"))
}
