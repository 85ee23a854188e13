//! The nodes, as far as selectors care.

use std::collections::BTreeMap;

use super::pattern::Pattern;
use super::selector::{Selector, Tags};
use crate::{LinkKey, NodeId};

/// The hub is no member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fleet(pub BTreeMap<NodeId, Member>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub has_joined: bool,
    pub tags: Tags,
    /// Of a resource: the node that serves it.
    pub via: Option<NodeId>,
}

impl Fleet {
    /// `*` matches the hub too, so that a block on everything covers it.
    pub fn matches(&self, selector: &Selector, node: &NodeId) -> bool {
        match selector {
            Selector::Any => true,
            Selector::Tag(tag) => self.0.get(node).is_some_and(|it| it.tags.contains(tag)),
            Selector::Node(own) => own == node,
        }
    }

    /// A name stands for itself, be it a member's or not.
    pub fn select<'a>(&'a self, selector: &'a Selector) -> Vec<&'a NodeId> {
        match selector {
            Selector::Node(node) => vec![node],
            _ => self.0.keys().filter(|node| self.matches(selector, node)).collect(),
        }
    }

    pub fn via(&self, node: &NodeId) -> Option<&NodeId> {
        self.0.get(node)?.via.as_ref()
    }

    /// Whether all that `inner` names, now or later, is named by `outer` now.
    pub fn includes(&self, outer: &Selector, inner: &Selector) -> bool {
        *outer == Selector::Any
            || outer == inner
            || inner.node().is_some_and(|node| self.matches(outer, node))
    }

    /// What both name. For two tags, that is the nodes which have both now.
    pub fn common(&self, one: &Selector, other: &Selector) -> Vec<Selector> {
        match (one, other) {
            _ if self.includes(one, other) => vec![other.clone()],
            _ if self.includes(other, one) => vec![one.clone()],
            (Selector::Tag(_), Selector::Tag(_)) => self
                .select(one)
                .into_iter()
                .filter(|node| self.matches(other, node))
                .map(Selector::from)
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Whether `outer` names every path of `inner`.
    pub fn holds(&self, outer: &Pattern, inner: &Pattern) -> bool {
        outer.service.contains(inner.service)
            && self.includes(&outer.source, &inner.source)
            && self.includes(&outer.target, &inner.target)
    }

    /// Whether they have a path in common.
    pub fn meet(&self, one: &Pattern, other: &Pattern) -> bool {
        one.service.overlap(other.service).is_some()
            && !self.common(&one.source, &other.source).is_empty()
            && !self.common(&one.target, &other.target).is_empty()
    }

    /// The parts of a pattern that have these nodes at either end.
    pub fn narrow(
        &self,
        Pattern { source, target, service }: &Pattern,
        nodes: &Selector,
    ) -> Vec<Pattern> {
        if self.includes(nodes, source) || self.includes(nodes, target) {
            return vec![Pattern {
                source: source.clone(),
                target: target.clone(),
                service: *service,
            }];
        }
        let from = self.common(source, nodes).into_iter().map(|it| (it, target.clone()));
        let to = self.common(target, nodes).into_iter().map(|it| (source.clone(), it));
        from.chain(to)
            .filter_map(|(source, target)| Pattern::new(source, target, *service).ok())
            .collect()
    }

    /// These nodes, and the resources that they serve.
    pub fn with_resources(&self, nodes: &Selector) -> Vec<Selector> {
        let served = self
            .0
            .iter()
            .filter(|(_, it)| it.via.as_ref().is_some_and(|via| self.matches(nodes, via)));
        served
            .filter(|(id, _)| !self.matches(nodes, id))
            .map(|(id, _)| id.into())
            .chain([nodes.clone()])
            .collect()
    }

    /// How many Links it stands for, without making them.
    pub fn count(&self, Pattern { source, target, .. }: &Pattern) -> usize {
        let is_source = |node: &NodeId| self.matches(source, node) && self.via(node).is_none();
        let (sources, targets) = (
            self.select(source).into_iter().filter(|it| is_source(it)).count(),
            self.select(target),
        );
        let own = targets.iter().filter(|it| is_source(self.via(it).unwrap_or(it))).count();
        sources * targets.len() - own
    }

    /// A resource is never a source, and the node that serves it reaches it with no Link.
    pub fn can_link(&self, source: &NodeId, target: &NodeId) -> bool {
        self.via(source).is_none() && self.via(target) != Some(source)
    }

    /// `*` stands for no Link to the hub.
    pub fn expand<'a>(&'a self, pattern: &'a Pattern) -> impl Iterator<Item = LinkKey> + 'a {
        let targets = self.select(&pattern.target);
        self.select(&pattern.source).into_iter().flat_map(move |source| {
            let targets =
                targets.clone().into_iter().filter(|target| self.can_link(source, target));
            targets.filter_map(|target| {
                LinkKey::of(source.clone(), target.clone(), pattern.service).ok()
            })
        })
    }
}
