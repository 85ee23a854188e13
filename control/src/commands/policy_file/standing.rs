//! Makes the hub's grants and `never` rules of one file equal to that file's.

use smm_api::RequestState;
use smm_model::access::{Block, BlockKind, Stops};
use smm_policy::Policy;
use uuid::Uuid;

use crate::commands::change::Change;
use crate::commands::{grants, requests};
use crate::error::Result;
use crate::store::{Author, GrantRow, describe};

/// With `adopts`, an operator's grant that the file names becomes the file's.
pub fn bring_into_force(change: &mut Change<'_>, policy: &Policy, adopts: bool) -> Result<()> {
    never_rules(change, policy)?;
    change.remove_ended_grants()?;
    let (all, file) = (change.grants()?, Some(policy.name.clone()));
    let is_named = |it: &GrantRow| {
        policy.standing.grants.contains_key(&(it.pattern.clone(), it.group.clone()))
    };
    for dropped in all.iter().filter(|it| it.file == file && !is_named(it)) {
        grants::remove(change, dropped.id)?;
    }
    for ((pattern, group), terms) in &policy.standing.grants {
        let mut alike = change.grants_on(pattern)?;
        alike.retain(|it| it.group == *group && (it.file == file || (adopts && it.file.is_none())));
        let before = alike.into_iter().max_by_key(|it| it.file.is_some());
        let grant = GrantRow {
            id: before.as_ref().map_or_else(Uuid::new_v4, |it| it.id),
            pattern: pattern.clone(),
            max_seconds: terms.max_seconds,
            group: group.clone(),
            reason: terms.reason.to_string(),
            created_by: change.by.actor.clone(),
            created_at: change.now,
            file: file.clone(),
            ends_at: terms.until,
            is_direct: terms.is_direct,
            is_removed: false,
            suspended_by: None,
            except: Vec::new(),
        };
        let terms = |it: &GrantRow| (it.file.clone(), it.max_seconds, it.ends_at, it.is_direct);
        match before {
            Some(same) if terms(&same) == terms(&grant) => {
                change.put_grant(&GrantRow { reason: grant.reason, ..same })?
            }
            Some(_) => {
                grants::put(change, &grant).and_then(|()| end_what_outlasts(change, &grant))?
            }
            None => grants::put(change, &grant).and_then(|()| obey_disables(change, &grant))?,
        }
    }
    grants::require_room(change, 0)
}

fn never_rules(change: &Change<'_>, policy: &Policy) -> Result<()> {
    let before = change.never_rules(&policy.name)?;
    let after = policy.standing.blocks(&policy.name, &change.by.actor, change.now);
    let subject = |block: &Block| block.paths.pattern().map(describe).unwrap_or_default();
    for old in before.iter().filter(|old| !after.iter().any(|new| new.paths == old.paths)) {
        change.lift_block(old)?;
        change.announce("never.removed", "never.remove", &policy.name, subject(old))?;
    }
    for new in &after {
        match before.iter().find(|old| old.paths == new.paths) {
            Some(old) if old.reason == new.reason => {}
            Some(old) => {
                let reworded = Block { reason: new.reason.clone(), ..old.clone() };
                change.lift_block(old).and_then(|_| change.add_block(&reworded))?;
            }
            None => {
                change.add_block(new)?;
                change.announce("never.added", "never.add", &policy.name, subject(new))?;
            }
        }
    }
    Ok(())
}

/// An operator's disable wins over the file, be it a grant that the file names only later.
fn obey_disables(change: &mut Change<'_>, grant: &GrantRow) -> Result<()> {
    let (fleet, blocks) = (change.fleet()?, change.blocks(None)?);
    for disable in blocks.iter().filter(|it| it.stops == Stops::File) {
        let Some(part) = disable.paths.pattern().filter(|it| fleet.meet(it, &grant.pattern)) else {
            continue;
        };
        let part = if grant.pattern.is_broad() { &part } else { &grant.pattern };
        let by = Author { reason: disable.reason.clone(), ..Author::named(&disable.owner) };
        change.as_author(by, |change| {
            grants::suspend(change, grant, part, BlockKind::Disable, true)
        })?;
    }
    Ok(())
}

fn end_what_outlasts(change: &mut Change<'_>, grant: &GrantRow) -> Result<()> {
    let mut given = change.open_requests(grant.pattern.source.node())?;
    given.retain(|it| {
        it.grant == Some(grant.id) && grant.ends_at.is_some_and(|end| it.ends_at > end)
    });
    requests::end_all(change, given, RequestState::Revoked, "its grant now ends sooner")
}
