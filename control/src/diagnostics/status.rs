//! What the hub says of itself, with no call to the helper.

use std::collections::BTreeMap;

use smm_api::{Firewall, LinkFilter, Status};
use smm_daemon::barriers;
use smm_daemon::wireguard::port;
use smm_model::ActualState;
use smm_model::access::evaluate;
use smm_model::check::{Check, Verdict};

use super::hubs;
use super::links::{outside_blocks, show_barriers};
use crate::commands::waiting_cuts;
use crate::error::Result;
use crate::hub::Hub;
use crate::store::{Db, Location, NodeRow};
use crate::views;

pub fn status(hub: &Hub) -> Result<Status> {
    let health = hub.reconciler.health();
    let (nodes, standing_blocks, dropped_links) =
        hub.store.read(|db| Ok((db.nodes()?, db.block_counts()?, dropped_links(db)?)))?;
    let status_of = |node: &NodeRow| match node.resource {
        Some(_) => {
            super::nodes::one(hub, &node.id).map_or(views::node_status(node), |it| it.status)
        }
        None => views::node_status(node),
    };
    Ok(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        mesh: hub.mesh(),
        forwarding: hub.mesh().forwarding(hub.settings.api_port),
        firewall: if hub.folder.is_disabled() { Firewall::Disabled } else { health.firewall },
        reconcile_requested: hub.folder.marker().is_some(),
        last_pass: health.last_pass,
        nodes: tally(BTreeMap::new(), nodes.iter().map(status_of)),
        faults: (faults(hub).into_iter())
            .chain(hubs::checks(hub).into_iter().filter(|it| it.verdict == Verdict::Fault))
            .map(|it| it.detail)
            .collect(),
        links: link_counts(hub)?,
        blocks: hub.folder.barriers().blocks,
        standing_blocks: tally(standing_blocks, outside_blocks(hub).iter().map(|block| block.kind)),
        dropped_links,
        hubs: hub.failover.hubs(),
    })
}

/// How many the newest policy file has dropped, while an earlier one still keeps them open.
pub fn dropped_links(db: &Db<'_>) -> Result<usize> {
    let keys = db.dropped_keys()?;
    let rules = db.rules(&keys)?;
    Ok(keys.iter().filter(|key| evaluate(&rules, key, db.now).block_on_file().is_none()).count())
}

/// Of the WireGuard port, the database, and the Links that it wants.
pub fn faults(hub: &Hub) -> Vec<Check> {
    let read = hub.store.read(|db| {
        let dropped = if db.apply_under_way()?.is_some() { 0 } else { dropped_links(db)? };
        Ok((db.open_link_counts()?, dropped))
    });
    let mut faults = Vec::from_iter(port_fault(hub));
    if let Err(error) = barriers::read(&hub.folder.0) {
        faults.push(Check::fault(
            "blocks",
            format!("no Link can open: {error:#}"),
            "sudo smm-firewall status",
        ));
    }
    let mend = match Location::read(&hub.settings.data_folder) {
        Ok(Location::Postgres(_)) => {
            "check PostgreSQL; if its data is lost: sudo smm-control restore FILE"
        }
        _ => {
            "df -h /var/lib/smm  # if there is room, and no program locks it: sudo smm-control restore FILE"
        }
    };
    let failure =
        read.as_ref().err().map(ToString::to_string).or(hub.reconciler.health().store_failure);
    faults.extend(failure.map(|cause| Check::fault("database", cause, mend)));
    let (links, dropped) = read.unwrap_or_default();
    let (of, list) =
        (|state| links.get(&state).copied().unwrap_or(0), "smm link list  # shows the causes");
    let counts = [
        (
            "cuts",
            "cuts that are in force, and not yet in the database",
            hub.reconciler.cuts.waiting().len(),
            mend,
        ),
        ("links", "Links that failed to open", of(ActualState::Failed), list),
        ("links", "Links that are not confirmed closed", of(ActualState::Partial), list),
        (
            "links",
            "Links that the policy file has dropped, and that are still open",
            dropped,
            "smm apply FILE  # closes them",
        ),
    ];
    let found = counts.into_iter().filter(|(_, _, count, _)| *count > 0);
    faults.extend(
        found.map(|(name, what, count, fix)| Check::fault(name, format!("{what}: {count}"), fix)),
    );
    faults
}

/// Those that are active or drifted.
fn link_counts(hub: &Hub) -> Result<BTreeMap<ActualState, usize>> {
    let cuts = waiting_cuts::all(hub);
    let is_behind = !cuts.is_empty() || hub.reconciler.health().store_failure.is_some();
    if !is_behind && !hub.folder.is_disabled() {
        return hub.store.read(|db| db.open_link_counts());
    }
    let mut links = hub.store.read(|db| db.open_links(LinkFilter::default()))?;
    show_barriers(hub, &cuts, &mut links);
    Ok(tally(
        BTreeMap::new(),
        links.iter().map(|link| link.actual).filter(|it| *it != ActualState::Disabled),
    ))
}

fn tally<K: Ord>(
    mut counts: BTreeMap<K, usize>,
    more: impl Iterator<Item = K>,
) -> BTreeMap<K, usize> {
    more.for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

fn port_fault(hub: &Hub) -> Option<Check> {
    let port = hub.mesh().bound_port();
    match port::is_taken(port) {
        Ok(is_taken) => {
            is_taken.then(|| Check::fault("port", port::taken_fault(port), port::taken_fix(port)))
        }
        Err(error) => {
            Some(Check::warning("port", format!("port {port} is unchecked: {error:#}"), "ss -aunp"))
        }
    }
}
