//! Ends the tracked connections of Links that have closed.

use std::time::Duration;

use anyhow::Result;
use smm_daemon::conntrack::{self, Entry, PICKED_UP, Tuple};
use smm_model::Protocol;
use smm_model::helper::Path;
use smm_model::mesh::Network;

use crate::firewall::guard;
use crate::table::Flow;

/// A flowtable looks for flows that have lost their entry once a second.
const FLOWTABLE_SWEEP: Duration = Duration::from_millis(1300);

/// `has_closed` is asked about the Link that each connection would need.
pub fn end(network: Network, has_closed: impl Fn(Flow) -> bool) -> Result<()> {
    // As the gate sees it: the client's address and the port that it dialled, and who answers.
    let is_over = |Tuple { from: (from, _), to: (_, port), protocol }, answer: Tuple| {
        let to = answer.from.0;
        // Without its entry, the hub's next UDP answer would be a connection of its own.
        let is_to_hub = protocol == Protocol::Tcp.number() && to == network.hub();
        port != 0
            && network.fits_node(from)
            && (network.fits_node(to) || is_to_hub)
            && has_closed(Flow { path: Path { from, to }, protocol, port })
    };
    let is_over_either_way = |entry: Entry<'_>| {
        entry.request().zip(entry.answer()).is_some_and(|(request, answer)| {
            is_over(request, answer) || (entry.mark() & PICKED_UP != 0 && is_over(answer, request))
        })
    };
    if conntrack::end(0, is_over_either_way)? {
        // Most kernels drop a flow at once when its route is stale. The wait is for the rest.
        guard::renew_routes(network)?;
        std::thread::sleep(FLOWTABLE_SWEEP);
    }
    Ok(())
}
