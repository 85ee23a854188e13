//! Standing grants.

use serde_json::{Value, json};
use smm_api::{AddGrant, Grant, RequestState};
use smm_model::LinkKey;
use smm_model::text::quoted;
use uuid::Uuid;

use super::{BY_GRANT, requests};
use crate::error::{Error, Result};
use crate::links::{self, Author, Touched};
use crate::nodes;
use crate::store::Db;

const MAX_GRANTS: usize = 10_000;
const MAX_GROUP_NAME: usize = 256;

/// New terms for a suspended grant leave it suspended. Gives its id, and whether anything changed.
pub fn add(db: &Db<'_>, by: Author<'_>, terms: &AddGrant) -> Result<(Uuid, bool)> {
    let AddGrant { source_node_id, target_node_id, protocol, port, max_seconds, group, .. } =
        terms.clone();
    let key = LinkKey::new(source_node_id.clone(), target_node_id.clone(), protocol, port)?;
    nodes::require_linkable(db, &key)?;
    links::lifetime(Some(max_seconds))?;
    if let Some(name) = group.as_deref().filter(|name| !is_group_name(name)) {
        return Err(Error::invalid(format!(
            "{} is no name of a group; name one group, as `id -Gn` prints it",
            quoted(name)
        )));
    }
    let before = db.grant_for(&key)?;
    match &before {
        Some(same) if (same.max_seconds, &same.group) == (max_seconds, &group) => {
            return Ok((same.id, false));
        }
        None if db.grants()?.len() >= MAX_GRANTS => {
            return Err(Error::conflict(
                "too-many-grants",
                format!("a hub holds at most {MAX_GRANTS} grants"),
            ));
        }
        _ => {}
    }
    let grant = Grant {
        id: before.as_ref().map_or_else(Uuid::new_v4, |grant| grant.id),
        source_node_id,
        target_node_id,
        protocol,
        port,
        max_seconds,
        group,
        reason: by.reason.into(),
        created_by: by.actor.into(),
        created_at: db.now,
        suspended_by: before.and_then(|grant| grant.suspended_by),
    };
    db.put_grant(&grant)?;
    record(db, by, &grant, "grant.added", "grant.add").map(|()| (grant.id, true))
}

/// Requests that came while it was suspended still wait for a person.
pub fn resume(db: &Db<'_>, by: Author<'_>, id: Uuid) -> Result<bool> {
    let standing = db.grant_for(&db.grant(id)?.key()?)?.filter(|grant| grant.id == id);
    let mut grant =
        standing.ok_or_else(|| Error::not_found("unknown-grant", "this grant has been removed"))?;
    if grant.suspended_by.take().is_none() {
        return Ok(false);
    }
    db.put_grant(&grant)?;
    record(db, by, &grant, "grant.resumed", "grant.resume").map(|()| true)
}

/// The access that it gave ends with it.
pub fn remove(db: &Db<'_>, by: Author<'_>, id: Uuid) -> Result<(bool, Touched)> {
    let grant = db.grant(id)?;
    if !db.remove_grant(id)? {
        return Ok((false, Touched::default()));
    }
    record(db, by, &grant, "grant.removed", "grant.remove")?;
    let mut given = db.open_requests(Some(&grant.source_node_id))?;
    given.retain(|request| {
        request.key() == grant.key() && request.decided_by.as_deref() == Some(BY_GRANT)
    });
    let note = format!("{} removed the grant", by.actor);
    Ok((true, requests::end_all(db, given, RequestState::Revoked, &note)?))
}

pub(super) fn suspend(db: &Db<'_>, by: Author<'_>, mut grant: Grant) -> Result<bool> {
    if grant.suspended_by.replace(by.actor.into()).is_some() {
        return Ok(false);
    }
    db.put_grant(&grant)?;
    record(db, by, &grant, "grant.suspended", "grant.suspend").map(|()| true)
}

fn record(db: &Db<'_>, by: Author<'_>, grant: &Grant, event: &str, action: &str) -> Result<()> {
    let mut details: Value = links::describe(&grant.key()?);
    details["maxSeconds"] = json!(grant.max_seconds);
    details["group"] = json!(grant.group);
    db.emit(event, grant.id, &details)?;
    by.did(db, action, grant.id, details)
}

fn is_group_name(name: &str) -> bool {
    let is_plain = |c: char| !c.is_control() && !matches!(c, ':' | ',');
    (1..=MAX_GROUP_NAME).contains(&name.len()) && name.trim() == name && name.chars().all(is_plain)
}
