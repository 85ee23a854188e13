//! Reads the table over netlink. The numbers are those of linux/netfilter/nf_tables.h.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use netlink_packet_core::DefaultNla;
use netlink_sys::protocols::NETLINK_NETFILTER;
use smm_daemon::clock::{self, Reading};
use smm_daemon::netlink::{self, Attributes, Mode, Netlink, found};
use smm_model::helper::Path;
use smm_model::{LinkKey, Time};

use super::{
    ADMITTED, CHAIN, DRAINING, Flow, REFUSING, RangeSlot, SET, Slot, TABLE, Table, Unavailable,
    WIDE, rule_body,
};

pub(super) const NFTABLES: u16 = 10 << 8;
pub(super) const FAMILY_INET: u8 = 1;
/// Every kind of object names its table in this attribute.
pub(super) const IN_TABLE: u16 = 1;
/// A rule's chain, or a list of elements' set.
pub(super) const IN_CONTAINER: u16 = 2;
pub(super) const ELEMENTS: u16 = 3;

const GET_TABLE: u16 = 1;
const GET_CHAIN: u16 = 4;
pub(super) const GET_RULE: u16 = 7;
const GET_SET: u16 = 10;
const GET_ELEMENTS: u16 = 13;

const TABLE_FLAGS: u16 = 2;
const TABLE_DORMANT: u32 = 1;
const TABLE_HANDLE: u16 = 4;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const CHAIN_TYPE: u16 = 7;
pub(super) const RULE_HANDLE: u16 = 3;
pub(super) const RULE_EXPRESSIONS: u16 = 4;
const RULE_USERDATA: u16 = 7;
const SET_FLAGS: u16 = 3;
const SET_KEY_TYPE: u16 = 4;
const SET_DESCRIPTION: u16 = 9;
const SET_TIMEOUT: u16 = 11;
const SET_EXPRESSION: u16 = 17;
const ELEMENT_KEY: u16 = 1;
const ELEMENT_TIMEOUT: u16 = 4;
const ELEMENT_EXPIRATION: u16 = 5;
const ELEMENT_USERDATA: u16 = 6;
const ELEMENT_EXPRESSION: u16 = 7;
const ELEMENT_KEY_END: u16 = 10;
const DATA_VALUE: u16 = 1;

/// nft's numbers for `ipv4_addr . ipv4_addr . inet_proto . inet_service`, six bits each.
pub(super) const FLOW_TYPE: u32 = 7 << 18 | 7 << 12 | 12 << 6 | 13;
pub(super) const SET_HAS_TIMEOUTS: u32 = 0x10;
/// nft sets this for a concatenation in some versions only.
const SET_IS_CONCATENATED: u32 = 0x80;

pub(super) const LIVE: Shape =
    Shape { key_type: FLOW_TYPE, flags: SET_HAS_TIMEOUTS, timeout_ms: None, size: None };

const SET_HAS_RANGES: u32 = 0x4;
pub(super) const RANGES: Shape = Shape { flags: SET_HAS_TIMEOUTS | SET_HAS_RANGES, ..LIVE };

/// How often a dump is made before the table counts as unreadable.
const DUMPS: u32 = 12;

/// One socket to the table. Keep it until all else is done: after a commit, the kernel takes some
/// milliseconds to close it.
pub struct Session {
    pub(super) netlink: Netlink,
    /// Names the clock that deadlines are read on.
    pub(super) booted_at: Time,
}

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

/// A comment, the addresses if it is that Link's rule, and the packets counted.
pub(super) type FoundRule = (String, Option<Path>, u64);

/// Where a chain is attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    None,
    Filter { number: u32, priority: i32 },
    Other,
}

impl Session {
    pub fn open() -> Result<Self> {
        Self::on_clock(Reading::now().booted_at())
    }

    pub fn on_clock(booted_at: Time) -> Result<Self> {
        let netlink =
            Netlink::open(NETLINK_NETFILTER).context("cannot open netlink to nftables")?;
        Ok(Self { netlink, booted_at })
    }

    /// The elements alone: every range, and in `live` those of these flows, or all.
    pub fn gate(&mut self, flows: Option<&BTreeSet<Flow>>) -> Result<Table> {
        ensure!(self.shape(SET)?.is_some(), Unavailable);
        let mut table = Table::default();
        self.add_elements(&mut table, flows).map(|()| table)
    }

    /// How many first packets the shortcut has accepted for each flow.
    pub fn admissions(&mut self) -> Result<BTreeMap<Slot, u64>> {
        let booted_at = self.booted_at;
        self.dump(GET_ELEMENTS, ADMITTED, |list| {
            parse_elements(list, booted_at).map(|(slot, it)| (slot, it.packets)).collect()
        })
    }

    /// Empty if there is no such set, as between an upgrade and the restart of `smm-firewall`.
    pub fn refusing(&mut self) -> Result<BTreeSet<Slot>> {
        let slots =
            |list: Attributes<'_>| list.nested(ELEMENTS).items().map(|it| (slot(it), ())).collect();
        Ok(self.dump(GET_ELEMENTS, REFUSING, slots)?.into_keys().collect())
    }

    /// Whether the gate has this element under the key's comment, without a listing.
    pub fn holds(&mut self, key: &LinkKey, flow: Flow) -> Result<bool> {
        Ok(self.element(flow)?.is_some_and(|entry| entry.key.as_ref() == Some(key)))
    }

    /// No two tables have the same, so it tells a table from one made in its place.
    pub fn table_handle(&mut self) -> Result<Option<u64>> {
        let mut handle = None;
        self.ask(GET_TABLE, Mode::One, [], |table| handle = table.be64(TABLE_HANDLE))?;
        Ok(handle)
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

    pub fn has_counter(&mut self, set: &str) -> Result<bool> {
        let mut has = false;
        self.ask(GET_SET, Mode::One, [netlink::text(IN_CONTAINER, set)], |set| {
            has = set.get(SET_EXPRESSION).is_some();
        })?;
        Ok(has)
    }

    /// Fails with [`Unavailable`] if there is no such set.
    pub(super) fn entries(&mut self, set: &str) -> Result<BTreeMap<Slot, Entry>> {
        ensure!(self.shape(set)?.is_some(), Unavailable);
        let booted_at = self.booted_at;
        self.dump(GET_ELEMENTS, set, |list| parse_elements(list, booted_at).collect())
    }

    pub(super) fn has_elements(&mut self, set: &str) -> Result<bool> {
        let mut has = false;
        let asked = self.ask(GET_ELEMENTS, Mode::Dump, [netlink::text(IN_CONTAINER, set)], |it| {
            has |= it.nested(ELEMENTS).items().next().is_some();
        });
        match asked {
            Err(error) if !is_interruption(&error) => Err(error),
            _ => Ok(has),
        }
    }

    pub fn count_rules(&mut self, chain: &str) -> Result<usize> {
        let handle = |rule: Attributes<'_>| vec![(rule.be64(RULE_HANDLE), ())];
        Ok(self.dump(GET_RULE, chain, handle)?.len())
    }

    /// The managed rules alone, which needs no set.
    pub fn rules(&mut self, chain: &str) -> Result<Table> {
        self.found_rules(chain).map(|rules| table_of(&rules))
    }

    pub(super) fn found_rules(&mut self, chain: &str) -> Result<BTreeMap<u64, FoundRule>> {
        self.dump(GET_RULE, chain, |rule| Vec::from_iter(parse_rule(rule)))
    }

    /// Of `links`.
    pub(super) fn rule(&mut self, handle: u64) -> Result<Option<FoundRule>> {
        let (handle, mut found) = (DefaultNla::new(RULE_HANDLE, handle.to_be_bytes().into()), None);
        self.ask(GET_RULE, Mode::One, [netlink::text(IN_CONTAINER, CHAIN), handle], |rule| {
            found = parse_rule(rule).map(|(_, rule)| rule);
        })?;
        Ok(found)
    }

    /// Fails with [`Unavailable`] where a dump would only come back empty.
    pub(super) fn require_whole(&mut self) -> Result<()> {
        ensure!(self.hook(CHAIN)?.is_some() && self.shape(SET)? == Some(LIVE), Unavailable);
        Ok(())
    }

    fn add_ranges(&mut self, table: &mut Table) -> Result<()> {
        let booted_at = self.booted_at;
        for (set, is_in_draining) in [(WIDE, false), (DRAINING, true)] {
            let parse = |list: Attributes<'_>| {
                let ends = list.nested(ELEMENTS).items().map(|it| {
                    it.nested(ELEMENT_KEY_END).get(DATA_VALUE).and_then(Flow::from_bytes)
                });
                let bounded = |((slot, entry), end): ((Slot, Entry), Option<Flow>)| {
                    (slot.flow().map(|low| (low, end.unwrap_or(low))), entry)
                };
                parse_elements(list, booted_at).zip(ends).map(bounded).collect()
            };
            for (bounds, Entry { key, deadline, bytes, .. }) in
                self.dump(GET_ELEMENTS, set, parse)?
            {
                table.note_range(RangeSlot { is_in_draining, bounds }, key, deadline, bytes);
            }
        }
        Ok(())
    }

    /// As [`Self::gate`]. An element that expires during a dump can make it skip another, and the
    /// kernel does not say so. Hence one that a rule implies is asked for by key.
    pub(super) fn add_elements(
        &mut self,
        table: &mut Table,
        flows: Option<&BTreeSet<Flow>>,
    ) -> Result<()> {
        let mut seen = if flows.is_none() { self.entries(SET)? } else { BTreeMap::new() };
        let mut asked = flows.cloned().unwrap_or_default();
        for (key, held) in &table.links {
            let implied = held.rules.iter().filter_map(|rule| rule.flow(key));
            asked.extend(implied.filter(|flow| !seen.contains_key(&Slot::Flow(*flow))));
        }
        for flow in asked {
            seen.extend(self.element(flow)?.map(|entry| (Slot::Flow(flow), entry)));
        }
        for (slot, Entry { key, deadline, bytes, .. }) in seen {
            table.note_element(slot, key, deadline, bytes);
        }
        self.add_ranges(table)
    }

    fn element(&mut self, flow: Flow) -> Result<Option<Entry>> {
        let key = netlink::nested(ELEMENT_KEY, &[DefaultNla::new(DATA_VALUE, flow.to_bytes())]);
        let list = netlink::nested(ELEMENTS, &[netlink::nested(1, &[key])]);
        let (booted_at, mut found) = (self.booted_at, None);
        self.ask(GET_ELEMENTS, Mode::One, [netlink::text(IN_CONTAINER, SET), list], |list| {
            found = parse_elements(list, booted_at).next().map(|(_, entry)| entry);
        })?;
        Ok(found)
    }

    /// The objects of a chain or a set, by what tells them apart.
    ///
    /// A dump can skip one if a commit interrupts it, or if a set grows, which shows as repeats. It
    /// is then made again. A commit to any table counts as an interruption, so on a host where they
    /// never stop, two dumps in a row that agree are taken as whole.
    pub(super) fn dump<K: Ord, V>(
        &mut self,
        message: u16,
        container: &str,
        parse: impl Fn(Attributes<'_>) -> Vec<(K, V)>,
    ) -> Result<BTreeMap<K, V>> {
        let mut before: Option<Vec<K>> = None;
        for _ in 0..DUMPS {
            let (mut objects, mut repeats) = (BTreeMap::new(), false);
            let asked =
                self.ask(message, Mode::Dump, [netlink::text(IN_CONTAINER, container)], |it| {
                    for (key, value) in parse(it) {
                        repeats |= objects.insert(key, value).is_some();
                    }
                });
            let is_interrupted = match asked {
                Err(error) if !is_interruption(&error) => return Err(error),
                asked => asked.is_err(),
            };
            let agrees = before.is_some_and(|before| objects.keys().eq(&before));
            if !repeats && (!is_interrupted || agrees) {
                return Ok(objects);
            }
            before = Some(objects.into_keys().collect());
        }
        bail!("cannot read nftables: {container} changed during each of {DUMPS} readings")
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
        found(self.netlink.ask_netfilter(kind, mode, &attributes, each))
            .context("cannot read nftables")
    }
}

pub(super) fn parse_rule(rule: Attributes<'_>) -> Option<(u64, FoundRule)> {
    let comment = rule.get(RULE_USERDATA).and_then(comment).unwrap_or_default();
    let body = rule.nested(RULE_EXPRESSIONS);
    let path = LinkKey::from_comment(&comment).and_then(|key| rule_body::path(body, &key));
    let (packets, _) = body.items().find_map(counted).unwrap_or_default();
    Some((rule.be64(RULE_HANDLE)?, (comment.into_owned(), path, packets)))
}

pub(super) fn table_of(rules: &BTreeMap<u64, FoundRule>) -> Table {
    let mut table = Table::default();
    for (handle, (comment, path, packets)) in rules {
        if let Some(held) = table.note_rule(*handle, comment, |_| *path) {
            held.connections += packets;
        }
    }
    table
}

fn is_interruption(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::Interrupted)
}

pub(super) fn slot(element: Attributes<'_>) -> Slot {
    let key = element.nested(ELEMENT_KEY).get(DATA_VALUE);
    key.and_then(Flow::from_bytes).map_or(Slot::CatchAll, Slot::Flow)
}

fn parse_elements(list: Attributes<'_>, booted_at: Time) -> impl Iterator<Item = (Slot, Entry)> {
    let now = clock::time_from(booted_at);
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
