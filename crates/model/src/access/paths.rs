//! How a permit or a block names its Links.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::fleet::Fleet;
use super::pattern::Pattern;
use super::selector::Selector;
use crate::{LinkKey, NodeId, Port, PortRange, Protocol, Service};

/// Every path that matches. The default matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Paths {
    pub source: Selector,
    pub target: Selector,
    /// `null` for any, as is `port`.
    pub protocol: Option<Protocol>,
    pub port: PortRange,
    /// It matches all from or to the target, and to the resources that the target serves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub both_ways: bool,
    /// Sources that `*` leaves out.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except_from: BTreeSet<NodeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub except_port: Option<Port>,
}

impl Paths {
    /// Every Link to a node.
    pub fn to(node: impl Into<Selector>) -> Self {
        Self { target: node.into(), ..Self::default() }
    }

    /// Every Link from or to a node.
    pub fn touching(node: impl Into<Selector>) -> Self {
        Self { both_ways: true, ..Self::to(node) }
    }

    /// Whether it names the Link's two nodes, on whatever ports.
    pub fn joins(&self, key: &LinkKey, fleet: &Fleet) -> bool {
        let ((source, target), is_target) = (key.ends(), |node| fleet.matches(&self.target, node));
        let forward = fleet.matches(&self.source, source)
            && is_target(target)
            && !self.except_from.contains(source);
        forward
            || (self.both_ways && (is_target(source) || fleet.via(target).is_some_and(is_target)))
    }

    /// Whether it names all of the Link.
    pub fn covers(&self, key: &LinkKey, fleet: &Fleet) -> bool {
        self.joins(key, fleet) && self.has(key.service())
    }

    /// Whether it names any part of the Link.
    pub fn meets(&self, key: &LinkKey, fleet: &Fleet) -> bool {
        self.joins(key, fleet) && self.services().any(|own| own.overlap(key.service()).is_some())
    }

    /// Whether it names all of this traffic, between its nodes.
    pub fn has(&self, service: Service) -> bool {
        service.parts().all(|part| self.services().any(|own| own.contains(part)))
    }

    /// The traffic that it names, as services of one protocol each.
    pub fn services(&self) -> impl Iterator<Item = Service> {
        let is_named = |part: &Service| {
            self.protocol.is_none_or(|own| [Protocol::All, part.protocol()].contains(&own))
        };
        Service::ALL.parts().filter(is_named).flat_map(|part| {
            let on = |port: PortRange| Service::new(part.protocol(), port).ok();
            let whole = if self.port.is_none() { Some(part) } else { on(self.port) };
            match (whole, self.except_port.and_then(|port| on(port.into()))) {
                (Some(whole), Some(hole)) => whole.without([hole]).into_iter().chain(None),
                _ => Vec::new().into_iter().chain(whole),
            }
        })
    }

    /// Whether it names every port that `other` does.
    pub fn has_ports_of(&self, other: &Self) -> bool {
        other.services().all(|service| self.has(service))
    }

    /// As an operator would write it, if one can.
    pub fn pattern(&self) -> Option<Pattern> {
        Some(Pattern {
            source: self.source.clone(),
            target: self.target.clone(),
            service: self.service()?,
        })
    }

    /// The one Link that it names, if it names no other.
    pub fn link(&self) -> Option<LinkKey> {
        self.pattern()?.link()
    }

    pub(super) fn service(&self) -> Option<Service> {
        Service::new(self.protocol?, self.port).ok()
    }
}

impl From<&Pattern> for Paths {
    fn from(Pattern { source, target, service }: &Pattern) -> Self {
        Self {
            source: source.clone(),
            protocol: Some(service.protocol()),
            port: service.port(),
            ..Self::to(target.clone())
        }
    }
}

impl From<&LinkKey> for Paths {
    fn from(key: &LinkKey) -> Self {
        (&Pattern::from(key)).into()
    }
}

/// Such as `a -> b tcp/22`, or `* <-> b, except from ops`.
impl fmt::Display for Paths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arrow = if self.both_ways { "<->" } else { "->" };
        write!(f, "{} {arrow} {}", self.source, self.target)?;
        match self.service() {
            Some(service) => write!(f, " {service}")?,
            None if !self.port.is_none() => write!(f, " port {}", self.port)?,
            None => {}
        }
        if !self.except_from.is_empty() {
            let names = Vec::from_iter(self.except_from.iter().map(NodeId::as_str));
            write!(f, ", except from {}", names.join(" and "))?;
        }
        self.except_port.map_or(Ok(()), |port| write!(f, ", except port {port}"))
    }
}
