//! Heartbeats, and the events that follow from them.

use std::time::{Duration, Instant};

use serde_json::json;
use smm_api::{Heartbeat, MAX_SAMPLE_ITEMS, MAX_SAMPLES, clone_fault};
use smm_model::text::printable;
use smm_model::{NodeId, Time};

use super::clones::Sender;
use crate::error::{Error, Result};
use crate::identity::authority::Presented;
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

/// Gives whether the node is cloned. A store that cannot be written fails no heartbeat for this.
pub fn identify(
    store: &Store,
    metrics: &Metrics,
    node: &NodeId,
    certificate: &Presented,
    sender: Option<Sender>,
) -> Result<bool> {
    let Presented { enrolment, expires_at, .. } = *certificate;
    let is_news = sender.is_some_and(|it| metrics.clones.heard(node, it, Instant::now()));
    let addresses = metrics.clones.addresses(node, Some(enrolment));
    let stored_end = store.read(|db| db.enrolled(enrolment))?.and_then(|it| it.expires_at);
    // Copies renew apart, and their two certificates would cost a write at each heartbeat.
    if is_news || (stored_end != Some(expires_at) && addresses.is_none()) {
        let noted = store.write(|db| {
            if let Some(addresses) = addresses.as_ref().filter(|_| is_news) {
                let fault = clone_fault(node, addresses);
                tracing::warn!("{}", fault.detail);
                db.emit("node.cloned", node, &json!({"addresses": addresses, "fix": fault.fix}))?;
            }
            db.note_renewal(enrolment, expires_at)
        });
        if let Err(error) = noted {
            tracing::warn!(%node, "cannot record who reports: {error}");
        }
    }
    Ok(addresses.is_some())
}

/// Silence counts only from `listening_since`: while control was down, no node could be heard.
pub fn sweep(
    store: &Store,
    metrics: &Metrics,
    patience: Duration,
    listening_since: Time,
) -> Result<()> {
    for node in metrics.clones.sweep(patience, Instant::now()) {
        store.write(|db| db.emit("node.clone-ended", &node, &json!({})))?;
    }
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
