//! Reads an entry of conntrack as a connection.

use smm_model::Protocol;
use smm_model::flows::{Connection, FlowState, Millis};

use super::settings::Timeouts;
use crate::conntrack::{
    CUT, ESTABLISHED, Entry, IS_IN_FLOWTABLE, PICKED_UP, PROTOCOL_INFO, STATUS, TCP_INFO,
    TCP_STATE, TIMEOUT,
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
    /// It has just entered the table.
    Begun,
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

/// Its server is the one that the client dialled, before any NAT. `None` if no Link has its protocol.
pub fn read(entry: Entry<'_>, fate: Fate, timeouts: &Timeouts, now: Millis) -> Option<Reading> {
    let (request, mark, Entry(entry)) = (entry.request()?, entry.mark(), entry);
    let (status, is_picked_up) = (entry.be32(STATUS).unwrap_or(0), mark & PICKED_UP != 0);
    let protocols = [Protocol::Tcp, Protocol::Udp, Protocol::Ping];
    let protocol = protocols.into_iter().find(|it| it.number() == request.protocol)?;
    let bytes = COUNTERS.map(|way| entry.nested(way).be64(BYTES));
    let bytes = bytes[0].zip(bytes[1]).map(<[u64; 2]>::from);
    // A cut makes an entry with no bytes, in place of one that a flowtable held.
    if bytes == Some([0, 0]) {
        return None;
    }

    let stamp = |kind| entry.nested(TIMESTAMP).be64(kind).map(|ns| (ns / 1_000_000).cast_signed());
    let (began_at, seen_at) = (stamp(START).unwrap_or(0), stamp(STOP).unwrap_or(now));
    let tcp = entry.nested(PROTOCOL_INFO).nested(TCP_INFO).array(TCP_STATE).map(|[state]| state);
    let (has_cut_mark, is_in_flowtable) = (mark & CUT != 0, status & IS_IN_FLOWTABLE != 0);
    let state = match (tcp, fate) {
        (_, Fate::Begun) if !has_cut_mark => FlowState::Open,
        (Some(..ESTABLISHED), _) => FlowState::Unanswered,
        // A cut also marks the entries of connections that had ended before.
        _ if has_cut_mark && !matches!(tcp, Some(LAST_ACK..CLOSE)) => FlowState::Cut,
        (Some(CLOSE), _) if status & IS_ASSURED == 0 && !is_picked_up => FlowState::Unanswered,
        (Some(LAST_ACK..=CLOSE), _) | (_, Fate::Ended) => FlowState::Closed,
        (_, Fate::Begun | Fate::Listed) => FlowState::Open,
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
        client: request.from,
        server: request.to,
        protocol,
        bytes,
        state,
        is_picked_up,
    };
    // A cut deletes only UDP and ping flows, and what a flowtable holds.
    let is_flushed = state == FlowState::Lost && protocol == Protocol::Tcp && !is_in_flowtable;
    Some(Reading { connection, has_cut_mark, is_flushed })
}
