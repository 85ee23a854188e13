//! Writes Links as a file.

use std::collections::BTreeMap;
use std::time::Duration;

use smm_api::Grant;
use smm_model::access::{Pattern, Selector};
use smm_model::text::printable;
use smm_model::{Protocol, Time, ports, spell};

/// What an entry of `links` says besides its paths.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EntryTerms {
    pub reason: String,
    pub is_direct: bool,
}

/// The file's lines for these Links.
pub fn lines(links: &[(Pattern, EntryTerms)]) -> Vec<String> {
    if links.is_empty() {
        vec!["links: []".into()]
    } else {
        let keys = |it: &EntryTerms| format!("{}{}", direct(it.is_direct), why(&it.reason));
        section("links", links.iter().map(|(paths, terms)| (paths.clone(), keys(terms))))
    }
}

pub fn never(rules: &[(Pattern, String)]) -> Vec<String> {
    section("never", rules.iter().map(|(it, reason)| (it.clone(), why(reason))))
}

/// Of several for the same paths and users, the longest.
pub fn grants(grants: &[Grant]) -> Vec<String> {
    let mut sorted = Vec::from_iter(grants);
    sorted.sort_by_key(|it| (it.ends_at.unwrap_or(Time::MAX), it.max_seconds));
    let each = BTreeMap::from_iter(
        sorted.into_iter().filter_map(|it| Some(((it.pattern().ok()?, &it.group), it))),
    );
    section(
        "grants",
        each.into_iter().map(|((paths, group), it)| {
            let group =
                group.as_deref().map(|name| format!(", group: {}", serde_json::Value::from(name)));
            let until = it.ends_at.map(|end| format!(", until: {end:.0}"));
            let most = spell(Duration::from_secs(it.max_seconds));
            (
                paths,
                format!(
                    ", max: {most}{}{}{}{}",
                    group.unwrap_or_default(),
                    until.unwrap_or_default(),
                    direct(it.direct),
                    why(&it.reason)
                ),
            )
        }),
    )
}

/// Each path comes with the further keys of its entry. With no path it has no line.
fn section(name: &str, paths: impl Iterator<Item = (Pattern, String)>) -> Vec<String> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for (Pattern { source, target, service }, rest) in paths {
        entries.entry((source, target, service.protocol(), rest)).or_default().push(service.port());
    }
    let mut lines = Vec::from_iter((!entries.is_empty()).then(|| format!("{name}:")));
    for ((from, to, protocol, rest), mut all) in entries {
        all.sort();
        let runs = all.chunks(smm_api::MAX_PORTS).map(|chunk| ports::spell(chunk.to_vec()));
        let ports = Vec::from_iter(runs).join(",").replace(',', ", ");
        let ports = if protocol.has_ports() { ports } else { protocol.to_string() };
        let protocol = if protocol == Protocol::Udp { ", protocol: udp" } else { "" };
        let (from, to) = (scalar(&from), scalar(&to));
        lines.push(format!("  - {{from: {from}, to: {to}, ports: [{ports}]{protocol}{rest}}}"));
    }
    lines
}

fn direct(is_direct: bool) -> &'static str {
    if is_direct { ", direct: true" } else { "" }
}

fn why(reason: &str) -> String {
    let reason: String = printable(reason).chars().take(smm_api::MAX_REASON).collect();
    match reason.trim() {
        "" => String::new(),
        text => format!(", reason: {}", serde_json::Value::from(text)),
    }
}

/// Quoted where other programs would take it for a number, a date, a boolean or nothing.
fn scalar(end: &Selector) -> String {
    let name = end.to_string();
    let words = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    match words.contains(&name.as_str())
        || name.as_str().starts_with(|c: char| c.is_ascii_digit())
        || end.node().is_none()
    {
        true => format!("\"{name}\""),
        false => name,
    }
}
