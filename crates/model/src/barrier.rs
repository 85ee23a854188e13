//! What keeps Links closed from outside the database: root's blocks, and cuts not yet recorded.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::access::{Block, BlockKind, Fleet, Paths, Selector};
use crate::{LinkKey, NodeId, PortRange, Protocol, Service, Time};

/// As many as fit their file, with the longest names.
pub const MAX_BLOCKS: usize = 500;
pub const LONGEST_USER_NAME: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Barriers {
    pub blocks: Vec<RootBlock>,
    pub cuts: Vec<Cut>,
}

/// Made by `smm-firewall block`. Only root lifts it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct RootBlock {
    #[serde(flatten)]
    pub subject: Blocked,
    /// The user who ran the command.
    pub blocked_by: String,
    pub blocked_at: Time,
    /// The hub where root made it, if that is another one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_on: Option<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Blocked {
    /// Every Link from or to this node.
    Node(NodeId),
    Link(LinkKey),
}

/// An operator's command that closes Links. It stands from before control stores it until after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cut {
    /// The command's idempotency key.
    pub id: Uuid,
    pub scope: CutScope,
    /// For control to carry out in its database. Nothing else reads it.
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum CutScope {
    All,
    /// Every Link from or to the node, but for those that come from the excepted sources.
    Node {
        node: Selector,
        except_from: BTreeSet<NodeId>,
    },
    Links {
        source: Selector,
        target: Selector,
        protocol: Protocol,
        ports: BTreeSet<PortRange>,
    },
    Several(Vec<CutScope>),
}

impl Barriers {
    /// One on all of the Link.
    pub fn block_on(&self, key: &LinkKey, fleet: &Fleet) -> Option<&RootBlock> {
        self.blocks.iter().find(|block| block.subject.covers(key, fleet))
    }

    pub fn is_cut(&self, key: &LinkKey, fleet: &Fleet) -> bool {
        self.cuts.iter().any(|cut| cut.scope.covers(key, fleet))
    }

    /// What they close of a Link.
    pub fn holes(&self, key: &LinkKey, fleet: &Fleet) -> Vec<Service> {
        let blocked = self.blocks.iter().filter_map(|block| block.subject.hole(key, fleet));
        blocked.chain(self.cuts.iter().flat_map(|cut| cut.scope.holes(key, fleet))).collect()
    }
}

impl RootBlock {
    /// The command that lifts it.
    pub fn undo(&self) -> String {
        format!("sudo smm-firewall unblock {}", self.subject.operands())
    }
}

impl fmt::Display for RootBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, blocked_by, blocked_at, made_on } = self;
        let hub = made_on.as_ref().map_or("the hub", NodeId::as_str);
        write!(f, "{blocked_by} blocked {subject} on {hub} at {blocked_at:.0}")
    }
}

impl Blocked {
    pub fn covers(&self, key: &LinkKey, fleet: &Fleet) -> bool {
        self.hole(key, fleet) == Some(key.service())
    }

    /// What it closes of a Link.
    pub fn hole(&self, key: &LinkKey, fleet: &Fleet) -> Option<Service> {
        match self {
            Self::Node(node) => {
                (key.touches(node) || fleet.via(key.target()) == Some(node)).then(|| key.service())
            }
            Self::Link(link) => {
                link.service().overlap(key.service()).filter(|_| link.ends() == key.ends())
            }
        }
    }

    pub fn names(&self, node: &NodeId) -> bool {
        match self {
            Self::Node(own) => own == node,
            Self::Link(key) => key.touches(node),
        }
    }

    /// As `smm-firewall block` takes it.
    pub fn operands(&self) -> String {
        match self {
            Self::Node(node) => node.to_string(),
            Self::Link(key) => key.operands(),
        }
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => write!(f, "every Link of {node}"),
            Self::Link(key) => key.fmt(f),
        }
    }
}

impl CutScope {
    pub fn node(node: impl Into<Selector>) -> Self {
        Self::Node { node: node.into(), except_from: BTreeSet::new() }
    }

    pub fn link(key: &LinkKey) -> Self {
        let (source, target) = (key.source().into(), key.target().into());
        Self::Links { source, target, protocol: key.protocol(), ports: [key.port()].into() }
    }

    /// Whether it closes all of the Link.
    pub fn covers(&self, key: &LinkKey, fleet: &Fleet) -> bool {
        let holes = self.holes(key, fleet);
        !holes.is_empty() && key.service().without(holes).is_empty()
    }

    /// Whether it is the node itself that it cuts off.
    pub fn isolates(&self, name: &NodeId, fleet: &Fleet) -> bool {
        match self {
            Self::Node { node, .. } => fleet.matches(node, name),
            Self::Several(scopes) => scopes.iter().any(|scope| scope.isolates(name, fleet)),
            Self::All | Self::Links { .. } => false,
        }
    }

    /// What it closes of a Link.
    pub fn holes(&self, key: &LinkKey, fleet: &Fleet) -> Vec<Service> {
        let ((from, to), own) = (key.ends(), key.service());
        match self {
            Self::All => vec![own],
            Self::Several(scopes) => {
                scopes.iter().flat_map(|scope| scope.holes(key, fleet)).collect()
            }
            Self::Node { node, except_from } => {
                let is_it = |name| fleet.matches(node, name);
                let is_cut = is_it(from)
                    || fleet.via(to).is_some_and(is_it)
                    || (is_it(to) && !except_from.contains(from));
                Vec::from_iter(is_cut.then_some(own))
            }
            Self::Links { source, target, protocol, ports }
                if fleet.matches(source, from) && fleet.matches(target, to) =>
            {
                ports
                    .iter()
                    .filter_map(|port| Service::new(*protocol, *port).ok()?.overlap(own))
                    .collect()
            }
            Self::Links { .. } => Vec::new(),
        }
    }

    /// The same Links, as blocks name them.
    pub fn paths(&self) -> Vec<Paths> {
        match self {
            Self::All => vec![Paths::default()],
            Self::Several(scopes) => scopes.iter().flat_map(Self::paths).collect(),
            Self::Node { node, except_from } => {
                vec![Paths { except_from: except_from.clone(), ..Paths::touching(node.clone()) }]
            }
            Self::Links { source, target, protocol, ports } => {
                let any = Paths {
                    source: source.clone(),
                    protocol: Some(*protocol),
                    ..Paths::to(target.clone())
                };
                ports.iter().map(|port| Paths { port: *port, ..any.clone() }).collect()
            }
        }
    }

    /// Every single Link that it covers, if it names them one by one.
    pub fn single_links(&self) -> Option<Vec<LinkKey>> {
        match self {
            Self::Several(scopes) => scopes
                .iter()
                .map(Self::single_links)
                .collect::<Option<Vec<_>>>()
                .map(|it| it.concat()),
            Self::Links { source, target, protocol, ports } => {
                let (source, target) = (source.node()?, target.node()?);
                let key = |port: &PortRange| {
                    let service = Service::new(*protocol, *port).ok().filter(|it| !it.is_wide())?;
                    LinkKey::of(source.clone(), target.clone(), service).ok()
                };
                ports.iter().map(key).collect()
            }
            Self::All | Self::Node { .. } => None,
        }
    }

    /// The nodes that it names by name.
    pub fn nodes(&self) -> Vec<&NodeId> {
        match self {
            Self::All => Vec::new(),
            Self::Several(scopes) => scopes.iter().flat_map(Self::nodes).collect(),
            Self::Node { node, except_from } => {
                node.node().into_iter().chain(except_from).collect()
            }
            Self::Links { source, target, .. } => {
                source.node().into_iter().chain(target.node()).collect()
            }
        }
    }
}

impl From<&RootBlock> for Block {
    fn from(RootBlock { subject, blocked_by, blocked_at, .. }: &RootBlock) -> Self {
        let paths = match subject {
            Blocked::Node(node) => Paths::touching(node),
            Blocked::Link(key) => key.into(),
        };
        Self::new(BlockKind::Root, paths, blocked_by, "", *blocked_at)
    }
}

impl From<&Blocked> for CutScope {
    fn from(subject: &Blocked) -> Self {
        match subject {
            Blocked::Node(node) => Self::node(node),
            Blocked::Link(key) => Self::link(key),
        }
    }
}
