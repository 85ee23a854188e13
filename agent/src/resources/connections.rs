//! Ends connections to resources. NAT rules judge only a first packet, and conntrack carries the rest.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLA_F_NESTED};
use nix::libc::{AF_INET, NETLINK_NETFILTER, NFNL_SUBSYS_CTNETLINK};
use smm_daemon::netlink::{self, Attributes, Mode, Netlink};
use smm_model::Protocol;

use super::plan::Plan;

// As in `linux/netfilter/nfnetlink_conntrack.h`.
const GET: u16 = (NFNL_SUBSYS_CTNETLINK as u16) << 8 | 1;
const DELETE: u16 = (NFNL_SUBSYS_CTNETLINK as u16) << 8 | 2;
const ORIGINAL: u16 = 1;
const REPLY: u16 = 2;
const ZONE: u16 = 18;
const ADDRESSES: u16 = 1;
const SOURCE: u16 = 1;
const DESTINATION: u16 = 2;
const PROTOCOL: u16 = 2;
const NUMBER: u16 = 1;

/// Forgets those that lead where the plan does not. A TCP connection may stay with a resource's
/// former address. Any other flow starts afresh, since it might never end.
pub fn end_stale(plan: &Plan) -> Result<()> {
    let stale = |entry: &[u8]| {
        let entry = Attributes::of_netfilter(entry);
        Ok(is_stale(plan, entry).unwrap_or(false).then(|| name_of(entry)))
    };
    let family = AF_INET as u8;
    let stale = netlink::dump(NETLINK_NETFILTER as isize, GET, vec![family, 0, 0, 0], stale);
    let mut socket = Netlink::open(NETLINK_NETFILTER as isize)?;
    for name in stale.context("cannot list connections")? {
        netlink::found(socket.ask_netfilter((DELETE, family), Mode::One, &name, |_| {}))
            .context("cannot end a connection")?;
    }
    Ok(())
}

fn is_stale(Plan { own, bounds, served, .. }: &Plan, entry: Attributes<'_>) -> Option<bool> {
    let address = |tuple, end| entry.nested(tuple).nested(ADDRESSES).array(end).map(Ipv4Addr::from);
    let (client, resource) = (address(ORIGINAL, SOURCE)?, address(ORIGINAL, DESTINATION)?);
    let actual = address(REPLY, SOURCE)?;
    let is_tcp = entry.nested(ORIGINAL).nested(PROTOCOL).array(NUMBER)? == [Protocol::Tcp.number()];
    let is_relayed = [client, resource].iter().all(|end| end != own && bounds.mesh.contains(end));
    let may_stay = served
        .get(&resource)
        .is_some_and(|it| it.target.address == actual || is_tcp && bounds.allow(actual));
    Some(is_relayed && !may_stay)
}

fn name_of(entry: Attributes<'_>) -> Vec<DefaultNla> {
    let tuple = DefaultNla::new(ORIGINAL | NLA_F_NESTED, entry.nested(ORIGINAL).0.into());
    let zone = entry.get(ZONE).map(|zone| DefaultNla::new(ZONE, zone.into()));
    [tuple].into_iter().chain(zone).collect()
}
