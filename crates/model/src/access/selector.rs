//! Tags, and the three ways to name nodes.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::{Invalid, NodeId, serde_as_text};

/// The most on one node or key.
pub const MAX_TAGS: usize = 32;

const PREFIX: &str = "tag:";

/// It is spelt as a node's name is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "schema", schema(value_type = String, example = "web"))]
pub struct Tag(NodeId);

pub type Tags = BTreeSet<Tag>;

/// A node's name, `tag:NAME`, or `*` for every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selector {
    #[default]
    Any,
    Tag(Tag),
    Node(NodeId),
}

impl Tag {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for Tag {
    type Err = Invalid;

    /// In any letter case, with or without `tag:`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let lower = text.trim().to_ascii_lowercase();
        let rule = "use 1 to 56 of a-z, 0-9 and -, with a letter or digit first and last";
        let name = lower.strip_prefix(PREFIX).unwrap_or(&lower).parse();
        name.map(Self).map_err(|_| Invalid::new("tag", text, rule))
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Tag, Tag::from_str);

impl Selector {
    pub fn node(&self) -> Option<&NodeId> {
        if let Self::Node(node) = self { Some(node) } else { None }
    }

    pub fn tag(&self) -> Option<&Tag> {
        if let Self::Tag(tag) = self { Some(tag) } else { None }
    }

    pub fn is_hub(&self) -> bool {
        self.node().is_some_and(NodeId::is_hub)
    }

    /// As a shell takes it.
    pub fn operand(&self) -> String {
        if *self == Self::Any { "'*'".into() } else { self.to_string() }
    }
}

impl From<NodeId> for Selector {
    fn from(node: NodeId) -> Self {
        Self::Node(node)
    }
}

impl From<&NodeId> for Selector {
    fn from(node: &NodeId) -> Self {
        Self::Node(node.clone())
    }
}

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.get(..PREFIX.len()) {
            _ if text == "*" => Ok(Self::Any),
            Some(start) if start.eq_ignore_ascii_case(PREFIX) => text.parse().map(Self::Tag),
            _ => NodeId::from_name(text).map(Self::Node),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.pad("*"),
            Self::Tag(tag) => f.pad(&format!("{PREFIX}{tag}")),
            Self::Node(node) => node.fmt(f),
        }
    }
}

serde_as_text!(Selector, Selector::from_str);

#[cfg(feature = "schema")]
impl utoipa::PartialSchema for Selector {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        utoipa::openapi::ObjectBuilder::new()
            .schema_type(utoipa::openapi::Type::String)
            .description(Some("A node's name, `tag:NAME`, or `*` for every node."))
            .into()
    }
}

#[cfg(feature = "schema")]
impl utoipa::ToSchema for Selector {}
