//! How a permit or a block names its Links.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Invalid, LinkKey, NodeId, Port, Protocol, serde_as_text};

/// A node's name, or `*` for any.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selector {
    #[default]
    Any,
    Node(NodeId),
}

/// Every Link that matches. The default matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Paths {
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub source: Selector,
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub target: Selector,
    /// `null` for any, as is `port`.
    pub protocol: Option<Protocol>,
    pub port: Option<Port>,
    /// It also matches with source and target swapped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub both_ways: bool,
    /// Sources that `*` leaves out.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except_from: BTreeSet<NodeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub except_port: Option<Port>,
}

impl Selector {
    pub fn matches(&self, node: &NodeId) -> bool {
        self.node().is_none_or(|own| own == node)
    }

    pub fn node(&self) -> Option<&NodeId> {
        match self {
            Self::Any => None,
            Self::Node(node) => Some(node),
        }
    }

    pub fn as_str(&self) -> &str {
        self.node().map_or("*", NodeId::as_str)
    }
}

impl Paths {
    /// Every Link to a node.
    pub fn to(node: &NodeId) -> Self {
        Self { target: Selector::Node(node.clone()), ..Self::default() }
    }

    /// Every Link from or to a node.
    pub fn touching(node: &NodeId) -> Self {
        Self { both_ways: true, ..Self::to(node) }
    }

    pub fn covers(&self, key: &LinkKey) -> bool {
        let (source, target) = (key.source(), key.target());
        let forward = self.source.matches(source)
            && self.target.matches(target)
            && !self.except_from.contains(source);
        let backward = self.both_ways && self.source.matches(target) && self.target.matches(source);
        (forward || backward)
            && self.protocol.is_none_or(|protocol| protocol == key.protocol())
            && self.port.is_none_or(|port| port == key.port())
            && self.except_port != Some(key.port())
    }

    /// The one Link that it names, if it names no other.
    pub fn link(&self) -> Option<LinkKey> {
        let (source, target, protocol, port) = self.single()?;
        LinkKey::new(source.clone(), target.clone(), protocol, port).ok()
    }

    /// As [`Self::link`], with no copy.
    pub(super) fn single(&self) -> Option<(&NodeId, &NodeId, Protocol, Port)> {
        Some((self.source.node()?, self.target.node()?, self.protocol?, self.port?))
            .filter(|_| !self.both_ways)
    }
}

impl From<&LinkKey> for Paths {
    fn from(key: &LinkKey) -> Self {
        Self {
            source: Selector::Node(key.source().clone()),
            protocol: Some(key.protocol()),
            port: Some(key.port()),
            ..Self::to(key.target())
        }
    }
}

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text == "*" { Ok(Self::Any) } else { NodeId::from_name(text).map(Self::Node) }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

serde_as_text!(Selector, Selector::from_str);

/// Such as `a -> b tcp/22`, or `* <-> b, except from ops`.
impl fmt::Display for Paths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arrow = if self.both_ways { "<->" } else { "->" };
        write!(f, "{} {arrow} {}", self.source, self.target)?;
        match (self.protocol, self.port) {
            (Some(protocol), Some(port)) => write!(f, " {protocol}/{port}")?,
            (Some(protocol), None) => write!(f, " {protocol}")?,
            (None, Some(port)) => write!(f, " port {port}")?,
            (None, None) => {}
        }
        if !self.except_from.is_empty() {
            let names = Vec::from_iter(self.except_from.iter().map(NodeId::as_str));
            write!(f, ", except from {}", names.join(" and "))?;
        }
        self.except_port.map_or(Ok(()), |port| write!(f, ", except port {port}"))
    }
}
