//! The way that direct Links' traffic takes now.

use std::collections::BTreeMap;

use smm_api::{Detour, Link, PathInUse, Way};
use smm_model::{ActualState, DesiredState};

use crate::error::Result;
use crate::hub::Hub;
use crate::store::{Db, LinkRow};

/// The record as the API shows it, with its path if it is direct and passes traffic.
pub fn with_path(hub: &Hub, row: LinkRow) -> Link {
    Link { path: path_in_use(hub, &row), ..row.into() }
}

pub fn path_in_use(hub: &Hub, row: &LinkRow) -> Option<PathInUse> {
    let passes = row.effective
        && row.desired == DesiredState::Active
        && matches!(row.actual, ActualState::Active | ActualState::Draining);
    (passes && row.terms.is_direct).then(|| hub.leases.path_of(&row.key))
}

/// For Links that have only just changed, whose agents have had no time to ask for a lease.
pub fn allow_for_news<'a>(db: &Db<'_>, links: impl Iterator<Item = &'a mut Link>) -> Result<()> {
    for link in links {
        let is_unheard =
            |it: &&mut PathInUse| (it.way, it.cause) == (Way::Hub, Some(Detour::NoAgent));
        let Some(path) = link.path.as_mut().filter(is_unheard) else { continue };
        let mut absent = None;
        for id in [&link.target_node_id, &link.source_node_id] {
            if db.node(id)?.is_none_or(|node| node.online != Some(true)) {
                absent = Some(id);
            }
        }
        let (cause, detail) = match absent {
            Some(id) => (Detour::NoAgent, format!("no agent on {id} reports to the hub")),
            None => (Detour::Searching, "the nodes are about to look for each other".into()),
        };
        let fix = absent.map(|id| format!("on {id}: sudo smm-agent doctor"));
        *path =
            PathInUse { way: Way::Hub, cause: Some(cause), node_id: absent.cloned(), detail, fix };
    }
    Ok(())
}

/// How many of these take each way, and on the hub for each cause.
pub fn count_paths(hub: &Hub, rows: &[LinkRow]) -> BTreeMap<(Way, Option<Detour>), usize> {
    let mut counts = BTreeMap::new();
    for PathInUse { way, cause, .. } in rows.iter().filter_map(|row| path_in_use(hub, row)) {
        *counts.entry((way, cause.filter(|_| way == Way::Hub))).or_default() += 1;
    }
    counts
}
