use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use crate::barrier::Barriers;
use crate::helper::{Change, Connections, Fact, Listing, Path};
use crate::nodes_file::{NodesFile, Peer, PeerStatus};
use crate::{ActualState, DesiredState, LinkKey, NodeId, Time};

/// An effective policy, as far as the reconciler cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub id: Uuid,
    pub key: LinkKey,
    pub version: u64,
    pub desired: DesiredState,
    pub actual: ActualState,
    pub expires_at: Option<Time>,
    pub drains_until: Option<Time>,
    /// It replaced a policy whose end the kernel was not seen to carry out.
    pub follows_unconfirmed: bool,
    /// It is `Failed` only because a repair failed, and has not closed since it was `Active`.
    pub awaits_repair: bool,
}

/// A node as the database has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MeshNode {
    pub peer: Peer,
    pub removing: bool,
    /// In quarantine, with the sources that are excepted.
    pub quarantine: Option<BTreeSet<NodeId>>,
}

/// What is known of the kernel beforehand.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// A full pass: every key in the listing is examined too.
    Listed(&'a Listing),
    /// A requested change, which lists nothing: each policy given is sent to the helper.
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
    pub policy: Option<Policy>,
    pub goal: Goal,
    /// Its place in [`Plan::changes`]; `None` if the listing shows the goal met.
    pub change: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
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
    policies: Vec<Policy>,
    barriers: &Barriers,
    scope: Scope<'_>,
    now: Time,
) -> Plan {
    let nodes: BTreeMap<&NodeId, &MeshNode> = nodes.iter().map(|n| (&n.peer.node, n)).collect();
    let mut plan = Plan { changes: peer_changes(&nodes, file, resend), ..Plan::default() };
    let mut facts: BTreeMap<&LinkKey, &Fact> = BTreeMap::new();
    if let Scope::Listed(listing) = scope {
        facts.extend(listing.links.iter().map(|fact| (&fact.key, fact)));
        plan.stray_elements = listing.stray_elements;
    }
    for policy in policies {
        let goal = goal(&policy, &nodes, file, barriers, now);
        let met = match (scope, facts.remove(&policy.key)) {
            // A Link that has waited for its node since it was made was never in the kernel.
            (Scope::Unlisted, _) => {
                goal == Goal::Closed(ActualState::PendingActivation)
                    && matches!(
                        policy.actual,
                        ActualState::Connecting | ActualState::PendingActivation
                    )
            }
            _ if matches!(goal, Goal::Open { .. }) && policy.connections() == Connections::End => {
                false
            }
            (_, Some(fact)) => goal.is_met_by(fact),
            (_, None) => !matches!(goal, Goal::Open { .. }),
        };
        plan.push(policy.key.clone(), Some(policy), goal, met);
    }
    for key in facts.into_keys() {
        plan.push(key.clone(), None, Goal::Closed(ActualState::Disabled), false);
    }
    plan
}

/// Whether the quarantine of `end`, if any, bars a Link from `source` that has `end` at either end.
pub fn is_barred(source: &NodeId, end: &NodeId, quarantine: Option<&BTreeSet<NodeId>>) -> bool {
    quarantine.is_some_and(|except| source == end || !except.contains(source))
}

/// The state of a wanted Link that a barrier keeps closed, if one does.
pub fn state_behind(barriers: &Barriers, key: &LinkKey) -> Option<ActualState> {
    let blocked = barriers.block_on(key).map(|_| ActualState::Blocked);
    barriers.is_cut(key).then_some(ActualState::Disconnecting).or(blocked)
}

impl Policy {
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

impl Plan {
    pub fn needs_helper(&self) -> bool {
        !self.changes.is_empty() || self.stray_elements > 0
    }

    fn push(&mut self, key: LinkKey, policy: Option<Policy>, goal: Goal, met: bool) {
        let change = (!met).then(|| {
            self.changes.push(match goal {
                Goal::Open { deadline, .. } => {
                    let connections = policy.as_ref().map(Policy::connections).unwrap_or_default();
                    Change::Connect { key: key.clone(), deadline, connections }
                }
                Goal::Drain { deadline, .. } => Change::Drain { key: key.clone(), deadline },
                Goal::Closed(_) => Change::Disconnect { key: key.clone() },
            });
            self.changes.len() - 1
        });
        self.steps.push(Step { key, policy, goal, change });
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

fn goal(
    policy: &Policy,
    nodes: &BTreeMap<&NodeId, &MeshNode>,
    file: &NodesFile,
    barriers: &Barriers,
    now: Time,
) -> Goal {
    if policy.desired == DesiredState::Disabled || policy.expires_at.is_some_and(|end| end <= now) {
        return Goal::Closed(ActualState::Disabled);
    }
    if let Some(state) = state_behind(barriers, &policy.key) {
        return Goal::Closed(state);
    }
    let (source, target) = (policy.key.source(), policy.key.target());
    let bars = |end: &NodeId| {
        is_barred(source, end, nodes.get(end).and_then(|node| node.quarantine.as_ref()))
    };
    if bars(source) || bars(target) {
        return Goal::Closed(ActualState::Suspended);
    }
    let address = |id: &NodeId| match nodes.get(id) {
        _ if id.is_hub() => Ok(file.network().hub()),
        None | Some(MeshNode { removing: true, .. }) => Err(ActualState::Failed),
        Some(node) if node.peer.status == PeerStatus::Active => Ok(node.peer.address),
        Some(_) => Err(ActualState::PendingActivation),
    };
    match (address(source), address(target)) {
        (Ok(from), Ok(to)) => match (Path { from, to }, policy.drains_until) {
            (path, None) => Goal::Open { path, deadline: policy.expires_at },
            (path, Some(end)) => {
                Goal::Drain { path, deadline: end.min(policy.expires_at.unwrap_or(end)) }
            }
        },
        (Err(state), _) | (_, Err(state)) => Goal::Closed(state),
    }
}

fn peer_changes(
    nodes: &BTreeMap<&NodeId, &MeshNode>,
    file: &NodesFile,
    resend: &BTreeSet<NodeId>,
) -> Vec<Change> {
    let mut changes = Vec::new();
    for (id, MeshNode { peer, removing, .. }) in nodes {
        if *removing {
            changes
                .push(Change::RemovePeer { node: peer.node.clone(), address: Some(peer.address) });
        } else if file.get(id) != Some(peer) || resend.contains(id) {
            changes.push(Change::SetPeer(peer.clone()));
        }
    }
    let unknown = file.names().filter(|node| !nodes.contains_key(node));
    changes.extend(unknown.map(|node| Change::RemovePeer { node: node.clone(), address: None }));
    changes.extend(file.has_nameless_lines().then_some(Change::TidyNodes {}));
    changes
}
