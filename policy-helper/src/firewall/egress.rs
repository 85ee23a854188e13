//! The guard's half for the hub's own packets: a tc filter on `smm0` that drops them unless smm's
//! table has marked them. An xfrm policy cannot do that, as it is asked before any table.

use std::io;

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLA_F_NESTED};
use netlink_sys::protocols::NETLINK_ROUTE;
use smm_daemon::netlink::{self, Attributes, Mode, Netlink, bytes_of, found};
use smm_model::mesh::{INTERFACE, Network};

use crate::table::MARK;

// From linux/rtnetlink.h, pkt_sched.h and pkt_cls.h.
const NEW_QDISC: u16 = 36;
const NEW_FILTER: u16 = 44;
const GET_FILTER: u16 = 46;
const HEADER: usize = 20;
const KIND: u16 = 1;
const OPTIONS: u16 = 2;
const CLSACT: u32 = 0xffff_fff1;
const CLSACT_HANDLE: u32 = 0xffff_0000;
const EGRESS: u32 = 0xffff_fff3;
const BPF_LENGTH: u16 = 4;
const BPF_PROGRAM: u16 = 5;
const BPF_FLAGS: u16 = 8;
const GIVES_VERDICT: u32 = 1;
/// Priority 1, for IPv4.
const PLACE: u32 = 1 << 16 | 0x0800_u16.to_be() as u32;

/// False while there is no interface.
pub fn is_missing(network: Network) -> Result<bool> {
    let Some(index) = interface() else { return Ok(false) };
    let mut is_there = false;
    let look = |filter: &[u8]| {
        let options = Attributes(filter.get(HEADER..).unwrap_or_default()).nested(OPTIONS);
        is_there |= options.get(BPF_PROGRAM) == Some(&program(network));
    };
    let request = header(index, 0, EGRESS, 0);
    found(Netlink::open(NETLINK_ROUTE)?.ask(GET_FILTER, Mode::Dump, &request, look))
        .with_context(|| format!("cannot list the tc filters of {INTERFACE}"))?;
    Ok(!is_there)
}

/// True if it was missing.
pub fn mend(network: Network) -> Result<bool> {
    let (Some(index), true) = (interface(), is_missing(network)?) else { return Ok(false) };
    add(index, &program(network))
        .with_context(|| format!("cannot add a tc filter (sch_ingress, cls_bpf) to {INTERFACE}"))?;
    Ok(true)
}

fn add(index: u32, program: &[u8]) -> io::Result<()> {
    let mut netlink = Netlink::open(NETLINK_ROUTE)?;
    let qdisc = [header(index, CLSACT_HANDLE, CLSACT, 0), bytes_of(&netlink::text(KIND, "clsact"))];
    match netlink.ask(NEW_QDISC, Mode::CreateNew, &qdisc.concat(), |_| {}) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let options = [
        DefaultNla::new(BPF_LENGTH, (program.len() as u16 / 8).to_ne_bytes().into()),
        DefaultNla::new(BPF_PROGRAM, program.into()),
        DefaultNla::new(BPF_FLAGS, GIVES_VERDICT.to_ne_bytes().into()),
    ];
    let options = DefaultNla::new(OPTIONS | NLA_F_NESTED, bytes_of(&&options[..]));
    let filter = [
        header(index, 1, EGRESS, PLACE),
        bytes_of(&netlink::text(KIND, "bpf")),
        bytes_of(&options),
    ];
    netlink.ask(NEW_FILTER, Mode::Create, &filter.concat(), |_| {})
}

/// Classic BPF. Forwarded packets are the xfrm policies' to judge.
fn program(network: Network) -> Vec<u8> {
    let (load, if_any_bit, if_equal, give): (u16, u16, u16, u16) = (0x20, 0x45, 0x15, 0x06);
    let (mark, source): (i32, i32) = (-0x1000 + 20, -0x10_0000 + 12);
    let (drop, go_on) = (2, u32::MAX);
    // Each is an operation, how many to skip if true and if false, and a value.
    let steps = [
        (load, 0, 0, mark.cast_unsigned()),
        (if_any_bit, 3, 0, MARK),
        (load, 0, 0, source.cast_unsigned()),
        (if_equal, 0, 1, network.hub().to_bits()),
        (give, 0, 0, drop),
        (give, 0, 0, go_on),
    ];
    let encode = |(code, yes, no, value): (u16, u8, u8, u32)| {
        [&code.to_ne_bytes()[..], &[yes, no], &value.to_ne_bytes()].concat()
    };
    steps.map(encode).concat()
}

fn header(index: u32, handle: u32, parent: u32, place: u32) -> Vec<u8> {
    [0, index, handle, parent, place].map(u32::to_ne_bytes).concat()
}

fn interface() -> Option<u32> {
    nix::net::if_::if_nametoindex(INTERFACE).ok()
}
