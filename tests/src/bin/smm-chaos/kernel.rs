//! What the hub's kernel and mesh folder hold, read with none of smm's code.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use smm_lab::probe::Path;
use smm_lab::{Hub, MARKER, NODES_FILE, TABLE};

use crate::means::Means;
use crate::operator::{Intent, Record};

/// How far an element's deadline may be from its policy's, and a second for nft's rounding.
const DEADLINE_SLACK: Duration = Duration::from_secs(3);
const SETTINGS: [&str; 3] = ["all/disable_policy", "smm0/disable_policy", "smm0/forwarding"];

pub struct Snapshot {
    /// All that no change to a Link alters, by name.
    fixed: [(&'static str, Vec<String>); 4],
    rules: Vec<Value>,
    elements: Vec<Value>,
    admitted: Vec<Value>,
    began: Instant,
    ended: Instant,
}

impl Snapshot {
    pub fn take(hub: &Hub) -> Result<Self> {
        let began = Instant::now();
        let listing = hub.host.attempt(&format!("nft -j list table {TABLE}"))?.json();
        let ended = Instant::now();
        let mut listing = listing.unwrap_or_default();
        strip(&mut listing);
        let (mut base, mut rules, mut elements) = (Vec::new(), Vec::new(), Vec::new());
        let mut admitted = Vec::new();
        for object in listing["nftables"].as_array().into_iter().flatten() {
            if ["live", "wide"].iter().any(|name| object["set"]["name"] == *name) {
                let found = object["set"]["elem"].as_array().into_iter().flatten();
                elements.extend(found.map(|element| element["elem"].clone()));
            } else if object["set"]["name"] == "admitted" {
                let found = object["set"]["elem"].as_array().into_iter().flatten();
                admitted.extend(found.map(|element| element["elem"]["val"]["concat"].clone()));
            } else if object["rule"]["chain"] == "links"
                && object["rule"]["expr"][0]["jump"].is_null()
            {
                rules.push(object["rule"].clone());
            } else if object["set"].is_null() {
                base.push(object.clone());
            }
        }
        // Chains may come back in another order, but the rules within each may not.
        base.sort_by_key(|it| [&it["chain"]["name"], &it["rule"]["chain"]].map(Value::to_string));
        let guard = hub.host.sh("ip -o xfrm policy; tc filter show dev smm0 egress || true")?;
        let (settings, folder) = hub.host.enter(|| {
            let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
            let settings = SETTINGS.map(|name| read(&format!("/proc/sys/net/ipv4/conf/{name}")));
            let untagged = |line: &String| line.split("\ttag:").next().map(String::from);
            let mut folder =
                Vec::from_iter(sorted_lines(&read(NODES_FILE)).iter().filter_map(untagged));
            folder.extend(fs::exists(MARKER)?.then(|| MARKER.into()));
            Ok((settings.into(), folder))
        })?;
        let fixed = [
            ("the base chains", base.iter().map(Value::to_string).collect()),
            ("the guard", sorted_lines(&guard)),
            ("the kernel's settings", settings),
            ("nodes.tsv or the marker", folder),
        ];
        Ok(Self { fixed, rules, elements, admitted, began, ended })
    }

    /// The first thing that differs from a healthy hub with these Links.
    pub fn flaw(&self, healthy: &Self, links: &[Record], now: Instant) -> Option<String> {
        if let Some(((part, _), _)) = self.fixed.iter().zip(&healthy.fixed).find(|(a, b)| a != b) {
            return Some(format!("{part} not as before"));
        }
        let is_known =
            |it: &&Value| links.iter().any(|link| it["comment"] == link.means.comment(&link.path));
        if let Some(stray) = self.rules.iter().chain(&self.elements).find(|it| !is_known(it)) {
            return Some(format!("a stray {stray}"));
        }
        let singles = links.iter().filter(|it| {
            !it.means.is_wide() && !of(&self.rules, &it.means.comment(&it.path)).is_empty()
        });
        let singles = BTreeSet::from_iter(singles.map(|it| tuple(&it.path).to_string()));
        if singles != self.admitted.iter().map(Value::to_string).collect() {
            return Some(format!("the shortcut has {}", json!(self.admitted)));
        }
        links.iter().find_map(|Record { path, means, intent, .. }| {
            let (rules, mut elements) =
                (of(&self.rules, &means.comment(path)), of(&self.elements, &means.comment(path)));
            elements.retain(|element| !means.is_wide() || spans(element, path));
            let is_right = match (intent.wanted_at(now)?, &rules[..], &elements[..]) {
                (false, [_], []) => matches!(means, Means::Hole(_)),
                (false, [], []) => !matches!(means, Means::Hole(_)),
                (true, [_], [element]) if means.is_wide() => self.is_timely(element, *intent),
                (true, [rule], [element]) => {
                    rule["expr"] == body(path)
                        && element["val"]["concat"] == tuple(path)
                        && self.is_timely(element, *intent)
                }
                _ => false,
            };
            let found = || json!([rules, elements]);
            (!is_right).then(|| format!("`{path}` is {intent:?}, but the kernel has {}", found()))
        })
    }

    fn is_timely(&self, element: &Value, intent: Intent) -> bool {
        match (intent, element["expires"].as_u64().map(Duration::from_secs)) {
            (Intent::Timed { earliest, latest }, Some(left)) => {
                self.began + left < latest + DEADLINE_SLACK
                    && self.ended + left + DEADLINE_SLACK > earliest
            }
            (intent, left) => intent == Intent::Open && left.is_none(),
        }
    }
}

fn of<'a>(objects: &'a [Value], comment: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["comment"] == comment).collect()
}

fn tuple(path: &Path) -> Value {
    json!([path.source.address, path.target.address, path.protocol.name(), path.port])
}

/// Whether an element of `wide` has the path in its range.
fn spans(element: &Value, path: &Path) -> bool {
    let (found, port) = (&element["val"]["concat"], Some(u64::from(path.port)));
    let [first, last] = [0, 1].map(|end| found[3]["range"][end].as_u64().or(found[3].as_u64()));
    (0..3).all(|at| found[at] == tuple(path)[at]) && first <= port && port <= last
}

fn body(path: &Path) -> Value {
    let test = |protocol: &str, field: &str, value: Value| {
        let left = json!({"payload": {"protocol": protocol, "field": field}});
        json!({"match": {"op": "==", "left": left, "right": value}})
    };
    json!([
        test("ip", "saddr", json!(path.source.address)),
        test("ip", "daddr", json!(path.target.address)),
        test(path.protocol.name(), "dport", path.port.into()),
        {"counter": {}},
        {"accept": null},
    ])
}

/// Takes out what moves by itself.
fn strip(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(strip),
        Value::Object(fields) => {
            fields.retain(|name, _| !["handle", "packets", "bytes"].contains(&name.as_str()));
            fields.values_mut().for_each(strip);
        }
        _ => {}
    }
}

fn sorted_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = text.lines().map(Into::into).collect();
    lines.sort();
    lines
}
