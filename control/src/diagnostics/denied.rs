//! `smm denied`: the attempts that the hub has refused, and those that nodes have on direct paths.

use std::collections::BTreeMap;
use std::time::Duration;

use smm_api::{Denied, MAX_REFUSALS, MAX_REFUSALS_OF_SOURCE};
use smm_model::access::Selector;
use smm_model::helper::Attempt;
use smm_model::{ActualState, LinkKey, NodeId, Time};

use super::address_holders::Holders;
use super::direct_targets;
use crate::commands::nodes::lookup;
use crate::error::{Error, Kind, Result};
use crate::flows::direct::Want;
use crate::hub::Hub;
use crate::store::{Db, Reporter};

const KEPT: Duration = Duration::from_hours(1);
/// How many paths the kernel lets one source add at once.
const BURST: usize = 32;
const MOST_NAMES: usize = 10;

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
    for row in named(hub, None, of_hub(hub).await?).await? {
        *paths.entry(source_of(&row)).or_default() += 1;
    }
    let full = paths.into_iter().filter(|(_, count)| *count >= BURST);
    gaps.extend(full.map(|(source, _)| {
        format!("{source} has tried {BURST} paths or more. Only one new path a minute is listed for it, so some may be missing.")
    }));
    gaps.extend(direct_gaps(hub).await?);
    Ok(gaps)
}

/// The most recent first, of one node at either end or of all.
pub async fn denied(hub: &Hub, node: Option<Selector>) -> Result<Vec<Denied>> {
    let (of_hub, _) = tokio::join!(of_hub(hub), call_nodes(hub));
    let mut merged = BTreeMap::<_, Attempt>::new();
    for new in of_hub?.into_iter().chain(hub.direct_reports.refusals.recent(Time::now())) {
        let add = |it: &mut Attempt| {
            it.count = it.count.saturating_add(new.count);
            (it.first_at, it.last_at) =
                (it.first_at.min(new.first_at), it.last_at.max(new.last_at));
        };
        merged.entry((new.path, new.protocol, new.port)).and_modify(add).or_insert(new);
    }
    let mut attempts = Vec::from_iter(merged.into_values());
    attempts.sort_by_key(|it| std::cmp::Reverse(it.last_at));
    named(hub, node, attempts).await
}

/// What is not known of the attempts that came directly.
async fn direct_gaps(hub: &Hub) -> Result<Vec<String>> {
    let mut gaps = match call_nodes(hub).await {
        Ok(silent) => hub.read(move |db| silent_nodes(db, &silent)).await?,
        Err(error) => vec![format!("Attempts on direct paths may be missing: {error}.")],
    };
    let (mut of_pair, mut of_target) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    for row in named(hub, None, hub.direct_reports.refusals.recent(Time::now())).await? {
        let target =
            row.target_node_id.as_ref().map_or(row.target_address.to_string(), NodeId::to_string);
        *of_pair.entry((source_of(&row), target.clone())).or_default() += 1;
        *of_target.entry(target).or_default() += 1;
    }
    of_pair.retain(|_, count| *count >= MAX_REFUSALS_OF_SOURCE);
    of_target.retain(|_, count| *count >= MAX_REFUSALS);
    gaps.extend(of_pair.into_keys().map(|(source, target)| {
        format!("{source} has tried {MAX_REFUSALS_OF_SOURCE} ports or more of {target} directly. No more are listed, so some may be missing.")
    }));
    gaps.extend(of_target.into_keys().map(|target| {
        format!("{target} has refused {MAX_REFUSALS} direct paths or more. No more are listed, so some may be missing.")
    }));
    Ok(gaps)
}

/// One sentence for them all, if any of them has a name.
fn silent_nodes(db: &Db<'_>, silent: &[Reporter]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for reporter in silent {
        let holder = db.holder_of(reporter.address, db.now)?.map(|it| it.node);
        // Its address may have passed to another node.
        names.extend(
            holder.filter(|it| it.added_at <= Some(reporter.whole_until)).and_then(|it| it.name),
        );
    }
    names.sort();
    let mut shown = Vec::from_iter(names.iter().take(MOST_NAMES).map(NodeId::to_string));
    shown.extend(
        (names.len() > MOST_NAMES).then(|| format!("and {} more", names.len() - MOST_NAMES)),
    );
    let sentence = format!(
        "No agent answers on {}, so attempts that came there directly may be missing.",
        shown.join(", ")
    );
    Ok(Vec::from_iter((!names.is_empty()).then_some(sentence)))
}

async fn call_nodes(hub: &Hub) -> Result<Vec<Reporter>> {
    direct_targets::call(hub, None, Want::Counts, direct_targets::FRESH).await
}

fn source_of(row: &Denied) -> String {
    row.source_node_id.as_ref().map_or(row.source_address.to_string(), NodeId::to_string)
}

async fn of_hub(hub: &Hub) -> Result<Vec<Attempt>> {
    let seen = hub.readings.attempts.recent(hub.helper()).await.map_err(|cause| {
        Error::new(Kind::KernelUnread, format!("cannot read the kernel: {cause}"))
            .hint("`smm doctor` says why")
    })?;
    Ok(seen.attempts.clone())
}

async fn named(hub: &Hub, node: Option<Selector>, attempts: Vec<Attempt>) -> Result<Vec<Denied>> {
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
        Ok(attempts.iter().map(row).filter(is_wanted).collect())
    })
    .await
}
