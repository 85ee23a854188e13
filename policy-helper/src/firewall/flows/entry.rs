//! Reads an entry of conntrack as a connection.
//!
//! Conntrack keeps an entry only once its first packet has passed every chain. So one that a node
//! began was passed by a Link, unless it is a ping to the hub.

use std::net::Ipv4Addr;

use smm_daemon::netlink::Attributes;
use smm_model::Protocol;
use smm_model::flows::{Connection, FlowState, Millis};
use smm_model::mesh::Network;

use super::settings::Timeouts;
use smm_daemon::conntrack::{
    CUT, ESTABLISHED, IS_IN_FLOWTABLE, MARK, PICKED_UP, PROTOCOL_INFO, STATUS, TCP_INFO, TCP_STATE,
    TIMEOUT, TUPLE_ORIG, TUPLE_REPLY,
};

// From linux/netfilter/nfnetlink_conntrack.h.
const COUNTERS: [u16; 2] = [9, 10];
const BYTES: u16 = 2;
const ID: u16 = 12;
const TIMESTAMP: u16 = 20;
const START: u16 = 1;
const STOP: u16 = 2;
const IS_ASSURED: u32 = 1 << 2;
const LAST_ACK: u8 = 6;
const CLOSE: u8 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It is in the table.
    Listed,
    /// The kernel has dropped it.
    Ended,
    /// A program has deleted it.
    Deleted,
}

pub struct Reading {
    pub connection: Connection,
    pub has_cut_mark: bool,
    /// It was deleted while in use, and not by smm.
    pub is_flushed: bool,
}

/// `None` if no Link passed it.
pub fn read(
    entry: Attributes<'_>,
    fate: Fate,
    network: Network,
    timeouts: &Timeouts,
    now: Millis,
) -> Option<Reading> {
    let (original, reply) = (entry.nested(TUPLE_ORIG), entry.nested(TUPLE_REPLY));
    let sender = |tuple: Attributes<'_>| tuple.nested(1).array::<4>(1).map(Ipv4Addr::from);
    let (client, server) = (sender(original)?, sender(reply)?);
    let is_known = |address| network.fits_node(address) || address == network.hub();
    if !is_known(client) || !is_known(server) || client == server {
        return None;
    }
    let (mark, status) = (entry.be32(MARK).unwrap_or(0), entry.be32(STATUS).unwrap_or(0));
    let (ports, is_picked_up) = (original.nested(2), mark & PICKED_UP != 0);
    let protocols = [Protocol::Tcp, Protocol::Udp, Protocol::Ping];
    let protocol = protocols.into_iter().find(|it| ports.array(1) == Some([it.number()]))?;
    let port = |kind| ports.array(kind).map_or(0, u16::from_be_bytes);
    let bytes = COUNTERS.map(|way| entry.nested(way).be64(BYTES));
    let bytes = bytes[0].zip(bytes[1]).map(<[u64; 2]>::from);
    // The helper makes an entry with no bytes, in place of one that a flowtable held.
    if (client == network.hub() && !is_picked_up)
        || (server == network.hub() && protocol == Protocol::Ping)
        || bytes == Some([0, 0])
    {
        return None;
    }

    let stamp = |kind| entry.nested(TIMESTAMP).be64(kind).map(|ns| (ns / 1_000_000).cast_signed());
    let (began_at, seen_at) = (stamp(START).unwrap_or(0), stamp(STOP).unwrap_or(now));
    let tcp = entry.nested(PROTOCOL_INFO).nested(TCP_INFO).array(TCP_STATE).map(|[state]| state);
    let (has_cut_mark, is_in_flowtable) = (mark & CUT != 0, status & IS_IN_FLOWTABLE != 0);
    let state = match (tcp, fate) {
        (Some(..ESTABLISHED), _) => FlowState::Unanswered,
        // The helper also marks the entries of connections that had ended before.
        _ if has_cut_mark && !matches!(tcp, Some(LAST_ACK..CLOSE)) => FlowState::Cut,
        (Some(CLOSE), _) if status & IS_ASSURED == 0 && !is_picked_up => FlowState::Unanswered,
        (Some(LAST_ACK..=CLOSE), _) | (_, Fate::Ended) => FlowState::Closed,
        (_, Fate::Listed) => FlowState::Open,
        (_, Fate::Deleted) => FlowState::Lost,
    };
    let silence = match (protocol, tcp) {
        _ if !matches!(state, FlowState::Closed | FlowState::Unanswered) => None,
        // An established connection has one of several timeouts.
        (Protocol::Tcp, None | Some(ESTABLISHED)) => None,
        (Protocol::Tcp, Some(state)) => timeouts.tcp.get(usize::from(state)),
        (Protocol::Udp, _) => Some(&timeouts.udp[usize::from(status & IS_ASSURED != 0)]),
        _ => Some(&timeouts.ping),
    };
    // What is left is rounded down, so this errs by under a second, and on the late side.
    let left = i64::from(entry.be32(TIMEOUT).unwrap_or(0)) + 1;
    let silence = silence.map_or(0, |timeout| (timeout.as_secs().cast_signed() - left).max(0));
    let connection = Connection {
        id: entry.be32(ID)?,
        began_at,
        last_at: (seen_at - 1000 * silence).max(began_at),
        client: (client, port(2)),
        server: (server, port(3)),
        protocol,
        bytes,
        state,
        is_picked_up,
    };
    // The helper deletes only UDP and ping flows, and what a flowtable holds.
    let is_flushed = state == FlowState::Lost && protocol == Protocol::Tcp && !is_in_flowtable;
    let connection = if client == network.hub() { connection.swapped() } else { connection };
    Some(Reading { connection, has_cut_mark, is_flushed })
}
