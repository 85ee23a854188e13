//! Cuts the connections of Links that have closed. The hub cannot, as it may never have seen them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use anyhow::Result;
use ipnet::Ipv4Net;

use smm_daemon::conntrack::{self, Entry, Tuple};
use smm_model::Protocol;
use smm_model::direct::Lane;
use smm_model::direct::marks::{CAME_DIRECTLY, DIRECT, PICKED_UP};

/// Of all that have gone directly or may, those that none of these lanes holds open.
pub fn cut_others(own: Ipv4Addr, open: &BTreeSet<Lane>) -> Result<()> {
    let open = BTreeSet::from_iter(
        open.iter().map(|it| (it.from, it.to, it.protocol.number(), it.port.get())),
    );
    let is_open = |tuple: Option<Tuple>| {
        tuple.is_some_and(|it| open.contains(&(it.from.0, it.to.0, it.protocol, it.to.1)))
    };
    let goes_on = |entry: Entry<'_>| {
        is_open(entry.request()) || (entry.mark() & PICKED_UP != 0 && is_open(entry.answer()))
    };
    // The table stops these by itself. Without its entry, an answer under a new Link would look
    // like the flow's first request, and the flow would never leave the hub again.
    let is_own_udp_flow = |entry: Entry<'_>| {
        let is_own = |it: Tuple| it.protocol == Protocol::Udp.number() && it.from.0 == own;
        entry.mark() & CAME_DIRECTLY == 0 && entry.request().is_some_and(is_own)
    };
    conntrack::end(DIRECT, |entry| !goes_on(entry) && !is_own_udp_flow(entry)).map(drop)
}

/// For a new table, whose rules have not seen what conntrack picked up before it stood.
pub fn mark_picked_up(mesh: Ipv4Net) -> Result<()> {
    conntrack::mark_picked_up(|it| mesh.contains(&it.from.0) && mesh.contains(&it.to.0))
}

/// While there are any, the table must stay to keep them cut.
pub fn are_any_left() -> Result<bool> {
    let mut is_any = false;
    conntrack::list(DIRECT, |_| is_any = true).map(|()| is_any)
}
