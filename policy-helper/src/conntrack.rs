//! Ends the tracked connections of Links that have closed.
//!
//! A TCP connection keeps its entry, marked as cut: without one it would be picked up again under
//! the next Link. A UDP flow loses its entry, or with both ends on one port it would make the
//! replies of a Link the other way look like requests on the closed one.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLA_F_NESTED};
use netlink_sys::protocols::NETLINK_NETFILTER;
use smm_daemon::netlink::{self, Attributes, Mode, Netlink, found};
use smm_model::Protocol;
use smm_model::helper::Path;
use smm_model::mesh::Network;

use crate::firewall::guard;
use crate::table::Flow;

// The connection marks of `base.nft`.
pub const CUT: u32 = 0x0400_0000;
pub const PICKED_UP: u32 = 0x0800_0000;

// From linux/netfilter/nfnetlink_conntrack.h: subsystem 1, over IPv4.
const PUT: (u16, u8) = (0x100, 2);
pub const GET: (u16, u8) = (0x101, 2);
const DELETE: (u16, u8) = (0x102, 2);
pub const TUPLE_ORIG: u16 = 1;
pub const TUPLE_REPLY: u16 = 2;
pub const STATUS: u16 = 3;
pub const PROTOCOL_INFO: u16 = 4;
pub const TIMEOUT: u16 = 7;
pub const MARK: u16 = 8;
const ZONE: u16 = 18;
const MARK_MASK: u16 = 21;
pub const TCP_INFO: u16 = 1;
pub const TCP_STATE: u16 = 1;
const TCP_FLAGS: [u16; 2] = [4, 5];
pub const ESTABLISHED: u8 = 3;
const IGNORES_WINDOW: u8 = 8;
pub const IS_IN_FLOWTABLE: u32 = 1 << 14;

/// As long as conntrack keeps a silent TCP connection by default.
const SILENCE: Duration = Duration::from_hours(5 * 24);
/// A flowtable looks for flows that have lost their entry once a second.
const FLOWTABLE_SWEEP: Duration = Duration::from_millis(1300);

struct Entry {
    /// Its original tuple and zone. A delete without them would empty the whole table.
    name: Vec<DefaultNla>,
    reply: DefaultNla,
    mark: u32,
    is_tcp: bool,
    is_in_flowtable: bool,
}

/// `has_closed` is asked about the Link that each connection would need.
pub fn end(network: Network, has_closed: impl Fn(Flow) -> bool) -> Result<()> {
    let mut netlink = Netlink::open(NETLINK_NETFILTER)?;
    let mut entries = Vec::new();
    let collect =
        |entry: Attributes<'_>| entries.extend(Entry::if_over(entry, network, &has_closed));
    netlink.ask_netfilter(GET, Mode::Dump, &[], collect).context("cannot list connections")?;
    for entry in &entries {
        entry.end(&mut netlink).context("cannot end a connection")?;
    }
    if entries.iter().any(|entry| entry.is_in_flowtable) {
        // Most kernels drop a flow at once when its route is stale. The wait is for the rest.
        guard::renew_routes(network)?;
        std::thread::sleep(FLOWTABLE_SWEEP);
    }
    Ok(())
}

impl Entry {
    fn if_over(
        entry: Attributes<'_>,
        network: Network,
        has_closed: impl Fn(Flow) -> bool,
    ) -> Option<Self> {
        let (original, reply) = (entry.nested(TUPLE_ORIG), entry.nested(TUPLE_REPLY));
        let (mark, status) = (entry.be32(MARK).unwrap_or(0), entry.be32(STATUS).unwrap_or(0));
        let is_in_flowtable = status & IS_IN_FLOWTABLE != 0;
        let is_tcp = original.nested(2).array(1) == Some([Protocol::Tcp.number()]);
        let is_over = |flow: Option<Flow>| {
            flow.is_some_and(|flow| {
                // Without its entry, the hub's next UDP answer would be a connection of its own.
                let is_to_node = network.fits_node(flow.path.to);
                let is_to_hub = is_tcp && flow.path.to == network.hub();
                network.fits_node(flow.path.from) && (is_to_node || is_to_hub) && has_closed(flow)
            })
        };
        let is_over = is_over(flow(original, reply))
            || (mark & PICKED_UP != 0 && is_over(flow(reply, original)));
        let nested =
            |kind, tuple: Attributes<'_>| DefaultNla::new(kind | NLA_F_NESTED, tuple.0.into());
        let zone = entry.get(ZONE).map(|zone| DefaultNla::new(ZONE, zone.into()));
        (is_over && (mark & CUT == 0 || !is_tcp || is_in_flowtable)).then(|| Self {
            name: [nested(TUPLE_ORIG, original)].into_iter().chain(zone).collect(),
            reply: nested(TUPLE_REPLY, reply),
            mark,
            is_tcp,
            is_in_flowtable,
        })
    }

    fn end(&self, netlink: &mut Netlink) -> io::Result<()> {
        let number = |kind, value: u32| DefaultNla::new(kind, value.to_be_bytes().into());
        let mut ask = |kind, mode, more: &[DefaultNla]| {
            found(netlink.ask_netfilter(kind, mode, &[&self.name, more].concat(), |_| {})).map(drop)
        };
        match (self.is_tcp, self.is_in_flowtable) {
            (true, false) => {
                ask(PUT, Mode::One, &[tcp_info(None), number(MARK, CUT), number(MARK_MASK, CUT)])
            }
            (false, _) => ask(DELETE, Mode::One, &[]),
            // A flowtable lets go only of an entry that is deleted, so a marked one takes its place.
            (true, true) => {
                ask(DELETE, Mode::One, &[])?;
                let life = number(TIMEOUT, SILENCE.as_secs() as u32);
                let (info, mark) = (tcp_info(Some(ESTABLISHED)), number(MARK, self.mark | CUT));
                ask(PUT, Mode::Create, &[self.reply.clone(), info, life, mark])
            }
        }
    }
}

/// A packet that conntrack finds invalid loses its entry, and the mark with it. So none must be.
fn tcp_info(state: Option<u8>) -> DefaultNla {
    let flags = TCP_FLAGS.map(|way| DefaultNla::new(way, vec![IGNORES_WINDOW; 2]));
    let state = state.map(|state| DefaultNla::new(TCP_STATE, vec![state]));
    let info = Vec::from_iter(flags.into_iter().chain(state));
    netlink::nested(PROTOCOL_INFO, &[netlink::nested(TCP_INFO, &info)])
}

/// As the gate sees it: the client's address and the port that it dialled, and who answers.
fn flow(request: Attributes<'_>, answer: Attributes<'_>) -> Option<Flow> {
    let sender = |tuple: Attributes<'_>| tuple.nested(1).array::<4>(1).map(Ipv4Addr::from);
    Some(Flow {
        path: Path { from: sender(request)?, to: sender(answer)? },
        protocol: u8::from_be_bytes(request.nested(2).array(1)?),
        port: u16::from_be_bytes(request.nested(2).array(3)?),
    })
}
