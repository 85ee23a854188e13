//! What keeps Links closed from outside the database: root's blocks, and cuts not yet recorded.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::access::{Block, BlockKind, Paths, Selector};
use crate::{LinkKey, NodeId, Port, Protocol, Time};

/// As many as fit their file, with the longest names.
pub const MAX_BLOCKS: usize = 500;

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
        node: NodeId,
        except_from: BTreeSet<NodeId>,
    },
    Links {
        source: NodeId,
        target: NodeId,
        protocol: Protocol,
        ports: BTreeSet<Port>,
    },
    Several(Vec<CutScope>),
}

impl Barriers {
    pub fn block_on(&self, key: &LinkKey) -> Option<&RootBlock> {
        self.blocks.iter().find(|block| block.subject.covers(key))
    }

    pub fn is_cut(&self, key: &LinkKey) -> bool {
        self.cuts.iter().any(|cut| cut.scope.covers(key))
    }

    pub fn cover(&self, key: &LinkKey) -> bool {
        self.block_on(key).is_some() || self.is_cut(key)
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
        let Self { subject, blocked_by, blocked_at } = self;
        write!(f, "{blocked_by} blocked {subject} on the hub at {blocked_at:.0}")
    }
}

impl Blocked {
    pub fn covers(&self, key: &LinkKey) -> bool {
        match self {
            Self::Node(node) => key.touches(node),
            Self::Link(link) => link == key,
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
    pub fn node(node: &NodeId) -> Self {
        Self::Node { node: node.clone(), except_from: BTreeSet::new() }
    }

    pub fn link(key: &LinkKey) -> Self {
        let (source, target) = (key.source().clone(), key.target().clone());
        Self::Links { source, target, protocol: key.protocol(), ports: [key.port()].into() }
    }

    pub fn covers(&self, key: &LinkKey) -> bool {
        match self {
            Self::All => true,
            Self::Several(scopes) => scopes.iter().any(|scope| scope.covers(key)),
            Self::Node { node, except_from } => {
                key.source() == node
                    || (key.target() == node && !except_from.contains(key.source()))
            }
            Self::Links { source, target, protocol, ports } => {
                (source, target, *protocol) == (key.source(), key.target(), key.protocol())
                    && ports.contains(&key.port())
            }
        }
    }

    /// The same Links, as blocks name them.
    pub fn paths(&self) -> Vec<Paths> {
        match self {
            Self::All => vec![Paths::default()],
            Self::Several(scopes) => scopes.iter().flat_map(Self::paths).collect(),
            Self::Node { node, except_from } => {
                vec![Paths { except_from: except_from.clone(), ..Paths::touching(node) }]
            }
            Self::Links { source, target, protocol, ports } => {
                let (source, protocol) = (Selector::Node(source.clone()), Some(*protocol));
                let any = Paths { source, protocol, ..Paths::to(target) };
                ports.iter().map(|port| Paths { port: Some(*port), ..any.clone() }).collect()
            }
        }
    }

    /// The nodes that it names.
    pub fn nodes(&self) -> Vec<&NodeId> {
        match self {
            Self::All => Vec::new(),
            Self::Several(scopes) => scopes.iter().flat_map(Self::nodes).collect(),
            Self::Node { node, except_from } => [node].into_iter().chain(except_from).collect(),
            Self::Links { source, target, .. } => vec![source, target],
        }
    }
}

impl From<&RootBlock> for Block {
    fn from(RootBlock { subject, blocked_by, blocked_at }: &RootBlock) -> Self {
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
