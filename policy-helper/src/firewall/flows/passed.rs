//! Which of the hub's entries are connections that a Link passed.
//!
//! Conntrack keeps an entry only once its first packet has passed every chain. So one that a node
//! began was passed by a Link, unless it is a ping to the hub.

use smm_daemon::conntrack::Entry;
use smm_daemon::flows::entry::{self, Fate, Reading};
use smm_daemon::flows::settings::Timeouts;
use smm_model::Protocol;
use smm_model::flows::{Connection, Millis};
use smm_model::mesh::Network;

/// `None` if no Link passed it.
pub fn read(
    entry: Entry<'_>,
    fate: Fate,
    network: Network,
    timeouts: &Timeouts,
    now: Millis,
) -> Option<Reading> {
    let (client, server, hub) = (entry.request()?.from.0, entry.answer()?.from.0, network.hub());
    let is_known = |address| network.fits_node(address) || address == hub;
    if !is_known(client) || !is_known(server) || client == server {
        return None;
    }
    let reading = entry::read(entry, fate, timeouts, now)?;
    let seen = Connection { server: (server, reading.connection.server.1), ..reading.connection };
    if (client == hub && !seen.is_picked_up) || (server == hub && seen.protocol == Protocol::Ping) {
        return None;
    }
    Some(Reading { connection: if client == hub { seen.swapped() } else { seen }, ..reading })
}
