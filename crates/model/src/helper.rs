//! The documents and exit codes that pass between control and `smm-policy-helper`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::access::Piece;
use crate::barrier::Cut;
use crate::direct::Lane;
use crate::nodes_file::Peer;
use crate::{LinkKey, NodeId, Port, Protocol, PublicKey, Service, Time};

pub const EXIT_FAILURE: u8 = 78;
pub const EXIT_FIREWALL_UNAVAILABLE: u8 = 79;
pub const EXIT_NODE_NOT_ACTIVATED: u8 = 80;
pub const FIREWALL_UNAVAILABLE: &str = "mesh.firewall-unavailable";

/// How long the helper lets itself run. Control cannot kill a root process, so it waits longer.
pub const DEADLINE: Duration = Duration::from_secs(20);

/// How far a kernel deadline may be from its policy's.
pub const DEADLINE_TOLERANCE: Duration = Duration::from_secs(2);

/// The `version` of every document. Reading any other fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Version;

/// What `link-list --json` prints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub version: Version,
    pub links: Vec<Fact>,
    /// Elements without a valid comment. A `link-apply` that lists the table removes them.
    pub stray_elements: usize,
    /// The machine's boot, on the clock that the deadlines are on.
    #[serde(default)]
    pub booted_at: Option<Time>,
    /// What [`Change::RefuseUnknown`] last set, in order.
    #[serde(default)]
    pub refusing_unknown: Vec<Lane>,
}

/// All that the kernel holds under one key's comment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fact {
    pub key: LinkKey,
    /// Each rule's addresses; `None` for one whose body is not that of this key's rule.
    pub rules: Vec<Option<Path>>,
    /// Of its rule, if it has just one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<u64>,
    pub elements: Vec<Element>,
    /// A wide Link has these in place of an element.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranges: Vec<Range>,
}

/// An element of the set `wide`, or of `draining`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Range {
    pub service: Service,
    pub is_in_draining: bool,
    pub path: Path,
    pub deadline: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Element {
    /// `None` if its protocol or port is not the key's.
    pub path: Option<Path>,
    pub deadline: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Path {
    pub from: Ipv4Addr,
    pub to: Ipv4Addr,
}

/// What `link-usage` prints.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    pub version: Version,
    /// In order of key.
    pub links: Vec<Counters>,
    /// Each peer's last, if it has had one.
    pub handshakes: BTreeMap<PublicKey, Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counters {
    pub key: LinkKey,
    /// The addresses between which it lets packets pass, if it does.
    pub passes: Option<Path>,
    pub connections: u64,
    pub bytes: u64,
}

/// What `denied-list` prints, the most recent first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempts {
    pub version: Version,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    #[serde(flatten)]
    pub path: Path,
    pub protocol: Protocol,
    pub port: Port,
    pub count: u64,
    pub first_at: Time,
    pub last_at: Time,
}

/// What `link-apply` reads. The helper takes `E` as unparsed JSON, to refuse entries one by one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Apply<E = Change> {
    pub version: Version,
    pub changes: Vec<E>,
    /// The handles of all the rules that its Links have, so that the helper need not list the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule_handles: Option<Vec<u64>>,
    /// The machine's boot, on the clock that the deadlines are on. With it, a step of the wall clock
    /// after they were planned moves none of them.
    #[serde(default)]
    pub booted_at: Option<Time>,
}

/// What `link-cut` reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CutNow {
    pub version: Version,
    pub cut: Cut,
    /// Links that it is known to cover, which go before the helper looks for others.
    pub known: Vec<LinkKey>,
}

/// What `link-cut` prints, once the cut is in the kernel and on disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CutDone {
    pub version: Version,
    /// Whether any of its Links was in the gate.
    pub was_open: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Change {
    /// A deadline that is past disconnects.
    Connect {
        key: LinkKey,
        deadline: Option<Time>,
        #[serde(default)]
        connections: Connections,
    },
    /// Opens these pieces of a wide Link, and no others. They are taken from any other Link that has them.
    ConnectPieces {
        key: LinkKey,
        pieces: Vec<Piece>,
        #[serde(default)]
        connections: Connections,
    },
    Disconnect {
        key: LinkKey,
    },
    /// Removes the rule, and has the element, if there is one, end by the deadline.
    Drain {
        key: LinkKey,
        deadline: Time,
    },
    SetPeer(Peer),
    /// With an address, it is refused unless no peer, rule or element has that address afterwards.
    RemovePeer {
        node: NodeId,
        address: Option<Ipv4Addr>,
    },
    /// Gives a node's line, rules and elements another name. Its connections go on.
    RenameNode {
        from: NodeId,
        to: NodeId,
    },
    /// Drops the lines of `nodes.tsv` that name no node.
    TidyNodes {},
    /// Control has recorded this cut, so the helper need no longer keep its Links closed.
    ForgetCut {
        id: Uuid,
    },
    /// On these lanes, and no others, a TCP connection that the hub does not know is reset, and not
    /// picked up. No Link of the same document opens on a lane before that holds.
    RefuseUnknown {
        lanes: Vec<Lane>,
    },
    /// The same until then, on these lanes too, and on every port of these pairs. It takes none away.
    NoteClosedBefore {
        lanes: Vec<Lane>,
        pairs: Vec<Path>,
        until: Time,
    },
}

/// What a connect does to the TCP connections that the hub already knows on its path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Connections {
    /// They go on if the Link is in the gate. If not, they are from before it closed, and end.
    #[default]
    KeepIfOpen,
    /// The Link never closed: this mends damage.
    Keep,
    /// The Link has closed since they began, though the kernel may not have heard.
    End,
}

/// What `link-apply` prints: one outcome for each change, in the order given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub version: Version,
    pub outcomes: Vec<Outcome>,
    /// Those that are still there afterwards.
    pub stray_elements: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub changed: bool,
    pub refusal: Option<Refusal>,
    /// For a connect or disconnect, read back from the kernel after all changes.
    pub fact: Option<Fact>,
    /// What an element had counted before it was replaced, as for a new deadline.
    #[serde(default, rename = "replacedBytes")]
    pub replaced_bytes: u64,
}

/// Why one change was not made. The code is what the action alone would exit with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: u8,
    pub message: String,
}

impl Listing {
    /// Puts the deadlines on the clock that has the boot at this time.
    pub fn move_to_clock(&mut self, booted_at: Time) {
        let Some(was) = self.booted_at.replace(booted_at) else { return };
        for Fact { elements, ranges, .. } in &mut self.links {
            let of_ranges = ranges.iter_mut().map(|it| &mut it.deadline);
            for end in elements.iter_mut().map(|it| &mut it.deadline).chain(of_ranges).flatten() {
                *end = booted_at + end.since(was);
            }
        }
    }
}

impl Activity {
    pub fn of(&self, key: &LinkKey) -> Option<&Counters> {
        self.links.binary_search_by(|link| link.key.cmp(key)).ok().map(|index| &self.links[index])
    }
}

impl Fact {
    pub fn absent(key: LinkKey) -> Self {
        Self { key, rules: Vec::new(), handle: None, elements: Vec::new(), ranges: Vec::new() }
    }

    pub fn is_absent(&self) -> bool {
        self.rules.is_empty() && self.elements.is_empty() && self.ranges.is_empty()
    }

    /// The addresses that have both a rule and an element.
    pub fn passes(&self) -> Option<Path> {
        self.elements
            .iter()
            .filter_map(|element| element.path)
            .find(|path| self.rules.contains(&Some(*path)))
    }

    /// No rule, and no element but one for `path` that ends by `deadline`.
    pub fn is_draining(&self, path: Path, deadline: Time) -> bool {
        let ends = |element: &Element| {
            element.path == Some(path)
                && element.deadline.is_some_and(|end| end <= deadline + DEADLINE_TOLERANCE)
        };
        self.rules.is_empty() && self.ranges.is_empty() && self.elements.iter().all(ends)
    }

    /// One rule, and just the ranges of these pieces. One that is about to end may have.
    pub fn has_pieces(&self, path: Path, pieces: &[Piece], now: Time) -> bool {
        let mut held = self.ranges.clone();
        held.sort();
        let mut held = held.into_iter().peekable();
        let mut wanted = Vec::from_iter(pieces.iter().flat_map(|piece| Range::of(piece, path)));
        wanted.sort();
        let is_met = |range: &Range| {
            held.next_if(|it| it.serves(range, DEADLINE_TOLERANCE)).is_some()
                || range.deadline.is_some_and(|end| end <= now + DEADLINE_TOLERANCE)
        };
        self.rules == [Some(path)]
            && self.elements.is_empty()
            && wanted.iter().all(is_met)
            && held.next().is_none()
    }

    /// One rule and one element, both for `path`, and the element ends at `deadline`.
    pub fn is_healthy(&self, path: Path, deadline: Option<Time>) -> bool {
        self.rules == [Some(path)]
            && self.ranges.is_empty()
            && matches!(self.elements[..], [one] if one.serves(path, deadline, DEADLINE_TOLERANCE))
    }
}

impl Element {
    pub fn serves(&self, path: Path, deadline: Option<Time>, tolerance: Duration) -> bool {
        self.path == Some(path) && agree(self.deadline, deadline, tolerance)
    }
}

impl Range {
    /// A piece that drains is in both sets.
    pub fn of(
        &Piece { service, deadline, is_draining }: &Piece,
        path: Path,
    ) -> impl Iterator<Item = Self> + use<> {
        let sets = [false].into_iter().chain(is_draining.then_some(true));
        sets.map(move |is_in_draining| Self { service, is_in_draining, path, deadline })
    }

    pub fn serves(&self, wanted: &Self, tolerance: Duration) -> bool {
        *self == Self { deadline: self.deadline, ..*wanted }
            && agree(self.deadline, wanted.deadline, tolerance)
    }
}

fn agree(held: Option<Time>, wanted: Option<Time>, tolerance: Duration) -> bool {
    held.zip(wanted).map_or(held == wanted, |(held, wanted)| held.distance(wanted) <= tolerance)
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        let known = number == u32::from(Self);
        known.then_some(Self).ok_or_else(|| format!("document version {number} is not supported"))
    }
}

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}
