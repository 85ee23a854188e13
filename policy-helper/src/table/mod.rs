//! smm's nftables table: what it holds, how that is read, and how it is changed.

pub mod base;
pub mod closed_before;
pub mod denied;
pub mod fence;
pub mod nft;
pub mod shortcut;
pub mod watch;

mod commit;
mod excerpt;
mod flow;
mod parts;
mod plan;
mod range_slot;
mod ranges;
mod read;
mod rule_body;
mod timeouts;
mod transaction;

pub use excerpt::Excerpt;
pub use flow::Flow;
pub use range_slot::{DRAINING, RangeSlot, WIDE};
pub use ranges::{Coverage, Wish};
pub use read::Session;
pub use transaction::{NewElement, OldRule, Origin, Transaction};

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use smm_model::helper::{Element, FIREWALL_UNAVAILABLE, Fact, Listing, Path, Range, Version};
use smm_model::{COMMENT_PREFIX, LinkKey, Time};

pub const TABLE: &str = "ochenstarik_smm";
pub const CHAIN: &str = "links";
pub const SET: &str = "live";
/// The single Links that have a rule, and the chain that looks a first packet up among them.
pub const ADMITTED: &str = "admitted";
pub const SHORTCUT: &str = "shortcut";
/// The lanes on which the hub picks up no connection.
pub const REFUSING: &str = "refusing_unknown";
pub const FENCE: &str = "fence";
pub const FENCE_TIMER: &str = "fence_timer";
/// The gate in `base.nft` sets this on each packet that it passes, and the guard asks for it.
pub const MARK: u32 = 0x0100_0000;
/// The kernel takes one commit at a time, so a cut waits for at most this much of a large change.
pub const LINKS_PER_COMMIT: usize = 1000;

/// Added and deleted within each of smm's own transactions, which tells them from drift.
pub const STAMP: Slot = Slot::Flow(Flow {
    path: Path { from: Ipv4Addr::UNSPECIFIED, to: Ipv4Addr::UNSPECIFIED },
    protocol: 0,
    port: 0,
});

/// The table, the chain or the set is absent.
#[derive(Debug, thiserror::Error)]
#[error("{FIREWALL_UNAVAILABLE}")]
pub struct Unavailable;

/// The managed content of the `links` chain and the gate's sets.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub links: BTreeMap<LinkKey, Held>,
    /// Of those that are wide, each with the bytes that it has counted.
    pub ranges: BTreeMap<LinkKey, Vec<(Range, u64)>>,
    /// Elements without a valid comment.
    pub strays: Vec<Slot>,
    pub stray_ranges: Vec<RangeSlot>,
    /// The comments of rules that start like ours and are not valid.
    pub forged: Vec<String>,
}

/// What carries one key's comment.
#[derive(Clone, Debug, Default)]
pub struct Held {
    pub rules: Vec<Rule>,
    pub elements: BTreeMap<Slot, Option<Time>>,
    /// What its rules have counted.
    pub connections: u64,
    /// What its elements have counted.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub handle: u64,
    /// `None` if the body is not that of the key's rule.
    pub path: Option<Path>,
}

/// The key of a set element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Flow(Flow),
    /// nft's `*`, which would open the gate to everything.
    CatchAll,
}

impl Table {
    /// Files a rule under its comment. A foreign one is passed over.
    pub fn note_rule(
        &mut self,
        handle: u64,
        comment: &str,
        path: impl FnOnce(&LinkKey) -> Option<Path>,
    ) -> Option<&mut Held> {
        match LinkKey::from_comment(comment) {
            Some(key) => {
                let rule = Rule { handle, path: path(&key) };
                let held = self.links.entry(key).or_default();
                held.rules.push(rule);
                return Some(held);
            }
            None if comment.starts_with(COMMENT_PREFIX) => self.forged.push(comment.to_owned()),
            None => {}
        }
        None
    }

    pub fn note_element(
        &mut self,
        slot: Slot,
        key: Option<LinkKey>,
        deadline: Option<Time>,
        bytes: u64,
    ) {
        match key {
            Some(key) => {
                let held = self.links.entry(key).or_default();
                held.elements.insert(slot, deadline);
                held.bytes += bytes;
            }
            None => self.strays.push(slot),
        }
    }

    pub fn note_range(
        &mut self,
        slot: RangeSlot,
        key: Option<LinkKey>,
        deadline: Option<Time>,
        bytes: u64,
    ) {
        match key.and_then(|key| Some((slot.as_range_of(&key, deadline)?, key))) {
            Some((range, key)) => {
                self.links.entry(key.clone()).or_default().bytes += bytes;
                self.ranges.entry(key).or_default().push((range, bytes));
            }
            None => self.stray_ranges.push(slot),
        }
    }

    pub fn ranges_of(&self, key: &LinkKey) -> impl Iterator<Item = &Range> {
        self.ranges.get(key).into_iter().flatten().map(|(range, _)| range)
    }

    pub fn count_strays(&self) -> usize {
        self.strays.len() + self.stray_ranges.len()
    }

    /// Every pair of addresses that is under the key's comment.
    pub fn paths(&self, key: &LinkKey) -> impl Iterator<Item = Path> {
        self.links
            .get(key)
            .into_iter()
            .flat_map(Held::paths)
            .chain(self.ranges_of(key).map(|it| it.path))
    }

    /// The addresses between which it lets packets pass. Another Link may hold a wide one's ports.
    pub fn passes(&self, key: &LinkKey) -> Option<Path> {
        let fact = self.fact(key);
        let mut ranges = self.ranges_beside(key).filter(|(_, it)| {
            key.service().is_wide() && it.service.overlap(key.service()).is_some()
        });
        ranges
            .find_map(|(_, it)| fact.rules.contains(&Some(it.path)).then_some(it.path))
            .or(fact.passes())
    }

    pub fn fact(&self, key: &LinkKey) -> Fact {
        let Some(held) = self.links.get(key) else { return Fact::absent(key.clone()) };
        let element = |(slot, deadline): (&Slot, &Option<Time>)| Element {
            path: slot.path().filter(|path| *slot == Slot::of(key, *path)),
            deadline: *deadline,
        };
        Fact {
            key: key.clone(),
            rules: held.rules.iter().map(|rule| rule.path).collect(),
            handle: if let [rule] = held.rules[..] { Some(rule.handle) } else { None },
            elements: held.elements.iter().map(element).collect(),
            ranges: self.ranges_of(key).copied().collect(),
        }
    }

    pub fn listing(&self, booted_at: Time, refusing: &BTreeSet<Slot>) -> Listing {
        let links = self.links.keys().map(|key| self.fact(key)).collect();
        let stray_elements = self.count_strays();
        let mut refusing_unknown =
            Vec::from_iter(refusing.iter().filter_map(|it| it.flow()?.lane()));
        refusing_unknown.sort();
        Listing {
            version: Version,
            links,
            stray_elements,
            booted_at: Some(booted_at),
            refusing_unknown,
        }
    }
}

impl Held {
    pub fn paths(&self) -> impl Iterator<Item = Path> {
        let of_rules = self.rules.iter().filter_map(|rule| rule.path);
        of_rules.chain(self.elements.keys().filter_map(|slot| slot.path()))
    }
}

impl Rule {
    /// What stands for it in [`ADMITTED`].
    pub fn flow(self, key: &LinkKey) -> Option<Flow> {
        self.path.filter(|_| !key.service().is_wide()).map(|path| Flow::of(key, path))
    }
}

impl Slot {
    pub fn of(key: &LinkKey, path: Path) -> Self {
        Self::Flow(Flow::of(key, path))
    }

    pub fn path(self) -> Option<Path> {
        self.flow().map(|flow| flow.path)
    }

    pub fn flow(self) -> Option<Flow> {
        match self {
            Self::Flow(flow) => Some(flow),
            Self::CatchAll => None,
        }
    }
}
