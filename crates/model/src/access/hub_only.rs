//! The kinds of Link that stay on the hub, even if they are asked to be direct.

use std::collections::BTreeMap;

use super::fleet::Fleet;
use super::pattern::Pattern;

/// One for each such kind among these.
pub fn hub_only_warnings(fleet: &Fleet, asked: impl IntoIterator<Item = Pattern>) -> Vec<String> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for pattern in asked {
        if let Some(kind) = kind(fleet, &pattern) {
            kinds.entry(kind).or_default().push(pattern);
        }
    }
    let warning = |(kind, all): (_, Vec<_>)| {
        let paths = Pattern::first_of(&all)?;
        Some(format!("{kind} cannot go directly, so it stays on the hub: {paths}"))
    };
    kinds.into_iter().filter_map(warning).collect()
}

fn kind(fleet: &Fleet, Pattern { target, service, .. }: &Pattern) -> Option<&'static str> {
    let has_resource = || fleet.select(target).into_iter().any(|it| fleet.via(it).is_some());
    match service.single() {
        _ if service.is_wide() => Some("a wide Link"),
        None => Some("ping"),
        _ if target.is_hub() => Some("a Link to the hub"),
        _ => has_resource().then_some("a Link to a resource"),
    }
}
