//! Which layers are on, why, and in what order.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use smm_api::PlannedLayer;
use smm_model::NodeId;

use crate::entries::{self, Entry, Names, name, names};
use crate::graph::{self, Graph};
use crate::yaml::{Fields, Place, Result, unknown};

const MAX_LAYERS: usize = 500;
const MAX_DEPENDENCIES: usize = 2000;

pub struct Layers {
    pub all: BTreeMap<NodeId, Layer>,
    /// The layers behind each name. A layer provides its own.
    providers: BTreeMap<NodeId, BTreeSet<NodeId>>,
    chosen: BTreeMap<NodeId, NodeId>,
}

pub struct Layer {
    pub entries: Vec<Entry>,
    provides: Names,
    needs: Names,
    after: Names,
}

impl Layers {
    pub fn read(file: &Fields<'_>, reader: &mut entries::Reader<'_>) -> Result<Self> {
        let mut layers =
            Self { all: BTreeMap::new(), providers: BTreeMap::new(), chosen: BTreeMap::new() };
        let mut dependencies = 0;
        for (_, key, body) in file.entries("layers")? {
            let fields = body.fields(&["links", "provides", "needs", "after"])?;
            let [provides, needs, after] =
                ["provides", "needs", "after"].map(|key| names(fields.items(key)));
            let layer = Layer {
                entries: reader.entries(&fields)?,
                provides: provides?,
                needs: needs?,
                after: after?,
            };
            dependencies += layer.provides.len() + layer.needs.len() + layer.after.len();
            if layers.all.len() == MAX_LAYERS || dependencies > MAX_DEPENDENCIES {
                return Err(key.fault(format!(
                    "a file has at most {MAX_LAYERS} layers, with {MAX_DEPENDENCIES} names in `provides`, `needs` and `after`"
                )));
            }
            let own = name(key)?;
            for provided in layer.provides.keys().chain([&own]) {
                layers.providers.entry(provided.clone()).or_default().insert(own.clone());
            }
            layers.all.insert(own, layer);
        }
        for (_, key, value) in file.entries("choose")? {
            let (provided, layer) = (name(key)?, name(value)?);
            let providers = layers.behind(&provided, key.place)?;
            if !providers.contains(&layer) {
                let what = format!("provider of {provided}");
                return Err(value.fault(unknown(
                    &what,
                    layer.as_str(),
                    providers.iter().map(NodeId::as_str),
                )));
            }
            layers.chosen.insert(provided, layer);
        }
        layers.check().map(|()| layers)
    }

    /// `enable`, or else the profile. `None` if the file has neither.
    pub fn asked_for(&self, file: &Fields<'_>) -> Result<Option<Names>> {
        let mut profiles = BTreeMap::new();
        for (_, key, list) in file.entries("profiles")? {
            names(list.items())?
                .iter()
                .try_for_each(|(name, place)| self.behind(name, *place).map(drop))?;
            profiles.insert(name(key)?, list);
        }
        let profile = file.optional("profile", |node| {
            let name = name(node)?;
            let missing = || unknown("profile", name.as_str(), profiles.keys().map(NodeId::as_str));
            names(profiles.get(&name).ok_or_else(|| node.fault(missing()))?.items())
        })?;
        Ok(file.optional("enable", |list| names(list.items()))?.or(profile))
    }

    /// The closure of `needs`, in the order of opening.
    pub fn enable(&self, asked: &Names) -> Result<Vec<PlannedLayer>> {
        let mut queue: VecDeque<_> =
            asked.iter().map(|(name, place)| (name, *place, None)).collect();
        let mut on: BTreeMap<&str, PlannedLayer> = BTreeMap::new();
        let (mut hard, mut soft) = (Graph::new(), Graph::new());
        while let Some((wanted, place, by)) = queue.pop_front() {
            let id = self.resolve(wanted, place)?;
            if let Some(by) = by {
                hard.entry(by).or_default().insert(id.as_str());
            }
            if on.contains_key(id.as_str()) {
                continue;
            }
            self.admit(id, place, &on)?;
            let layer = &self.all[id];
            let preferred = layer.after.keys().flat_map(|name| &self.providers[name]);
            soft.insert(id.as_str(), preferred.map(NodeId::as_str).collect());
            hard.entry(id.as_str()).or_default();
            queue.extend(layer.needs.iter().map(|(name, place)| (name, *place, Some(id.as_str()))));
            let planned = PlannedLayer {
                name: id.to_string(),
                needed_by: by.map(String::from),
                provides: (wanted != id).then(|| wanted.to_string()),
                ..PlannedLayer::default()
            };
            on.insert(id.as_str(), planned);
        }
        let order = graph::order(hard.clone(), &soft);
        let finish = |(at, name): (usize, &&str)| {
            let earlier = |graph: &Graph<'_>| {
                order[..at]
                    .iter()
                    .filter(|it| graph[name].contains(**it))
                    .map(|it| it.to_string())
                    .collect()
            };
            PlannedLayer { needs: earlier(&hard), after: earlier(&soft), ..on[name].clone() }
        };
        Ok(order.iter().enumerate().map(finish).collect())
    }

    /// What is wrong in a layer that is off is wrong all the same.
    fn check(&self) -> Result<()> {
        let mut hard = Graph::new();
        let mut places = BTreeMap::new();
        for (id, layer) in &self.all {
            for (name, place) in layer.needs.iter().chain(&layer.after) {
                self.behind(name, *place)?;
            }
            for (name, place) in &layer.needs {
                if let Ok(needed) = self.resolve(name, *place) {
                    hard.entry(id.as_str()).or_default().insert(needed.as_str());
                    places.insert([id.as_str(), needed.as_str()], *place);
                }
            }
        }
        graph::cycle(&hard).map_or(Ok(()), |cycle| {
            let message = format!("the layers need each other: {}", cycle.join(" -> "));
            Err(places[&[cycle[0], cycle[1]]].fault(message))
        })
    }

    /// Of the layers that provide one name, only one may be on.
    fn admit(&self, id: &NodeId, place: Place, on: &BTreeMap<&str, PlannedLayer>) -> Result<()> {
        for name in self.all[id].provides.keys().chain([id]) {
            if let Some(other) = self.chosen.get(name).filter(|other| *other != id) {
                return Err(place
                    .fault(format!("{id} provides {name}, but `choose` picks {other} for that")));
            }
            if let Some(other) = self.providers[name].iter().find(|it| on.contains_key(it.as_str()))
            {
                return Err(place.fault(format!(
                    "{id} and {other} both provide {name}; enable one, and name it in `choose`"
                )));
            }
        }
        Ok(())
    }

    fn resolve(&self, name: &NodeId, place: Place) -> Result<&NodeId> {
        let providers = Vec::from_iter(self.behind(name, place)?);
        match (self.chosen.get(name), providers.as_slice()) {
            (Some(layer), _) | (None, &[layer]) => Ok(layer),
            (None, several) => {
                let all = Vec::from_iter(several.iter().map(|layer| layer.as_str()));
                Err(place.fault(format!(
                    "{name} is provided by {}; pick one, as in `choose: {{{name}: {}}}`",
                    all.join(" and "),
                    all[0]
                )))
            }
        }
    }

    fn behind(&self, name: &NodeId, place: Place) -> Result<&BTreeSet<NodeId>> {
        let known = self.providers.keys().map(NodeId::as_str);
        self.providers.get(name).ok_or_else(|| place.fault(unknown("layer", name.as_str(), known)))
    }
}
