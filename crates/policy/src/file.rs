//! A whole file: the Links that it wants, and its tests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use smm_api::{LinkCheck, MAX_OPEN_LINKS, PlannedLayer};
use smm_model::access::{DEFAULT_FILE, Fleet, Pattern, Selector, Tag};
use smm_model::text::nearest;
use smm_model::{LinkKey, MAX_TTL_MINUTES, NodeId, Time};

use crate::entries::{Entry, Groups, Names, Paths, Reader, Test, name};
use crate::layers::Layers;
use crate::nesting;
use crate::standing::Standing;
use crate::yaml::{self, Fault, Place, Result, unknown};

/// Holds the file's own `links`. It is always on and comes first, and no layer can have its name.
pub const TOP_LAYER: &str = "(links)";
/// Paths and group members, over all layers, be they on or off.
const MAX_EXPANSION: usize = 200_000;
const MAX_TEST_EXPANSION: usize = 1_000_000;
/// In the search for slips, which compares each of some names with each of the others.
const MAX_DOUBTED: usize = 100;
const MAX_CANDIDATES: usize = 1000;

pub struct Policy {
    pub name: NodeId,
    pub standing: Standing,
    /// How many paths and grants [`Self::drop_ended`] has left out.
    pub(crate) ended: usize,
    /// Those that are on, in the order of opening.
    pub layers: Vec<PlannedLayer>,
    /// Those that it names, and after [`Self::expand`] those that its selectors match.
    pub links: BTreeMap<LinkKey, Wanted>,
    /// The paths with a tag or `*`.
    pub patterns: BTreeMap<Pattern, Wanted>,
    /// Every node and group that it names, in layers that are off too.
    pub every_name: BTreeSet<NodeId>,
    /// The nodes of the layers that are on.
    nodes: Names,
    groups: Groups,
    pub(crate) tests: Vec<Test>,
    /// The names in it that no node has any more, each with that node's present name unless it is gone.
    pub former_names: FormerNames,
}

pub type FormerNames = BTreeMap<NodeId, Option<NodeId>>;

#[derive(Clone, Debug)]
pub struct Wanted {
    /// The first layer that has it, as a place in [`Policy::layers`].
    pub layer: usize,
    pub reason: Arc<str>,
    pub check: Option<LinkCheck>,
    /// Only a tag or `*` leads to this Link.
    pub is_selected: bool,
    pub until: Option<Time>,
    /// The same, by the entries that name both nodes alone.
    pub named_until: Option<Time>,
    /// The latest end of its direct entries, which is [`Time::MAX`] for one with no end.
    pub(crate) direct_end: Option<Time>,
    /// As [`Self::is_direct`], by the entries that name both nodes alone.
    pub is_named_direct: bool,
    pub(crate) place: Place,
}

impl Wanted {
    /// A file gives a Link one permit, so of the entries that name it, those that last longest decide.
    pub fn is_direct(&self) -> bool {
        self.direct_end == Some(self.until.unwrap_or(Time::MAX))
    }
}

impl Policy {
    pub fn read(text: &str) -> Result<Self> {
        let root = yaml::read(
            text,
            &["protocol", "check", "enable", "tests", "never", "until", "direct"],
        )?;
        let file = root.fields(&[
            "links", "groups", "layers", "choose", "profiles", "enable", "profile", "tests",
            "name", "grants", "never",
        ])?;
        if ["links", "layers", "grants", "never"].iter().all(|key| file.get(key).is_none()) {
            return Err(
                root.fault("there are no `links` or `layers`; to close all, write `links: []`")
            );
        }
        nesting::check(&root, &file)?;
        let groups = Groups::read(&file)?;
        let mut reader = Reader::new(&groups, MAX_EXPANSION);
        let (top, layers) = (reader.entries(&file)?, Layers::read(&file, &mut reader)?);
        let standing = Standing::read(&file, &mut reader)?;
        let name = file
            .optional("name", name)?
            .map_or_else(|| DEFAULT_FILE.parse().map_err(|it| root.fault(it)), Ok)?;
        let mut reader = Reader::new(&groups, MAX_TEST_EXPANSION);
        let tests: Vec<Test> =
            file.items("tests").iter().map(|node| reader.test(node)).collect::<Result<_>>()?;
        let asked = layers.asked_for(&file)?;
        if let Some(all) = file.get("layers").filter(|_| asked.is_none() && !layers.all.is_empty())
        {
            return Err(all.fault(
                "there are `layers`, and neither `enable` nor `profile`; to have none on, write `enable: []`",
            ));
        }
        let entries = top.iter().chain(layers.all.values().flat_map(|layer| &layer.entries));
        let ends = entries
            .map(|it| &it.paths)
            .chain(tests.iter().map(|it| &it.paths))
            .chain(&standing.written)
            .flat_map(|it| it.ends());
        let ends = ends.chain(groups.0.values().flat_map(|(_, members)| members));
        let every_name =
            ends.filter_map(|(end, _)| end.node()).chain(groups.0.keys()).cloned().collect();
        let nodes = standing
            .written
            .iter()
            .flat_map(Paths::nodes)
            .map(|(name, place)| (name.clone(), *place))
            .collect();
        let mut policy = Self {
            name,
            standing,
            ended: 0,
            patterns: BTreeMap::new(),
            every_name,
            layers: Vec::new(),
            links: BTreeMap::new(),
            nodes,
            groups,
            tests,
            former_names: FormerNames::new(),
        };
        if !top.is_empty() {
            policy.add(PlannedLayer { name: TOP_LAYER.into(), ..PlannedLayer::default() }, &top)?;
        }
        let by_name =
            BTreeMap::from_iter(layers.all.iter().map(|(id, layer)| (id.as_str(), layer)));
        for layer in layers.enable(&asked.unwrap_or_default())? {
            let entries = &by_name[layer.name.as_str()].entries;
            policy.add(layer, entries)?;
        }
        Ok(policy)
    }

    /// Follows the nodes that were renamed, and leaves out the Links of those that were removed.
    pub fn follow(&mut self, mut former: FormerNames) {
        former.retain(|name, _| self.names().any(|(own, _)| own == name));
        self.former_names = former;
        if !self.former_names.is_empty() {
            let links = std::mem::take(&mut self.links).into_iter();
            self.links = links
                .filter_map(|(key, it)| Some((self.present((&key).into())?.link()?, it)))
                .collect();
            let patterns = std::mem::take(&mut self.patterns).into_iter();
            self.patterns =
                patterns.filter_map(|(path, it)| Some((self.present(path)?, it))).collect();
            let grants = std::mem::take(&mut self.standing.grants).into_iter();
            self.standing.grants = grants
                .filter_map(|((path, group), it)| Some(((self.present(path)?, group), it)))
                .collect();
            // A rule goes on holding for the next node of a removed one's name.
            let never = std::mem::take(&mut self.standing.never).into_iter();
            self.standing.never =
                never.map(|(path, it)| (self.present(path.clone()).unwrap_or(path), it)).collect();
        }
    }

    /// Leaves out the entries whose `until` has passed. It refuses one that is too far ahead for the kernel.
    pub fn drop_ended(&mut self, now: Time) -> Result<()> {
        let latest = now + Duration::from_mins(MAX_TTL_MINUTES.into());
        let entries =
            self.links.values().chain(self.patterns.values()).map(|it| (it.until, it.place));
        let ends = Vec::from_iter(
            entries.chain(self.standing.grants.values().map(|it| (it.until, it.place))),
        );
        if let Some((_, place)) = ends.iter().find(|(until, _)| *until > Some(latest)) {
            return Err(
                place.fault("`until` is over 365 days ahead; bring it nearer, or leave it out")
            );
        }
        let is_live = |until: Option<Time>| until.is_none_or(|end| end > now);
        self.ended = ends.iter().filter(|(until, _)| !is_live(*until)).count();
        self.links.retain(|_, it| is_live(it.until));
        self.patterns.retain(|_, it| is_live(it.until));
        self.standing.grants.retain(|_, it| is_live(it.until));
        Ok(())
    }

    /// Adds the Links that its selectors match now.
    pub fn expand(&mut self, fleet: &Fleet) -> Result<()> {
        for (pattern, wanted) in &self.patterns {
            for key in fleet.expand(pattern) {
                want(&mut self.links, key, wanted)?;
            }
        }
        Ok(())
    }

    /// Those of its entries and grants, as they were written.
    pub fn direct_paths(&self) -> BTreeSet<Pattern> {
        let named = self.links.iter().filter(|(_, it)| !it.is_selected && it.is_named_direct);
        let selecting = self.patterns.iter().filter(|(_, it)| it.is_direct()).map(|it| it.0);
        let granted = self.standing.grants.iter().filter(|(_, it)| it.is_direct).map(|it| &it.0.0);
        named.map(|(key, _)| key.into()).chain(selecting.chain(granted).cloned()).collect()
    }

    pub fn tags(&self) -> BTreeSet<&Tag> {
        let tested = self.tests.iter().flat_map(|test| test.paths.ends()).map(|(end, _)| end);
        let standing = self.standing.written.iter().flat_map(Paths::ends).map(|(end, _)| end);
        self.patterns
            .keys()
            .flat_map(|it| [&it.source, &it.target])
            .chain(tested)
            .chain(standing)
            .filter_map(Selector::tag)
            .collect()
    }

    pub(crate) fn present(&self, Pattern { source, target, service }: Pattern) -> Option<Pattern> {
        let present = |end: Selector| match end.node().and_then(|name| self.former_names.get(name))
        {
            Some(now) => now.as_ref().map(Selector::from),
            None => Some(end),
        };
        Pattern::new(present(source)?, present(target)?, service).ok()
    }

    /// Holds the names against a hub's nodes.
    pub fn check_nodes(&self, fleet: &Fleet) -> Result<()> {
        let known = BTreeSet::from_iter(fleet.0.keys());
        if let Some((key, wanted)) =
            self.links.iter().find(|(key, _)| fleet.via(key.source()).is_some())
        {
            return Err(wanted
                .place
                .fault(format!("{} is a resource, which is never a source", key.source())));
        }
        if let Some((key, wanted)) =
            self.links.iter().find(|(key, _)| !fleet.can_link(key.source(), key.target()))
        {
            return Err(wanted.place.fault(format!(
                "{} serves {}, and reaches it with no Link",
                key.source(),
                key.target()
            )));
        }
        if let Some((name, (place, _))) =
            self.groups.0.iter().find(|(name, _)| known.contains(name))
        {
            return Err(place.fault(format!("{name} is both a group and a node; rename the group")));
        }
        let is_known = |name: &NodeId| {
            name.is_hub() || known.contains(name) || self.former_names.contains_key(name)
        };
        let strangers = self.names().filter(|(name, _)| !is_known(name));
        strangers.min_by_key(|(_, place)| **place).map_or(Ok(()), |(name, place)| {
            let names = known.iter().copied().chain(self.groups.0.keys()).map(NodeId::as_str);
            Err(place.fault(unknown("node or group", name.as_str(), names)))
        })
    }

    /// With no hub to ask, any name may be a node. These look more like slips: one in no group that
    /// is near a group's name, and one in a test alone that is near any other.
    pub fn doubtful_names(&self) -> Vec<Fault> {
        let members: BTreeSet<&NodeId> = self
            .groups
            .0
            .values()
            .flat_map(|(_, it)| it.iter().filter_map(|(end, _)| end.node()))
            .collect();
        let loose: BTreeMap<&NodeId, &Place> =
            self.names().filter(|(name, _)| !name.is_hub() && !members.contains(name)).collect();
        let doubt = |(name, place): (&NodeId, &Place)| {
            let nodes = self.nodes.keys().filter(|_| !self.nodes.contains_key(name));
            let near = nearest(
                name.as_str(),
                self.groups.0.keys().chain(nodes).take(MAX_CANDIDATES).map(NodeId::as_str),
            )?;
            Some(place.fault(format!("\"{name}\" is taken for a node; did you mean \"{near}\"?")))
        };
        loose.into_iter().take(MAX_DOUBTED).filter_map(doubt).collect()
    }

    fn names(&self) -> impl Iterator<Item = (&NodeId, &Place)> {
        self.nodes.iter().chain(self.tests.iter().flat_map(|test| test.paths.nodes()))
    }

    fn add(&mut self, planned: PlannedLayer, entries: &[Entry]) -> Result<()> {
        let layer = self.layers.len();
        self.layers.push(planned);
        for Entry { paths, reason, check, until, is_direct } in entries {
            for (name, place) in paths.nodes() {
                self.nodes.entry(name.clone()).or_insert(*place);
            }
            for pattern in paths.patterns() {
                let (reason, check) = (reason.clone(), check.clone());
                let wanted = Wanted {
                    layer,
                    reason,
                    check,
                    is_selected: pattern.has_selector(),
                    until: *until,
                    named_until: *until,
                    direct_end: is_direct.then_some(until.unwrap_or(Time::MAX)),
                    is_named_direct: *is_direct,
                    place: paths.place,
                };
                match pattern.link() {
                    Some(key) => want(&mut self.links, key, &wanted)?,
                    None => want(&mut self.patterns, pattern, &wanted)?,
                }
            }
        }
        Ok(())
    }
}

fn want<K: Ord>(all: &mut BTreeMap<K, Wanted>, key: K, more: &Wanted) -> Result<()> {
    let wanted = all.entry(key).or_insert_with(|| more.clone());
    wanted.check = wanted.check.take().max(more.check.clone());
    let later = |one: Option<Time>, other| one.zip(other).map(|(one, other)| Time::max(one, other));
    wanted.until = later(wanted.until, more.until);
    wanted.direct_end = wanted.direct_end.max(more.direct_end);
    // These all come before any that a tag or `*` selects.
    if !more.is_selected {
        wanted.is_named_direct = wanted.is_direct();
        wanted.named_until = later(wanted.named_until, more.named_until);
    }
    wanted.is_selected &= more.is_selected;
    // Not the first one written, as the order of the entries must decide nothing.
    if (more.layer, &wanted.reason) < (wanted.layer, &more.reason) {
        (wanted.layer, wanted.reason) = (more.layer, more.reason.clone());
    }
    match all.len() {
        ..=MAX_OPEN_LINKS => Ok(()),
        _ => Err(more.place.fault(format!("a hub holds at most {MAX_OPEN_LINKS} open Links"))),
    }
}
