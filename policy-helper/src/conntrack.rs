//! Forgets the flows of UDP Links that have ended.
//!
//! With both ends on one port, a leftover flow would make the replies of a Link the other way
//! look like requests on the ended one, and the gate would drop them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLA_F_NESTED};
use netlink_sys::protocols::NETLINK_NETFILTER;
use smm_model::helper::Path;

use crate::netlink::{Attributes, Mode, Netlink, found};
use crate::table::Flow;

// From linux/netfilter/nfnetlink_conntrack.h: subsystem 1, over IPv4.
const GET: (u16, u8) = (0x101, 2);
const DELETE: (u16, u8) = (0x102, 2);
const TUPLE_ORIG: u16 = 1;
const ZONE: u16 = 18;

pub fn forget(flows: &BTreeSet<Flow>) -> Result<()> {
    let mut netlink = Netlink::open(NETLINK_NETFILTER)?;
    // A delete without a tuple would empty the whole table, so each of these starts with one.
    let mut doomed: Vec<Vec<DefaultNla>> = Vec::new();
    let collect = |entry: Attributes<'_>| {
        let tuple = entry.nested(TUPLE_ORIG);
        if flow(tuple).is_some_and(|flow| flows.contains(&flow)) {
            let tuple = DefaultNla::new(TUPLE_ORIG | NLA_F_NESTED, tuple.0.to_vec());
            let zone = entry.get(ZONE).map(|zone| DefaultNla::new(ZONE, zone.to_vec()));
            doomed.push([tuple].into_iter().chain(zone).collect());
        }
    };
    netlink.ask_netfilter(GET, Mode::Dump, &[], collect).context("cannot list tracked flows")?;
    for entry in doomed {
        found(netlink.ask_netfilter(DELETE, Mode::One, &entry, |_| {}))
            .context("cannot delete a tracked flow")?;
    }
    Ok(())
}

fn flow(tuple: Attributes<'_>) -> Option<Flow> {
    let (ip, transport) = (tuple.nested(1), tuple.nested(2));
    Some(Flow {
        path: Path {
            from: Ipv4Addr::from(ip.array::<4>(1)?),
            to: Ipv4Addr::from(ip.array::<4>(2)?),
        },
        protocol: u8::from_be_bytes(transport.array(1)?),
        port: u16::from_be_bytes(transport.array(3)?),
    })
}
