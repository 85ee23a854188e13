//! The part of a plan that is about direct paths.

use std::collections::BTreeSet;

use smm_api::{EntryKind, EntryStep, PlanAction};
use smm_model::access::{Fleet, Pattern, hub_only_warnings};
use smm_model::{LinkKey, Time};

use crate::file::Policy;

/// For the paths that become direct or stop being so, given those that are direct now. An entry with
/// a tag or `*` stands for its Links.
pub fn direct_steps(
    policy: &Policy,
    fleet: &Fleet,
    patterns_before: &BTreeSet<Pattern>,
    was_direct: impl Fn(&LinkKey) -> bool,
) -> Vec<EntryStep> {
    let patterns = policy.patterns.iter().map(|(paths, it)| (paths.clone(), it.is_direct()));
    let mut changes =
        Vec::from_iter(patterns.filter(|(it, is)| patterns_before.contains(it) != *is));
    let told = BTreeSet::from_iter(
        changes.iter().flat_map(|(paths, is)| fleet.expand(paths).map(|key| (key, *is))),
    );
    for (key, wanted) in policy.links.iter().filter(|(key, it)| was_direct(key) != it.is_direct()) {
        if !(wanted.is_selected && told.contains(&(key.clone(), wanted.is_direct()))) {
            changes.push((key.into(), wanted.is_direct()));
        }
    }
    let step = |(link, is_direct)| {
        let (action, note) = match is_direct {
            true => (PlanAction::Open, "from node to node, where that is possible"),
            false => (PlanAction::Close, "through the hub"),
        };
        EntryStep { action, kind: EntryKind::Direct, link, terms: String::new(), note: note.into() }
    };
    changes.into_iter().map(step).collect()
}

/// Where the file says `direct`, and that will not be so.
pub fn direct_warnings(policy: &Policy, fleet: &Fleet, now: Time) -> Vec<String> {
    let links = policy.links.iter().map(|(key, it)| (Pattern::from(key), it));
    let all = links.chain(policy.patterns.iter().map(|(paths, it)| (paths.clone(), it)));
    let outlasted = all.filter(|(_, it)| it.direct_end > Some(now) && !it.is_direct());
    let outlasted = Vec::from_iter(outlasted.map(|(paths, _)| paths));
    let mut warnings = hub_only_warnings(fleet, policy.direct_paths());
    warnings.extend(Pattern::first_of(&outlasted).map(|paths| {
        format!(
            "an entry without `direct` lasts longer than the one with it, and so decides for {paths}; \
             `smm link add --direct --for` makes a Link direct for a time"
        )
    }));
    warnings
}
