//! Keeps a cut final after a takeover.
//!
//! Only the hub that cut a connection knows it for a cut one. So wherever a Link may have closed
//! before, its successor resets the connections that it neither saw begin nor was handed.

use std::collections::{BTreeMap, BTreeSet};

use smm_daemon::copies;
use smm_model::access::Fleet;
use smm_model::barrier::{Barriers, CutScope};
use smm_model::direct::Lane;
use smm_model::handover::LONGEST_SILENCE;
use smm_model::helper::{Change, Path};
use smm_model::mesh::Network;
use smm_model::reconcile::{KernelPlan, MeshNode, Step};
use smm_model::{LinkKey, NodeId, Protocol, Time};

use super::folder::MeshFolder;
use crate::error::Result;
use crate::store::{Closure, Db};

pub struct ClosedBefore {
    until: Time,
    /// Only a pass reads them. Any other converge goes by the records of its own Links.
    changed: Option<Vec<LinkKey>>,
    /// What closes Links without a new version of their records.
    scopes: Vec<CutScope>,
}

impl ClosedBefore {
    /// `None` unless a hub has lately taken over.
    pub fn read(db: &Db<'_>, is_pass: bool) -> Result<Option<Self>> {
        let Some(until) = db.end_of_strange_connections()? else { return Ok(None) };
        let since = db.now - LONGEST_SILENCE;
        let spans = db.closure_spans()?.into_iter().filter(|span| span.ends_at >= since);
        let scopes = spans.map(|span| match span.closure {
            Closure::Root(block) => CutScope::from(&block.subject),
            Closure::Mesh(_) => CutScope::All,
            Closure::Lapsed(node) => CutScope::node(node),
        });
        let changed = is_pass.then(|| db.keys_changed_since(since)).transpose()?;
        Ok(Some(Self { until, changed, scopes: scopes.collect() }))
    }

    /// Adds a change to the plan, if the kernel has anything to learn.
    pub fn add_to(
        mut self,
        plan: &mut KernelPlan,
        (nodes, fleet): (&[MeshNode], &Fleet),
        folder: &MeshFolder,
        network: Network,
    ) {
        // Root may block and unblock with the database none the wiser.
        let liftings = copies::read(&folder.0).unwrap_or_default().liftings;
        let is_recent = |at: Time| at + LONGEST_SILENCE >= Time::now();
        self.scopes.extend(liftings.iter().filter(|it| is_recent(it.at)).map(|it| it.id.scope()));
        let (scope, barriers): (_, Barriers) = (CutScope::Several(self.scopes), folder.barriers());
        let has_closed = |step: &&Step| {
            let is_altered = step.record.as_ref().is_none_or(|record| record.version > 1);
            (step.change.is_some()
                && (!step.goal.opens() || (is_altered && self.changed.is_none())))
                || !scope.holes(&step.key, fleet).is_empty()
                || !barriers.holes(&step.key, fleet).is_empty()
        };
        let keys = plan.steps.iter().filter(has_closed).map(|step| &step.key);
        let (lanes, pairs) = by_address(keys.chain(self.changed.iter().flatten()), nodes, network);
        if !lanes.is_empty() || !pairs.is_empty() {
            plan.changes.push(Change::NoteClosedBefore { lanes, pairs, until: self.until });
        }
    }
}

/// Those that carry TCP: the single ports, and the two ends of each wide Link.
fn by_address<'a>(
    keys: impl Iterator<Item = &'a LinkKey>,
    nodes: &[MeshNode],
    network: Network,
) -> (Vec<Lane>, Vec<Path>) {
    let (hub, mut lanes, mut pairs) = (NodeId::hub(), BTreeSet::new(), BTreeSet::new());
    let of_nodes = nodes.iter().map(|node| (&node.peer.node, node.peer.address));
    let addresses = BTreeMap::from_iter(of_nodes.chain([(&hub, network.hub())]));
    for key in keys.filter(|key| matches!(key.protocol(), Protocol::Tcp | Protocol::All)) {
        let ends = addresses.get(key.source()).zip(addresses.get(key.target()));
        match (ends, key.service().single()) {
            (Some((&from, &to)), Some((protocol, port))) => {
                lanes.insert(Lane { from, to, protocol, port });
            }
            (Some((&from, &to)), None) => _ = pairs.insert(Path { from, to }),
            (None, _) => {}
        }
    }
    (lanes.into_iter().collect(), pairs.into_iter().collect())
}
