//! Ends tracked connections, on the hub and on a node.
//!
//! A TCP connection keeps its entry, marked as cut: without one it would be picked up again under
//! the next Link. A UDP flow loses its entry, or with both ends on one port it would make the
//! replies of a Link the other way look like requests on the closed one.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLA_F_NESTED};
use netlink_sys::protocols::NETLINK_NETFILTER;
use smm_model::Protocol;
pub use smm_model::direct::marks::{CUT, PICKED_UP};
use smm_model::handover::{LONGEST_SILENCE, LiveConnection};

use crate::netlink::{self, Attributes, Mode, Netlink, found};

// From linux/netfilter/nfnetlink_conntrack.h: subsystem 1, over IPv4.
const PUT: (u16, u8) = (0x100, 2);
pub const GET: (u16, u8) = (0x101, 2);
pub const DELETE: (u16, u8) = (0x102, 2);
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
/// It has been answered, is assured, and is in the table.
const IS_UNDER_WAY: u32 = 0b1110;
/// The last state in which one end may still send data.
const CLOSE_WAIT: u8 = 5;

/// One entry of conntrack's table.
#[derive(Clone, Copy)]
pub struct Entry<'a>(pub Attributes<'a>);

/// The packets of one direction, as they are before any NAT. A ping has no ports.
#[derive(Clone, Copy)]
pub struct Tuple {
    pub from: (Ipv4Addr, u16),
    pub to: (Ipv4Addr, u16),
    pub protocol: u8,
}

struct Ending {
    name: Vec<DefaultNla>,
    reply: DefaultNla,
    mark: u32,
    is_tcp: bool,
    is_in_flowtable: bool,
}

/// Hands over each entry whose mark has all of these bits.
pub fn list(marked: u32, mut each: impl FnMut(Entry<'_>)) -> Result<()> {
    Netlink::open(NETLINK_NETFILTER)?
        .ask_netfilter(GET, Mode::Dump, &bits(marked), |entry| each(Entry(entry)))
        .context("cannot list connections")
}

/// Ends those of [`list`] that are over. True if a flowtable held any: it carries that one for up
/// to a second more.
pub fn end(marked: u32, is_over: impl Fn(Entry<'_>) -> bool) -> Result<bool> {
    let mut endings = Vec::new();
    list(marked, |entry| endings.extend(is_over(entry).then(|| Ending::of(entry)).flatten()))?;
    let mut netlink = Netlink::open(NETLINK_NETFILTER)?;
    for ending in &endings {
        ending.carry_out(&mut netlink).context("cannot end a connection")?;
    }
    Ok(endings.iter().any(|ending| ending.is_in_flowtable))
}

/// Marks those that conntrack has picked up in mid-stream, and that `is_ours`. It ignores the window of each such.
pub fn mark_picked_up(is_ours: impl Fn(Tuple) -> bool) -> Result<()> {
    let mut names = Vec::new();
    list(0, |entry| {
        let flags = entry.0.nested(PROTOCOL_INFO).nested(TCP_INFO).array(TCP_FLAGS[0]);
        let is_picked_up = flags.is_some_and(|[flags, _]| flags & IGNORES_WINDOW != 0);
        names.extend((is_picked_up && entry.request().is_some_and(&is_ours)).then(|| entry.name()));
    })?;
    let mut netlink = Netlink::open(NETLINK_NETFILTER)?;
    for name in names {
        let change = [name, bits(PICKED_UP)].concat();
        found(netlink.ask_netfilter(PUT, Mode::One, &change, |_| {}))
            .context("cannot mark a connection")?;
    }
    Ok(())
}

/// Deletes the entries that `is_meant` picks.
pub fn forget(is_meant: impl Fn(Entry<'_>) -> bool) -> Result<()> {
    let mut names = Vec::new();
    list(0, |entry| names.extend(is_meant(entry).then(|| entry.name())))?;
    let mut netlink = Netlink::open(NETLINK_NETFILTER)?;
    for name in names {
        found(netlink.ask_netfilter(DELETE, Mode::One, &name, |_| {}))
            .context("cannot forget a connection")?;
    }
    Ok(())
}

/// Makes an entry for each, in place of any that has its ports.
pub fn enter(connections: &[LiveConnection]) -> Result<()> {
    let mut netlink = Netlink::open(NETLINK_NETFILTER)?;
    for &LiveConnection { client, server, is_picked_up } in connections {
        let entry = [
            tcp_tuple(TUPLE_ORIG, client, server),
            tcp_tuple(TUPLE_REPLY, server, client),
            tcp_info(Some(ESTABLISHED)),
            number(STATUS, IS_UNDER_WAY),
            number(TIMEOUT, LONGEST_SILENCE.as_secs() as u32),
            number(MARK, if is_picked_up { PICKED_UP } else { 0 }),
        ];
        found(netlink.ask_netfilter(DELETE, Mode::One, &entry[..1], |_| {}))
            .and_then(|_| netlink.ask_netfilter(PUT, Mode::Create, &entry, |_| {}))
            .context("cannot enter a connection")?;
    }
    Ok(())
}

impl Entry<'_> {
    /// Of a TCP connection: its handshake is done, and one end at least has not closed.
    pub fn can_carry_data(self) -> bool {
        let state = self.0.nested(PROTOCOL_INFO).nested(TCP_INFO).array(TCP_STATE);
        state.is_some_and(|[state]| (ESTABLISHED..=CLOSE_WAIT).contains(&state))
    }

    pub fn request(self) -> Option<Tuple> {
        self.tuple(TUPLE_ORIG)
    }

    pub fn answer(self) -> Option<Tuple> {
        self.tuple(TUPLE_REPLY)
    }

    pub fn mark(self) -> u32 {
        self.0.be32(MARK).unwrap_or(0)
    }

    /// Its original tuple and zone. A delete without them would empty the whole table.
    pub fn name(self) -> Vec<DefaultNla> {
        let zone = self.0.get(ZONE).map(|zone| DefaultNla::new(ZONE, zone.into()));
        [self.copy(TUPLE_ORIG)].into_iter().chain(zone).collect()
    }

    fn copy(self, kind: u16) -> DefaultNla {
        DefaultNla::new(kind | NLA_F_NESTED, self.0.nested(kind).0.into())
    }

    fn tuple(self, kind: u16) -> Option<Tuple> {
        let (addresses, ports) = (self.0.nested(kind).nested(1), self.0.nested(kind).nested(2));
        let end = |address, port| {
            let port = ports.array(port).map_or(0, u16::from_be_bytes);
            Some((Ipv4Addr::from(addresses.array::<4>(address)?), port))
        };
        Some(Tuple { from: end(1, 2)?, to: end(2, 3)?, protocol: ports.array::<1>(1)?[0] })
    }
}

impl Ending {
    /// `None` if it has been ended before.
    fn of(entry: Entry<'_>) -> Option<Self> {
        let is_tcp = entry.request()?.protocol == Protocol::Tcp.number();
        let is_in_flowtable = entry.0.be32(STATUS).unwrap_or(0) & IS_IN_FLOWTABLE != 0;

        (entry.mark() & CUT == 0 || !is_tcp || is_in_flowtable).then(|| Self {
            name: entry.name(),
            reply: entry.copy(TUPLE_REPLY),
            mark: entry.mark(),
            is_tcp,
            is_in_flowtable,
        })
    }

    fn carry_out(&self, netlink: &mut Netlink) -> io::Result<()> {
        let mut ask = |kind, mode, more: &[DefaultNla]| {
            found(netlink.ask_netfilter(kind, mode, &[&self.name, more].concat(), |_| {})).map(drop)
        };
        match (self.is_tcp, self.is_in_flowtable) {
            (true, false) => ask(PUT, Mode::One, &[vec![tcp_info(None)], bits(CUT)].concat()),
            (false, _) => ask(DELETE, Mode::One, &[]),
            // A flowtable lets go only of an entry that is deleted, so a marked one takes its place.
            (true, true) => {
                ask(DELETE, Mode::One, &[])?;
                let life = number(TIMEOUT, LONGEST_SILENCE.as_secs() as u32);
                let (info, mark) = (tcp_info(Some(ESTABLISHED)), number(MARK, self.mark | CUT));
                ask(PUT, Mode::Create, &[self.reply.clone(), info, life, mark])
            }
        }
    }
}

fn tcp_tuple(kind: u16, from: SocketAddrV4, to: SocketAddrV4) -> DefaultNla {
    let address = |kind, end: SocketAddrV4| DefaultNla::new(kind, end.ip().octets().into());
    let port = |kind, end: SocketAddrV4| DefaultNla::new(kind, end.port().to_be_bytes().into());
    let ports = [DefaultNla::new(1, vec![Protocol::Tcp.number()]), port(2, from), port(3, to)];
    let addresses = netlink::nested(1, &[address(1, from), address(2, to)]);
    netlink::nested(kind, &[addresses, netlink::nested(2, &ports)])
}

/// A packet that conntrack finds invalid loses its entry, and the mark with it. So none must be.
fn tcp_info(state: Option<u8>) -> DefaultNla {
    let flags = TCP_FLAGS.map(|way| DefaultNla::new(way, vec![IGNORES_WINDOW; 2]));
    let state = state.map(|state| DefaultNla::new(TCP_STATE, vec![state]));
    let info = Vec::from_iter(flags.into_iter().chain(state));
    netlink::nested(PROTOCOL_INFO, &[netlink::nested(TCP_INFO, &info)])
}

/// In a listing it picks the entries whose mark has these bits, and in a change it sets them.
pub(crate) fn bits(mark: u32) -> Vec<DefaultNla> {
    vec![number(MARK, mark), number(MARK_MASK, mark)]
}

fn number(kind: u16, value: u32) -> DefaultNla {
    DefaultNla::new(kind, value.to_be_bytes().into())
}
