//! The off switch: takes Links out of the gate at once, and keeps them out.
//!
//! It needs neither control nor room on the disk, and does not wait for a helper call in flight.
//! The Links' rules pass nothing without their elements, and are left for control to tidy away.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail};
use smm_model::barrier::CutScope;
use smm_model::nodes_file::NodesFile;
use smm_model::{LinkKey, NodeId, Service, Time};

use crate::table::{
    Coverage, DRAINING, Flow, LINKS_PER_COMMIT, Origin, SET, Session, Table, Transaction, WIDE,
};
use crate::{conntrack, folder};

/// Trimming a range fails if somebody else changes it first.
const ATTEMPTS: u32 = 3;

/// How each half went. Neither depends on the other.
pub struct Outcome {
    /// Whether any Link was open. A cut of all does not look.
    pub closed: Result<bool>,
    pub kept: Result<()>,
}

/// `keep` puts the barrier up, under the lock that every connect takes.
pub fn cut(
    scope: &CutScope,
    known: &[LinkKey],
    origin: Origin,
    keep: impl FnOnce() -> Result<()>,
) -> Outcome {
    let named = scope.single_links();
    let nodes = match named {
        Some(_) => folder::some_nodes(&scope.nodes().into_iter().collect()),
        None => folder::nodes(),
    };
    let (fleet, mut closed) =
        (nodes.as_ref().map(NodesFile::fleet).unwrap_or_default(), Coverage::default());
    let (holes, known) =
        (|key: &LinkKey| scope.holes(key, &fleet), named.as_deref().unwrap_or(known));
    let singles = known.iter().filter(|key| !key.service().is_wide());
    let flows = BTreeSet::from_iter(
        singles.filter_map(|key| Flow::of_nodes(key, nodes.as_ref().ok()?).ok()),
    );
    let mut session = Session::open();
    // A connect in flight may undo this, and it misses Links that are not known. The sweep mends both.
    let struck = session.as_mut().ok().and_then(|session| match scope {
        CutScope::All => empty_gate(session).ok().map(|()| Table::default()),
        _ => strike(session, &flows, holes, origin, &mut closed).ok(),
    });
    let has_all =
        |gate: Table| named.is_some() && known.iter().all(|key| gate.links.contains_key(key));
    let only = struck.is_some_and(has_all).then_some(&flows);
    let lock = folder::lock_gate();
    let kept = keep();
    let swept = match &mut session {
        Ok(session) => sweep(session, only, holes, origin, &mut closed),
        Err(error) => Err(anyhow!("{error:#}")),
    };
    let kept = kept.and(lock.map(drop));
    // A Link that a flush has taken out of the gate has connections all the same.
    let ended = nodes.and_then(|nodes| {
        let (network, peers) = (nodes.network(), nodes.peers());
        let names = peers.map(|peer| (peer.address, peer.node.clone()));
        let names: BTreeMap<_, _> = names.chain([(network.hub(), NodeId::hub())]).collect();
        let is_covered =
            |flow: Flow| flow.key(&names).is_some_and(|key| scope.covers(&key, &fleet));
        conntrack::end(network, |flow| closed.has(flow) || is_covered(flow))
    });
    let was_open = *scope == CutScope::All || !closed.is_empty();
    Outcome { closed: ended.and(swept).map(|()| was_open), kept }
}

/// Takes out what a saved ruleset or a hand has put back behind a barrier.
pub fn enforce_barriers() -> Result<()> {
    let _lock = folder::lock_gate()?;
    let barriers = folder::barriers()?;
    if barriers == Default::default() {
        return Ok(());
    }
    let (fleet, mut closed) = (folder::fleet(), Coverage::default());
    sweep(
        &mut Session::open()?,
        None,
        |key| barriers.holes(key, &fleet),
        Origin::Control,
        &mut closed,
    )?;
    if closed.is_empty() {
        return Ok(());
    }
    conntrack::end(folder::mesh()?.network, |flow| closed.has(flow))
}

fn empty_gate(session: &mut Session) -> Result<()> {
    session.commit_stamped(|it| [SET, WIDE, DRAINING].into_iter().for_each(|set| it.empty_set(set)))
}

/// Lists only the ranges, so that it is as quick on a large hub as on a small one. Gives what it found.
fn strike(
    session: &mut Session,
    flows: &BTreeSet<Flow>,
    holes: impl Fn(&LinkKey) -> Vec<Service>,
    origin: Origin,
    closed: &mut Coverage,
) -> Result<Table> {
    let gate = session.gate(Some(flows))?;
    commit(session, removals(&gate, holes, closed), origin).map(|()| gate)
}

/// Goes by the elements' comments, and so needs `nodes.tsv` for tags alone. It lists the whole gate,
/// unless every Link that it is about has been found among `only` these flows.
fn sweep(
    session: &mut Session,
    only: Option<&BTreeSet<Flow>>,
    holes: impl Fn(&LinkKey) -> Vec<Service>,
    origin: Origin,
    closed: &mut Coverage,
) -> Result<()> {
    let mut committed = Ok(());
    for attempt in 0..=ATTEMPTS {
        let left = removals(&session.gate(only)?, &holes, closed);
        if left.is_empty() {
            return Ok(());
        } else if attempt < ATTEMPTS {
            committed = commit(session, left, origin);
        }
    }
    committed.and_then(|()| bail!("nftables took the change, but a Link is still in the gate"))
}

fn removals(
    gate: &Table,
    holes: impl Fn(&LinkKey) -> Vec<Service>,
    closed: &mut Coverage,
) -> Transaction {
    let (mut change, now) = (Transaction::default(), Time::now());
    for (key, held) in &gate.links {
        let holes = holes(key);
        let is_hit = |range: &&_| change.trim(key, range, holes.clone(), now);
        let trimmed = Vec::from_iter(gate.ranges_of(key).filter(is_hit).map(|range| range.path));
        let slots = held.elements.keys().filter(|_| !holes.is_empty());
        change.delete_elements.extend(slots.clone());
        slots
            .filter_map(|slot| slot.path())
            .chain(trimmed)
            .for_each(|path| closed.add(path, holes.clone()));
    }
    change
}

fn commit(session: &mut Session, mut change: Transaction, origin: Origin) -> Result<()> {
    let slots = Vec::from_iter(std::mem::take(&mut change.delete_elements));
    let of_slots = slots.chunks(LINKS_PER_COMMIT).map(|slots| Transaction {
        delete_elements: slots.iter().copied().collect(),
        ..Transaction::default()
    });
    let each = of_slots
        .chain([change])
        .filter(|it| !it.is_empty())
        .map(|it| session.commit(&it.by(origin)));
    Result::from_iter(Vec::from_iter(each)).context("cannot take the Links out of the gate")
}
