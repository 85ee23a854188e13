//! Writes Links as a file.

use std::collections::BTreeMap;

use smm_model::text::printable;
use smm_model::{LinkKey, NodeId, Protocol, ports};

/// The file's lines, for these Links and their reasons.
pub fn lines(links: &[(LinkKey, String)]) -> Vec<String> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for (key, reason) in links {
        let entry = (key.source(), key.target(), key.protocol(), reason);
        entries.entry(entry).or_default().push(key.port());
    }
    let mut lines = vec![String::from(if links.is_empty() { "links: []" } else { "links:" })];
    for ((from, to, protocol, reason), mut all) in entries {
        all.sort();
        let runs = all.chunks(smm_api::MAX_PORTS).map(|chunk| ports::spell(chunk.to_vec()));
        let ports = Vec::from_iter(runs).join(",").replace(',', ", ");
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
fn scalar(name: &NodeId) -> String {
    let words = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    match words.contains(&name.as_str()) || name.as_str().starts_with(|c: char| c.is_ascii_digit())
    {
        true => format!("\"{name}\""),
        false => name.to_string(),
    }
}
