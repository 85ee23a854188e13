//! Writes Links as a file.

use std::collections::BTreeMap;

use smm_model::access::{Pattern, Selector};
use smm_model::text::printable;
use smm_model::{Protocol, ports};

/// The file's lines, for these Links and their reasons.
pub fn lines(links: &[(Pattern, String)]) -> Vec<String> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for (key, reason) in links {
        let entry = (&key.source, &key.target, key.service.protocol(), reason);
        entries.entry(entry).or_default().push(key.service.port());
    }
    let mut lines = vec![String::from(if links.is_empty() { "links: []" } else { "links:" })];
    for ((from, to, protocol, reason), mut all) in entries {
        all.sort();
        let runs = all.chunks(smm_api::MAX_PORTS).map(|chunk| ports::spell(chunk.to_vec()));
        let ports = Vec::from_iter(runs).join(",").replace(',', ", ");
        let ports = if protocol.has_ports() { ports } else { protocol.to_string() };
        let protocol = if protocol == Protocol::Udp { ", protocol: udp" } else { "" };
        let reason: String = printable(reason).chars().take(smm_api::MAX_REASON).collect();
        let reason = match reason.trim() {
            "" => String::new(),
            text => format!(", reason: {}", serde_json::Value::from(text)),
        };
        let (from, to) = (scalar(from), scalar(to));
        lines.push(format!("  - {{from: {from}, to: {to}, ports: [{ports}]{protocol}{reason}}}"));
    }
    lines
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
