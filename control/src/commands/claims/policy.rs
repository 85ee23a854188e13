//! The claims of an apply. All that the file has and had must lie in the scope, so that no team can
//! replace another's file.

use smm_api::{ApplyPlan, Plan, PlanAction};
use smm_model::access::Right::{Admin, Apply, Cut};
use smm_model::access::{Deed, Fleet, Pattern};
use smm_model::{NodeId, Time};
use smm_policy::Policy;

use super::{Claim, Claims, check};
use crate::error::Result;
use crate::identity::caller::Caller;
use crate::store::Db;

/// For an apply, and for a plan that is to pass only if the apply would.
pub fn check_file(db: &Db<'_>, caller: &Caller, policy: &Policy) -> Result<()> {
    if caller.rights.allow(&[Apply], &Deed::Anything, &Fleet::default()) {
        return Ok(());
    }
    let name = &policy.name;
    check(db, caller, |db, actor| former_entries(db, actor, name)).map_err(|error| {
   error.hint(format!("the policy file {name} has that already, so it is another's; give yours a `name:` of its own"))
 })?;
    check(db, caller, |db, actor| entries(db, actor, policy))
}

/// A template may drain nodes and restart units.
pub fn rollout(asked: &ApplyPlan) -> Claims {
    let template = asked.rollout.as_ref().and_then(|it| it.template.as_ref());
    Ok(Vec::from_iter(template.map(|_| Claim(&[Apply], Deed::Anything))))
}

/// The caller's own stay its own, also where a node has left its scope.
fn former_entries(db: &Db<'_>, actor: &str, name: &NodeId) -> Claims {
    let permits = db
        .written_permits()?
        .into_iter()
        .filter_map(|it| Some((it.paths.pattern()?, it.file?, it.owner)));
    let grants =
        db.grants()?.into_iter().filter_map(|it| Some((it.pattern, it.file?, it.created_by)));
    let others = permits.chain(grants).filter(|(_, file, owner)| file == name && owner != actor);
    Ok(others.map(|(paths, ..)| Claim(&[Apply], Deed::Close(paths))).collect())
}

fn entries(db: &Db<'_>, actor: &str, policy: &Policy) -> Claims {
    let standing = &policy.standing;
    let open =
        |paths: Pattern, until: Option<Time>| Deed::Open(paths, until.map(|end| end.since(db.now)));
    let links = policy.links.iter().filter(|(_, it)| !it.is_selected);
    let mut deeds = Vec::from_iter(links.map(|(key, it)| open(key.into(), it.named_until)));
    deeds.extend(policy.patterns.iter().map(|(paths, it)| open(paths.clone(), it.until)));
    deeds.extend(standing.grants.iter().map(|((paths, _), it)| open(paths.clone(), it.until)));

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
