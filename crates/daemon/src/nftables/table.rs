//! Changes to a table.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLM_F_ACK, NLM_F_APPEND, NLM_F_CREATE};
use nix::libc::{
    ENOENT, EOPNOTSUPP, EPROTONOSUPPORT, NETLINK_NETFILTER, NFNL_MSG_BATCH_BEGIN,
    NFNL_MSG_BATCH_END, NFNL_SUBSYS_NFTABLES, NFPROTO_INET, NFPROTO_IPV4, NFT_MSG_DELRULE,
    NFT_MSG_DELSETELEM, NFT_MSG_DELTABLE, NFT_MSG_NEWCHAIN, NFT_MSG_NEWRULE, NFT_MSG_NEWSET,
    NFT_MSG_NEWSETELEM, NFT_MSG_NEWTABLE, NFT_SET_CONSTANT, NFT_SET_EVAL, NFT_SET_TIMEOUT,
};

use super::expressions::{Expressions, long, number, value};
use crate::netlink::{self, Netlink, Request, bytes_of, nested, text};

/// An attribute holds 64 KiB, and an element with a comment takes up to 240 bytes.
const ELEMENTS_AT_ONCE: usize = 250;
const MESSAGE_HEADER: usize = 16;
const IS_CATCH_ALL: i32 = 2;

/// Changes to one table. They are one transaction where netlink can carry it whole, and otherwise
/// take effect in the order in which they were made.
pub struct Table {
    family: i32,
    name: &'static str,
    requests: Vec<Request>,
}

/// The number by which `nft` knows how to print a key, and the key's length.
#[derive(Clone, Copy)]
pub struct KeyType(i32, i32);

/// A set whose elements can time out.
#[derive(Clone, Copy)]
pub struct Set {
    pub name: &'static str,
    pub key: KeyType,
    /// Of a set that packets fill: how long an element lasts, and how many there may be.
    pub filled: Option<(Duration, i32)>,
    pub counts: bool,
}

/// An element to add to a set, or to delete.
#[derive(Clone, Default)]
pub struct Entry {
    /// `None` is nft's `*`.
    pub key: Option<Vec<u8>>,
    /// The highest key of a range.
    pub last: Option<Vec<u8>>,
    pub life: Option<Duration>,
    pub comment: Option<String>,
    /// The bytes and the packets at which its counter starts, in a set that counts.
    pub counted: Option<(u64, u64)>,
}

/// Where a new rule goes in its chain.
#[derive(Clone, Copy)]
pub enum Place {
    First,
    /// The rule with this handle.
    After(u64),
    Last,
}

impl KeyType {
    pub const ADDRESS: Self = Self(7, 4);
    pub const PAIR: Self = Self(7 << 6 | 7, 8);
    pub const PROTOCOL: Self = Self(12, 1);
    /// An address, a protocol and a port, each padded to four bytes.
    pub const SERVICE: Self = Self(7 << 12 | 12 << 6 | 13, 12);
}

impl Table {
    /// For one of the family `ip` that exists.
    pub fn change(name: &'static str) -> Self {
        Self { family: NFPROTO_IPV4, name, requests: Vec::new() }
    }

    pub fn change_inet(name: &'static str) -> Self {
        Self { family: NFPROTO_INET, ..Self::change(name) }
    }

    /// Takes the place of any table of that name in the family `ip`.
    pub fn new(name: &'static str) -> Self {
        let mut table = Self::change(name);
        for step in [NFT_MSG_NEWTABLE, NFT_MSG_DELTABLE, NFT_MSG_NEWTABLE] {
            table.add(step, &[]);
        }
        table
    }

    /// `kind` is `filter` or `nat`.
    pub fn chain(&mut self, name: &str, kind: &str, hook: i32, priority: i32) {
        let hook = nested(4, &[number(1, hook), number(2, priority)]);
        self.add(NFT_MSG_NEWCHAIN, &[text(3, name), hook, text(7, kind)]);
    }

    /// One that only other chains lead to.
    pub fn side_chain(&mut self, name: &str) {
        self.add(NFT_MSG_NEWCHAIN, &[text(3, name)]);
    }

    pub fn empty_chain(&mut self, name: &str) {
        self.add(NFT_MSG_DELRULE, &[text(2, name)]);
    }

    pub fn rule(&mut self, chain: &str, parts: &[&Expressions]) {
        self.rule_at(chain, Place::Last, parts, None);
    }

    pub fn rule_at(
        &mut self,
        chain: &str,
        place: Place,
        parts: &[&Expressions],
        note: Option<&str>,
    ) {
        let parts = Vec::from_iter(parts.iter().copied().flatten().cloned());
        let mut attributes = vec![text(2, chain), nested(4, &parts)];
        attributes.extend(note.map(|note| comment(7, note)));
        if let Place::After(handle) = place {
            attributes.push(long(6, handle));
        }
        let mut request = self.request(NFT_MSG_NEWRULE, &attributes);
        if let Place::First = place {
            request.flags &= !NLM_F_APPEND;
        }
        self.requests.push(request);
    }

    pub fn delete_rule(&mut self, chain: &str, handle: u64) {
        self.add(NFT_MSG_DELRULE, &[text(2, chain), long(3, handle)]);
    }

    /// Once a rule uses it, nobody can change it.
    pub fn set(&mut self, name: &str, addresses: &[Ipv4Addr]) {
        self.new_set(name, KeyType::ADDRESS, NFT_SET_CONSTANT, &[]);
        self.insert(name, addresses.iter().map(|address| (address.octets(), None)));
    }

    pub fn timed_set(&mut self, Set { name, key, filled, counts }: Set) {
        let bounds = filled
            .map(|(life, size)| [long(11, milliseconds(life)), nested(9, &[number(1, size)])]);
        let flags = NFT_SET_TIMEOUT | filled.map_or(0, |_| NFT_SET_EVAL);
        let more = bounds.into_iter().flatten().chain(counts.then(|| counter(17, (0, 0))));
        self.new_set(name, key, flags, &Vec::from_iter(more));
    }

    /// An element that is there may keep its timeout.
    pub fn insert(
        &mut self,
        set: &str,
        elements: impl IntoIterator<Item = (impl AsRef<[u8]>, Option<Duration>)>,
    ) {
        let entry = |(key, life)| Entry { life, ..Entry::of(key) };
        self.insert_entries(set, elements.into_iter().map(entry));
    }

    pub fn insert_entries(&mut self, set: &str, entries: impl IntoIterator<Item = Entry>) {
        self.elements(NFT_MSG_NEWSETELEM, set, entries);
    }

    /// Deleting an element that has just timed out would fail the transaction, so each is added first.
    pub fn delete(&mut self, set: &str, keys: &[impl AsRef<[u8]>]) {
        for some in keys.chunks(ELEMENTS_AT_ONCE) {
            self.insert(set, some.iter().map(|key| (key, Some(Duration::from_secs(1)))));
            self.delete_entries(set, some.iter().map(Entry::of));
        }
    }

    /// The transaction fails unless the set has each.
    pub fn delete_entries(&mut self, set: &str, entries: impl IntoIterator<Item = Entry>) {
        self.elements(NFT_MSG_DELSETELEM, set, entries);
    }

    pub fn empty_set(&mut self, name: &str) {
        self.add(NFT_MSG_DELSETELEM, &[text(2, name)]);
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn write(self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let name = self.name;
        Netlink::open(NETLINK_NETFILTER as isize)
            .and_then(|mut socket| self.write_by(&mut socket))
            .with_context(|| format!("cannot write the nftables table {name}"))
    }

    /// After a failure the socket may hold further errors, and is of no more use.
    pub fn write_by(self, socket: &mut Netlink) -> io::Result<()> {
        let (room, mut part, mut bytes) = (netlink::longest_batch()?, Vec::new(), 0);
        for request in self.requests {
            let length = MESSAGE_HEADER + request.payload.len();
            if bytes + length > room && !part.is_empty() {
                commit(socket, std::mem::take(&mut part))?;
                bytes = 0;
            }
            bytes += length;
            part.push(request);
        }
        commit(socket, part)
    }

    pub(super) fn request(&self, message: i32, attributes: &[DefaultNla]) -> Request {
        let is_deletion =
            [NFT_MSG_DELTABLE, NFT_MSG_DELRULE, NFT_MSG_DELSETELEM].contains(&message);
        let header = vec![self.family as u8, 0, 0, 0];
        Request {
            kind: (NFNL_SUBSYS_NFTABLES << 8 | message) as u16,
            flags: if is_deletion { 0 } else { NLM_F_CREATE | NLM_F_APPEND },
            payload: [header, bytes_of(&text(1, self.name)), bytes_of(&attributes)].concat(),
        }
    }

    fn new_set(
        &mut self,
        name: &str,
        KeyType(kind, length): KeyType,
        flags: i32,
        more: &[DefaultNla],
    ) {
        let id = number(10, self.requests.len() as i32);
        let shape = [text(2, name), number(3, flags), number(4, kind), number(5, length), id];
        self.add(NFT_MSG_NEWSET, &[&shape, more].concat());
    }

    fn elements(&mut self, message: i32, set: &str, entries: impl IntoIterator<Item = Entry>) {
        let elements = Vec::from_iter(entries.into_iter().map(Entry::into_attribute));
        for some in elements.chunks(ELEMENTS_AT_ONCE) {
            self.add(message, &[text(2, set), nested(3, some)]);
        }
    }

    fn add(&mut self, message: i32, attributes: &[DefaultNla]) {
        self.requests.push(self.request(message, attributes));
    }
}

impl Entry {
    pub fn of(key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().into()), ..Self::default() }
    }

    fn into_attribute(self) -> DefaultNla {
        let parts = [
            Some(self.key.map_or_else(|| number(3, IS_CATCH_ALL), |key| value(1, &key))),
            self.last.map(|last| value(10, &last)),
            self.life.map(|life| long(4, milliseconds(life))),
            self.comment.map(|note| comment(6, &note)),
            self.counted.map(|counted| counter(7, counted)),
        ];
        nested(1, &Vec::from_iter(parts.into_iter().flatten()))
    }
}

/// True if it was there. A kernel without nftables never had it.
pub fn remove(table: &'static str) -> Result<bool> {
    let removal = vec![Table::change(table).request(NFT_MSG_DELTABLE, &[])];
    match Netlink::open(NETLINK_NETFILTER as isize).and_then(|mut it| commit(&mut it, removal)) {
        Err(e) if matches!(e.raw_os_error(), Some(ENOENT | EOPNOTSUPP | EPROTONOSUPPORT)) => {
            Ok(false)
        }
        done => done.map(|()| true).with_context(|| format!("cannot remove {table}")),
    }
}

/// To the kernel, a timeout of 0 means for ever. It rounds down to its ticks, which may be 10 ms.
fn milliseconds(life: Duration) -> u64 {
    life.as_millis().max(10) as u64
}

fn counter(kind: u16, (bytes, packets): (u64, u64)) -> DefaultNla {
    nested(kind, &[text(1, "counter"), nested(2, &[long(1, bytes), long(2, packets)])])
}

/// nft keeps a comment in user data: a type of 0, a length, and a C string.
fn comment(kind: u16, comment: &str) -> DefaultNla {
    DefaultNla::new(kind, [&[0, comment.len() as u8 + 1], comment.as_bytes(), &[0]].concat())
}

fn commit(socket: &mut Netlink, mut batch: Vec<Request>) -> io::Result<()> {
    let bound = |kind: i32| Request {
        kind: kind as u16,
        flags: 0,
        payload: vec![0, 0, 0, NFNL_SUBSYS_NFTABLES as u8],
    };
    // An error comes unasked, and an answer to each request would overflow the socket.
    if let Some(last) = batch.last_mut() {
        last.flags |= NLM_F_ACK;
    }
    batch.insert(0, bound(NFNL_MSG_BATCH_BEGIN));
    batch.push(bound(NFNL_MSG_BATCH_END));
    socket.ask_all(&batch, |_| {})
}
