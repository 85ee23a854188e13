//! Nodes, permits and blocks, kept so that finding those of one Link costs the same at any size.

use std::collections::BTreeSet;

use super::block::Block;
use super::fleet::Fleet;
use super::paths::Paths;
use super::permit::Permit;
use super::selector::Selector;
use crate::{LinkKey, NodeId, Service};

/// All that decides some Links. It may leave out whatever does not bear on them.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub fleet: Fleet,
    permits: Index<Permit>,
    blocks: Index<Block>,
}

#[derive(Clone, Debug)]
struct Index<T> {
    /// Those between two named nodes, in order of [`Place`].
    named: Vec<T>,
    /// The others, in order of target.
    selecting: Vec<T>,
}

/// The source, the target, and the service unless it is wide.
type Place<'a> = (Option<&'a NodeId>, Option<&'a NodeId>, Option<Service>);

impl Rules {
    pub fn new(fleet: Fleet, permits: Vec<Permit>, blocks: Vec<Block>) -> Self {
        Self { fleet, permits: Index::new(permits), blocks: Index::new(blocks) }
    }

    pub fn add_blocks(&mut self, more: impl IntoIterator<Item = Block>) {
        let Index { named, selecting } = std::mem::take(&mut self.blocks);
        self.blocks = Index::new(named.into_iter().chain(selecting).chain(more).collect());
    }

    pub fn retain_blocks(&mut self, keep: impl Fn(&Block) -> bool) {
        self.blocks.named.retain(&keep);
        self.blocks.selecting.retain(&keep);
    }

    pub fn retain_permits(&mut self, keep: impl Fn(&Permit) -> bool) {
        self.permits.named.retain(&keep);
        self.permits.selecting.retain(&keep);
    }

    pub fn permits(&self) -> impl Iterator<Item = &Permit> {
        self.permits.named.iter().chain(&self.permits.selecting)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.named.iter().chain(&self.blocks.selecting)
    }

    /// Every Link that a permit names.
    pub fn links(&self) -> BTreeSet<LinkKey> {
        let mut links =
            BTreeSet::from_iter(self.permits.named.iter().filter_map(|it| it.paths.link()));
        for pattern in self.permits.selecting.iter().filter_map(|it| it.paths.pattern()) {
            links.extend(self.fleet.expand(&pattern));
        }
        links
    }

    /// These Links, and the wide ones that permits name between the same nodes. A change to one Link
    /// can open or close a part of those.
    pub fn with_wide_links<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k LinkKey>,
    ) -> BTreeSet<LinkKey> {
        let (mut all, mut pairs) = (BTreeSet::new(), BTreeSet::new());
        for key in keys {
            if pairs.insert(key.ends()) {
                let permits = self
                    .permits
                    .at(key, None)
                    .iter()
                    .chain(self.permits.selecting(key, &self.fleet));
                let wide = permits.filter_map(|it| it.paths.service()).filter(|it| it.is_wide());
                all.extend(
                    wide.map(|it| key.carrying(it))
                        .filter(|it| self.permits_of(it).next().is_some()),
                );
            }
            all.insert(key.clone());
        }
        all
    }

    /// Those that name this very Link. One on a wider range is the permit of another.
    pub(super) fn permits_of<'a>(&'a self, key: &LinkKey) -> impl Iterator<Item = &'a Permit> {
        let service = key.service();
        let named = self.permits.at(key, Some(service).filter(|it| !it.is_wide()));
        let selecting = self
            .permits
            .selecting(key, &self.fleet)
            .filter(|it| it.paths.target.is_hub() == key.target().is_hub());
        named.iter().chain(selecting).filter(move |it| it.paths.service() == Some(service))
    }

    /// Those that name any part of the Link.
    pub(super) fn blocks_on<'a>(&'a self, key: &LinkKey) -> impl Iterator<Item = &'a Block> {
        let (service, blocks) = (key.service(), &self.blocks);
        let named = match service.is_wide() {
            true => [blocks.between(key, None, Some(Service::ALL)), &[]],
            false => [blocks.at(key, None), blocks.at(key, Some(service))],
        };
        let near = named.into_iter().flatten().chain(blocks.selecting(key, &self.fleet));
        near.filter(move |it| it.paths.services().any(|own| own.overlap(service).is_some()))
    }
}

impl<T: AsRef<Paths>> Index<T> {
    fn new(mut named: Vec<T>) -> Self {
        let is_selecting = |it: &mut T| matches!(place(it), (None, ..) | (_, None, _));
        let mut selecting = Vec::from_iter(named.extract_if(.., is_selecting));
        named.sort_by(|a, b| place(a).cmp(&place(b)));
        selecting.sort_by(|a, b| a.as_ref().target.cmp(&b.as_ref().target));
        Self { named, selecting }
    }

    fn at(&self, key: &LinkKey, service: Option<Service>) -> &[T] {
        self.between(key, service, service)
    }

    fn between(&self, key: &LinkKey, first: Option<Service>, last: Option<Service>) -> &[T] {
        let own = |service| (Some(key.source()), Some(key.target()), service);
        let rest = &self.named[self.named.partition_point(|it| place(it) < own(first))..];
        &rest[..rest.partition_point(|it| place(it) <= own(last))]
    }

    fn selecting<'a>(&'a self, key: &LinkKey, fleet: &Fleet) -> impl Iterator<Item = &'a T> {
        let mut targets = BTreeSet::new();
        let nodes = [key.source(), key.target()].into_iter().chain(fleet.via(key.target()));
        for node in nodes.filter(|_| !self.selecting.is_empty()) {
            let tags = fleet.0.get(node).into_iter().flat_map(|it| &it.tags).cloned();
            targets.extend(tags.map(Selector::Tag).chain([node.into(), Selector::Any]));
        }
        let with_target = |target: Selector| {
            let rest =
                &self.selecting[self.selecting.partition_point(|it| it.as_ref().target < target)..];
            &rest[..rest.partition_point(|it| it.as_ref().target == target)]
        };
        targets.into_iter().flat_map(with_target).filter(|it| it.as_ref().joins(key, fleet))
    }
}

fn place(it: &impl AsRef<Paths>) -> Place<'_> {
    let paths = it.as_ref();
    (paths.source.node(), paths.target.node(), paths.service().filter(|it| !it.is_wide()))
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { named: Vec::new(), selecting: Vec::new() }
    }
}

impl AsRef<Paths> for Permit {
    fn as_ref(&self) -> &Paths {
        &self.paths
    }
}

impl AsRef<Paths> for Block {
    fn as_ref(&self) -> &Paths {
        &self.paths
    }
}
