//! Tables of the family `ip`. The attributes' numbers are those of `linux/netfilter/nf_tables.h`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use netlink_packet_core::{DefaultNla, NLM_F_ACK, NLM_F_APPEND, NLM_F_CREATE};
use nix::libc::{
    ENOENT, EOPNOTSUPP, EPROTONOSUPPORT, NETLINK_NETFILTER, NFNL_MSG_BATCH_BEGIN,
    NFNL_MSG_BATCH_END, NFNL_SUBSYS_NFTABLES, NFPROTO_IPV4, NFT_MSG_DELRULE, NFT_MSG_DELSETELEM,
    NFT_MSG_DELTABLE, NFT_MSG_GETRULE, NFT_MSG_GETSETELEM, NFT_MSG_NEWCHAIN, NFT_MSG_NEWRULE,
    NFT_MSG_NEWSET, NFT_MSG_NEWSETELEM, NFT_MSG_NEWTABLE, NFT_SET_CONSTANT, NFT_SET_EVAL,
    NFT_SET_TIMEOUT,
};
use smm_daemon::netlink::{self, Attributes, Mode, Netlink, Request, bytes_of, nested, text};

use super::expressions::{Expressions, long, number, value};

/// An attribute holds 64 KiB.
const ELEMENTS_AT_ONCE: usize = 1000;
const MESSAGE_HEADER: usize = 16;

/// Changes to one table. They are one transaction where netlink can carry it whole, and otherwise
/// take effect in the order in which they were made.
pub struct Table {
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

pub struct Element {
    pub key: Vec<u8>,
    pub left: Option<Duration>,
    pub packets: u64,
    pub bytes: u64,
}

impl KeyType {
    pub const ADDRESS: Self = Self(7, 4);
    pub const PAIR: Self = Self(7 << 6 | 7, 8);
    pub const PROTOCOL: Self = Self(12, 1);
    /// An address, a protocol and a port, each padded to four bytes.
    pub const SERVICE: Self = Self(7 << 12 | 12 << 6 | 13, 12);
}

impl Table {
    /// For one that exists.
    pub fn change(name: &'static str) -> Self {
        Self { name, requests: Vec::new() }
    }

    /// Takes the place of any table of that name.
    pub fn new(name: &'static str) -> Self {
        let steps = [NFT_MSG_NEWTABLE, NFT_MSG_DELTABLE, NFT_MSG_NEWTABLE];
        Self { name, requests: steps.map(|step| request(step, name, &[])).into() }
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
        let parts = Vec::from_iter(parts.iter().copied().flatten().cloned());
        self.add(NFT_MSG_NEWRULE, &[text(2, chain), nested(4, &parts)]);
    }

    /// Once a rule uses it, nobody can change it.
    pub fn set(&mut self, name: &str, addresses: &[Ipv4Addr]) {
        self.new_set(name, KeyType::ADDRESS, NFT_SET_CONSTANT, &[]);
        self.insert(name, addresses.iter().map(|address| (address.octets(), None)));
    }

    pub fn timed_set(&mut self, Set { name, key, filled, counts }: Set) {
        let bounds = filled
            .map(|(life, size)| [long(11, milliseconds(life)), nested(9, &[number(1, size)])]);
        let counter = counts.then(|| nested(17, &[text(1, "counter"), nested(2, &[])]));
        let flags = NFT_SET_TIMEOUT | filled.map_or(0, |_| NFT_SET_EVAL);
        self.new_set(
            name,
            key,
            flags,
            &Vec::from_iter(bounds.into_iter().flatten().chain(counter)),
        );
    }

    /// An element that is there may keep its timeout.
    pub fn insert(
        &mut self,
        set: &str,
        elements: impl IntoIterator<Item = (impl AsRef<[u8]>, Option<Duration>)>,
    ) {
        self.elements(NFT_MSG_NEWSETELEM, set, elements);
    }

    /// Deleting an element that has just timed out would fail the transaction, so each is added first.
    pub fn delete(&mut self, set: &str, keys: &[impl AsRef<[u8]>]) {
        for some in keys.chunks(ELEMENTS_AT_ONCE) {
            self.insert(set, some.iter().map(|key| (key, Some(Duration::from_secs(1)))));
            self.elements(NFT_MSG_DELSETELEM, set, some.iter().map(|key| (key, None)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn write(self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        commit_in_parts(self.requests)
            .with_context(|| format!("cannot write the nftables table {}", self.name))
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

    fn elements(
        &mut self,
        message: i32,
        set: &str,
        elements: impl IntoIterator<Item = (impl AsRef<[u8]>, Option<Duration>)>,
    ) {
        let elements = Vec::from_iter(elements.into_iter().map(|(key, life)| {
            let life = life.map(|life| long(4, milliseconds(life)));
            nested(1, &Vec::from_iter([value(1, key.as_ref())].into_iter().chain(life)))
        }));
        for some in elements.chunks(ELEMENTS_AT_ONCE) {
            self.add(message, &[text(2, set), nested(3, some)]);
        }
    }

    fn add(&mut self, message: i32, attributes: &[DefaultNla]) {
        self.requests.push(request(message, self.name, attributes));
    }
}

/// What `keep` makes of the bytes of each rule.
pub fn rules<T>(table: &str, keep: impl Fn(&[u8]) -> T) -> Result<Vec<T>> {
    let Request { kind, payload, .. } = request(NFT_MSG_GETRULE, table, &[]);
    // The header changes with every commit to any table.
    let keep = |rule: &[u8]| Ok(rule.get(4..).map(&keep));
    netlink::dump(NETLINK_NETFILTER as isize, kind, payload, keep)
        .context("cannot list nftables rules")
}

/// It changes with any rule, and is empty if there is no such table.
pub fn fingerprint(table: &str) -> Result<Vec<u64>> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    rules(table, |rule| hasher.hash_one(rule))
}

pub fn elements(table: &str, set: &str) -> Result<Vec<Element>> {
    let Request { kind, payload, .. } = request(NFT_MSG_GETSETELEM, table, &[text(2, set)]);
    let keep = |part: &[u8]| Ok(Some(Vec::from_iter(elements_in(part))));
    let parts = netlink::dump(NETLINK_NETFILTER as isize, kind, payload, keep);
    Ok(parts.with_context(|| format!("cannot list the set {set}"))?.into_iter().flatten().collect())
}

/// As [`elements`], for one who asks many times a second. It fails if a commit comes in between.
pub fn elements_by(socket: &mut Netlink, table: &str, set: &str) -> io::Result<Vec<Element>> {
    let Request { kind, payload, .. } = request(NFT_MSG_GETSETELEM, table, &[text(2, set)]);
    let mut all = Vec::new();
    socket.ask(kind, Mode::Dump, &payload, |part| all.extend(elements_in(part))).map(|()| all)
}

/// True if it was there. A kernel without nftables never had it.
pub fn remove(table: &str) -> Result<bool> {
    match commit(vec![request(NFT_MSG_DELTABLE, table, &[])]) {
        Err(e) if matches!(e.raw_os_error(), Some(ENOENT | EOPNOTSUPP | EPROTONOSUPPORT)) => {
            Ok(false)
        }
        done => done.map(|()| true).with_context(|| format!("cannot remove {table}")),
    }
}

fn elements_in(part: &[u8]) -> impl Iterator<Item = Element> {
    Attributes::of_netfilter(part).nested(3).items().map(|element| {
        let counter = element.nested(7).nested(2);
        Element {
            key: element.nested(1).get(1).unwrap_or_default().into(),
            left: element.be64(5).map(Duration::from_millis),
            bytes: counter.be64(1).unwrap_or(0),
            packets: counter.be64(2).unwrap_or(0),
        }
    })
}

/// To the kernel, a timeout of 0 means for ever. It rounds down to its ticks, which may be 10 ms.
fn milliseconds(life: Duration) -> u64 {
    life.as_millis().max(10) as u64
}

fn commit_in_parts(requests: Vec<Request>) -> io::Result<()> {
    let (room, mut part, mut bytes) = (netlink::longest_batch()?, Vec::new(), 0);
    for request in requests {
        let length = MESSAGE_HEADER + request.payload.len();
        if bytes + length > room && !part.is_empty() {
            commit(std::mem::take(&mut part))?;
            bytes = 0;
        }
        bytes += length;
        part.push(request);
    }
    commit(part)
}

fn commit(mut batch: Vec<Request>) -> io::Result<()> {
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
    netlink::ask(NETLINK_NETFILTER as isize, &batch).map(drop)
}

fn request(message: i32, table: &str, attributes: &[DefaultNla]) -> Request {
    let is_deletion = [NFT_MSG_DELTABLE, NFT_MSG_DELRULE, NFT_MSG_DELSETELEM].contains(&message);
    let header = vec![NFPROTO_IPV4 as u8, 0, 0, 0];
    Request {
        kind: (NFNL_SUBSYS_NFTABLES << 8 | message) as u16,
        flags: if is_deletion { 0 } else { NLM_F_CREATE | NLM_F_APPEND },
        payload: [header, bytes_of(&text(1, table)), bytes_of(&attributes)].concat(),
    }
}
