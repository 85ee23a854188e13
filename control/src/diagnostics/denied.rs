//! `smm denied`: the attempts that the hub has refused.

use std::collections::BTreeMap;
use std::time::Duration;

use smm_api::Denied;
use smm_model::access::Selector;
use smm_model::helper::Attempt;
use smm_model::{ActualState, LinkKey, NodeId, Time};

use super::address_holders::Holders;
use crate::commands::nodes::lookup;
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;

const KEPT: Duration = Duration::from_hours(1);
/// How many paths the kernel lets one source add at once.
const BURST: usize = 32;

/// What [`denied`] cannot know, a sentence each.
pub async fn gaps(hub: &Hub) -> Result<Vec<String>> {
    if hub.folder.is_disabled() {
        return Ok(vec!["The mesh is disabled, so the hub sees no attempts, and has forgotten the earlier ones.".into()]);
    }
    let (now, mut gaps, mut paths) = (Time::now(), Vec::new(), BTreeMap::<_, usize>::new());
    if let Some(age) = hub.folder.tunnel_age().filter(|age| *age < KEPT) {
        gaps.push(format!(
            "The mesh came up at {:.0}, and attempts from before then may be missing.",
            now - age
        ));
    }
    if let Some(at) = hub.read(move |db| db.last_repair(now - KEPT)).await? {
        gaps.push(format!(
            "The firewall was mended at {at:.0}, and attempts from before then may be missing."
        ));
    }
    for row in denied(hub, None).await? {
        *paths
            .entry(row.source_node_id.map_or(row.source_address.to_string(), |id| id.to_string()))
            .or_default() += 1;
    }
    let full = paths.into_iter().filter(|(_, count)| *count >= BURST);
    gaps.extend(full.map(|(source, _)| {
        format!("{source} has tried {BURST} paths or more. Only one new path a minute is listed for it, so some may be missing.")
    }));
    Ok(gaps)
}

/// The most recent first, of one node at either end or of all.
pub async fn denied(hub: &Hub, node: Option<Selector>) -> Result<Vec<Denied>> {
    let seen = hub.readings.attempts.recent(hub.helper()).await.map_err(|cause| {
        Error::new(Kind::KernelUnread, format!("cannot read the kernel: {cause}"))
            .hint("`smm doctor` says why")
    })?;
    let mesh = hub.mesh();
    hub.read(move |db| {
        node.iter().try_for_each(|node| lookup::require_selector(db, node))?;
        let fleet = db.fleet()?;
        let holders = Holders::read(db, &mesh)?;
        let mut open = BTreeMap::<_, Vec<_>>::new();
        let active = db.open_links_as(|link| {
            (link.actual == ActualState::Active).then_some((link.key, link.terms.holes))
        })?;
        for (key, holes) in active.into_iter().flatten() {
            open.entry((key.source().clone(), key.target().clone()))
                .or_default()
                .extend(key.service().without(holes));
        }
        let is_open = |key: LinkKey| {
            open.get(&(key.source().clone(), key.target().clone()))
                .is_some_and(|all| all.iter().any(|it| it.contains(key.service())))
        };
        let row = |attempt: &Attempt| {
            let ([source, target], attempt) = holders.attribute(*attempt);
            let Attempt { path, protocol, port, count, first_at, last_at } = attempt;
            let key = source
                .clone()
                .zip(target.clone())
                .and_then(|(a, b)| LinkKey::new(a, b, protocol, port).ok());
            Denied {
                source_node_id: source,
                source_address: path.from,
                target_node_id: target,
                target_address: path.to,
                protocol,
                port,
                attempts: count,
                first_at,
                last_at,
                allowed_now: key.is_some_and(is_open),
            }
        };
        let is_wanted = |row: &Denied| {
            let ends = || row.source_node_id.iter().chain(&row.target_node_id);
            node.as_ref().is_none_or(|nodes| ends().any(|end: &NodeId| fleet.matches(nodes, end)))
        };
        Ok(seen.attempts.iter().map(row).filter(is_wanted).collect())
    })
    .await
}
