//! The sources, targets, ports and time to which rights are limited.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fleet::Fleet;
use super::pattern::Pattern;
use super::selector::Selector;
use crate::time::spell;
use crate::{Invalid, NodeId, Service};

/// The most sources, targets or ranges of ports.
pub const MAX_IN_SCOPE: usize = 100;

/// A field that is left out sets no limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Scope {
    /// It is empty, and so holds nothing, once every node that it named is removed. So is `to`.
    pub from: BTreeSet<Selector>,
    pub to: BTreeSet<Selector>,
    pub ports: BTreeSet<Service>,
    /// The longest that one permit may last.
    pub max_seconds: Option<u64>,
}

impl Default for Scope {
    fn default() -> Self {
        let any = BTreeSet::from([Selector::Any]);
        Self { from: any.clone(), to: any, ports: [Service::ALL].into(), max_seconds: None }
    }
}

impl Scope {
    pub fn holds(&self, paths: &Pattern, fleet: &Fleet) -> bool {
        includes(&self.from, &paths.source, fleet)
            && includes(&self.to, &paths.target, fleet)
            && self.has_ports(paths.service)
    }

    /// Whether a permit may last this long, where `None` is for ever.
    pub fn lasts(&self, time: Option<Duration>) -> bool {
        self.max_seconds.is_none_or(|most| time.is_some_and(|it| it <= Duration::from_secs(most)))
    }

    /// Whether it names these nodes. A `*` at one end alone makes no node its own.
    pub fn owns(&self, nodes: &Selector, fleet: &Fleet) -> bool {
        let named = self.from.iter().chain(&self.to).filter(|own| **own != Selector::Any);
        self.has_every_node() || includes(named, nodes, fleet)
    }

    pub fn has_every_node(&self) -> bool {
        self.from.contains(&Selector::Any) && self.to.contains(&Selector::Any)
    }

    pub fn contains(&self, other: &Self, fleet: &Fleet) -> bool {
        other.from.iter().all(|nodes| includes(&self.from, nodes, fleet))
            && other.to.iter().all(|nodes| includes(&self.to, nodes, fleet))
            && other.ports.iter().all(|service| self.has_ports(*service))
            && self.lasts(other.max_seconds.map(Duration::from_secs))
    }

    pub fn nodes(&self) -> impl Iterator<Item = &NodeId> {
        self.from.iter().chain(&self.to).filter_map(Selector::node)
    }

    /// Follows a node that was renamed, or with `None` removed. True if it named that node.
    pub fn follow(&mut self, node: &NodeId, now: Option<&NodeId>) -> bool {
        let named = [&mut self.from, &mut self.to].map(|ends| {
            let was_named = ends.remove(&node.into());
            ends.extend(now.filter(|_| was_named).map(Selector::from));
            was_named
        });
        named.contains(&true)
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        let counts = [self.from.len(), self.to.len(), self.ports.len()];
        if counts.iter().any(|count| !(1..=MAX_IN_SCOPE).contains(count)) {
            let rule = format!("1 to {MAX_IN_SCOPE} each of sources, targets and ranges of ports");
            Err(Invalid(format!("a scope has {rule}")))
        } else if self.from.iter().any(Selector::is_hub) {
            Err(Invalid("\"hub\" cannot be a source: the hub may reach every node".into()))
        } else if self.max_seconds == Some(0) {
            Err(Invalid("a scope's longest time is at least 1 second".into()))
        } else {
            Ok(())
        }
    }

    fn has_ports(&self, service: Service) -> bool {
        service.without(self.ports.iter().copied()).is_empty()
    }
}

/// Such as `from ci to tag:staging on tcp/22 for up to 8h`. It leaves out what has no limit.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn part<T: fmt::Display + Ord>(word: &str, own: &BTreeSet<T>, any: T) -> Option<String> {
            let names = Vec::from_iter(own.iter().map(T::to_string)).join(",");
            let names = if names.is_empty() { "no node" } else { &names };
            (!own.contains(&any)).then(|| format!("{word} {names}"))
        }
        let most = self.max_seconds.map(Duration::from_secs).map(spell);
        let parts = [
            part("from", &self.from, Selector::Any),
            part("to", &self.to, Selector::Any),
            part("on", &self.ports, Service::ALL),
            most.map(|most| format!("for up to {most}")),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(" "))
    }
}

fn includes<'a>(
    outer: impl IntoIterator<Item = &'a Selector>,
    inner: &Selector,
    fleet: &Fleet,
) -> bool {
    outer.into_iter().any(|outer| fleet.includes(outer, inner))
}
