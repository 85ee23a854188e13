//! How the path of a direct Link is put into words.

use std::collections::BTreeMap;

use smm_api::{Detour, Link, PathInUse, Way};
use smm_model::ActualState;

use super::words::carried;

/// For a table, such as `direct` or `hub (no-path)`.
pub fn cell(link: &Link) -> String {
    match &link.path {
        Some(PathInUse { way: Way::Hub, cause: Some(cause), .. }) => format!("hub ({cause})"),
        Some(path) => path.way.to_string(),
        None if link.effective && link.actual_state == ActualState::Active => "hub".into(),
        None => "-".into(),
    }
}

/// For one Link, if it is direct.
pub fn in_full(link: &Link) -> Option<String> {
    let way = match &link.path {
        Some(path) => format!("{}: {}", cell(link), path.detail),
        None => link.direct.then_some("none now; it is asked to be direct")?.into(),
    };
    let end = link.direct_until.map(|end| format!("; its direct permits end at {end:.0}"));
    Some(way + &end.unwrap_or_default())
}

/// Why some of these are not known to go directly: one line for each cause.
pub fn detours(links: &[Link]) -> Vec<String> {
    by_cause(links).filter(|alike| alike[0].1.way != Way::Direct).map(|it| sentence(&it)).collect()
}

/// For Links that have just been added. The hub itself warns of the kinds that never go directly.
pub fn of_added(links: &[Link]) -> Vec<String> {
    let told = by_cause(links).filter(|alike| alike[0].1.cause != Some(Detour::KindOfLink));
    told.map(|alike| match alike[0].1 {
        PathInUse { way: Way::Hub, cause: Some(Detour::Searching), .. } => format!(
            "{} through the hub until the nodes have found each other; `smm link list` shows the path in use",
            go(&alike)
        ),
        _ => sentence(&alike),
    })
    .collect()
}

/// No group is empty.
fn by_cause(links: &[Link]) -> impl Iterator<Item = Vec<(&Link, &PathInUse)>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (link, path) in links.iter().filter_map(|link| Some((link, link.path.as_ref()?))) {
        groups.entry((path.way, path.cause)).or_default().push((link, path));
    }
    groups.into_values()
}

fn sentence(alike: &[(&Link, &PathInUse)]) -> String {
    let (first, PathInUse { way, detail, fix, .. }) = alike[0];
    let way = match way {
        Way::Direct => "directly",
        Way::Hub => "through the hub",
        Way::Unknown => "by a path that is not known",
    };
    let differ = alike.iter().any(|(_, other)| (&other.detail, &other.fix) != (detail, fix));
    let example = if differ { format!(", such as {}", name(first)) } else { String::new() };
    let fix = fix.as_ref().map(|fix| format!("; fix: {fix}")).unwrap_or_default();
    format!("{} {way}{example}: {detail}{fix}", go(alike))
}

fn go(alike: &[(&Link, &PathInUse)]) -> String {
    match alike {
        [(only, _)] => format!("{} goes", name(only)),
        _ => format!("{} direct Links go", alike.len()),
    }
}

fn name(link: &Link) -> String {
    format!("{} -> {} {}", link.source_node_id, link.target_node_id, carried(link))
}
