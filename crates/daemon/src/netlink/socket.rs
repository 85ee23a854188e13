//! Frames requests, and reads their answers.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use netlink_packet_core::{
    DefaultNla, Emitable, NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_EXCL,
    NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkHeader,
};
use netlink_sys::Socket;
use nix::sys::socket::{setsockopt, sockopt::SndBufForce};

use super::attributes::{Attributes, bytes_of};

/// The kernel fills no datagram beyond this.
pub const DATAGRAM: usize = 64 * 1024;
const DUMP_PATIENCE: Duration = Duration::from_secs(5);

pub struct Netlink {
    socket: Socket,
    buffer: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    One,
    /// It fails with `Interrupted`, after its last answer, if the objects changed meanwhile.
    Dump,
    /// Makes the object, or changes the one that is there.
    Create,
    CreateNew,
}

pub struct Request {
    pub kind: u16,
    pub flags: u16,
    pub payload: Vec<u8>,
}

/// What to do with the rest of a dump that the kernel has marked as interrupted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    Read,
    /// The socket is then of no more use. Closing it ends the dump.
    Leave,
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
        let each = |entry: &[u8]| kept.extend(keep(entry).transpose());
        if Netlink::open(protocol)?.exchange(&request, 1, Rest::Leave, each)? {
            return kept.into_iter().collect();
        }
        ensure!(began.elapsed() < DUMP_PATIENCE, "it changed during every attempt to list it");
    }
}

/// As [`Netlink::ask_all`] on a socket of its own. Gives the answers.
pub fn ask(protocol: isize, requests: &[Request]) -> io::Result<Vec<Vec<u8>>> {
    let mut answers = Vec::new();
    Netlink::open(protocol)?.ask_all(requests, |answer| answers.push(answer.to_vec()))?;
    Ok(answers)
}

impl Netlink {
    pub fn open(protocol: isize) -> io::Result<Self> {
        let mut socket = Socket::new(protocol)?;
        socket.bind_auto()?;
        Ok(Self { socket, buffer: Vec::with_capacity(DATAGRAM) })
    }

    /// For frequent dumps of little. The kernel clears a datagram as large as the reader takes.
    pub fn for_small_dumps(self) -> Self {
        Self { buffer: Vec::with_capacity(8 << 10), ..self }
    }

    /// Sends one request, and hands each answer's payload to `each`.
    pub fn ask(
        &mut self,
        kind: u16,
        mode: Mode,
        payload: &[u8],
        each: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let flags = match mode {
            Mode::One => NLM_F_ACK,
            Mode::Dump => NLM_F_DUMP,
            Mode::Create => NLM_F_ACK | NLM_F_CREATE,
            Mode::CreateNew => NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL,
        };
        let request = [Request { kind, flags, payload: payload.into() }];
        let is_whole = self.exchange(&request, 1, Rest::Read, each)?;
        if is_whole { Ok(()) } else { Err(ErrorKind::Interrupted.into()) }
    }

    /// Sends the requests in one datagram, and waits for each that has `NLM_F_ACK`.
    pub fn ask_all(&mut self, requests: &[Request], each: impl FnMut(&[u8])) -> io::Result<()> {
        let acknowledged = requests.iter().filter(|request| request.flags & NLM_F_ACK != 0).count();
        self.exchange(requests, acknowledged, Rest::Read, each).map(drop)
    }

    /// As [`Self::ask`], with netfilter's own header before the attributes.
    pub fn ask_netfilter(
        &mut self,
        (kind, family): (u16, u8),
        mode: Mode,
        attributes: &[DefaultNla],
        mut each: impl FnMut(Attributes<'_>),
    ) -> io::Result<()> {
        let payload = [vec![family, 0, 0, 0], bytes_of(&attributes)].concat();
        self.ask(kind, mode, &payload, |answer| each(Attributes::of_netfilter(answer)))
    }

    /// Asks for a list, which [`Self::read_part`] then reads at the caller's pace.
    pub fn begin_dump(mut self, kind: u16, payload: Vec<u8>) -> io::Result<Self> {
        self.send(&[Request { kind, flags: NLM_F_DUMP, payload }]).map(|()| self)
    }

    /// Hands over the entries of one datagram. False once the list has ended.
    pub fn read_part(&mut self, mut each: impl FnMut(&[u8])) -> io::Result<bool> {
        self.buffer.clear();
        self.socket.recv(&mut self.buffer, 0)?;
        for message in messages(&self.buffer) {
            match message? {
                (NLMSG_ERROR | NLMSG_DONE, _, payload) => return status(payload).map(|()| false),
                (.., payload) => each(payload),
            }
        }
        Ok(true)
    }

    fn send(&mut self, requests: &[Request]) -> io::Result<()> {
        self.buffer.clear();
        for Request { kind, flags, payload } in requests {
            let mut header = NetlinkHeader::default();
            header.length =
                (header.buffer_len() + payload.len()).try_into().map_err(io::Error::other)?;
            (header.message_type, header.flags) = (*kind, NLM_F_REQUEST | flags);
            self.buffer.extend_from_slice(&bytes_of(&header));
            self.buffer.extend_from_slice(payload);
        }
        if self.buffer.len() > DATAGRAM {
            // A transaction is one datagram, however large. Without real root, it has to fit as it is.
            let _ = setsockopt(&self.socket, SndBufForce, &self.buffer.len());
        }
        self.socket.send(&self.buffer, 0).map(drop)
    }

    /// Reads until so many answers have ended. False if a dump was interrupted.
    fn exchange(
        &mut self,
        requests: &[Request],
        mut endings: usize,
        rest: Rest,
        mut each: impl FnMut(&[u8]),
    ) -> io::Result<bool> {
        self.send(requests)?;
        let mut is_whole = true;
        while endings > 0 {
            self.buffer.clear();
            self.socket.recv(&mut self.buffer, 0)?;
            for message in messages(&self.buffer) {
                let (kind, flags, payload) = message?;
                is_whole &= flags & NLM_F_DUMP_INTR == 0;
                match kind {
                    _ if !is_whole && rest == Rest::Leave => return Ok(false),
                    NLMSG_ERROR | NLMSG_DONE => {
                        status(payload)?;
                        endings = endings.saturating_sub(1);
                    }
                    _ => each(payload),
                }
            }
        }
        Ok(is_whole)
    }
}

/// The type, flags and payload of each message in a datagram.
pub fn messages(mut datagram: &[u8]) -> impl Iterator<Item = io::Result<(u16, u16, &[u8])>> {
    std::iter::from_fn(move || {
        let rest = Some(std::mem::take(&mut datagram)).filter(|rest| !rest.is_empty())?;
        Some(NetlinkBuffer::new_checked(rest).map_err(io::Error::other).map(|message| {
            let length = (message.length() as usize).next_multiple_of(4);
            datagram = rest.get(length..).unwrap_or_default();
            (message.message_type(), message.flags(), message.payload())
        }))
    })
}

/// Turns the kernel's "no such object" into `false`.
pub fn found(result: io::Result<()>) -> io::Result<bool> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        other => other.map(|()| true),
    }
}

fn status(payload: &[u8]) -> io::Result<()> {
    match payload.first_chunk().map_or(0, |code| i32::from_ne_bytes(*code)) {
        0.. => Ok(()),
        code => Err(io::Error::from_raw_os_error(code.saturating_abs())),
    }
}
