//! Conntrack's own settings, in `net.netfilter`.

use std::time::Duration;

use anyhow::{Context, Result};

/// Each applies to the connections that begin after it is set.
const NEEDED: [&str; 3] = ["acct", "timestamp", "events"];
/// By conntrack's number of the state.
const TCP_STATES: [&str; 9] = [
    "syn_sent",
    "syn_sent",
    "syn_recv",
    "established",
    "fin_wait",
    "close_wait",
    "last_ack",
    "time_wait",
    "close",
];

/// How long an entry outlives its last packet. Conntrack tells only the time that is left.
#[derive(Clone, Debug, Default)]
pub struct Timeouts {
    pub tcp: [Duration; TCP_STATES.len()],
    /// Of a flow that is brief or one-sided, and of a stream.
    pub udp: [Duration; 2],
    pub ping: Duration,
}

/// Has conntrack count bytes, note times and send news. True if it did all that already.
pub fn mend() -> Result<bool> {
    let mut were_right = true;
    for name in NEEDED {
        if read(name)? != 1 {
            were_right = false;
            std::fs::write(path(name), "1")
                .with_context(|| format!("cannot set {}", path(name)))?;
        }
    }
    Ok(were_right)
}

/// By default it does so for the connections that begin while somebody listens.
pub fn sends_news() -> bool {
    read("events").map_or(true, |setting| setting != 0)
}

impl Timeouts {
    pub fn read() -> Self {
        let of = |name: &str| Duration::from_secs(read(name).unwrap_or(0));
        Self {
            tcp: TCP_STATES.map(|state| of(&format!("tcp_timeout_{state}"))),
            udp: ["udp_timeout", "udp_timeout_stream"].map(of),
            ping: of("icmp_timeout"),
        }
    }
}

fn read(name: &str) -> Result<u64> {
    let text = std::fs::read_to_string(path(name));
    Ok(text.with_context(|| format!("cannot read {}", path(name)))?.trim().parse()?)
}

fn path(name: &str) -> String {
    format!("/proc/sys/net/netfilter/nf_conntrack_{name}")
}
