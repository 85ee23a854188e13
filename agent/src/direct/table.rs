//! The rules of the nftables table. `sudo nft list table ip smm_direct` shows them.
//!
//! Conntrack's original tuple says which Link a packet belongs to, so that a container's published
//! port and a connection's ICMP errors need no rules of their own. Where conntrack has not seen a
//! connection begin, the packet's own ports decide.

use nix::libc::{
    NF_ACCEPT, NF_INET_LOCAL_OUT, NF_INET_PRE_ROUTING, NFT_GOTO, NFT_JUMP, NFT_RETURN,
};
use smm_host_firewall::DIRECT_TABLE;
use smm_model::direct::marks::{CAME_DIRECTLY, CUT, DIRECT, PICKED_UP};
use smm_model::direct::{DIRECT_INTERFACE, PROBE_PORT};
use smm_model::mesh::INTERFACE;
use smm_model::{Protocol, Time};

use super::channel::{Kind, MESSAGE_LENGTH};
use super::guard::{ADMITTED, MARK_MASK, STEERED};
use super::sets::{self, BEGUN, LEASED, PROTOCOLS, QUOTA, REFUSED, SAME};
use super::side::{Place, Side};
use smm_daemon::nftables::Table;
use smm_daemon::nftables::expressions::Address::{Client, Destination, Server, Source};
use smm_daemon::nftables::expressions::{
    ACK, Expressions, Key, RST, STATE_INVALID, STATE_NEW, SYN, asks_for_bytes,
    change_connection_mark, change_mark, comes_by, discard, has_at, has_connection_mark, has_flags,
    has_state, is_before, is_of, is_reply, is_request, reset, verdict,
};

/// After other tables have rewritten addresses and marks.
const LAST: i32 = 1000;
const UDP_HEADER: u16 = 8;
const REFUSALS_AT_ONCE: i32 = 32;

/// With no lease and no Link, it drops all that comes by `smm1` and steers nothing.
pub fn build(place: Place) -> Table {
    let mut table = Table::new(DIRECT_TABLE);
    sets::all().for_each(|set| table.timed_set(set));
    let chains = [
        "lease", "track", "by_hub", "by_peer", "probe", "request", "answer", "leaving", "counting",
    ];
    chains.into_iter().for_each(|name| table.side_chain(name));
    limit_by_wall_clock(&mut table, Time::from_millis(0));
    table.rule("counting", &[&asks_for_bytes()]);
    track(&mut table);
    by_hub(&mut table, place);
    by_peer(&mut table, place);
    probe(&mut table);
    admit(&mut table);
    leaving(&mut table, place);

    let to_peer = [Destination.is_in(place.mesh), Destination.is_not(place.own)].concat();
    table.chain("gate", "filter", NF_INET_PRE_ROUTING, LAST);
    table.rule("gate", &[&comes_by(DIRECT_INTERFACE), &go_to("by_peer")]);
    table.rule("gate", &[&comes_by(INTERFACE), &go_to("by_hub")]);
    // A container's answers. Its own connections stay on the hub, as masquerading ends one that moves.
    table.rule("gate", &[&to_peer, &is_reply(), &go_to("leaving")]);
    table.chain("steer", "route", NF_INET_LOCAL_OUT, LAST);
    table.rule("steer", &[&to_peer, &go_to("leaving")]);
    table
}

/// The timeouts in `leased` stand still in a suspend, and the wall clock can be set back. So both count.
pub fn limit_by_wall_clock(table: &mut Table, end: Time) {
    let is_leased = [Key::Protocol.is_among(LEASED.name), is_before(end)].concat();
    table.empty_chain("lease");
    table.rule("lease", &[&is_leased, &verdict(NFT_RETURN, None)]);
    table.rule("lease", &[&comes_by(DIRECT_INTERFACE), &discard()]);
    table.rule("lease", &[&accept()]);
}

/// For every packet of the mesh, with or without a lease.
fn track(table: &mut Table) {
    table.rule("track", &[&has_connection_mark(CUT), &has_flags(SYN | RST, 0), &reset()]);
    table.rule("track", &[&has_state(STATE_NEW), &has_flags(SYN, 0), &mark_connection(PICKED_UP)]);
}

fn by_hub(table: &mut Table, Place { own, .. }: Place) {
    let came_directly = has_connection_mark(CAME_DIRECTLY);
    table.rule("by_hub", &[&jump("track")]);
    table.rule("by_hub", &[&came_directly, &change_connection_mark(CAME_DIRECTLY, 0)]);
    table.rule("by_hub", &[&jump("lease")]);
    // An older connection may leave the hub only once that has passed an answer, as it may have cut it.
    let (links, is_answer) = (Side::Outbound.links().name, has_flags(RST, 0));
    let ways = [
        [is_reply(), Client.is(own), Key::Connection(Source).is_among(links)],
        [
            has_connection_mark(PICKED_UP),
            Destination.is(own),
            Key::FromPort(Source).is_among(links),
        ],
    ];
    for way in ways {
        table.rule("by_hub", &[&is_answer, &way.concat(), &mark_connection(DIRECT)]);
    }
}

fn by_peer(table: &mut Table, Place { own, .. }: Place) {
    let (inbound, outbound) = (Side::Inbound.links().name, Side::Outbound.links().name);
    let (request, answer, to_own) = (go_to("request"), go_to("answer"), Destination.is(own));
    let mut rule = |parts: &[&Expressions]| table.rule("by_peer", parts);
    rule(&[&jump("track")]);
    rule(&[&jump("lease")]);
    let has_probe_length = has_at(4, &(UDP_HEADER + MESSAGE_LENGTH as u16).to_be_bytes());
    rule(&[&is_of(Protocol::Udp), &has_probe_length, &to_own, &jump("probe")]);
    for protocol in PROTOCOLS {
        // An ICMP error can quote the connection of any node.
        let is_of_sender = |end| match protocol {
            Protocol::Ping => [is_of(protocol), Key::SourceAnd(end).is_among(SAME.name)].concat(),
            _ => is_of(protocol),
        };
        let link = Key::Connection(Source);
        rule(&[
            &is_of_sender(Client),
            &is_request(),
            &Server.is(own),
            &link.is_among(inbound),
            &request,
        ]);
        rule(&[
            &is_of_sender(Server),
            &is_reply(),
            &Client.is(own),
            &link.is_among(outbound),
            &answer,
        ]);
    }
    // With UDP Links both ways on one port, conntrack takes one side's requests for replies.
    rule(&[&is_of(Protocol::Udp), &to_own, &Key::ToPort(Source).is_among(inbound), &request]);
    for unsure in [has_connection_mark(PICKED_UP), has_state(STATE_INVALID)] {
        let unsure = [has_flags(SYN, 0), unsure, to_own.clone()].concat();
        rule(&[&unsure, &Key::ToPort(Source).is_among(inbound), &request]);
        rule(&[&unsure, &Key::FromPort(Source).is_among(outbound), &answer]);
    }
    for first in first_packets() {
        let (attempt, sender) = (Key::Connection(Source), Key::Address(Source));
        let (first, note) = ([first, Server.is(own)].concat(), attempt.note_in(REFUSED.name));
        rule(&[&first, &attempt.is_among(REFUSED.name), &note, &discard()]);
        rule(&[&first, &sender.is_within_quota(QUOTA.name, REFUSALS_AT_ONCE), &note]);
    }
    rule(&[&discard()]);
}

/// Only an answer shows that a path works both ways.
fn probe(table: &mut Table) {
    let port = PROBE_PORT.to_be_bytes();
    let is_answer = has_at(UDP_HEADER.into(), &[Kind::Answer as u8]);
    let ends = [
        (Side::Inbound, has_at(2, &port)),
        (Side::Outbound, [has_at(0, &port), is_reply()].concat()),
    ];
    for (side, is_for_us) in ends {
        let is_for_us = [is_of(Protocol::Udp), is_for_us].concat();
        table.rule("probe", &[&is_for_us, &is_answer, &hear(side)]);
        table.rule("probe", &[&is_for_us, &change_mark(MARK_MASK, ADMITTED), &accept()]);
    }
}

fn admit(table: &mut Table) {
    table.rule("request", &[&mark_connection(DIRECT | CAME_DIRECTLY)]);
    for first in first_packets() {
        table.rule("request", &[&first, &Key::Connection(Source).note_in(BEGUN.name)]);
    }
    table.rule("answer", &[&mark_connection(DIRECT)]);
    for (chain, side) in [("request", Side::Inbound), ("answer", Side::Outbound)] {
        table.rule(chain, &[&hear(side)]);
        table.rule(chain, &[&change_mark(MARK_MASK, ADMITTED), &accept()]);
    }
}

/// What is not marked here goes by the hub. An answer goes the way that the last request came.
fn leaving(table: &mut Table, Place { own, .. }: Place) {
    let (link, outbound) = (Key::Connection(Destination), Side::Outbound.links().name);
    let mut rule = |parts: &[&Expressions]| table.rule("leaving", parts);
    // This kernel has begun or taken up a new connection on the ports of a cut one.
    rule(&[
        &has_connection_mark(CUT),
        &has_flags(SYN, SYN),
        &change_connection_mark(CUT | PICKED_UP, 0),
    ]);
    rule(&[&jump("track")]);
    rule(&[&jump("lease")]);
    for first in [has_flags(SYN | ACK, SYN), is_of(Protocol::Udp)] {
        rule(&[
            &first,
            &is_request(),
            &Client.is(own),
            &link.is_among(outbound),
            &mark_connection(DIRECT),
        ]);
    }
    let sides = [
        (Side::Outbound, DIRECT, is_request(), Key::ToPort(Destination)),
        (Side::Inbound, CAME_DIRECTLY, is_reply(), Key::FromPort(Destination)),
    ];
    for (side, bit, direction, by_port) in sides {
        let may_go = [has_connection_mark(bit), Destination.is_among(side.heard().name)].concat();
        let go = [
            Key::Address(Destination).note_in(side.sent().name),
            change_mark(MARK_MASK, STEERED),
            accept(),
        ]
        .concat();
        let known = PROTOCOLS.map(|it| ([is_of(it), direction.clone()].concat(), link));
        let unsure =
            [[has_flags(SYN, 0), has_connection_mark(PICKED_UP)].concat(), is_of(Protocol::Udp)];
        for (kind, key) in known.into_iter().chain(unsure.map(|kind| (kind, by_port))) {
            rule(&[&kind, &may_go, &key.is_among(side.links().name), &go]);
        }
    }
}

fn first_packets() -> [Expressions; 2] {
    [has_flags(SYN | ACK, SYN), [is_of(Protocol::Udp), has_state(STATE_NEW)].concat()]
}

/// Traffic keeps a path in use, with the agent dead too. Only the agent puts one into use.
fn hear(side: Side) -> Expressions {
    let (peer, set) = (Key::Address(Source), side.heard().name);
    [peer.is_among(set), peer.note_in(set)].concat()
}

fn mark_connection(bits: u32) -> Expressions {
    change_connection_mark(bits, bits)
}

fn accept() -> Expressions {
    verdict(NF_ACCEPT, None)
}

fn jump(chain: &str) -> Expressions {
    verdict(NFT_JUMP, Some(chain))
}

fn go_to(chain: &str) -> Expressions {
    verdict(NFT_GOTO, Some(chain))
}
