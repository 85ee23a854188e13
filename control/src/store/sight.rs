//! The part of the hub that an operator without the right `read` is shown.

use std::collections::BTreeSet;

use serde_json::json;
use smm_model::access::{Fleet, Paths, Right, Rights, Scope, Selector};
use smm_model::{LinkKey, NodeId};

use super::database::Db;
use crate::error::Result;

/// Takes what [`Sight::pairs`] gives.
pub(super) const IN_SIGHT: &str = "EXISTS (SELECT 1 FROM json_each(?) WHERE
    coalesce(instr(value ->> 0, json_quote(source)) > 0, true) AND coalesce(instr(value ->> 1, json_quote(target)) > 0, true))";

/// It takes in all that lies between the sources and the targets of a scope, on whatever ports.
/// The default takes in everything.
#[derive(Default)]
pub struct Sight(Option<(Vec<Scope>, Fleet)>);

impl Db<'_> {
    pub fn sight(&self, rights: &Rights) -> Result<Sight> {
        let scopes = Vec::from_iter(rights.0.iter().map(|own| own.scope.clone()));
        match rights.has(Right::Read) || scopes.iter().any(Scope::has_every_node) {
            true => Ok(Sight::default()),
            false => Ok(Sight(Some((scopes, self.fleet()?)))),
        }
    }
}

impl Sight {
    pub fn is_whole(&self) -> bool {
        self.0.is_none()
    }

    pub fn has_node(&self, node: &NodeId) -> bool {
        self.has_paths(&Paths::touching(node))
    }

    pub fn has_link(&self, key: &LinkKey) -> bool {
        self.has_paths(&key.into())
    }

    /// Whether it takes in any of them.
    pub fn has_paths(&self, Paths { source, target, both_ways, .. }: &Paths) -> bool {
        self.any(|scope, fleet| {
            let meets = |own: &BTreeSet<Selector>, end| {
                own.iter().any(|it| !fleet.common(it, end).is_empty())
            };
            (meets(&scope.from, source) && meets(&scope.to, target))
                || (*both_ways && meets(&scope.from, target))
        })
    }

    /// Whether it takes in every pair of these nodes.
    pub fn has_all_between(&self, source: &Selector, target: &Selector) -> bool {
        self.any(|scope, fleet| {
            scope.from.iter().any(|own| fleet.includes(own, source))
                && scope.to.iter().any(|own| fleet.includes(own, target))
        })
    }

    /// As JSON, the sources and the targets of each scope, where `null` is any.
    pub(super) fn pairs(&self) -> Option<String> {
        let (scopes, fleet) = self.0.as_ref()?;
        let names = |ends: &BTreeSet<Selector>| {
            let nodes = ends.iter().flat_map(|end| fleet.select(end));
            (!ends.contains(&Selector::Any)).then(|| json!(Vec::from_iter(nodes)))
        };
        Some(
            json!(Vec::from_iter(scopes.iter().map(|it| [names(&it.from), names(&it.to)])))
                .to_string(),
        )
    }

    fn any(&self, takes_in: impl Fn(&Scope, &Fleet) -> bool) -> bool {
        self.0.as_ref().is_none_or(|(scopes, fleet)| scopes.iter().any(|it| takes_in(it, fleet)))
    }
}
