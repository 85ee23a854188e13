//! Reads a search for Links, in the forms in which the product prints them.

use smm_api::MAX_SEARCH;
use smm_model::access::Selector;
use smm_model::{NodeId, Port, PortRange, Protocol};

use super::database::Db;
use super::row::Filter;
use crate::error::{Error, Result};

const ARROW: &str = "->";
const ANYWHERE: &str = "instr(lower(concat_ws(' ', source, target, protocol || '/' || port, reason, created_by)), ?) > 0";

/// The columns for a node's whole name or a tag, and the condition for any other word.
type Place = (&'static [&'static str], &'static str);
const SOURCE: Place = (&["source"], "instr(source, ?) > 0");
const TARGET: Place = (&["target"], "instr(target, ?) > 0");
const EITHER: Place = (&["source", "target"], ANYWHERE);

impl Db<'_> {
    pub(super) fn add_search(&self, filter: &mut Filter, search: &str) -> Result<()> {
        if search.chars().count() > MAX_SEARCH {
            return Err(Error::invalid(format!("a search has at most {MAX_SEARCH} characters")));
        }
        let search = search.to_ascii_lowercase().replace('→', ARROW).replace(ARROW, " -> ");
        let words = Vec::from_iter(search.split_whitespace());
        for (at, word) in words.iter().enumerate().filter(|(_, word)| **word != ARROW) {
            let (place, word) = match word.rsplit_once(':').filter(|(start, _)| *start != "tag") {
                _ if word.starts_with("from:tag:") => (SOURCE, &word[5..]),
                _ if word.starts_with("to:tag:") => (TARGET, &word[3..]),
                Some(("from", name)) => (SOURCE, name),
                Some(("to", name)) => (TARGET, name),
                Some((name, port)) if add_port(filter, port) => (TARGET, name),
                _ if word.contains('/') && add_port(filter, word) => continue,
                _ if words.get(at + 1) == Some(&ARROW) => (SOURCE, *word),
                _ if at > 0 && words[at - 1] == ARROW => (TARGET, *word),
                _ => (EITHER, *word),
            };
            let word = word.strip_suffix(".smm").unwrap_or(word);
            match word.parse::<Selector>().ok() {
                Some(Selector::Node(name)) if !self.is_node_or_hub(&name)? => {
                    filter.text(place.1, Some(word))
                }
                None => filter.text(place.1, Some(word)),
                nodes => filter.selector(place.0, nodes.as_ref()),
            };
        }
        Ok(())
    }

    fn is_node_or_hub(&self, name: &NodeId) -> Result<bool> {
        Ok(name.is_hub() || self.node(name)?.is_some())
    }
}

/// False unless the text is like `22`, `tcp/22` or `22/tcp`.
fn add_port(filter: &mut Filter, text: &str) -> bool {
    let (mut protocol, mut port) = (None::<Protocol>, None::<PortRange>);
    for part in text.splitn(2, '/') {
        match (
            Protocol::from_name(part),
            part.parse::<u16>().map(|it| Port::try_from(i64::from(it))),
        ) {
            (Ok(named), _) => protocol = Some(named),
            (_, Ok(Ok(number))) => port = Some(number.into()),
            _ if part.parse::<PortRange>().is_ok() => port = part.parse().ok(),
            _ => return false,
        }
    }
    filter.carrying(protocol, port);
    true
}
