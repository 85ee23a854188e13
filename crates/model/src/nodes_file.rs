//! `nodes.tsv`: the root-owned copy of the nodes, from which the helper takes addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::access::{Fleet, Member, Tags};
use crate::mesh::Network;
use crate::{NodeId, PublicKey};

/// A node as a line of the file states it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Peer {
    pub node: NodeId,
    pub address: Ipv4Addr,
    pub public_key: Option<PublicKey>,
    pub status: PeerStatus,
    /// Here too, so that a tag's nodes can be cut with no database.
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// Of a resource: the node that its address is routed to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PeerStatus {
    Active,
    Reserved,
}

/// Why a node has no address to use in a rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NodeFault {
    #[error("mesh.node-not-activated")]
    NotActivated,
    #[error("invalid mesh node record: {0}")]
    Record(NodeId),
    #[error("invalid mesh node status: {0}")]
    Status(NodeId),
    #[error("node has no valid mesh address: {0}")]
    Address(NodeId),
}

/// The file's content. A malformed record fails only its own node, and is written back as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodesFile {
    network: Network,
    records: BTreeMap<NodeId, Record>,
    nameless: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Record {
    text: String,
    peer: Result<Peer, NodeFault>,
}

impl Peer {
    pub fn new(
        node: NodeId,
        address: Ipv4Addr,
        public_key: Option<PublicKey>,
        status: PeerStatus,
    ) -> Self {
        Self { node, address, public_key, status, tags: Tags::new(), via: None }
    }

    /// The key under which the hub's interface should know it, if at all.
    pub fn live_key(&self) -> Option<PublicKey> {
        self.public_key.filter(|_| self.status == PeerStatus::Active)
    }
}

impl NodesFile {
    pub fn parse(text: &str, network: Network) -> Self {
        Self::of_lines(lines(text), network)
    }

    /// As [`Self::parse`] has it for these nodes and for those that serve them, at a fraction of
    /// the cost. It lacks other nodes, so it must not be written back.
    pub fn parse_some(text: &str, network: Network, nodes: &BTreeSet<&NodeId>) -> Self {
        // A line that shares a node's address fails that node, so addresses are looked for too.
        let mut wanted = BTreeSet::from_iter(nodes.iter().map(|node| node.to_string()));
        let lines = Vec::from_iter(lines(text).map(|line| {
            let mut words = line.split_whitespace();
            (words.next().unwrap_or_default().to_ascii_lowercase(), words.next(), line)
        }));
        loop {
            let (known, mut picked) = (wanted.len(), Vec::new());
            for (name, address, line) in &lines {
                if wanted.contains(name) || address.is_some_and(|it| wanted.contains(it)) {
                    let via = line.split_whitespace().filter_map(|it| it.strip_prefix("via:"));
                    wanted.extend(via.chain(*address).chain([&**name]).map(String::from));
                    picked.push(*line);
                }
            }
            if wanted.len() == known {
                return Self::of_lines(picked.into_iter(), network);
            }
        }
    }

    fn of_lines<'a>(lines: impl Iterator<Item = &'a str>, network: Network) -> Self {
        let mut file = Self { network, records: BTreeMap::new(), nameless: Vec::new() };
        for line in lines {
            let name = line.split_whitespace().next().and_then(|name| NodeId::from_name(name).ok());
            match name.filter(|node| !node.is_hub()) {
                None => file.nameless.push(line.to_owned()),
                Some(node) => file.read_line(node, line),
            }
        }
        file.fail_shared_addresses();
        file
    }

    /// The address that a Link to or from `node` uses.
    pub fn address(&self, node: &NodeId) -> Result<Ipv4Addr, NodeFault> {
        if node.is_hub() {
            return Ok(self.network.hub());
        }
        match self.records.get(node).map(|record| &record.peer) {
            Some(Ok(peer)) if peer.status == PeerStatus::Active => Ok(peer.address),
            Some(Err(fault)) => Err(fault.clone()),
            _ => Err(NodeFault::NotActivated),
        }
    }

    pub fn network(&self) -> Network {
        self.network
    }

    /// Every node that has a line, well-formed or not.
    pub fn names(&self) -> impl Iterator<Item = &NodeId> {
        self.records.keys()
    }

    pub fn get(&self, node: &NodeId) -> Option<&Peer> {
        self.records.get(node)?.peer.as_ref().ok()
    }

    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.records.values().filter_map(|record| record.peer.as_ref().ok())
    }

    pub fn fleet(&self) -> Fleet {
        let member = |peer: &Peer| Member {
            has_joined: peer.status == PeerStatus::Active,
            tags: peer.tags.clone(),
            via: peer.via.clone(),
        };
        Fleet(self.peers().map(|peer| (peer.node.clone(), member(peer))).collect())
    }

    /// The key of the tunnel that a node's address is routed to.
    pub fn route(&self, peer: &Peer) -> Option<PublicKey> {
        peer.via.as_ref().map_or(Some(peer), |via| self.get(via))?.live_key()
    }

    /// The addresses of each tunnel: its node's, and those of the resources which that serves.
    pub fn routes(&self) -> BTreeMap<PublicKey, BTreeSet<Ipv4Addr>> {
        let mut routes = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, peer) in self.peers().filter_map(|peer| Some((self.route(peer)?, peer))) {
            routes.entry(key).or_default().insert(peer.address);
        }
        routes
    }

    pub fn has_nameless_lines(&self) -> bool {
        !self.nameless.is_empty()
    }

    pub fn is_well_formed(&self) -> bool {
        !self.has_nameless_lines() && self.records.values().all(|record| record.peer.is_ok())
    }

    pub fn drop_nameless_lines(&mut self) {
        self.nameless.clear();
    }

    pub fn insert(&mut self, peer: Peer) {
        let key = peer.public_key.map_or("-".into(), |key| key.to_string());
        let mut text = format!("{}\t{}\t{key}\t{}", peer.node, peer.address, peer.status);
        text.extend(peer.via.iter().map(|via| format!("\tvia:{via}")));
        text.extend(peer.tags.iter().map(|tag| format!("\ttag:{tag}")));
        self.records.insert(peer.node.clone(), Record { text, peer: Ok(peer) });
    }

    /// Takes over a node's line, malformed or not.
    pub fn copy_record(&mut self, from: &Self, node: &NodeId) {
        self.records.extend(from.records.get(node).map(|record| (node.clone(), record.clone())));
    }

    pub fn remove(&mut self, node: &NodeId) {
        self.records.remove(node);
    }

    fn read_line(&mut self, node: NodeId, line: &str) {
        if let Some(first) = self.records.get_mut(&node) {
            first.text = format!("{}\n{line}", first.text);
            first.peer = Err(NodeFault::Record(node));
        } else {
            let peer = parse_peer(node.clone(), line, self.network);
            self.records.insert(node, Record { text: line.to_owned(), peer });
        }
    }

    /// A rule for either of two nodes on one address would serve the other too.
    fn fail_shared_addresses(&mut self) {
        let mut holders: BTreeMap<Ipv4Addr, usize> = BTreeMap::new();
        for peer in self.peers() {
            *holders.entry(peer.address).or_default() += 1;
        }
        for (node, record) in &mut self.records {
            if record.peer.as_ref().is_ok_and(|peer| holders[&peer.address] > 1) {
                record.peer = Err(NodeFault::Address(node.clone()));
            }
        }
    }
}

impl fmt::Display for NodesFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.records.values().map(|record| &record.text);
        lines.chain(&self.nameless).try_for_each(|line| writeln!(f, "{line}"))
    }
}

/// Joined files have a byte order mark on later lines too, and saving may put any line first.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}'));
    lines.filter(|line| !line.trim().is_empty())
}

fn parse_peer(node: NodeId, line: &str, network: Network) -> Result<Peer, NodeFault> {
    let fields: Vec<&str> = line.trim_end().split('\t').map(str::trim).collect();
    let [name, address, key, status, ref more @ ..] = fields[..] else {
        return Err(NodeFault::Record(node));
    };
    if !name.eq_ignore_ascii_case(node.as_str()) {
        return Err(NodeFault::Record(node));
    }
    if status.is_empty() || !status.bytes().all(|b| b.is_ascii_lowercase()) {
        return Err(NodeFault::Status(node));
    }
    let Some(address) = address.parse().ok().filter(|address| network.fits_node(*address)) else {
        return Err(NodeFault::Address(node));
    };
    // Any other word, such as one from a later release, leaves the node closed.
    let status = if status == "active" { PeerStatus::Active } else { PeerStatus::Reserved };
    let mut peer = Peer::new(node.clone(), address, key.parse().ok(), status);
    for field in more {
        let read = match field.split_once(':') {
            Some(("tag", tag)) => tag.parse().map(|tag| _ = peer.tags.insert(tag)).ok(),
            Some(("via", via)) => via.parse().map(|via| peer.via = Some(via)).ok(),
            _ => None,
        };
        read.ok_or_else(|| NodeFault::Record(node.clone()))?;
    }
    Ok(peer)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str, node: &str) -> Result<String, String> {
        let file = NodesFile::parse(text, Network::default());
        let node = node.parse().unwrap();
        let part = NodesFile::parse_some(text, Network::default(), &[&node].into());
        assert_eq!(part.address(&node), file.address(&node));
        file.address(&node).map(|a| a.to_string()).map_err(|e| e.to_string())
    }

    #[test]
    fn a_part_has_the_node_that_serves_a_resource_and_no_other() {
        let text = "db\t10.77.0.2\t-\tactive\ttag:prod\nci\t10.77.0.3\t-\tactive\nrds\t10.77.0.4\t-\tactive\tvia:db\n";
        let part =
            NodesFile::parse_some(text, Network::default(), &[&"rds".parse().unwrap()].into());
        assert_eq!(Vec::from_iter(part.names().map(NodeId::as_str)), ["db", "rds"]);
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let saved = "\u{feff}Home\t10.77.0.2\t-\tactive \r\n\r\ndb\t10.77.0.3\t-\tactive";
        assert_eq!(address(saved, "home").unwrap(), "10.77.0.2");
        assert_eq!(address(saved, "db").unwrap(), "10.77.0.3");
    }

    #[test]
    fn a_malformed_record_fails_only_its_node_and_is_kept() {
        for (lines, fault) in [
            ("bad 10.77.0.3 - active", "invalid mesh node record: bad"),
            (
                "bad\t10.77.0.3\t-\tactive\nbad\t10.77.0.4\t-\tactive",
                "invalid mesh node record: bad",
            ),
            ("bad\t10.77.0.3\t-\tACTIVE", "invalid mesh node status: bad"),
            ("bad\t10.77.0.1\t-\tactive", "node has no valid mesh address: bad"),
            ("bad\t192.0.2.1\t-\tactive", "node has no valid mesh address: bad"),
            (
                "bad\t10.77.0.3\t-\tactive\nc\t10.77.0.3\t-\tactive",
                "node has no valid mesh address: bad",
            ),
            ("bad\t10.77.0.3\t-\trevoked", "mesh.node-not-activated"),
        ] {
            let text = format!("{lines}\ngood\t10.77.0.2\tany\tactive\n");
            assert_eq!(address(&text, "bad").unwrap_err(), fault);
            assert_eq!(address(&text, "good").unwrap(), "10.77.0.2");
            assert_eq!(NodesFile::parse(&text, Network::default()).to_string(), text);
        }
    }
}
