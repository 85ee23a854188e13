//! Questions about the past, and their answers in a form to compare.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use smm_api::{AccessPage, AccessSpan, Flow, FlowPage, PastNode};
use smm_lab::Hub;
use smm_model::{Service, Time};

pub const NOBODY: [&str; 0] = [];

/// A moment that lies after all that has happened, and before all that will.
pub fn moment() -> Time {
    sleep(Duration::from_millis(3));
    let now = Time::now();
    sleep(Duration::from_millis(3));
    now
}

pub fn access(hub: &Hub, options: &str) -> Result<AccessPage> {
    Ok(serde_json::from_value(hub.json(&format!("access {options}"))?)?)
}

/// Each like `a b tcp/22`.
pub fn could(hub: &Hub, at: Time, options: &str) -> Result<Vec<String>> {
    let page = access(hub, &format!("--at {at} {options}"))?;
    assert_eq!(page.gaps, []);
    let line = |it: &AccessSpan| {
        let service =
            Service::new(it.protocol, it.port).map(|it| it.to_string()).unwrap_or_default();
        let holes = String::from_iter(it.except.iter().map(|hole| format!(" -{hole}")));
        let draining = if it.is_draining { " draining" } else { "" };
        format!("{} {} {service}{holes}{draining}", name(&it.source), name(&it.target))
    };
    Ok(page.access.iter().map(line).collect())
}

pub fn flows(hub: &Hub, options: &str) -> Result<FlowPage> {
    Ok(serde_json::from_value(hub.json(&format!("flows {options}"))?)?)
}

/// Each like `a b tcp/22 open`, in the order of the alphabet.
pub fn did(hub: &Hub, options: &str) -> Result<Vec<String>> {
    let line = |it: &Flow| {
        let service =
            Service::new(it.protocol, it.port).map(|it| it.to_string()).unwrap_or_default();
        format!("{} {} {service} {}", name(&it.source), name(&it.target), it.state)
    };
    let mut lines = Vec::from_iter(flows(hub, options)?.flows.iter().map(line));
    lines.sort();
    Ok(lines)
}

pub fn name(node: &PastNode) -> &str {
    node.name.as_ref().map_or("?", |it| it.as_str())
}
