//! Webhooks, as a receiver on the hub's loopback sees them.

mod failures;
mod messages;
mod restores;
mod targets;

use anyhow::Result;
use serde_json::Value;
use smm_lab::receiver::{Post, Receiver};
use smm_lab::{Lab, eventually};

/// A hub whose target `chat` is told of these events.
fn notifying(events: &str) -> Result<(Lab, Receiver)> {
    let lab = Lab::named(&[])?;
    let receiver = Receiver::start(&lab.hub.host)?;
    lab.hub.smm(&format!("notify add chat --url {} --on {events}", receiver.url))?;
    Ok((lab, receiver))
}

/// Waits until the list shows this of the first target, and gives its row.
#[track_caller]
fn listed(lab: &Lab, field: &str, value: impl Into<Value>) -> Result<Value> {
    let (value, row) = (value.into(), || Ok(lab.hub.list("notify list")?.remove(0)));
    eventually(&format!("{field} is {value}"), || Ok(row()?[field] == value))?;
    row()
}

/// Each message's subject, or its type if it has none.
fn subjects(posts: &[Post]) -> Vec<&str> {
    let each =
        posts.iter().map(|it| it.json["data"]["subject"].as_str().or(it.json["type"].as_str()));
    each.flatten().collect()
}
