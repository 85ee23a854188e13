//! The entries of `links` and `tests`, and the groups that they may name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smm_api::{LinkCheck, MAX_REASON};
use smm_model::ports::Ports;
use smm_model::{LinkKey, NodeId, Port, Protocol};

use crate::yaml::{Fields, Node, Place, Result};

/// Each name, and where it was first written.
pub type Names = BTreeMap<NodeId, Place>;
/// The same, in order, for keeping: a map of one name takes the room of eleven.
pub type NameList = Box<[(NodeId, Place)]>;

#[derive(Default)]
pub struct Groups(pub BTreeMap<NodeId, (Place, NameList)>);

/// Every source, to every target, on every port.
pub struct Paths {
    pub place: Place,
    from: NameList,
    to: NameList,
    protocol: Protocol,
    ports: BTreeSet<Port>,
}

pub struct Entry {
    pub paths: Paths,
    pub reason: Arc<str>,
    pub check: Option<LinkCheck>,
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
}

/// Layers, groups and profiles are named as nodes are.
pub fn name(node: &Node) -> Result<NodeId> {
    node.parse(NodeId::from_name)
}

pub fn names(items: &[Node]) -> Result<Names> {
    items.iter().rev().map(|item| Ok((name(item)?, item.place))).collect()
}

impl Groups {
    pub fn read(file: &Fields<'_>) -> Result<Self> {
        let mut groups = BTreeMap::new();
        for (_, key, members) in file.entries("groups")? {
            groups.insert(
                name(key)?,
                (key.place, names(members.items())?.into_iter().collect::<NameList>()),
            );
        }
        if let Some((place, _)) = groups.get(&NodeId::hub()) {
            return Err(place.fault("the name \"hub\" is reserved for the hub itself"));
        }
        let mut members = groups.values().flat_map(|(_, members)| members);
        match members.find(|(member, _)| groups.contains_key(member)) {
            Some((inner, place)) => {
                Err(place.fault(format!("{inner} is a group, and a group lists only nodes")))
            }
            None => Ok(Self(groups)),
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(groups: &'a Groups, most: usize) -> Self {
        Self { groups, most, spent: 0 }
    }

    pub fn entries(&mut self, owner: &Fields<'_>) -> Result<Vec<Entry>> {
        owner.items("links").iter().map(|node| self.entry(node)).collect()
    }

    pub fn test(&mut self, node: &Node) -> Result<Test> {
        let fields = node.fields(&["from", "to", "port", "ports", "protocol", "expect"])?;
        let paths = self.paths(node, &fields)?;
        if paths.keys().next().is_none() {
            return Err(node.fault("this test names no path, so it would prove nothing"));
        }
        let verdicts = [("allow", true), ("deny", false)];
        Ok(Test { paths, allows: fields.require("expect")?.choice("verdict", &verdicts)? })
    }

    fn entry(&mut self, node: &Node) -> Result<Entry> {
        let fields =
            node.fields(&["from", "to", "ports", "port", "protocol", "reason", "check"])?;
        let reason = fields.optional("reason", |node| match node.prose()? {
            text if text.chars().count() <= MAX_REASON => Ok(Arc::from(text)),
            _ => Err(node.fault(format!("a reason has at most {MAX_REASON} characters"))),
        })?;
        let paths = self.paths(node, &fields)?;
        let check = fields.optional("check", |check| match paths.protocol {
            Protocol::Udp => Err(check.fault("only a TCP Link can be checked")),
            _ if check.is_map() => {
                check.fields(&["url"])?.require("url")?.parse(str::parse).map(LinkCheck::Url)
            }
            _ if check.text()?.eq_ignore_ascii_case("port") => Ok(LinkCheck::Port),
            _ => Err(check.fault("write `check: port` or `check: {url: /path}`")),
        })?;
        Ok(Entry { paths, reason: reason.unwrap_or_default(), check })
    }

    fn paths(&mut self, node: &Node, fields: &Fields<'_>) -> Result<Paths> {
        let (from, to) = (self.ends(fields.require("from")?)?, self.ends(fields.require("to")?)?);
        if let Some(place) = from.get(&NodeId::hub()) {
            return Err(place.fault("\"hub\" cannot be a source: the hub may reach every node"));
        }
        let is_node = |key| {
            fields.items(key).iter().all(|it| name(it).is_ok_and(|id| from.contains_key(&id)))
        };
        if from.len() == 1 && is_node("from") && is_node("to") {
            return Err(node.fault("source and target must differ"));
        }
        let listed = match (fields.get("port"), fields.get("ports")) {
            (Some(one), Some(_)) => return Err(one.fault("give `port` or `ports`, not both")),
            (Some(one), None) => one,
            (None, _) => fields.require("ports")?,
        };
        let mut ports = BTreeSet::new();
        for item in filled(listed)? {
            if item.text()?.contains(|c: char| c == '/' || c.is_alphabetic()) {
                return Err(
                    item.fault("write numbers, as in [22, 8000-8009], and `protocol: udp` for UDP")
                );
            }
            let list = item.parse(str::parse::<Ports>)?.list;
            self.spend(item, (from.len() * to.len()).max(1).saturating_mul(list.len()))?;
            ports.extend(list);
        }
        let protocol = fields.optional("protocol", |node| node.parse(Protocol::from_name))?;
        let (from, to) = (from.into_iter().collect(), to.into_iter().collect());
        Ok(Paths { place: node.place, from, to, protocol: protocol.unwrap_or_default(), ports })
    }

    fn ends(&mut self, list: &Node) -> Result<Names> {
        let mut ends = Names::new();
        for (name, place) in names(filled(list)?)? {
            match self.groups.0.get(&name) {
                Some((_, members)) => {
                    self.spend(list, members.len())?;
                    ends.extend(members.iter().cloned());
                }
                None => drop(ends.insert(name, place)),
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
    pub fn keys(&self) -> impl Iterator<Item = LinkKey> {
        let pairs =
            self.from.iter().flat_map(|(from, _)| self.to.iter().map(move |(to, _)| (from, to)));
        pairs.flat_map(|(from, to)| {
            let key =
                |port: &Port| LinkKey::new(from.clone(), to.clone(), self.protocol, *port).ok();
            self.ports.iter().filter_map(key)
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&NodeId, &Place)> {
        self.from.iter().chain(&self.to).map(|(name, place)| (name, place))
    }
}

fn filled(list: &Node) -> Result<&[Node]> {
    Some(list.items())
        .filter(|items| !items.is_empty())
        .ok_or_else(|| list.fault("this list is empty"))
}
