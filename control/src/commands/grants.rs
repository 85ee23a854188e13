//! Standing grants.

use serde_json::json;
use smm_api::{AddGrant, Grant, RequestState};

use smm_model::access::{Block, BlockKind, Pattern, Stops};
use smm_model::text::quoted;
use uuid::Uuid;

use super::change::Change;
use super::nodes::lookup;
use super::requests;
use crate::error::{Error, Kind, Result};
use crate::store::{GrantRow, describe};

const MAX_GRANTS: usize = 10_000;
const MAX_GROUP_NAME: usize = 256;

/// Its id, whether anything changed, and the terms that it replaced.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Added(pub Uuid, pub bool, #[serde(default)] pub Option<Grant>);

/// A Link has one grant for each group. New terms for a suspended grant leave it suspended.
pub fn add(change: &Change<'_>, terms: &AddGrant) -> Result<Added> {
    let (key, AddGrant { max_seconds, group, .. }) = (terms.pattern()?, terms.clone());
    lookup::require_linkable(change, &key)?;
    smm_api::lifetime(Some(max_seconds))?;
    if let Some(name) = group.as_deref().filter(|name| !is_group_name(name)) {
        let name = quoted(name);
        return Err(Error::invalid(format!(
            "{name} is no name of a group; name one group, as `id -Gn` prints it"
        )));
    }
    let before = change.grants_on(&key)?.into_iter().find(|grant| grant.group == group);
    match &before {
        Some(same) if same.max_seconds == max_seconds => return Ok(Added(same.id, false, None)),
        None if change.grants()?.len() >= MAX_GRANTS => {
            return Err(Error::new(
                Kind::TooManyGrants,
                format!("a hub holds at most {MAX_GRANTS} grants"),
            ));
        }
        _ => {}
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
        is_removed: false,
        suspended_by: None,
    };
    change.put_grant(&grant)?;
    announce(change, &grant, "grant.added", "grant.add")?;
    Ok(Added(grant.id, true, before.map(Grant::from)))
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
    change.announce(event, action, grant.id, details)
}

fn is_group_name(name: &str) -> bool {
    let is_plain = |c: char| !c.is_control() && !matches!(c, ':' | ',');
    (1..=MAX_GROUP_NAME).contains(&name.len()) && name.trim() == name && name.chars().all(is_plain)
}
