//! An apply's revision is the newest from the order's start. A rollback makes the file before it the
//! newest again.

use std::collections::BTreeSet;

use serde_json::json;
use smm_api::{Action, Order, Task};
use smm_model::access::{DEFAULT_FILE, PermitKind};
use smm_model::{ActualState, NodeId};
use smm_policy::Policy;

use crate::commands::change::Change;
use crate::commands::permits;
use crate::commands::policy_file::standing;
use crate::error::Result;
use crate::store::{Db, Towards, describe};

/// With how many Links it opens, adopts and closes.
pub fn add(change: &Change<'_>, counts: [usize; 3], name: &NodeId, file: &str) -> Result<u64> {
    let revision = change.add_revision(counts, name, file, &change.by)?;
    let details = json!({"changed": counts.iter().sum::<usize>(), "file": name});
    change.announce("policy.applied", "policy.apply", revision, details).map(|()| revision)
}

/// For an apply that has succeeded: ends the operators' permits that it was to take over.
pub fn adopt(change: &Change<'_>, revision: u64) -> Result<()> {
    let mut keys = change.adopting_patterns(revision)?;
    keys.extend(change.adopting_keys(revision)?.iter().map(Into::into));
    let applied_at =
        if keys.is_empty() { change.now } else { change.revision(revision)?.applied_at };
    for key in keys {
        let mut permits = change.permits_on(&key)?;
        permits.retain(|permit| {
            permit.kind == PermitKind::Operator && permit.created_at <= applied_at
        });
        permits.iter().try_for_each(|permit| permits::end(change, permit, "adopted it"))?;
        if let Some(link) = key
            .link()
            .filter(|_| !permits.is_empty())
            .map(|key| change.live_link(&key))
            .transpose()?
            .flatten()
        {
            change.did("link.adopt", link.id, describe(&key))?;
        }
    }
    Ok(())
}

/// For a task that is done or skipped. A Link that was closed at the time has not been checked.
pub fn note_checked(db: &Db<'_>, task: &Task) -> Result<()> {
    let Action::Check { probes, .. } = &task.action else { return Ok(()) };
    for key in probes.iter().filter_map(|probe| probe.link_from(&task.node)) {
        if db.live_link(&key)?.is_some_and(|link| link.actual == ActualState::Active) {
            db.set_unchecked(&key, false)?;
        }
    }
    Ok(())
}

/// For a rollback that begins. Whatever none of its tasks will move goes back at once.
pub fn take_back(change: &mut Change<'_>, order: &Order, revision: u64) -> Result<()> {
    let tasks =
        || order.tasks.iter().filter(|task| order.stages[task.stage].batch == order.head.batch);
    let name = change.file_of(revision)?;
    if change.newest_revision(&name)? == revision {
        let count = |opens| -> usize {
            let tasks = tasks().filter(|task| matches!(task.action, Action::Open { .. }) == opens);
            tasks.map(|task| task.action.links().len()).sum()
        };
        let before = change.revision_before(revision)?;
        let former = if before > 0 { change.revision(before)?.file } else { None };
        let named =
            if name.as_str() == DEFAULT_FILE { String::new() } else { format!("name: {name}\n") };
        let former = former.unwrap_or(named + "links: []\n");
        let newest = add(change, [count(true), 0, count(false)], &name, &former)?;
        change.renumber_file_links(before, newest)?;
        // A file that no longer reads is from before files had grants and rules.
        let read = |file: &str| Policy::read(file).or_else(|_| Policy::read("links: []"));
        let mut policy = read(&former)?;
        policy.follow(change.former_names()?);
        policy.drop_ended(change.now).ok();
        // A grant that the order has left alone, and that has gone since, stays gone.
        let mut own = read(&change.revision(revision)?.file.unwrap_or_default())?;
        own.follow(change.former_names()?);
        let live = change.grants()?.into_iter().filter(|it| it.file.as_ref() == Some(&name));
        let live = BTreeSet::from_iter(live.map(|it| (it.pattern, it.group)));
        policy
            .standing
            .grants
            .retain(|key, _| live.contains(key) || !own.standing.grants.contains_key(key));
        standing::bring_into_force(change, &policy, false)?;
    }
    let timed = BTreeSet::from_iter(tasks().flat_map(|task| task.action.links()));
    change.shift_file_links(Towards { revision, is_rollback: true }, |key| timed.contains(key))
}
