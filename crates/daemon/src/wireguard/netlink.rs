//! Netlink exchanges that the typed clients cannot make: they hide a message's flags, and so take
//! a dump that the kernel marks as interrupted for a whole one.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use netlink_packet_core::{
    Emitable, NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR,
    NetlinkBuffer, NetlinkHeader,
};
use netlink_sys::Socket;

/// The kernel fills no datagram beyond this.
const DATAGRAM: usize = 32 * 1024;
const DUMP_PATIENCE: Duration = Duration::from_secs(5);

pub struct Request {
    pub kind: u16,
    pub flags: u16,
    pub payload: Vec<u8>,
}

/// What `keep` makes of each entry of a list, as the list stood at one moment.
pub fn dump<T>(
    protocol: isize,
    kind: u16,
    payload: Vec<u8>,
    keep: impl Fn(&[u8]) -> Result<Option<T>>,
) -> Result<Vec<T>> {
    let (request, began) = ([Request { kind, flags: NLM_F_DUMP, payload }], Instant::now());
    loop {
        let mut kept = Vec::new();
        let is_whole = exchange(protocol, &request, 1, |entry| {
            kept.extend(keep(entry).transpose());
        })?;
        if is_whole {
            return kept.into_iter().collect();
        }
        ensure!(began.elapsed() < DUMP_PATIENCE, "it changed during every attempt to list it");
    }
}

/// Sends the requests in one datagram, and waits for each that has `NLM_F_ACK`. Gives the answers.
pub fn ask(protocol: isize, requests: &[Request]) -> io::Result<Vec<Vec<u8>>> {
    let acknowledged = requests.iter().filter(|request| request.flags & NLM_F_ACK != 0).count();
    let mut answers = Vec::new();
    exchange(protocol, requests, acknowledged, |answer| answers.push(answer.to_vec()))?;
    Ok(answers)
}

pub fn bytes_of(value: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; value.buffer_len()];
    value.emit(&mut bytes);
    bytes
}

/// False as soon as the kernel marks a message as interrupted. Closing the socket ends that dump.
fn exchange(
    protocol: isize,
    requests: &[Request],
    mut endings: usize,
    mut each: impl FnMut(&[u8]),
) -> io::Result<bool> {
    let socket = Socket::new(protocol)?;
    let mut datagram = Vec::with_capacity(DATAGRAM);
    for Request { kind, flags, payload } in requests {
        let mut header = NetlinkHeader::default();
        header.length =
            (header.buffer_len() + payload.len()).try_into().map_err(io::Error::other)?;
        (header.message_type, header.flags) = (*kind, NLM_F_REQUEST | flags);
        datagram.extend([&bytes_of(&header), payload].into_iter().flatten());
    }
    socket.send(&datagram, 0)?;
    while endings > 0 {
        datagram.clear();
        socket.recv(&mut datagram, 0)?;
        let mut rest = &datagram[..];
        while !rest.is_empty() {
            let message = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
            let code = message.payload().first_chunk().map_or(0, |code| i32::from_ne_bytes(*code));
            match message.message_type() {
                _ if message.flags() & NLM_F_DUMP_INTR != 0 => return Ok(false),
                NLMSG_ERROR | NLMSG_DONE if code < 0 => {
                    return Err(io::Error::from_raw_os_error(code.saturating_abs()));
                }
                NLMSG_ERROR | NLMSG_DONE => endings = endings.saturating_sub(1),
                _ => each(message.payload()),
            }
            rest = rest.get((message.length() as usize).next_multiple_of(4)..).unwrap_or_default();
        }
    }
    Ok(true)
}
