use std::fmt;

use serde::{Deserialize, Serialize};

use super::selector::Selector;
use crate::{Invalid, LinkKey, NodeId, Service};

/// A Link whose ends are selectors. It stands for one Link from each source to each target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Pattern {
    pub source: Selector,
    pub target: Selector,
    #[serde(flatten)]
    pub service: Service,
}

impl Pattern {
    /// Refuses one that could never stand for a Link.
    pub fn new(source: Selector, target: Selector, service: Service) -> Result<Self, Invalid> {
        LinkKey::check(source.node(), target.node(), service).map(|()| Self {
            source,
            target,
            service,
        })
    }

    /// The one Link that it is, if both ends are names.
    pub fn link(&self) -> Option<LinkKey> {
        LinkKey::of(self.source.node()?.clone(), self.target.node()?.clone(), self.service).ok()
    }

    pub fn has_selector(&self) -> bool {
        self.source.node().is_none() || self.target.node().is_none()
    }

    /// Whether it can have a path in common with another Link than itself.
    pub fn is_broad(&self) -> bool {
        self.has_selector() || self.service.is_wide()
    }

    pub fn names(&self, node: &NodeId) -> bool {
        [self.source.node(), self.target.node()].contains(&Some(node))
    }

    /// Such as `a -> b tcp/22 and 3 more`.
    pub fn first_of(all: &[Self]) -> Option<String> {
        Some(match all.split_first()? {
            (only, []) => only.to_string(),
            (first, rest) => format!("{first} and {} more", rest.len()),
        })
    }

    /// As a command takes it, such as `tag:web '*' 53 --udp`.
    pub fn operands(&self) -> String {
        format!("{} {} {}", self.source.operand(), self.target.operand(), self.service.operands())
    }
}

impl From<&LinkKey> for Pattern {
    fn from(key: &LinkKey) -> Self {
        Self { source: key.source().into(), target: key.target().into(), service: key.service() }
    }
}

impl From<&Pattern> for Pattern {
    fn from(pattern: &Pattern) -> Self {
        pattern.clone()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {} {}", self.source, self.target, self.service)
    }
}
