//! The part of a plan that is not about single Links: grants, `never` rules and the ends of entries.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smm_api::{EntryKind, EntryStep, Grant, PlanAction, whom};
use smm_model::access::{Paths, Pattern, Rules, evaluate};
use smm_model::text::count;
use smm_model::{Time, spell};

use crate::file::Policy;

/// `rules` has the file's `never` rules as they are before the apply.
pub fn never_steps(policy: &Policy, rules: &Rules, now: Time) -> Vec<EntryStep> {
    let own = rules.blocks().filter(|block| block.file.as_ref() == Some(&policy.name));
    let before = BTreeSet::from_iter(own.filter_map(|block| block.paths.pattern()));
    let added = Vec::from_iter(policy.standing.never.keys().filter(|it| !before.contains(it)));
    let mut open = if added.is_empty() { BTreeSet::new() } else { rules.links() };
    open.retain(|key| evaluate(rules, key, now).is_wanted());
    let adding = added.into_iter().map(|link| {
        let paths = Paths::from(link);
        let closed = open.iter().filter(|key| paths.meets(key, &rules.fleet)).count();
        let note = format!("closes {} now", count(closed, "Link"));
        EntryStep { note, ..step(PlanAction::Open, EntryKind::Never, link, String::new()) }
    });
    let dropped = before.iter().filter(|it| !policy.standing.never.contains_key(it));
    let dropping = dropped.map(|link| EntryStep {
        note: "the permits on these paths count again".into(),
        ..step(PlanAction::Close, EntryKind::Never, link, String::new())
    });
    adding.chain(dropping).collect()
}

/// `before` are the file's own.
pub fn grant_steps(policy: &Policy, before: &[Grant]) -> Vec<EntryStep> {
    let before = before.iter().filter_map(|it| {
        Some((
            (it.pattern().ok()?, it.group.clone()),
            terms(&it.group, it.max_seconds, it.ends_at, it.direct),
        ))
    });
    let after = policy.standing.grants.iter();
    let after =
        after.map(|(key, it)| (key.clone(), terms(&key.1, it.max_seconds, it.until, it.is_direct)));
    let (before, after) = (BTreeMap::from_iter(before), BTreeMap::from_iter(after));
    let added = after.iter().filter(|(key, terms)| before.get(key) != Some(terms));
    let dropped = before.iter().filter(|(key, _)| !after.contains_key(key));
    let all =
        added.map(|it| (PlanAction::Open, it)).chain(dropped.map(|it| (PlanAction::Close, it)));
    all.map(|(action, ((link, _), terms))| step(action, EntryKind::Grant, link, terms.clone()))
        .collect()
}

/// For an entry that is new and has an end, or whose end changes.
pub fn end_step(
    link: &Pattern,
    before: Option<Option<Time>>,
    after: Option<Time>,
) -> Option<EntryStep> {
    let terms = after.map_or("with no end".into(), |end| format!("until {end:.0}"));
    (before.flatten() != after).then(|| step(PlanAction::Open, EntryKind::End, link, terms))
}

fn step(action: PlanAction, kind: EntryKind, link: &Pattern, terms: String) -> EntryStep {
    EntryStep { action, kind, link: link.clone(), terms, note: String::new() }
}

fn terms(group: &Option<String>, max_seconds: u64, until: Option<Time>, is_direct: bool) -> String {
    let most = spell(Duration::from_secs(max_seconds));
    let end = until.map(|end| format!(", until {end:.0}")).unwrap_or_default();
    let direct = if is_direct { ", direct" } else { "" };
    format!("to {}, for up to {most} at a time{end}{direct}", whom(group.as_deref()))
}
