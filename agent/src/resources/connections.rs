//! Ends connections to resources. NAT rules judge only a first packet, and conntrack carries the rest.

use anyhow::{Context, Result};
use nix::libc::NETLINK_NETFILTER;
use smm_daemon::conntrack::{DELETE, Entry, GET};
use smm_daemon::netlink::{self, Attributes, Mode, Netlink};
use smm_model::Protocol;

use super::plan::Plan;

/// Forgets those that lead where the plan does not. A TCP connection may stay with a resource's
/// former address. Any other flow starts afresh, since it might never end.
pub fn end_stale(plan: &Plan) -> Result<()> {
    let stale = |entry: &[u8]| {
        let entry = Entry(Attributes::of_netfilter(entry));
        Ok(is_stale(plan, entry).unwrap_or(false).then(|| entry.name()))
    };

    let stale = netlink::dump(NETLINK_NETFILTER as isize, GET.0, vec![GET.1, 0, 0, 0], stale);
    let mut socket = Netlink::open(NETLINK_NETFILTER as isize)?;
    for name in stale.context("cannot list connections")? {
        netlink::found(socket.ask_netfilter(DELETE, Mode::One, &name, |_| {}))
            .context("cannot end a connection")?;
    }
    Ok(())
}

fn is_stale(Plan { own, bounds, served, .. }: &Plan, entry: Entry<'_>) -> Option<bool> {
    let (request, actual) = (entry.request()?, entry.answer()?.from.0);
    let (client, resource) = (request.from.0, request.to.0);
    let is_tcp = request.protocol == Protocol::Tcp.number();
    let is_relayed = [client, resource].iter().all(|end| end != own && bounds.mesh.contains(end));
    let may_stay = served
        .get(&resource)
        .is_some_and(|it| it.target.address == actual || is_tcp && bounds.allow(actual));
    Some(is_relayed && !may_stay)
}
