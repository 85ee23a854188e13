//! What a resource's name stands for, and what to believe while the resolver fails.

use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

/// How long the last addresses outlast failing lookups. A resolver's outage should cut nothing, yet
/// the address of a machine that is gone may be given to another.
const GRACE: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub addresses: Vec<Ipv4Addr>,
    /// Why the last lookup failed, and since when they all have.
    pub failure: Option<(String, Instant)>,
}

/// By the system's resolver, on another thread.
pub async fn look_up(host: &str) -> Result<Vec<Ipv4Addr>, String> {
    let found = tokio::net::lookup_host((host, 0)).await.map_err(|error| {
        let error = error.to_string();
        format!("{host} does not resolve ({})", error.rsplit(": ").next().unwrap_or_default())
    })?;
    let mut addresses = Vec::from_iter(found.filter_map(|at| match at.ip() {
        IpAddr::V4(address) => Some(address),
        IpAddr::V6(_) => None,
    }));
    addresses.sort();
    addresses.dedup();
    if addresses.is_empty() { Err(format!("{host} has no IPv4 address")) } else { Ok(addresses) }
}

impl Answer {
    pub fn after(&self, found: Result<Vec<Ipv4Addr>, String>, now: Instant) -> Self {
        match found {
            Ok(addresses) => Self { addresses, failure: None },
            Err(cause) => {
                let since = self.failure.as_ref().map_or(now, |(_, since)| *since);
                let kept = if now - since < GRACE { self.addresses.clone() } else { Vec::new() };
                Self { addresses: kept, failure: Some((cause, since)) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_address_outlasts_failures_only_for_the_grace_time() {
        let (start, address) = (Instant::now(), vec![Ipv4Addr::new(198, 51, 100, 2)]);
        let fail = |answer: &Answer, at| answer.after(Err("no".into()), start + at);
        let failing = fail(&Answer::default().after(Ok(address.clone()), start), Duration::ZERO);
        assert_eq!(fail(&failing, GRACE / 2).addresses, address);
        assert!(fail(&fail(&failing, GRACE / 2), GRACE).addresses.is_empty());
        let mended = failing.after(Ok(address.clone()), start + GRACE / 2);
        assert_eq!(fail(&mended, GRACE).addresses, address);
    }
}
