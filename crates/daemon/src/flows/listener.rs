//! The socket on which conntrack tells of entries that come and go.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use anyhow::{Context, Result};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_NETFILTER;
use nix::errno::Errno;

use super::entry::Fate;
use crate::conntrack::Entry;
use crate::netlink::{Attributes, lengthen_queue, messages};

const MESSAGE_NEW: u16 = 0x100;
/// Each datagram holds one entry.
const LONGEST_NEWS: usize = 8 << 10;

pub struct Listener(Socket);

/// By the number of its netlink group.
#[derive(Clone, Copy)]
pub enum Topic {
    Beginnings = 1,
    Ends = 3,
}

/// One turn of listening. It is bounded, so that an endless flood holds up nothing else.
pub struct News {
    /// The kernel says so once, and goes on dropping until the socket is empty.
    pub has_overflowed: bool,
    left: usize,
    buffer: Vec<u8>,
}

impl Listener {
    /// A user namespace may not allow so long a queue. Overflows are then more frequent.
    pub fn open(topics: &[Topic], queue_bytes: usize) -> Result<Self> {
        let open = || -> io::Result<Socket> {
            let mut socket = Socket::new(NETLINK_NETFILTER)?;
            socket.bind_auto()?;
            socket.set_non_blocking(true)?;
            topics.iter().try_for_each(|topic| socket.add_membership(*topic as u32))?;
            Ok(socket)
        };
        let socket = open().context("cannot listen to conntrack")?;
        lengthen_queue(&socket, queue_bytes);
        Ok(Self(socket))
    }

    /// `None` once the socket is empty, or the turn is over.
    pub fn next<'a>(&self, news: &'a mut News) -> Result<Option<(Entry<'a>, Fate)>> {
        loop {
            let Some(left) = news.left.checked_sub(1) else { return Ok(None) };
            news.buffer.clear();
            match self.0.recv(&mut news.buffer, 0) {
                Ok(_) => break news.left = left,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) if error.raw_os_error() == Some(Errno::ENOBUFS as i32) => {
                    (news.has_overflowed, news.left) = (true, left);
                }
                Err(error) => return Err(error).context("cannot hear from conntrack"),
            }
        }
        let (kind, _, payload) =
            messages(&news.buffer).next().context("conntrack sent nothing")??;
        // The header names the socket that asked for the deletion, or 0 for the kernel.
        let fate = match news.buffer.get(12..16) {
            _ if kind == MESSAGE_NEW => Fate::Begun,
            Some([0, 0, 0, 0]) => Fate::Ended,
            _ => Fate::Deleted,
        };
        Ok(Some((Entry(Attributes::of_netfilter(payload)), fate)))
    }
}

impl News {
    pub fn at_most(count: usize) -> Self {
        Self { has_overflowed: false, left: count, buffer: Vec::with_capacity(LONGEST_NEWS) }
    }

    /// Whether the turn ended before the socket was seen empty.
    pub fn may_have_more(&self) -> bool {
        self.left == 0
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Listener {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
