//! Netlink requests whose answers are read in place.
//!
//! Typed netfilter messages would parse every expression of every rule: that is slow at 10,000
//! Links, and one foreign rule that they do not know would fail the whole listing.

use std::io;

use netlink_packet_core::{
    DefaultNla, Emitable, NLA_F_NESTED, NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_DUMP_INTR,
    NLM_F_EXCL, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkHeader, NlasIterator,
};
use netlink_sys::Socket;

/// The kernel fills no datagram beyond this.
pub const DATAGRAM: usize = 64 * 1024;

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

/// A run of attributes.
#[derive(Clone, Copy, Default)]
pub struct Attributes<'a>(pub &'a [u8]);

impl Netlink {
    pub fn open(protocol: isize) -> io::Result<Self> {
        let mut socket = Socket::new(protocol)?;
        socket.bind_auto()?;
        Ok(Self { socket, buffer: Vec::with_capacity(DATAGRAM) })
    }

    /// Sends one request, and hands each answer's payload to `each`.
    pub fn ask(
        &mut self,
        kind: u16,
        mode: Mode,
        payload: &[u8],
        mut each: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let mut header = NetlinkHeader::default();
        header.length =
            u32::try_from(header.buffer_len() + payload.len()).map_err(io::Error::other)?;
        header.message_type = kind;
        header.flags = NLM_F_REQUEST
            | match mode {
                Mode::One => NLM_F_ACK,
                Mode::Dump => NLM_F_DUMP,
                Mode::Create => NLM_F_ACK | NLM_F_CREATE,
                Mode::CreateNew => NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL,
            };
        self.socket.send(&[&emit(&header), payload].concat(), 0)?;
        let mut is_whole = true;
        loop {
            self.buffer.clear();
            self.socket.recv(&mut self.buffer, 0)?;
            for message in messages(&self.buffer) {
                let (kind, flags, payload) = message?;
                is_whole &= flags & NLM_F_DUMP_INTR == 0;
                match kind {
                    NLMSG_ERROR | NLMSG_DONE if is_whole => return status(payload),
                    NLMSG_ERROR | NLMSG_DONE => {
                        return status(payload).and(Err(io::ErrorKind::Interrupted.into()));
                    }
                    _ => each(payload),
                }
            }
        }
    }

    /// As [`Self::ask`], with netfilter's own header before the attributes.
    pub fn ask_netfilter(
        &mut self,
        (kind, family): (u16, u8),
        mode: Mode,
        attributes: &[DefaultNla],
        mut each: impl FnMut(Attributes<'_>),
    ) -> io::Result<()> {
        let payload = [vec![family, 0, 0, 0], emit(&attributes)].concat();
        self.ask(kind, mode, &payload, |answer| each(Attributes::of_netfilter(answer)))
    }
}

impl<'a> Attributes<'a> {
    pub fn of_netfilter(payload: &'a [u8]) -> Self {
        Self(payload.get(4..).unwrap_or_default())
    }

    pub fn iter(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        NlasIterator::new(self.0).map_while(Result::ok).map(|attribute| {
            let (kind, length) = (attribute.kind(), usize::from(attribute.length()));
            (kind, &attribute.into_inner()[4..length])
        })
    }

    pub fn get(self, kind: u16) -> Option<&'a [u8]> {
        self.iter().find(|(found, _)| *found == kind).map(|(_, value)| value)
    }

    /// Empty if there is no such attribute.
    pub fn nested(self, kind: u16) -> Self {
        Self(self.get(kind).unwrap_or_default())
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.iter().map(|(_, value)| Self(value))
    }

    pub fn array<const N: usize>(self, kind: u16) -> Option<[u8; N]> {
        self.get(kind)?.try_into().ok()
    }

    pub fn be32(self, kind: u16) -> Option<u32> {
        self.array(kind).map(u32::from_be_bytes)
    }

    pub fn be64(self, kind: u16) -> Option<u64> {
        self.array(kind).map(u64::from_be_bytes)
    }

    pub fn text(self, kind: u16) -> Option<&'a str> {
        std::str::from_utf8(self.get(kind)?.strip_suffix(&[0])?).ok()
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

pub fn text(kind: u16, value: &str) -> DefaultNla {
    DefaultNla::new(kind, [value.as_bytes(), &[0]].concat())
}

pub fn nested(kind: u16, inner: DefaultNla) -> DefaultNla {
    DefaultNla::new(kind | NLA_F_NESTED, emit(&inner))
}

pub fn emit(value: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; value.buffer_len()];
    value.emit(&mut bytes);
    bytes
}

/// Turns the kernel's "no such object" into `false`.
pub fn found(result: io::Result<()>) -> io::Result<bool> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        other => other.map(|()| true),
    }
}

fn status(payload: &[u8]) -> io::Result<()> {
    match payload.first_chunk().map_or(0, |code| i32::from_ne_bytes(*code)) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code.saturating_abs())),
    }
}
