//! Which single paths should pass in a fleet. It knows no Links, and shares no code with the product.

use std::collections::{BTreeMap, BTreeSet};

use smm_model::Time;

/// A source, a target and ports, as they are typed.
pub type Words = [String; 3];
/// A source, a target, and a TCP port or 0 for a ping.
pub type Probe<'a> = (&'a str, &'a str, u16);

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub tags: BTreeSet<String>,
    pub via: Option<String>,
    pub is_quarantined: bool,
    pub is_of_key: bool,
}

#[derive(Clone, Debug, Default)]
pub struct FleetReference {
    pub nodes: BTreeMap<String, Member>,
    /// By their words and owner, each with its end and its place in the story.
    pub permits: BTreeMap<(Words, String), (Time, u64)>,
    /// The entries of every file, by their words and that file's name, each with its end.
    pub entries: BTreeMap<(Words, String), Time>,
    pub never: BTreeSet<(Words, String)>,
    pub disables: BTreeMap<Words, u64>,
    /// In this history the key is a trust, and its nodes are CI jobs.
    pub is_trust: bool,
    pub key_is_revoked: bool,
    /// The nodes whose quarantine suspends the key.
    pub suspenders: BTreeSet<String>,
}

impl FleetReference {
    pub fn open_until(&self, probe @ (source, target, _): Probe<'_>, now: Time) -> Option<Time> {
        let (from, to) = (self.nodes.get(source)?, self.nodes.get(target)?);
        let via = to.via.as_ref().map(|via| &self.nodes[via]);
        if from.via.is_some()
            || to.via.as_deref() == Some(source)
            || self.never.iter().any(|(words, _)| self.names(words, probe))
            || [from, to].into_iter().chain(via).any(|it| it.is_quarantined)
        {
            return None;
        }
        let disables =
            Vec::from_iter(self.disables.iter().filter(|(words, _)| self.names(words, probe)));
        let permits = self.permits.iter().filter(|((own, _), (_, at))| {
            self.names(own, probe)
                && disables.iter().all(|(words, made)| *made < at || *words == own)
        });
        let by_file = self
            .entries
            .iter()
            .filter(|((words, _), _)| disables.is_empty() && self.names(words, probe));
        permits
            .map(|(_, (end, _))| *end)
            .chain(by_file.map(|(_, end)| *end))
            .max()
            .filter(|end| *end > now)
    }

    pub fn disable(&mut self, words: &Words, at: u64, now: Time) {
        self.permits.retain(|_, (end, _)| *end > now);
        let inner = Vec::from_iter(
            self.permits.keys().map(|(own, _)| own.clone()).filter(|own| self.holds(words, own)),
        );
        self.permits.retain(|(own, _), _| !inner.contains(own));
        self.disables.extend(inner.into_iter().chain([words.clone()]).map(|it| (it, at)));
    }

    pub fn release(&mut self, words: &Words) {
        self.disables =
            self.disables.clone().into_iter().filter(|(own, _)| !self.holds(words, own)).collect();
    }

    pub fn remove(&mut self, node: &str) {
        let served = Vec::from_iter(
            self.nodes
                .iter()
                .filter(|(_, it)| it.via.as_deref() == Some(node))
                .map(|(id, _)| id.clone()),
        );
        served.iter().for_each(|resource| self.remove(resource));
        let is_other = |words: &Words| words[0] != node && words[1] != node;
        self.permits.retain(|(words, _), _| is_other(words));
        self.entries.retain(|(words, _), _| is_other(words));
        if self.nodes.remove(node).is_some_and(|it| it.is_of_key && self.is_trust) {
            self.disables.retain(|words, _| is_other(words));
        }
    }

    pub fn matching(&self, nodes: &str) -> Vec<String> {
        self.nodes.keys().filter(|node| self.includes(nodes, node)).cloned().collect()
    }

    fn names(&self, [source, target, ports]: &Words, (from, to, port): Probe<'_>) -> bool {
        self.includes(source, from)
            && self.includes(target, to)
            && (span(ports).0..=span(ports).1).contains(&port)
    }

    fn holds(&self, outer: &Words, inner: &Words) -> bool {
        let (own, theirs) = (span(&outer[2]), span(&inner[2]));
        self.includes(&outer[0], &inner[0])
            && self.includes(&outer[1], &inner[1])
            && own.0 <= theirs.0
            && theirs.1 <= own.1
    }

    fn includes(&self, outer: &str, inner: &str) -> bool {
        let tag = outer.strip_prefix("tag:").zip(self.nodes.get(inner));
        outer == "*" || outer == inner || tag.is_some_and(|(tag, node)| node.tags.contains(tag))
    }
}

fn span(ports: &str) -> (u16, u16) {
    match (ports, ports.split_once('-')) {
        ("all", _) => (0, u16::MAX),
        ("ping", _) => (0, 0),
        (_, Some((first, last))) => (first.parse().unwrap(), last.parse().unwrap()),
        (port, None) => (port.parse().unwrap(), port.parse().unwrap()),
    }
}
