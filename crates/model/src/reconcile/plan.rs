use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use crate::access::{BlockKind, Decision, Fleet, Piece, Rules, State, evaluate};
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Goal {
    Open {
        path: Path,
        deadline: Option<Time>,
    },
    Drain {
        path: Path,
        deadline: Time,
    },
    /// A wide Link, with the pieces that no other Link of its nodes holds for as long.
    Wide {
        path: Path,
        pieces: Vec<Piece>,
        state: ActualState,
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
    /// If it is to be open and direct: the end of the permit that makes it direct.
    pub direct_until: Option<Option<Time>>,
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
    let mut facts: BTreeMap<Cow<LinkKey>, &Fact> = BTreeMap::new();
    if let Scope::Listed(listing) = scope {
        // The renames come first, so each fact is known by the names that it will have.
        facts.extend(listing.links.iter().map(|fact| {
            let key = renames.iter().fold(Cow::Borrowed(&fact.key), |key, (from, to)| {
                key.renamed(from, to).map_or(key, Cow::Owned)
            });
            (key, fact)
        }));
        plan.stray_elements = listing.stray_elements;
    }
    let decide = |record: &LinkRecord| {
        let decision = evaluate(rules, &record.key, now);
        (goal(record, &nodes, file, &decision), decision.direct().map(|permit| permit.ends_at))
    };
    let (mut goals, direct): (Vec<_>, Vec<_>) = records.iter().map(decide).unzip();
    share_ranges(&records, &mut goals);
    for ((record, goal), direct_until) in records.into_iter().zip(goals).zip(direct) {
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
            _ if goal.opens() && record.connections() == Connections::End => false,
            // A listing cannot tell a new end from a former one that is close to it.
            _ if matches!(
                goal,
                Goal::Open { deadline: Some(_), .. }
                    | Goal::Wide { state: ActualState::Active, .. }
            ) && record.actual != ActualState::Active =>
            {
                false
            }
            (_, Some(fact)) => goal.is_met_by(fact, now),
            (_, None) => !goal.opens(),
        };
        let direct_until = direct_until.filter(|_| matches!(goal, Goal::Open { .. }));
        plan.push(record.key.clone(), Some(record), goal, direct_until, met);
    }
    for key in facts.into_keys() {
        plan.push(key.into_owned(), None, Goal::Closed(ActualState::Disabled), None, false);
    }
    plan
}

/// The state of a wanted Link that a barrier keeps closed, if one does.
pub fn state_behind(barriers: &Barriers, key: &LinkKey, fleet: &Fleet) -> Option<ActualState> {
    let blocked = barriers.block_on(key, fleet).map(|_| ActualState::Blocked);
    barriers.is_cut(key, fleet).then_some(ActualState::Disconnecting).or(blocked)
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

    pub fn changes_nodes(&self) -> bool {
        use Change::{RemovePeer, RenameNode, SetPeer, TidyNodes};
        self.changes.iter().any(|it| {
            matches!(it, SetPeer(_) | RemovePeer { .. } | RenameNode { .. } | TidyNodes {})
        })
    }

    fn push(
        &mut self,
        key: LinkKey,
        record: Option<LinkRecord>,
        goal: Goal,
        direct_until: Option<Option<Time>>,
        met: bool,
    ) {
        let change = (!met).then(|| {
            let connections = record.as_ref().map(LinkRecord::connections).unwrap_or_default();
            self.changes.push(match goal {
                Goal::Open { deadline, .. } => {
                    Change::Connect { key: key.clone(), deadline, connections }
                }
                Goal::Wide { ref pieces, .. } => {
                    Change::ConnectPieces { key: key.clone(), pieces: pieces.clone(), connections }
                }
                Goal::Drain { deadline, .. } => Change::Drain { key: key.clone(), deadline },
                Goal::Closed(_) => Change::Disconnect { key: key.clone() },
            });
            self.changes.len() - 1
        });
        self.steps.push(Step { key, record, goal, direct_until, change });
    }
}

impl Goal {
    pub fn opens(&self) -> bool {
        matches!(self, Self::Open { .. } | Self::Wide { .. })
    }

    pub fn is_met_by(&self, fact: &Fact, now: Time) -> bool {
        match *self {
            Self::Wide { path, ref pieces, .. } => fact.has_pieces(path, pieces, now),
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
    decision: &Decision<'_>,
) -> Goal {
    let key = &record.key;
    let address = |id: &NodeId| {
        id.is_hub().then(|| file.network().hub()).or(nodes.get(id).map(|node| node.peer.address))
    };
    let path = address(key.source()).zip(address(key.target()));
    let Some((from, to)) = path.filter(|_| record.desired == DesiredState::Active) else {
        return Goal::Closed(ActualState::Disabled);
    };
    let (path, deadline) = (Path { from, to }, decision.deadline());
    let wide = |state| Goal::Wide { path, pieces: decision.pieces.clone(), state };
    match decision.state {
        State::Open if key.service().is_wide() => wide(ActualState::Active),
        State::Draining(_) if key.service().is_wide() => wide(ActualState::Draining),
        State::Open => Goal::Open { path, deadline },
        State::Draining(end) => Goal::Drain { path, deadline: end.min(deadline.unwrap_or(end)) },
        State::Stopped(BlockKind::Cut) => Goal::Closed(ActualState::Disconnecting),
        State::Stopped(BlockKind::Root) => Goal::Closed(ActualState::Blocked),
        State::Stopped(_) => Goal::Closed(ActualState::Suspended),
        State::Waiting => Goal::Closed(ActualState::PendingActivation),
        State::Closed => Goal::Closed(ActualState::Disabled),
    }
}

/// The kernel takes no ranges that overlap, so each port goes to the Link that has it for longest.
/// No port then needs handing over when a Link expires.
fn share_ranges(records: &[LinkRecord], goals: &mut [Goal]) {
    let mut claims = BTreeMap::<Path, Vec<_>>::new();
    for (at, goal) in goals.iter_mut().enumerate() {
        if let Goal::Wide { path, pieces, .. } = goal {
            claims.entry(*path).or_default().extend(pieces.drain(..).map(|piece| (at, piece)));
        }
    }
    for mut claims in claims.into_values() {
        claims.sort_by_key(|(at, piece)| (piece.deadline.map(Reverse), &records[*at].key));
        let mut taken = Vec::new();
        for (at, piece) in claims {
            if let Goal::Wide { pieces, .. } = &mut goals[at] {
                pieces.extend(piece.without(
                    taken.iter().copied().filter(|it| piece.service.overlap(*it).is_some()),
                ));
            }
            taken.push(piece.service);
        }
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
            (it.address, it.public_key, it.via.is_some())
                == (old.address, old.public_key, old.via.is_some())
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
