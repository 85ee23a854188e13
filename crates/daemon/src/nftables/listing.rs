//! Reads a table of the family `ip`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::libc::{NETLINK_NETFILTER, NFT_MSG_GETRULE, NFT_MSG_GETSETELEM};

use super::table::Table;
use crate::netlink::{self, Attributes, Mode, Netlink, Request, text};

pub struct Element {
    pub key: Vec<u8>,
    pub left: Option<Duration>,
    pub packets: u64,
    pub bytes: u64,
}

/// What `keep` makes of the bytes of each rule.
pub fn rules<T>(table: &'static str, keep: impl Fn(&[u8]) -> T) -> Result<Vec<T>> {
    let Request { kind, payload, .. } = Table::change(table).request(NFT_MSG_GETRULE, &[]);
    // The header changes with every commit to any table.
    let keep = |rule: &[u8]| Ok(rule.get(4..).map(&keep));
    netlink::dump(NETLINK_NETFILTER as isize, kind, payload, keep)
        .context("cannot list nftables rules")
}

/// It changes with any rule, and is empty if there is no such table.
pub fn fingerprint(table: &'static str) -> Result<Vec<u64>> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    rules(table, |rule| hasher.hash_one(rule))
}

pub fn elements(table: &'static str, set: &str) -> Result<Vec<Element>> {
    let Request { kind, payload, .. } =
        Table::change(table).request(NFT_MSG_GETSETELEM, &[text(2, set)]);
    let keep = |part: &[u8]| Ok(Some(Vec::from_iter(elements_in(part))));
    let parts = netlink::dump(NETLINK_NETFILTER as isize, kind, payload, keep);
    Ok(parts.with_context(|| format!("cannot list the set {set}"))?.into_iter().flatten().collect())
}

/// As [`elements`], for one who asks many times a second. It fails if a commit comes in between.
pub fn elements_by(
    socket: &mut Netlink,
    table: &'static str,
    set: &str,
) -> io::Result<Vec<Element>> {
    let Request { kind, payload, .. } =
        Table::change(table).request(NFT_MSG_GETSETELEM, &[text(2, set)]);
    let mut all = Vec::new();
    socket.ask(kind, Mode::Dump, &payload, |part| all.extend(elements_in(part))).map(|()| all)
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
