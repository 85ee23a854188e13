//! Who has been heard from, and where. None of this opens or closes a Link.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use serde_json::json;
use smm_api::{Heartbeat, MAX_RESOURCES, MAX_SAMPLE_ITEMS, MAX_SAMPLES, clone_fault};
use smm_model::text::printable;
use smm_model::{NodeId, Time};

use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::authority::Presented;
use crate::identity::caller::{Caller, Proof};
use crate::identity::clones::Sender;
use crate::store::{Db, NodeState};

const MAX_TEXT: usize = 200;
/// A login's last use is stored this exactly.
const USE_STEP: Duration = Duration::from_mins(1);

/// For an operator or an automation. Its request does not wait for this, which may fail.
pub fn note_use(hub: &Hub, caller: &Caller, origin: Option<IpAddr>) {
    let is_known =
        |(at, from): (Time, IpAddr)| Some(from) == origin && at.distance(Time::now()) < USE_STEP;
    if let Proof::Certificate(Presented { enrolment, is_agent: false, .. }) = caller.proof
        && !caller.last_use.is_some_and(is_known)
    {
        let hub = hub.in_background();
        tokio::spawn(async move {
            hub.run(move |hub| hub.store.write(|db| db.note_use(enrolment, origin))).await
        });
    }
}

/// `control.db` is written only when the node was offline.
pub fn heard(hub: &Hub, node: &NodeId, mut heartbeat: Heartbeat) -> Result<()> {
    if heartbeat.samples.len() > MAX_SAMPLES {
        return Err(Error::invalid(format!("a heartbeat has at most {MAX_SAMPLES} samples")));
    }
    hub.silence.heard(node);
    tame(&mut heartbeat);
    hub.metrics.record(node, &heartbeat)?;
    if hub.store.read(|db| db.node(node))?.is_some_and(|row| row.online == Some(false)) {
        hub.store.write(|db| turn(db, node, true))?;
    }
    Ok(())
}

/// Gives whether the node is cloned. A store that cannot be written fails no heartbeat for this.
pub fn identify(
    hub: &Hub,
    node: &NodeId,
    certificate: &Presented,
    origin: Option<IpAddr>,
    sender: Option<Sender>,
) -> Result<bool> {
    let Presented { enrolment, expires_at, .. } = *certificate;
    let is_news = sender.is_some_and(|it| hub.clones.heard(node, it, Instant::now()));
    let addresses = hub.clones.addresses(node, Some(enrolment));
    let stored = hub
        .store
        .read(|db| db.enrolled(enrolment))?
        .map(|it| (it.login.expires_at, it.login.last_used_from));
    // Copies renew apart, and their two certificates and addresses would cost a write at each heartbeat.
    if is_news || (stored != Some((expires_at, origin)) && addresses.is_none()) {
        let noted = hub.store.write(|db| {
            if let Some(addresses) = addresses.as_ref().filter(|_| is_news) {
                let fault = clone_fault(node, addresses);
                tracing::warn!("{}", fault.detail);
                db.emit("node.cloned", node, &json!({"addresses": addresses, "fix": fault.fix}))?;
            }
            db.note_renewal(enrolment, expires_at).and(db.note_use(enrolment, origin))
        });
        if let Err(error) = noted {
            tracing::warn!(%node, "cannot record who reports: {error}");
        }
    }
    Ok(addresses.is_some())
}

/// Silence counts only from `listening_since`: while control was down, no node could be heard.
pub fn sweep(hub: &Hub, patience: Duration, listening_since: Time) -> Result<()> {
    for node in hub.clones.sweep(patience, Instant::now()) {
        hub.store.write(|db| db.emit("node.clone-ended", &node, &json!({})))?;
    }
    hub.store.tidy_news();
    let (nodes, now) = hub.store.read(|db| Ok((db.presence()?, db.now)))?;
    let seen = hub.metrics.last_seen()?;
    let silent =
        |id: &NodeId| seen.get(id).copied().max(Some(listening_since)) < Some(now - patience);
    let gone: Vec<&NodeId> = nodes
        .iter()
        .filter(|(id, online)| **online == Some(true) && silent(id))
        .map(|(id, _)| id)
        .collect();
    if !gone.is_empty() {
        hub.store.write(|db| gone.iter().try_for_each(|node| turn(db, node, false)))?;
    }
    let removed = seen.iter().filter(|(id, seen_at)| !nodes.contains_key(id) && **seen_at < now);
    removed.into_iter().try_for_each(|(node, _)| {
        match hub.store.read(|db| db.former_names())?.get(node) {
            Some(Some(present)) => hub.metrics.rename(node, present),
            _ => hub.metrics.forget(node),
        }
    })
}

/// The ephemeral nodes that are to be removed. One in quarantine stays for an operator to look at.
pub fn overdue_nodes(hub: &Hub) -> Result<Vec<NodeId>> {
    let (mut nodes, now) = hub.store.read(|db| Ok((db.ephemeral_nodes()?, db.now)))?;
    nodes.retain(|it| it.state != NodeState::Removing && it.quarantine.is_none());
    let silent =
        hub.silence.overdue(nodes.iter().map(|node| &node.id), hub.settings.ephemeral_life);
    nodes.retain(|it| {
        silent.binary_search(&it.id).is_ok() || it.origin.ends_at.is_some_and(|end| end <= now)
    });
    Ok(nodes.into_iter().map(|node| node.id).collect())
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
        health.resources.truncate(MAX_RESOURCES);
        texts.extend(health.resources.iter_mut().filter_map(|it| it.fault.as_mut()));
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
