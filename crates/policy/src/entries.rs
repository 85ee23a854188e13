//! The entries of `links` and `tests`, and the groups that they may name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smm_api::{LinkCheck, MAX_REASON};
use smm_model::access::{Pattern, Selector};
use smm_model::ports::Ports;
use smm_model::{NodeId, Protocol, Service, Time};

use crate::yaml::{Fields, Node, Place, Result};

/// Over the `links` of all layers, and again over the tests.
const MAX_PATTERNS: usize = 10_000;

/// Each name, and where it was first written.
pub type Names = BTreeMap<NodeId, Place>;
type Ends = BTreeMap<Selector, Place>;
/// The same, in order, for keeping: a map of one name takes the room of eleven.
pub type NameList = Box<[(Selector, Place)]>;

#[derive(Default)]
pub struct Groups(pub BTreeMap<NodeId, (Place, NameList)>);

/// Every source, to every target, on every port.
pub struct Paths {
    pub place: Place,
    from: NameList,
    to: NameList,
    services: BTreeSet<Service>,
}

pub struct Entry {
    pub paths: Paths,
    pub reason: Arc<str>,
    pub check: Option<LinkCheck>,
    pub until: Option<Time>,
    pub is_direct: bool,
}

pub struct Test {
    pub paths: Paths,
    pub allows: bool,
}

/// Reads entries, and counts what they expand to before anything is expanded.
pub struct Reader<'a> {
    groups: &'a Groups,
    most: usize,
    spent: usize,
    /// How many of those have a tag or `*`.
    patterns: usize,
}

/// Layers, groups and profiles are named as nodes are.
pub fn name(node: &Node) -> Result<NodeId> {
    node.parse(NodeId::from_name)
}

pub fn names(items: &[Node]) -> Result<Names> {
    items.iter().rev().map(|item| Ok((name(item)?, item.place))).collect()
}

pub fn reason(fields: &Fields<'_>) -> Result<Arc<str>> {
    let reason = fields.optional("reason", |node| match node.prose()? {
        text if text.chars().count() <= MAX_REASON => Ok(Arc::from(text)),
        _ => Err(node.fault(format!("a reason has at most {MAX_REASON} characters"))),
    });
    reason.map(Option::unwrap_or_default)
}

pub fn until(fields: &Fields<'_>) -> Result<Option<Time>> {
    let forms = "write `until` like 2030-01-31 or 2030-01-31T18:00Z";
    fields.optional("until", |node| node.parse(|text| Time::from_typed(text).ok_or(forms)))
}

pub fn direct(fields: &Fields<'_>) -> Result<bool> {
    let direct = fields.optional("direct", |node| {
        node.parse(|text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err("write `direct: true` or `direct: false`"),
        })
    });
    direct.map(Option::unwrap_or_default)
}

fn selectors(items: &[Node]) -> Result<Ends> {
    let selector = |item: &Node| match item.is_map() {
        true => Err(item.fault("write a tag with no space, as in `tag:web`")),
        false => item.parse(str::parse),
    };
    items.iter().rev().map(|item| Ok((selector(item)?, item.place))).collect()
}

impl Groups {
    pub fn read(file: &Fields<'_>) -> Result<Self> {
        let mut groups = BTreeMap::new();
        for (_, key, members) in file.entries("groups")? {
            groups.insert(
                name(key)?,
                (key.place, selectors(members.items())?.into_iter().collect::<NameList>()),
            );
        }
        if let Some((place, _)) = groups.get(&NodeId::hub()) {
            return Err(place.fault("the name \"hub\" is reserved for the hub itself"));
        }
        let mut members = groups.values().flat_map(|(_, members)| members);
        match members.find(|(member, _)| member.node().is_some_and(|it| groups.contains_key(it))) {
            Some((inner, place)) => {
                Err(place
                    .fault(format!("{inner} is a group, and a group lists only nodes and tags")))
            }
            None => Ok(Self(groups)),
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(groups: &'a Groups, most: usize) -> Self {
        Self { groups, most, spent: 0, patterns: 0 }
    }

    pub fn entries(&mut self, owner: &Fields<'_>) -> Result<Vec<Entry>> {
        owner.items("links").iter().map(|node| self.entry(node)).collect()
    }

    pub fn test(&mut self, node: &Node) -> Result<Test> {
        let fields = node.fields(&["from", "to", "port", "ports", "protocol", "expect"])?;
        let paths = self.paths(node, &fields, None)?;
        if paths.patterns().next().is_none() {
            return Err(node.fault("this test names no path, so it would prove nothing"));
        }
        let verdicts = [("allow", true), ("deny", false)];
        Ok(Test { paths, allows: fields.require("expect")?.choice("verdict", &verdicts)? })
    }

    fn entry(&mut self, node: &Node) -> Result<Entry> {
        let fields = node.fields(&[
            "from", "to", "ports", "port", "protocol", "reason", "check", "until", "direct",
        ])?;
        let reason = reason(&fields)?;
        let paths = self.paths(node, &fields, None)?;
        let check = fields.optional("check", |check| match () {
            _ if paths.services.iter().any(|it| it.protocol() != Protocol::Tcp) => {
                Err(check.fault("only a TCP Link can be checked"))
            }
            _ if paths.services.iter().any(|it| it.is_wide()) => {
                Err(check.fault("a range of over 1024 ports cannot be checked"))
            }
            _ if check.is_map() => {
                check.fields(&["url"])?.require("url")?.parse(str::parse).map(LinkCheck::Url)
            }
            _ if check.text()?.eq_ignore_ascii_case("port") => Ok(LinkCheck::Port),
            _ => Err(check.fault("write `check: port` or `check: {url: /path}`")),
        })?;
        Ok(Entry { paths, reason, check, until: until(&fields)?, is_direct: direct(&fields)? })
    }

    /// Without `usual` ports, some must be written.
    pub fn paths(
        &mut self,
        node: &Node,
        fields: &Fields<'_>,
        usual: Option<Service>,
    ) -> Result<Paths> {
        let (from, to) = (self.ends(fields.require("from")?)?, self.ends(fields.require("to")?)?);
        if let Some(place) = from.get(&NodeId::hub().into()) {
            return Err(place.fault("\"hub\" cannot be a source: the hub may reach every node"));
        }
        let is_node = |key| {
            fields
                .items(key)
                .iter()
                .all(|it| name(it).is_ok_and(|id| from.contains_key(&id.into())))
        };
        if from.len() == 1 && is_node("from") && is_node("to") {
            return Err(node.fault("source and target must differ"));
        }
        let listed = match (fields.get("port"), fields.get("ports")) {
            (Some(one), Some(_)) => return Err(one.fault("give `port` or `ports`, not both")),
            (Some(one), None) => Some(one),
            (None, None) if usual.is_some() && fields.get("protocol").is_none() => None,
            (None, _) => Some(fields.require("ports")?),
        };
        let protocol =
            fields.optional("protocol", |node| match node.parse(Protocol::from_name)? {
                protocol if protocol.has_ports() => Ok(protocol),
                other => Err(node.fault(format!("write `ports: {other}`, with no protocol"))),
            })?;
        let named = |ends: &Ends| ends.keys().filter_map(Selector::node).count();
        let (pairs, mut services) = (from.len() * to.len(), BTreeSet::new());
        if listed.is_none() {
            self.spend(node, pairs)?;
            services.extend(usual);
        }
        for item in listed.map(filled).transpose()?.unwrap_or_default() {
            let list = read_services(item, protocol)?;
            if list == [Service::PING] && to.contains_key(&NodeId::hub().into()) {
                return Err(item.fault("every node may ping the hub, with no Link"));
            }
            self.spend(item, pairs.max(1).saturating_mul(list.len()))?;
            self.patterns += (pairs - named(&from) * named(&to)) * list.len();
            if self.patterns > MAX_PATTERNS {
                return Err(item.fault(format!("up to here, over {MAX_PATTERNS} paths have a tag or *; a range of over 1024 ports counts as one")));
            }
            services.extend(list);
        }
        let (from, to) = (from.into_iter().collect(), to.into_iter().collect());
        Ok(Paths { place: node.place, from, to, services })
    }

    fn ends(&mut self, list: &Node) -> Result<Ends> {
        let mut ends = Ends::new();
        for (end, place) in selectors(filled(list)?)? {
            match end.node().and_then(|name| self.groups.0.get(name)) {
                Some((_, members)) => {
                    self.spend(list, members.len())?;
                    ends.extend(members.iter().cloned());
                }
                None => drop(ends.insert(end, place)),
            }
        }
        Ok(ends)
    }

    fn spend(&mut self, node: &Node, count: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(count);
        match self.spent <= self.most {
            true => Ok(()),
            false => {
                Err(node.fault(format!("up to here, the entries expand to over {}", self.most)))
            }
        }
    }
}

impl Paths {
    /// A node that is at both ends needs no Link to itself.
    pub fn patterns(&self) -> impl Iterator<Item = Pattern> {
        let pairs =
            self.from.iter().flat_map(|(from, _)| self.to.iter().map(move |(to, _)| (from, to)));
        pairs.flat_map(|(from, to)| {
            self.services.iter().filter_map(|it| Pattern::new(from.clone(), to.clone(), *it).ok())
        })
    }

    /// Makes one range of neighbouring ports.
    pub fn join_ports(&mut self) {
        if !self.services.contains(&Service::ALL) {
            self.services = Service::ALL
                .without(Service::ALL.without(self.services.iter().copied()))
                .into_iter()
                .collect();
        } else {
            self.services = [Service::ALL].into();
        }
    }

    pub fn ends(&self) -> impl Iterator<Item = &(Selector, Place)> {
        self.from.iter().chain(&self.to)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&NodeId, &Place)> {
        self.ends().filter_map(|(end, place)| Some((end.node()?, place)))
    }
}

fn read_services(item: &Node, protocol: Option<Protocol>) -> Result<Vec<Service>> {
    let text = item.text()?;
    match [Service::PING, Service::ALL]
        .into_iter()
        .find(|it| text.eq_ignore_ascii_case(it.protocol().as_str()))
    {
        Some(word) if protocol.is_some() => Err(item
            .fault(format!("`{word}` takes no `protocol`; for every port of one, write 1-65535"))),
        Some(word) => Ok(vec![word]),
        None if text.contains(|c: char| c == '/' || c.is_alphabetic()) => Err(item.fault(
            "write numbers, as in [22, 8000-8009], and `protocol: udp` for UDP; or `ping` or `all`",
        )),
        None => item.parse(|text| {
            text.parse::<Ports>()?
                .list
                .into_iter()
                .map(|port| Service::new(protocol.unwrap_or_default(), port))
                .collect()
        }),
    }
}

fn filled(list: &Node) -> Result<&[Node]> {
    Some(list.items())
        .filter(|items| !items.is_empty())
        .ok_or_else(|| list.fault("this list is empty"))
}
