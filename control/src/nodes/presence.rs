//! Heartbeats, and the online and offline events that follow from them.

use std::time::Duration;

use serde_json::json;
use smm_model::api::{Heartbeat, MAX_SAMPLE_ITEMS, MAX_SAMPLES};
use smm_model::text::printable;
use smm_model::{NodeId, Time};

use crate::error::{Error, Result};
use crate::store::{Db, Metrics, Store};

const MAX_TEXT: usize = 200;

/// `control.db` is written only when the node was offline.
pub fn heard(
    store: &Store,
    metrics: &Metrics,
    node: &NodeId,
    mut heartbeat: Heartbeat,
) -> Result<()> {
    if heartbeat.samples.len() > MAX_SAMPLES {
        return Err(Error::invalid(format!("a heartbeat has at most {MAX_SAMPLES} samples")));
    }
    tame(&mut heartbeat);
    metrics.record(node, &heartbeat)?;
    if store.read(|db| db.node(node))?.is_some_and(|row| row.online == Some(false)) {
        store.write(|db| turn(db, node, true))?;
    }
    Ok(())
}

/// Silence counts only from `listening_since`: while control was down, no node could be heard.
pub fn sweep(
    store: &Store,
    metrics: &Metrics,
    patience: Duration,
    listening_since: Time,
) -> Result<()> {
    let (nodes, now) = store.read(|db| Ok((db.nodes()?, db.now)))?;
    let seen = metrics.last_seen()?;
    let silent =
        |id: &NodeId| seen.get(id).copied().max(Some(listening_since)) < Some(now - patience);
    let gone: Vec<&NodeId> =
        nodes.iter().filter(|n| n.online == Some(true) && silent(&n.id)).map(|n| &n.id).collect();
    if !gone.is_empty() {
        store.write(|db| gone.iter().try_for_each(|node| turn(db, node, false)))?;
    }
    let exists = |id: &NodeId| nodes.binary_search_by(|node| node.id.cmp(id)).is_ok();
    let removed = seen.iter().filter(|(id, seen_at)| !exists(id) && **seen_at < now);
    removed.into_iter().try_for_each(|(node, _)| metrics.forget(node))
}

fn turn(db: &Db<'_>, node: &NodeId, online: bool) -> Result<()> {
    if db.node(node)?.is_some_and(|row| row.online == Some(!online)) {
        db.set_online(node, Some(online))?;
        db.emit(if online { "node.online" } else { "node.offline" }, node, &json!({}))?;
    }
    Ok(())
}

/// A node may be hostile, so what is kept of its words is short and harmless.
fn tame(heartbeat: &mut Heartbeat) {
    let mut texts = vec![&mut heartbeat.agent_version];
    if let Some(health) = heartbeat.samples.last_mut().map(|sample| &mut sample.health) {
        health.disks.truncate(MAX_SAMPLE_ITEMS);
        health.interfaces.truncate(MAX_SAMPLE_ITEMS);
        health.failed_units.iter_mut().for_each(|units| units.truncate(MAX_SAMPLE_ITEMS));
        texts.extend(health.disks.iter_mut().map(|disk| &mut disk.mount));
        texts.extend(health.interfaces.iter_mut().map(|traffic| &mut traffic.name));
        texts.extend(health.failed_units.iter_mut().flatten());
    }
    for text in texts {
        *text = printable(text).chars().take(MAX_TEXT).collect();
    }
}
