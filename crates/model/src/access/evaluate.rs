//! The one function that decides. The reconciler, `why`, plans and the API all take its word.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::block::{Block, BlockKind, Stops};
use super::paths::Paths;
use super::permit::Permit;
use crate::{LinkKey, NodeId, Time};

/// All that decides some Links. It may leave out whatever does not bear on them.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The nodes that exist, and whether each has joined.
    pub nodes: BTreeMap<NodeId, bool>,
    permits: ByLink<Permit>,
    blocks: ByLink<Block>,
}

#[derive(Clone, Debug)]
pub struct Decision<'a> {
    pub state: State,
    /// The live permits that cover the Link, stopped ones too, the longest first.
    pub permits: Vec<&'a Permit>,
    /// The blocks that cover it, the gravest first.
    pub blocks: Vec<&'a Block>,
    /// The longest permit that no disable stops. The Link is wanted for as long as that lasts.
    pub deciding: Option<&'a Permit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Open,
    /// It takes no new connection, and live ones end then.
    Draining(Time),
    /// It is wanted, and a block on every permit keeps it closed.
    Stopped(BlockKind),
    /// It is wanted, and one of its nodes has yet to join.
    Waiting,
    Closed,
}

pub fn evaluate<'a>(rules: &'a Rules, key: &LinkKey, now: Time) -> Decision<'a> {
    let mut permits = Vec::from_iter(rules.permits.covering(key).filter(|it| it.is_live(now)));
    permits.sort_by_key(|it| (it.ends_at.map(Reverse), it.kind, it.created_at));
    let mut blocks = Vec::from_iter(rules.blocks.covering(key));
    blocks.sort_by_key(|it| (it.kind, it.drains_until, it.created_at));

    let has_joined = |node: &NodeId| node.is_hub().then_some(&true).or(rules.nodes.get(node));
    let ends = has_joined(key.source()).zip(has_joined(key.target()));
    let is_disabled = |permit: &Permit| {
        blocks.iter().any(|block| block.stops != Stops::All && block.stops(permit))
    };
    let deciding = permits.iter().copied().find(|permit| ends.is_some() && !is_disabled(permit));
    let state = match (deciding, blocks.iter().find(|block| block.stops == Stops::All)) {
        (None, _) => State::Closed,
        (_, Some(Block { kind, drains_until: None, .. })) => State::Stopped(*kind),
        _ if ends != Some((&true, &true)) => State::Waiting,
        (_, Some(Block { drains_until: Some(end), .. })) => State::Draining(*end),
        (_, None) => State::Open,
    };
    Decision { state, permits, blocks, deciding }
}

impl Rules {
    pub fn new(nodes: BTreeMap<NodeId, bool>, permits: Vec<Permit>, blocks: Vec<Block>) -> Self {
        Self { nodes, permits: ByLink::new(permits), blocks: ByLink::new(blocks) }
    }

    pub fn add_blocks(&mut self, more: impl IntoIterator<Item = Block>) {
        self.blocks.0.extend(more);
        self.blocks = ByLink::new(std::mem::take(&mut self.blocks.0));
    }

    /// Every Link that a permit names.
    pub fn links(&self) -> BTreeSet<LinkKey> {
        self.permits.0.iter().filter_map(|permit| permit.paths.link()).collect()
    }
}

impl<'a> Decision<'a> {
    pub fn is_wanted(&self) -> bool {
        self.deciding.is_some()
    }

    /// When it closes. Nothing else about it changes with time alone, as blocks have no end.
    pub fn deadline(&self) -> Option<Time> {
        self.deciding?.ends_at
    }

    pub fn block(&self, kind: BlockKind) -> Option<&'a Block> {
        self.blocks.iter().copied().find(|block| block.kind == kind)
    }

    /// The block that stops the policy file's permit alone, whether or not the file has one.
    pub fn block_on_file(&self) -> Option<&'a Block> {
        self.blocks.iter().copied().find(|block| block.stops == Stops::File)
    }
}

/// In order of the one Link that each names, after those that name more. So finding those that cover
/// a Link costs the same at any size.
#[derive(Clone, Debug)]
struct ByLink<T>(Vec<T>);

impl<T: AsRef<Paths>> ByLink<T> {
    fn new(mut all: Vec<T>) -> Self {
        all.sort_by(|a, b| a.as_ref().single().cmp(&b.as_ref().single()));
        Self(all)
    }

    fn covering(&self, key: &LinkKey) -> impl Iterator<Item = &T> {
        let own = Some((key.source(), key.target(), key.protocol(), key.port()));
        let up_to = |last| self.0.partition_point(|it| it.as_ref().single() <= last);
        let first = self.0.partition_point(|it| it.as_ref().single() < own);
        let candidates = self.0[..up_to(None)].iter().chain(&self.0[first..up_to(own)]);
        candidates.filter(|it| it.as_ref().covers(key))
    }
}

impl<T> Default for ByLink<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl AsRef<Paths> for Permit {
    fn as_ref(&self) -> &Paths {
        &self.paths
    }
}

impl AsRef<Paths> for Block {
    fn as_ref(&self) -> &Paths {
        &self.paths
    }
}
