//! The way that direct Links' traffic takes now.

use std::collections::BTreeMap;

use smm_api::{Detour, Link, PathInUse, Way};
use smm_model::{ActualState, DesiredState};

use crate::hub::Hub;
use crate::store::LinkRow;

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

/// How many of these take each way, and on the hub for each cause.
pub fn count_paths(hub: &Hub, rows: &[LinkRow]) -> BTreeMap<(Way, Option<Detour>), usize> {
    let mut counts = BTreeMap::new();
    for PathInUse { way, cause, .. } in rows.iter().filter_map(|row| path_in_use(hub, row)) {
        *counts.entry((way, cause.filter(|_| way == Way::Hub))).or_default() += 1;
    }
    counts
}
