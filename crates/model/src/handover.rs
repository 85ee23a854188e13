//! The TCP connections that a hub hands to its successor, so that it can tell them from cut ones.

use std::net::SocketAddrV4;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The most that are handed over.
pub const MAX_HANDED: usize = 10_000;
/// Conntrack forgets a connection that is silent for so long, whether it was cut or not.
pub const LONGEST_SILENCE: Duration = Duration::from_hours(5 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveConnection {
    pub client: SocketAddrV4,
    pub server: SocketAddrV4,
    /// No hub saw it begin, so its client and its server may be swapped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_picked_up: bool,
}

/// What control asks of `smm-firewall`, as JSON. The answer is a `Result<Vec<LiveConnection>, String>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ConnectionsOrder {
    List,
    /// The hub forgets every other that it has not cut, since another hub may have.
    Replace(Vec<LiveConnection>),
}

/// At most [`MAX_HANDED`]. The clients take turns, so that none can crowd out another.
pub fn fair_share(mut all: Vec<LiveConnection>) -> Vec<LiveConnection> {
    all.sort_unstable_by_key(|it| (it.client, it.server));
    let of_clients = all.chunk_by(|a, b| a.client.ip() == b.client.ip());
    let mut ranked = Vec::from_iter(of_clients.flat_map(|own| own.iter().enumerate()));
    ranked.sort_by_key(|(turn, _)| *turn);
    ranked.into_iter().take(MAX_HANDED).map(|(_, it)| *it).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_with_too_many_connections_crowds_out_only_its_own() {
        let from = |host: u8, port: usize| LiveConnection {
            client: SocketAddrV4::new([10, 77, 0, host].into(), port as u16),
            server: SocketAddrV4::new([10, 77, 0, 9].into(), 22),
            is_picked_up: false,
        };
        let many = |count| (0..count).map(|port| from(2, port)).chain([from(3, 65_535)]).collect();
        for count in [MAX_HANDED - 1, MAX_HANDED] {
            let handed = fair_share(many(count));
            assert_eq!(handed.len(), MAX_HANDED);
            assert!(handed.contains(&from(3, 65_535)));
        }
    }
}
