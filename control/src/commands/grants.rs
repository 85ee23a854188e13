//! Standing grants.

use serde_json::json;
use smm_api::{AddGrant, Grant, RequestState};
use smm_model::LinkKey;
use smm_model::access::{Block, BlockKind, Stops};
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
    let AddGrant { source_node_id, target_node_id, protocol, port, max_seconds, group, .. } =
        terms.clone();
    let key = LinkKey::new(source_node_id, target_node_id, protocol, port)?;
    lookup::require_linkable(change, &key)?;
    smm_api::lifetime(Some(max_seconds))?;
    if let Some(name) = group.as_deref().filter(|name| !is_group_name(name)) {
        let name = quoted(name);
        return Err(Error::invalid(format!(
            "{name} is no name of a group; name one group, as `id -Gn` prints it"
        )));
    }
    let before = change.grants_for(&key)?.into_iter().find(|grant| grant.group == group);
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
        key,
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

/// False if it was suspended already.
pub fn suspend(change: &Change<'_>, grant: &GrantRow, kind: BlockKind) -> Result<bool> {
    if !change.add_block(&block_on(change, grant, kind))? {
        return Ok(false);
    }
    announce(change, grant, "grant.suspended", "grant.suspend").map(|()| true)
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
    let mut given = change.open_requests(Some(grant.key.source()))?;
    given.retain(|request| request.grant == Some(id));
    change.put_grant(&GrantRow { is_removed: true, ..grant })?;
    let note = format!("{} removed the grant", change.by.actor);
    requests::end_all(change, given, RequestState::Revoked, &note).map(|()| true)
}

/// As [`resume`], with no word of it.
pub fn lift(change: &Change<'_>, grant: &GrantRow) -> Result<bool> {
    change.lift_block(&block_on(change, grant, BlockKind::Disable))
}

fn block_on(change: &Change<'_>, grant: &GrantRow, kind: BlockKind) -> Block {
    Block { stops: Stops::Grant, grant: Some(grant.id), ..change.block(kind, (&grant.key).into()) }
}

fn announce(change: &Change<'_>, grant: &GrantRow, event: &str, action: &str) -> Result<()> {
    let mut details = describe(&grant.key);
    details["maxSeconds"] = json!(grant.max_seconds);
    details["group"] = json!(grant.group);
    change.announce(event, action, grant.id, details)
}

fn is_group_name(name: &str) -> bool {
    let is_plain = |c: char| !c.is_control() && !matches!(c, ':' | ',');
    (1..=MAX_GROUP_NAME).contains(&name.len()) && name.trim() == name && name.chars().all(is_plain)
}
