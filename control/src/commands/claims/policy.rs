//! The claims of an apply. All that the file has and had must lie in the scope, so that no team can
//! replace another's file.

use smm_api::{ApplyPlan, Plan, PlanAction};
use smm_model::Time;
use smm_model::access::Right::{Admin, Apply, Cut};
use smm_model::access::{Deed, Pattern};
use smm_policy::Policy;

use super::{Claim, Claims};
use crate::store::Db;

/// The file's own entries, and what comes with them. It takes no part in what others have opened.
pub fn entries(db: &Db<'_>, actor: &str, policy: &Policy, asked: &ApplyPlan) -> Claims {
    let (name, standing) = (Some(&policy.name), &policy.standing);
    let open =
        |paths: Pattern, until: Option<Time>| Deed::Open(paths, until.map(|end| end.since(db.now)));
    let links = policy.links.iter().filter(|(_, it)| !it.is_selected);
    let mut deeds = Vec::from_iter(links.map(|(key, it)| open(key.into(), it.named_until)));
    deeds.extend(policy.patterns.iter().map(|(paths, it)| open(paths.clone(), it.until)));
    deeds.extend(standing.grants.iter().map(|((paths, _), it)| open(paths.clone(), it.until)));

    let permits = db.written_permits()?.into_iter().filter(|it| it.file.as_ref() == name);
    let grants = db.grants()?.into_iter().filter(|it| it.file.as_ref() == name);
    let former = permits.filter_map(|it| it.paths.pattern()).chain(grants.map(|it| it.pattern));
    deeds.extend(former.map(Deed::Close));
    // A template may drain nodes and restart units.
    deeds.extend(asked.rollout.iter().filter(|it| it.template.is_some()).map(|_| Deed::Anything));
    let mut claims = Vec::from_iter(deeds.into_iter().map(|deed| Claim(&[Apply], deed)));

    let mut added = Vec::from_iter(standing.never.keys());
    for rule in db.never_rules(&policy.name)? {
        let Some(paths) = rule.paths.pattern() else { continue };
        added.retain(|it| **it != paths);
        let is_lifted = rule.owner != actor && !standing.never.contains_key(&paths);
        claims.push(Claim(if is_lifted { &[Admin] } else { &[Apply] }, Deed::Close(paths)));
    }
    claims.extend(added.into_iter().map(|paths| Claim(&[Cut], Deed::Close(paths.clone()))));
    Ok(claims)
}

/// What `--adopt` and `--prune` end.
pub fn others(db: &Db<'_>, policy: &Policy, plan: &Plan, asked: &ApplyPlan) -> Claims {
    let mut paths = Vec::new();
    if asked.proposal.adopt {
        let adopted = plan.steps.iter().filter(|step| step.action == PlanAction::Adopt);
        paths.extend(adopted.map(|step| Pattern::from(&step.link)));
        let by_hand = db.selecting_permits()?.into_iter().filter_map(|it| it.paths.pattern());
        paths.extend(by_hand.filter(|it| policy.patterns.contains_key(it)));
        let grants = db
            .grants()?
            .into_iter()
            .filter(|it| it.file.is_none())
            .map(|it| (it.pattern, it.group));
        paths.extend(grants.filter(|it| policy.standing.grants.contains_key(it)).map(|it| it.0));
    }
    // Pruning also makes every disable on the hub final.
    let pruning = plan.prune.then_some(Deed::Anything);
    Ok(paths.into_iter().map(Deed::Close).chain(pruning).map(|deed| Claim(&[Cut], deed)).collect())
}
