//! Standing grants.

use serde_json::json;
use smm_api::{AddGrant, Grant, MAX_GRANTS, RequestState, check_group_name};

use smm_model::access::{Block, BlockKind, Pattern, Stops};

use uuid::Uuid;

use super::change::Change;
use super::nodes::lookup;
use super::requests;
use crate::error::{Error, Kind, Result};
use crate::link_records::marked;
use crate::store::{GrantRow, describe};

/// Its id, whether anything changed, and the terms that it replaced.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Added(pub Uuid, pub bool, #[serde(default)] pub Option<Grant>);

/// A Link has one grant for each group. New terms for a suspended grant leave it suspended.
pub fn add(change: &Change<'_>, terms: &AddGrant) -> Result<Added> {
    let (key, AddGrant { max_seconds, group, direct, .. }) = (terms.pattern()?, terms.clone());
    lookup::require_linkable(change, &key)?;
    smm_api::lifetime(Some(max_seconds))?;
    group.as_deref().map_or(Ok(()), check_group_name)?;
    let before =
        change.grants_on(&key)?.into_iter().find(|it| it.group == group && it.file.is_none());
    match &before {
        Some(same) if (same.max_seconds, same.is_direct) == (max_seconds, direct) => {
            return Ok(Added(same.id, false, None));
        }
        Some(_) => {}
        None => require_room(change, 1)?,
    }
    let grant = GrantRow {
        id: before.as_ref().map_or_else(Uuid::new_v4, |grant| grant.id),
        pattern: key,
        except: Vec::new(),
        max_seconds,
        group,
        reason: change.by.reason.clone(),
        created_by: change.by.actor.clone(),
        created_at: change.now,
        file: None,
        ends_at: None,
        is_direct: direct,
        is_removed: false,
        suspended_by: None,
    };
    put(change, &grant)?;
    Ok(Added(grant.id, true, before.map(Grant::from)))
}

pub fn put(change: &Change<'_>, grant: &GrantRow) -> Result<()> {
    change.put_grant(grant).and_then(|()| announce(change, grant, "grant.added", "grant.add"))
}

pub fn require_room(change: &Change<'_>, more: usize) -> Result<()> {
    match change.grants()?.len() + more {
        ..=MAX_GRANTS => Ok(()),
        _ => {
            Err(Error::new(Kind::TooManyGrants, format!("a hub holds at most {MAX_GRANTS} grants")))
        }
    }
}

/// All of it, or for a disable a part. False if that was suspended already.
pub fn suspend(
    change: &Change<'_>,
    grant: &GrantRow,
    part: &Pattern,
    kind: BlockKind,
    is_undoable: bool,
) -> Result<bool> {
    let block =
        Block { stops: Stops::Grant, grant: Some(grant.id), ..change.block(kind, part.into()) };
    let is_new =
        if is_undoable { change.add_undoable_block(&block)? } else { change.add_block(&block)? };
    if is_new && *part == grant.pattern {
        announce(change, grant, "grant.suspended", "grant.suspend")?;
    }
    Ok(is_new)
}

/// Lifts one block of a grant, and leaves any others.
pub fn undo_block(change: &Change<'_>, block: &Block, id: Uuid) -> Result<bool> {
    let was_standing = change.lift_block(block)?;
    if was_standing {
        announce(change, &change.grant(id)?, "grant.resumed", "grant.resume")?;
    }
    Ok(was_standing)
}

/// Requests that came while it was suspended still wait for a person.
pub fn resume(change: &Change<'_>, id: Uuid) -> Result<bool> {
    let grant = change.grant(id)?;
    if grant.is_removed {
        return Err(Error::new(Kind::UnknownGrant, "this grant has been removed"));
    }
    if !lift(change, &grant)? {
        return Ok(false);
    }
    announce(change, &grant, "grant.resumed", "grant.resume").map(|()| true)
}

/// `smm grant remove`. The next apply would bring a file's grant back.
pub fn remove_by_hand(change: &mut Change<'_>, id: Uuid) -> Result<bool> {
    match change.grant(id)? {
        GrantRow { file: Some(file), is_removed: false, pattern, .. } => {
            let detail = format!("the grant for {pattern} is in the policy file {file}");
            let hint = format!(
                "take it out of the file, or suspend it with `smm link disable {}`",
                pattern.operands()
            );
            Err(Error::new(Kind::LinkInFile, detail).hint(hint))
        }
        _ => remove(change, id),
    }
}

/// The access that it gave ends with it.
pub fn remove(change: &mut Change<'_>, id: Uuid) -> Result<bool> {
    let grant = change.grant(id)?;
    if grant.is_removed {
        return Ok(false);
    }
    lift(change, &grant)?;
    announce(change, &grant, "grant.removed", "grant.remove")?;
    let mut given = change.open_requests(grant.pattern.source.node())?;
    given.retain(|request| request.grant == Some(id));
    change.put_grant(&GrantRow { is_removed: true, ..grant })?;
    let note = format!("{} removed the grant", change.by.actor);
    requests::end_all(change, given, RequestState::Revoked, &note).map(|()| true)
}

/// As [`resume`], with no word of it.
pub fn lift(change: &Change<'_>, grant: &GrantRow) -> Result<bool> {
    let blocks = change.blocks_of_grant(grant.id)?;
    blocks
        .iter()
        .try_for_each(|block| change.lift_block(block).map(drop))
        .map(|()| !blocks.is_empty())
}

fn announce(change: &Change<'_>, grant: &GrantRow, event: &str, action: &str) -> Result<()> {
    let mut details = describe(&grant.pattern);
    details["maxSeconds"] = json!(grant.max_seconds);
    details["group"] = json!(grant.group);
    change.announce(event, action, grant.id, marked(details, grant.is_direct))
}
