use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use crate::access::{BlockKind, Rules, State, evaluate};
use crate::barrier::Barriers;
use crate::helper::{Change, Connections, Fact, Listing, Path};
use crate::nodes_file::{NodesFile, Peer};
use crate::{ActualState, DesiredState, LinkKey, NodeId, Time};

/// A Link's effective record, as far as the reconciler cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkRecord {
    pub id: Uuid,
    pub key: LinkKey,
    pub version: u64,
    pub desired: DesiredState,
    pub actual: ActualState,
    /// It replaced a record whose end the kernel was not seen to carry out.
    pub follows_unconfirmed: bool,
    /// It is `Failed` only because a repair failed, and has not closed since it was `Active`.
    pub awaits_repair: bool,
}

/// A node as the database has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MeshNode {
    pub peer: Peer,
    pub removing: bool,
}

/// What is known of the kernel beforehand.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// A full pass: every key in the listing is examined too.
    Listed(&'a Listing),
    /// A requested change, which lists nothing: each record given is sent to the helper.
    Unlisted,
}

/// A key's wanted state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Open {
        path: Path,
        deadline: Option<Time>,
    },
    Drain {
        path: Path,
        deadline: Time,
    },
    /// Closed, and then reported in this state.
    Closed(ActualState),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub key: LinkKey,
    /// `None` for an orphan.
    pub record: Option<LinkRecord>,
    pub goal: Goal,
    /// Its place in [`KernelPlan::changes`]; `None` if the listing shows the goal met.
    pub change: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelPlan {
    pub steps: Vec<Step>,
    pub changes: Vec<Change>,
    pub stray_elements: usize,
}

/// Decides the one `link-apply` that makes the kernel and `nodes.tsv` equal to the database.
///
/// The peers in `resend` are sent even if the file has them, so that the interface confirms them.
pub fn plan(
    nodes: &[MeshNode],
    file: &NodesFile,
    resend: &BTreeSet<NodeId>,
    records: Vec<LinkRecord>,
    rules: &Rules,
    scope: Scope<'_>,
    now: Time,
) -> KernelPlan {
    let nodes: BTreeMap<&NodeId, &MeshNode> = nodes.iter().map(|n| (&n.peer.node, n)).collect();
    let renames = renames(&nodes, file);
    let changes = peer_changes(&nodes, file, resend, &renames);
    let mut plan = KernelPlan { changes, ..KernelPlan::default() };
    let mut facts: BTreeMap<&LinkKey, &Fact> = BTreeMap::new();
    if let Scope::Listed(listing) = scope {
        facts.extend(listing.links.iter().map(|fact| (&fact.key, fact)));
        facts.retain(|key, _| !renames.keys().any(|from| key.touches(from)));
        plan.stray_elements = listing.stray_elements;
    }
    for record in records {
        let goal = goal(&record, &nodes, file, rules, now);
        let met = match (scope, facts.remove(&record.key)) {
            // A Link that has waited for its node since it was made was never in the kernel.
            (Scope::Unlisted, _) => {
                goal == Goal::Closed(ActualState::PendingActivation)
                    && matches!(
                        record.actual,
                        ActualState::Connecting | ActualState::PendingActivation
                    )
            }
            _ if renames.values().any(|to| record.key.touches(to)) => false,
            _ if matches!(goal, Goal::Open { .. }) && record.connections() == Connections::End => {
                false
            }
            // A listing cannot tell a new end from a former one that is close to it.
            _ if matches!(goal, Goal::Open { deadline: Some(_), .. })
                && record.actual != ActualState::Active =>
            {
                false
            }
            (_, Some(fact)) => goal.is_met_by(fact),
            (_, None) => !matches!(goal, Goal::Open { .. }),
        };
        plan.push(record.key.clone(), Some(record), goal, met);
    }
    for key in facts.into_keys() {
        plan.push(key.clone(), None, Goal::Closed(ActualState::Disabled), false);
    }
    plan
}

/// The state of a wanted Link that a barrier keeps closed, if one does.
pub fn state_behind(barriers: &Barriers, key: &LinkKey) -> Option<ActualState> {
    let blocked = barriers.block_on(key).map(|_| ActualState::Blocked);
    barriers.is_cut(key).then_some(ActualState::Disconnecting).or(blocked)
}

impl LinkRecord {
    /// A closing and an opening can fall into one converge, and must still end the connections.
    pub fn connections(&self) -> Connections {
        match self.actual {
            ActualState::Failed if self.awaits_repair => Connections::Keep,
            ActualState::Active => Connections::Keep,
            ActualState::Disconnecting | ActualState::Partial => Connections::End,
            _ if self.follows_unconfirmed => Connections::End,
            _ => Connections::KeepIfOpen,
        }
    }
}

impl KernelPlan {
    pub fn needs_helper(&self) -> bool {
        !self.changes.is_empty() || self.stray_elements > 0
    }

    fn push(&mut self, key: LinkKey, record: Option<LinkRecord>, goal: Goal, met: bool) {
        let change = (!met).then(|| {
            self.changes.push(match goal {
                Goal::Open { deadline, .. } => {
                    let connections =
                        record.as_ref().map(LinkRecord::connections).unwrap_or_default();
                    Change::Connect { key: key.clone(), deadline, connections }
                }
                Goal::Drain { deadline, .. } => Change::Drain { key: key.clone(), deadline },
                Goal::Closed(_) => Change::Disconnect { key: key.clone() },
            });
            self.changes.len() - 1
        });
        self.steps.push(Step { key, record, goal, change });
    }
}

impl Goal {
    pub fn is_met_by(self, fact: &Fact) -> bool {
        match self {
            Self::Open { path, deadline } => fact.is_healthy(path, deadline),
            Self::Drain { path, deadline } => fact.is_draining(path, deadline),
            Self::Closed(_) => fact.is_absent(),
        }
    }
}

/// A Link opens only if its record agrees, so that none is open that no list shows.
fn goal(
    record: &LinkRecord,
    nodes: &BTreeMap<&NodeId, &MeshNode>,
    file: &NodesFile,
    rules: &Rules,
    now: Time,
) -> Goal {
    let (key, decision) = (&record.key, evaluate(rules, &record.key, now));
    let address = |id: &NodeId| {
        id.is_hub().then(|| file.network().hub()).or(nodes.get(id).map(|node| node.peer.address))
    };
    let path = address(key.source()).zip(address(key.target()));
    let Some((from, to)) = path.filter(|_| record.desired == DesiredState::Active) else {
        return Goal::Closed(ActualState::Disabled);
    };
    let (path, deadline) = (Path { from, to }, decision.deadline());
    match decision.state {
        State::Open => Goal::Open { path, deadline },
        State::Draining(end) => Goal::Drain { path, deadline: end.min(deadline.unwrap_or(end)) },
        State::Stopped(BlockKind::Cut) => Goal::Closed(ActualState::Disconnecting),
        State::Stopped(BlockKind::Root) => Goal::Closed(ActualState::Blocked),
        State::Stopped(_) => Goal::Closed(ActualState::Suspended),
        State::Waiting => Goal::Closed(ActualState::PendingActivation),
        State::Closed => Goal::Closed(ActualState::Disabled),
    }
}

/// A line of the file whose name is gone, and whose address and key a name that it lacks now has.
fn renames<'a>(
    nodes: &BTreeMap<&NodeId, &'a MeshNode>,
    file: &'a NodesFile,
) -> BTreeMap<&'a NodeId, &'a NodeId> {
    let heir = |old: &Peer| {
        let mut peers = nodes.values().map(|node| &node.peer);
        peers.find(|it| {
            (it.address, it.public_key) == (old.address, old.public_key)
                && file.get(&it.node).is_none()
        })
    };
    let former = file.peers().filter(|old| !nodes.contains_key(&old.node));
    former.filter_map(|old| Some((&old.node, &heir(old)?.node))).collect()
}

fn peer_changes(
    nodes: &BTreeMap<&NodeId, &MeshNode>,
    file: &NodesFile,
    resend: &BTreeSet<NodeId>,
    renames: &BTreeMap<&NodeId, &NodeId>,
) -> Vec<Change> {
    let rename = |(from, to): (&&NodeId, &&NodeId)| Change::RenameNode {
        from: (*from).clone(),
        to: (*to).clone(),
    };
    let mut changes = Vec::from_iter(renames.iter().map(rename));
    for (id, MeshNode { peer, removing }) in nodes {
        if *removing {
            changes
                .push(Change::RemovePeer { node: peer.node.clone(), address: Some(peer.address) });
        } else if file.get(id) != Some(peer) || resend.contains(id) {
            changes.push(Change::SetPeer(peer.clone()));
        }
    }
    let unknown =
        file.names().filter(|node| !nodes.contains_key(node) && !renames.contains_key(node));
    changes.extend(unknown.map(|node| Change::RemovePeer { node: node.clone(), address: None }));
    changes.extend(file.has_nameless_lines().then_some(Change::TidyNodes {}));
    changes
}
