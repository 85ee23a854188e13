//! The one function that decides. The reconciler, `why`, plans and the API all take its word.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::block::{Block, BlockKind, Stops};
use super::permit::{Permit, PermitKind};
use super::rules::Rules;
use crate::{LinkKey, NodeId, Service, Time};

#[derive(Clone, Debug)]
pub struct Decision<'a> {
    /// Of a wide Link, that of its most open part.
    pub state: State,
    /// The live permits that name the Link, stopped ones too, the longest first.
    pub permits: Vec<&'a Permit>,
    /// The blocks that cover all of it, the gravest first.
    pub blocks: Vec<&'a Block>,
    /// Those that cover a part of a wide Link.
    pub partial_blocks: Vec<&'a Block>,
    /// The longest permit that no disable or `never` rule stops. The Link is wanted for as long as that lasts.
    pub deciding: Option<&'a Permit>,
    /// What passes of it, lowest first.
    pub pieces: Vec<Piece>,
}

/// The most open first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Open,
    /// It takes no new connection, and live ones end then.
    Draining(Time),
    /// It is wanted, and one of its nodes has yet to join.
    Waiting,
    /// It is wanted, and a block on every permit keeps it closed.
    Stopped(BlockKind),
    Closed,
}

/// Ports of one protocol that pass until the same moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Piece {
    pub service: Service,
    pub deadline: Option<Time>,
    pub is_draining: bool,
}

pub fn evaluate<'a>(rules: &'a Rules, key: &LinkKey, now: Time) -> Decision<'a> {
    let mut permits = Vec::from_iter(rules.permits_of(key).filter(|it| it.is_live(now)));
    permits.sort_by_key(|it| {
        (it.ends_at.map(Reverse), it.kind, it.created_at, it.serial, it.revision)
    });
    let mut blocks = Vec::from_iter(rules.blocks_on(key));
    blocks.sort_by_key(|it| (it.kind, it.drains_until, it.created_at));
    let has_joined = have_joined(rules, key);
    let (mut state, mut first, mut pieces) = (State::Closed, permits.len(), Vec::<Piece>::new());
    for service in stretches(key.service(), &blocks) {
        let on_it = || blocks.iter().filter(|block| block.paths.has(service));
        let is_free = |permit: &&Permit| !on_it().any(|it| !it.suspends() && it.stops(permit));
        let Some((at, has_joined)) = permits.iter().position(is_free).zip(has_joined) else {
            continue;
        };
        let own = match on_it().find(|block| block.suspends()) {
            Some(Block { kind, drains_until: None, .. }) => State::Stopped(*kind),
            _ if !has_joined => State::Waiting,
            Some(Block { drains_until: Some(end), .. }) => State::Draining(*end),
            None => State::Open,
        };
        (state, first) = (state.min(own), first.min(at));
        let end = permits[at].ends_at;
        let (deadline, is_draining) = match own {
            State::Open => (end, false),
            State::Draining(grace) => (Some(grace.min(end.unwrap_or(grace))), true),
            _ => continue,
        };
        let same =
            pieces.last_mut().filter(|it| (it.deadline, it.is_draining) == (deadline, is_draining));
        match same.and_then(|last| Some((last.service.joined(service)?, last))) {
            Some((joined, last)) => last.service = joined,
            None => pieces.push(Piece { service, deadline, is_draining }),
        }
    }
    pieces.retain(|piece| piece.deadline.is_none_or(|end| end > now));
    let partial_blocks = blocks.extract_if(.., |it| !it.paths.has(key.service())).collect();
    Decision {
        state,
        deciding: permits.get(first).copied(),
        permits,
        blocks,
        partial_blocks,
        pieces,
    }
}

/// `None` if there can be no such Link. A resource is there once the node that serves it is.
fn have_joined(rules: &Rules, key: &LinkKey) -> Option<bool> {
    let (fleet, (source, target)) = (&rules.fleet, key.ends());
    let has_joined =
        |node: &NodeId| node.is_hub().then_some(true).or(fleet.0.get(node).map(|it| it.has_joined));
    let mut ends = [source, target].into_iter().chain(fleet.via(target));
    ends.try_fold(true, |all, node| Some(has_joined(node)? && all))
        .filter(|_| fleet.can_link(source, target))
}

/// The parts of a service, split so that each block covers all of one or none of it.
fn stretches(service: Service, blocks: &[&Block]) -> Vec<Service> {
    let mut all = Vec::new();
    for part in service.parts() {
        if !part.is_wide() {
            all.push(part);
            continue;
        }
        let blocked =
            blocks.iter().flat_map(|it| it.paths.services()).filter_map(|it| it.overlap(part));
        let edges = blocked.chain([part]).flat_map(|it| [it.port().first() - 1, it.port().last()]);
        let edges = Vec::from_iter(BTreeSet::from_iter(edges));
        all.extend(edges.windows(2).filter_map(|edge| part.between(edge[0] + 1, edge[1])));
    }
    all
}

impl<'a> Decision<'a> {
    pub fn is_wanted(&self) -> bool {
        self.deciding.is_some()
    }

    /// When it closes. Blocks have no end, so before then only a part of a wide Link can.
    pub fn deadline(&self) -> Option<Time> {
        self.deciding?.ends_at
    }

    /// The longest direct permit that no disable or `never` rule stops. The Link is asked to be direct
    /// until that ends, and may stay open on the hub after it.
    pub fn direct(&self) -> Option<&'a Permit> {
        let is_free =
            |permit: &Permit| !self.blocks.iter().any(|it| !it.suspends() && it.stops(permit));
        self.permits.iter().copied().find(|it| self.is_wanted() && it.direct && is_free(it))
    }

    /// What passes of it on the strength of one of its permits.
    pub fn pieces_under(&self, permit: &Permit) -> impl Iterator<Item = Piece> {
        let blocks = self.blocks.iter().chain(&self.partial_blocks);
        let own = blocks.filter(|it| it.stops != Stops::All && it.stops(permit));
        let holes = Vec::from_iter(own.flat_map(|it| it.paths.services()));
        self.pieces.iter().flat_map(move |piece| {
            let deadline = piece.deadline.into_iter().chain(permit.ends_at).min();
            Piece { deadline, ..*piece }.without(holes.clone())
        })
    }

    /// Whether a permit of this kind names it, stopped or not.
    pub fn has(&self, kind: PermitKind) -> bool {
        self.permits.iter().any(|permit| permit.kind == kind)
    }

    pub fn block(&self, kind: BlockKind) -> Option<&'a Block> {
        self.blocks.iter().copied().find(|block| block.kind == kind)
    }

    /// A disable's block, whether or not the policy file has a permit for it to stop.
    pub fn block_on_file(&self) -> Option<&'a Block> {
        self.blocks.iter().copied().find(|block| block.stops == Stops::File)
    }
}

impl Piece {
    /// What is left of it.
    pub fn without(self, holes: impl IntoIterator<Item = Service>) -> impl Iterator<Item = Self> {
        self.service.without(holes).into_iter().map(move |service| Self { service, ..self })
    }
}
