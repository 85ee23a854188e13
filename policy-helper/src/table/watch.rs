//! Hears of every commit to nftables, and tells which were drift in smm's table.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context, Result};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_NETFILTER;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use smm_daemon::netlink::{Attributes, DATAGRAM, messages};

use super::read::{
    ELEMENTS, FAMILY_INET, FoundRule, IN_CONTAINER, IN_TABLE, NFTABLES, RULE_HANDLE, parse_rule,
    slot,
};
use super::{ADMITTED, CHAIN, DRAINING, REFUSING, SET, STAMP, TABLE, WIDE};

const GROUP_NFTABLES: u32 = 7;
/// Room for the notifications of a commit of some 50,000 Links.
const QUEUE_BYTES: usize = 64 << 20;
/// Another program's endless commits must not keep the daemon from its other work.
const DATAGRAMS_PER_TURN: usize = 20_000;

const DELETE_TABLE: u16 = 2;
const NEW_RULE: u16 = 6;
const DELETE_RULE: u16 = 8;
const NEW_ELEMENT: u16 = 12;
const DELETE_ELEMENT: u16 = 14;
const COMMIT_ENDS: u16 = 15;

/// How far a change by somebody else went, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Drift {
    /// Rules in `links` or elements in the gate's sets, which are control's to mend.
    Links,
    /// Or anything at all, where notifications were lost. Loading the base finds out.
    Base,
    /// The table was deleted. What stands in its place is from a saved ruleset.
    Table,
}

pub struct Watch {
    socket: Socket,
    commit: Commit,
}

#[derive(Default)]
struct Commit {
    touched: Option<Drift>,
    stamp_added: bool,
    stamp_deleted: bool,
}

impl Watch {
    pub fn open() -> Result<Self> {
        let open = || -> std::io::Result<Socket> {
            let mut socket = Socket::new(NETLINK_NETFILTER)?;
            socket.bind_auto()?;
            socket.set_non_blocking(true)?;
            socket.add_membership(GROUP_NFTABLES)?;
            Ok(socket)
        };
        let socket = open().context("cannot listen to nftables")?;
        // A user namespace may not have so much. Overflows are then more frequent, and no less safe.
        smm_daemon::netlink::lengthen_queue(&socket, QUEUE_BYTES);
        Ok(Self { socket, commit: Commit::default() })
    }

    /// Carries out on these rules of `links` what the kernel has announced. It fails if any news was lost.
    pub(super) fn follow(&mut self, rules: &mut BTreeMap<u64, FoundRule>) -> Result<()> {
        let mut buffer = Vec::with_capacity(DATAGRAM);
        loop {
            buffer.clear();
            match self.socket.recv(&mut buffer, 0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                heard => heard.context("cannot hear from nftables")?,
            };
            for message in messages(&buffer) {
                let (kind, _, payload) = message?;
                let object = Attributes::of_netfilter(payload);
                if payload.first() == Some(&FAMILY_INET) && object.text(IN_TABLE) == Some(TABLE) {
                    match (kind ^ NFTABLES, object.text(IN_CONTAINER), object.be64(RULE_HANDLE)) {
                        (NEW_RULE, Some(CHAIN), _) => rules.extend(parse_rule(object)),
                        (DELETE_RULE, Some(CHAIN), Some(handle)) => _ = rules.remove(&handle),
                        (DELETE_TABLE, ..) => anyhow::bail!("the table was deleted meanwhile"),
                        _ => {}
                    }
                }
            }
        }
    }

    /// Waits for notifications, at most this long, and gives the worst drift among them.
    pub fn wait(&mut self, longest: Duration) -> Result<Option<Drift>> {
        let readable = PollFd::new(self.socket.as_fd(), PollFlags::POLLIN);
        match poll(&mut [readable], PollTimeout::try_from(longest)?) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error).context("cannot wait for nftables"),
        }
        let mut drift = None;
        let mut buffer = Vec::with_capacity(DATAGRAM);
        for _ in 0..DATAGRAMS_PER_TURN {
            buffer.clear();
            match self.socket.recv(&mut buffer, 0) {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.raw_os_error() == Some(Errno::ENOBUFS as i32) => {
                    // Notifications were lost, and the end of a commit may be among them. A fresh
                    // socket keeps a stamp from before the gap from covering a commit after it.
                    *self = Self::open()?;
                    return Ok(drift.max(Some(Drift::Base)));
                }
                Err(error) => return Err(error).context("cannot hear from nftables"),
            }
            for message in messages(&buffer) {
                let (kind, _, payload) = message?;
                drift = drift.max(self.commit.note(kind ^ NFTABLES, payload));
            }
        }
        Ok(drift)
    }
}

impl Commit {
    /// Gives the commit's drift once it ends.
    fn note(&mut self, kind: u16, payload: &[u8]) -> Option<Drift> {
        if kind == COMMIT_ENDS {
            let ended = std::mem::take(self);
            return ended.touched.filter(|_| !(ended.stamp_added && ended.stamp_deleted));
        }
        let object = Attributes::of_netfilter(payload);
        if payload.first() != Some(&FAMILY_INET) || object.text(IN_TABLE) != Some(TABLE) {
            return None;
        }
        let reach = match (kind, object.text(IN_CONTAINER)) {
            (DELETE_TABLE, _) => Drift::Table,
            (NEW_RULE | DELETE_RULE, Some(CHAIN))
            | (NEW_ELEMENT | DELETE_ELEMENT, Some(WIDE | DRAINING | REFUSING | ADMITTED)) => {
                Drift::Links
            }
            (NEW_ELEMENT | DELETE_ELEMENT, Some(SET)) => {
                let is_stamp =
                    object.nested(ELEMENTS).items().any(|element| slot(element) == STAMP);
                self.stamp_added |= is_stamp && kind == NEW_ELEMENT;
                self.stamp_deleted |= is_stamp && kind == DELETE_ELEMENT;
                Drift::Links
            }
            _ => Drift::Base,
        };
        self.touched = self.touched.max(Some(reach));
        None
    }
}
