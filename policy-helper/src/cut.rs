//! The off switch: takes Links out of the gate at once, and keeps them out.
//!
//! It needs neither control nor room on the disk, and does not wait for a helper call in flight.
//! The Links' rules pass nothing without their elements, and are left for control to tidy away.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use smm_model::barrier::CutScope;
use smm_model::nodes_file::NodesFile;
use smm_model::{LinkKey, NodeId};

use crate::table::{Flow, LINKS_PER_COMMIT, Origin, Reader, SET, Slot, TABLE, Transaction, nft};
use crate::{conntrack, folder};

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
    let nodes = folder::nodes();
    // A connect in flight may undo this, and it misses Links that are not known. The sweep mends both.
    let mut flows = strike(scope, known, nodes.as_ref().ok(), origin).unwrap_or_default();
    let lock = folder::lock_gate();
    let kept = keep();
    let swept = sweep(|key| scope.covers(key), origin).map(|swept| flows.extend(swept));
    let kept = kept.and(lock.map(drop));
    // A Link that a flush has taken out of the gate has connections all the same.
    let ended = nodes.and_then(|nodes| {
        let (network, peers) = (nodes.network(), nodes.peers());
        let names = peers.map(|peer| (peer.address, peer.node.clone()));
        let names: BTreeMap<_, _> = names.chain([(network.hub(), NodeId::hub())]).collect();
        let is_covered = |flow: Flow| flow.key(&names).is_some_and(|key| scope.covers(&key));
        conntrack::end(network, |flow| flows.contains(&flow) || is_covered(flow))
    });
    let was_open = *scope == CutScope::All || !flows.is_empty();
    Outcome { closed: ended.and(swept).map(|()| was_open), kept }
}

/// Takes out what a saved ruleset or a hand has put back behind a barrier.
pub fn enforce_barriers() -> Result<()> {
    let _lock = folder::lock_gate()?;
    let barriers = folder::barriers()?;
    if barriers == Default::default() {
        return Ok(());
    }
    let flows = sweep(|key| barriers.cover(key), Origin::Control)?;
    if flows.is_empty() {
        return Ok(());
    }
    conntrack::end(folder::mesh()?.network, |flow| flows.contains(&flow))
}

/// Lists nothing, so that it is as quick on a large hub as on a small one.
fn strike(
    scope: &CutScope,
    known: &[LinkKey],
    nodes: Option<&NodesFile>,
    origin: Origin,
) -> Result<BTreeSet<Flow>> {
    if *scope == CutScope::All {
        nft::load_stamped(&format!("flush set inet {TABLE} {SET}\n"))?;
        return Ok(BTreeSet::new());
    }
    let Some(nodes) = nodes else { return Ok(BTreeSet::new()) };
    let (mut reader, mut flows) = (Reader::open()?, BTreeSet::new());
    for key in known.iter().filter(|key| scope.covers(key)) {
        let Ok(flow) = Flow::of_nodes(key, nodes) else { continue };
        flows.extend(reader.holds(key, flow)?.then_some(flow));
    }
    delete(flows.iter().copied().map(Slot::Flow).collect(), origin).map(|()| flows)
}

/// Goes by the elements' comments, and so needs no `nodes.tsv`. Gives the flows that it removed.
fn sweep(covers: impl Fn(&LinkKey) -> bool, origin: Origin) -> Result<Vec<Flow>> {
    let mut reader = Reader::open()?;
    let mut find = || -> Result<Vec<Slot>> {
        let links = reader.gate()?.links.into_iter().filter(|(key, _)| covers(key));
        Ok(links.flat_map(|(_, held)| held.elements.into_keys()).collect())
    };
    let slots = find()?;
    if !slots.is_empty() {
        delete(slots.clone(), origin)?;
        ensure!(find()?.is_empty(), "nft reported success, but a Link is still in the gate");
    }
    Ok(slots.into_iter().filter_map(Slot::flow).collect())
}

fn delete(slots: Vec<Slot>, origin: Origin) -> Result<()> {
    slots.chunks(LINKS_PER_COMMIT).try_for_each(|slots| {
        let delete_elements = slots.iter().copied().collect();
        nft::commit(&Transaction { delete_elements, ..Transaction::default() }.by(origin))
            .context("cannot take the Links out of the gate")
    })
}
