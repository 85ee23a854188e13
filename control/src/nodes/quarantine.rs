//! Suspending all of a node's Links at once, and bringing them back.

use std::collections::BTreeSet;

use serde_json::json;
use smm_api::Link;
use smm_model::reconcile::is_barred;
use smm_model::{DesiredState, NodeId};

use super::require_present;
use crate::error::Result;
use crate::links::Author;
use crate::store::Db;

/// Gives whether anything changed, and how many Links it bars.
pub fn impose(
    db: &Db<'_>,
    by: Author<'_>,
    id: &NodeId,
    except_from: &[NodeId],
) -> Result<(bool, usize)> {
    let before = require_present(db, id)?.quarantine;
    let except = except_from.iter().map(|source| require_present(db, source).map(|node| node.id));
    let except = except.collect::<Result<BTreeSet<NodeId>>>()?;
    let barred = barred(db, id, &except)?;
    if before.as_ref() == Some(&except) {
        return Ok((false, barred.len()));
    }
    db.set_quarantine(id, Some(&except))?;
    barred.iter().try_for_each(|link| db.withdraw_policy(link.id))?;
    let details = json!({"exceptFrom": except, "suspendedLinks": barred.len()});
    db.emit("node.quarantined", id, &details)?;
    by.did(db, "node.quarantine", id, details)?;
    Ok((true, barred.len()))
}

/// Gives whether anything changed, and how many Links it had barred.
pub fn release(db: &Db<'_>, by: Author<'_>, id: &NodeId) -> Result<(bool, usize)> {
    let Some(except) = require_present(db, id)?.quarantine else { return Ok((false, 0)) };
    db.set_quarantine(id, None)?;
    db.emit("node.released", id, &json!({}))?;
    by.did(db, "node.release", id, json!({}))?;
    Ok((true, barred(db, id, &except)?.len()))
}

fn barred(db: &Db<'_>, id: &NodeId, except: &BTreeSet<NodeId>) -> Result<Vec<Link>> {
    let mut links = db.links_of(id)?;
    links.retain(|link| {
        link.desired_state == DesiredState::Active
            && is_barred(&link.source_node_id, id, Some(except))
    });
    Ok(links)
}
