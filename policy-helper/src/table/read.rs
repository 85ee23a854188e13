//! Reads the table over netlink. The numbers are those of linux/netfilter/nf_tables.h.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use netlink_packet_core::DefaultNla;
use netlink_sys::protocols::NETLINK_NETFILTER;
use smm_model::{LinkKey, Time};

use super::{CHAIN, Flow, SET, Slot, TABLE, Table, Unavailable, rule_body};
use crate::netlink::{self, Attributes, Mode, Netlink, found};

pub(super) const NFTABLES: u16 = 10 << 8;
pub(super) const FAMILY_INET: u8 = 1;
/// Every kind of object names its table in this attribute.
pub(super) const IN_TABLE: u16 = 1;
/// A rule's chain, or a list of elements' set.
pub(super) const IN_CONTAINER: u16 = 2;
pub(super) const ELEMENTS: u16 = 3;

const GET_TABLE: u16 = 1;
const GET_CHAIN: u16 = 4;
const GET_RULE: u16 = 7;
const GET_SET: u16 = 10;
const GET_ELEMENTS: u16 = 13;

const TABLE_FLAGS: u16 = 2;
const TABLE_DORMANT: u32 = 1;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const CHAIN_TYPE: u16 = 7;
const RULE_HANDLE: u16 = 3;
const RULE_EXPRESSIONS: u16 = 4;
const RULE_USERDATA: u16 = 7;
const SET_FLAGS: u16 = 3;
const SET_KEY_TYPE: u16 = 4;
const SET_DESCRIPTION: u16 = 9;
const SET_TIMEOUT: u16 = 11;
const ELEMENT_KEY: u16 = 1;
const ELEMENT_TIMEOUT: u16 = 4;
const ELEMENT_EXPIRATION: u16 = 5;
const ELEMENT_USERDATA: u16 = 6;
const ELEMENT_EXPRESSION: u16 = 7;
const DATA_VALUE: u16 = 1;

/// nft's numbers for `ipv4_addr . ipv4_addr . inet_proto . inet_service`, six bits each.
pub(super) const FLOW_TYPE: u32 = 7 << 18 | 7 << 12 | 12 << 6 | 13;
pub(super) const SET_HAS_TIMEOUTS: u32 = 0x10;
/// nft sets this for a concatenation in some versions only.
const SET_IS_CONCATENATED: u32 = 0x80;

pub struct Reader(Netlink);

/// How a set is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub key_type: u32,
    pub flags: u32,
    pub timeout_ms: Option<u64>,
    pub size: Option<u32>,
}

/// What a set holds under one key.
pub(super) struct Entry {
    pub key: Option<LinkKey>,
    pub deadline: Option<Time>,
    pub packets: u64,
    pub bytes: u64,
}

/// Where a chain is attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    None,
    Filter { number: u32, priority: i32 },
    Other,
}

impl Reader {
    pub fn open() -> Result<Self> {
        Netlink::open(NETLINK_NETFILTER).map(Self).context("cannot open netlink to nftables")
    }

    /// Fails with [`Unavailable`] where a dump would only come back empty.
    pub fn table(&mut self) -> Result<Table> {
        let whole = |reader: &mut Self| -> Result<()> {
            ensure!(
                reader.hook(CHAIN)?.is_some() && reader.set_is_right()? == Some(true),
                Unavailable
            );
            Ok(())
        };
        whole(self)?;
        let mut table = self.rules(CHAIN)?;
        self.elements(&mut table)?;
        whole(self)?;
        Ok(table)
    }

    /// Whether the gate has this element, without a listing.
    pub fn holds(&mut self, flow: Flow) -> Result<bool> {
        self.element(flow, |_| {})
    }

    /// `None` if there is no table.
    pub fn is_dormant(&mut self) -> Result<Option<bool>> {
        let mut flags = None;
        self.ask(GET_TABLE, Mode::One, [], |table| flags = table.be32(TABLE_FLAGS))?;
        Ok(flags.map(|flags| flags & TABLE_DORMANT != 0))
    }

    /// `None` if there is no such chain.
    pub fn hook(&mut self, chain: &str) -> Result<Option<Hook>> {
        let mut hook = None;
        self.ask(GET_CHAIN, Mode::One, [netlink::text(CHAIN_NAME, chain)], |chain| {
            let place = chain.nested(CHAIN_HOOK);
            hook = Some(match (place.be32(1), place.be32(2), chain.text(CHAIN_TYPE)) {
                (None, ..) => Hook::None,
                (Some(number), Some(priority), Some("filter")) => {
                    Hook::Filter { number, priority: priority.cast_signed() }
                }
                _ => Hook::Other,
            });
        })?;
        Ok(hook)
    }

    /// Whether `live` is declared as smm declares it; `None` if there is no such set.
    pub fn set_is_right(&mut self) -> Result<Option<bool>> {
        let live =
            Shape { key_type: FLOW_TYPE, flags: SET_HAS_TIMEOUTS, timeout_ms: None, size: None };
        Ok(self.shape(SET)?.map(|shape| shape == live))
    }

    /// `None` if there is no such set.
    pub fn shape(&mut self, set: &str) -> Result<Option<Shape>> {
        let mut shape = None;
        self.ask(GET_SET, Mode::One, [netlink::text(IN_CONTAINER, set)], |set| {
            shape = Some(Shape {
                key_type: set.be32(SET_KEY_TYPE).unwrap_or(0),
                flags: set.be32(SET_FLAGS).unwrap_or(0) & !SET_IS_CONCATENATED,
                timeout_ms: set.be64(SET_TIMEOUT),
                size: set.nested(SET_DESCRIPTION).be32(1),
            });
        })?;
        Ok(shape)
    }

    /// One dump of a set, which may repeat or skip an element while the set grows.
    pub(super) fn dump(&mut self, set: &str, mut each: impl FnMut(Slot, Entry)) -> Result<bool> {
        self.ask(GET_ELEMENTS, Mode::Dump, [netlink::text(IN_CONTAINER, set)], |list| {
            parse_elements(list).for_each(|(slot, entry)| each(slot, entry));
        })
    }

    pub fn count_rules(&mut self, chain: &str) -> Result<usize> {
        let mut count = 0;
        self.ask(GET_RULE, Mode::Dump, [netlink::text(IN_CONTAINER, chain)], |_| count += 1)?;
        Ok(count)
    }

    /// The managed rules alone, which needs no set.
    pub fn rules(&mut self, chain: &str) -> Result<Table> {
        let mut table = Table::default();
        self.ask(GET_RULE, Mode::Dump, [netlink::text(IN_CONTAINER, chain)], |rule| {
            let comment = rule.get(RULE_USERDATA).and_then(comment);
            if let (Some(handle), Some(comment)) = (rule.be64(RULE_HANDLE), comment) {
                let body = rule.nested(RULE_EXPRESSIONS);
                if let Some(held) =
                    table.note_rule(handle, &comment, |key| rule_body::path(body, key))
                {
                    held.connections +=
                        body.items().find_map(counted).map_or(0, |(packets, _)| packets);
                }
            }
        })?;
        Ok(table)
    }

    /// A hash set that grows or loses elements during a dump repeats some and skips others. So a
    /// dump with repeats is made again, and an element that a rule implies is asked for by key.
    fn elements(&mut self, table: &mut Table) -> Result<()> {
        let mut seen = BTreeMap::new();
        for _ in 0..3 {
            let (mut dump, mut count) = (BTreeMap::new(), 0);
            self.dump(SET, |slot, entry| {
                dump.insert(slot, entry);
                count += 1;
            })?;
            let repeats = count > dump.len();
            seen.append(&mut dump);
            if !repeats {
                break;
            }
        }
        for (key, held) in &table.links {
            for flow in held.paths().map(|path| Flow::of(key, path)) {
                if !seen.contains_key(&Slot::Flow(flow)) {
                    self.element(flow, |list| seen.extend(parse_elements(list)))?;
                }
            }
        }
        for (slot, Entry { key, deadline, bytes, .. }) in seen {
            table.note_element(slot, key, deadline, bytes);
        }
        Ok(())
    }

    fn element(&mut self, flow: Flow, each: impl FnMut(Attributes<'_>)) -> Result<bool> {
        let key = netlink::nested(ELEMENT_KEY, DefaultNla::new(DATA_VALUE, flow.to_bytes()));
        let list = netlink::nested(ELEMENTS, netlink::nested(1, key));
        self.ask(GET_ELEMENTS, Mode::One, [netlink::text(IN_CONTAINER, SET), list], each)
    }

    /// False if the object does not exist.
    fn ask<const N: usize>(
        &mut self,
        message: u16,
        mode: Mode,
        attributes: [DefaultNla; N],
        each: impl FnMut(Attributes<'_>),
    ) -> Result<bool> {
        let attributes = [&[netlink::text(IN_TABLE, TABLE)][..], &attributes].concat();
        let kind = (NFTABLES | message, FAMILY_INET);
        found(self.0.ask_netfilter(kind, mode, &attributes, each)).context("cannot read nftables")
    }
}

pub(super) fn slot(element: Attributes<'_>) -> Slot {
    let key = element.nested(ELEMENT_KEY).get(DATA_VALUE);
    key.and_then(Flow::from_bytes).map_or(Slot::CatchAll, Slot::Flow)
}

fn parse_elements(list: Attributes<'_>) -> impl Iterator<Item = (Slot, Entry)> {
    let now = Time::now();
    list.nested(ELEMENTS).items().map(move |element| {
        let comment = element.get(ELEMENT_USERDATA).and_then(comment);
        let is_timed = element.be64(ELEMENT_TIMEOUT) != Some(0);
        let left = element.be64(ELEMENT_EXPIRATION).filter(|_| is_timed).map(Duration::from_millis);
        let (packets, bytes) = counted(element.nested(ELEMENT_EXPRESSION)).unwrap_or_default();
        let key = comment.and_then(|comment| LinkKey::from_comment(&comment));
        (slot(element), Entry { key, deadline: left.map(|left| now + left), packets, bytes })
    })
}

/// The packets and bytes of an expression that is a counter.
fn counted(expression: Attributes<'_>) -> Option<(u64, u64)> {
    let counter = (expression.text(1) == Some("counter")).then(|| expression.nested(2))?;
    counter.be64(2).zip(counter.be64(1))
}

/// nft keeps a comment in user data: entries of type, length and value, where type 0 is a C string.
fn comment(mut userdata: &[u8]) -> Option<Cow<'_, str>> {
    while let [kind, length, rest @ ..] = userdata {
        let (value, rest) = rest.split_at_checked(usize::from(*length))?;
        if *kind == 0 {
            return Some(String::from_utf8_lossy(value.strip_suffix(&[0]).unwrap_or(value)));
        }
        userdata = rest;
    }
    None
}
