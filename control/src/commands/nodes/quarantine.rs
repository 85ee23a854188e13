//! Blocking all of a node's Links at once, with the logins that are kept on it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use smm_model::NodeId;
use smm_model::access::{Block, BlockKind, Paths};

use super::lookup::require_present;
use crate::commands::change::Change;
use crate::commands::devices;
use crate::error::Result;
use crate::identity::origins::addresses;

/// Whether anything changed, how many Links the quarantine bars, and the logins that it suspends.
#[derive(Default, Serialize, Deserialize)]
pub struct Quarantined(pub bool, pub usize, #[serde(default)] pub Vec<NodeId>);

pub fn quarantine(
    change: &mut Change<'_>,
    id: &NodeId,
    except_from: &[NodeId],
) -> Result<Quarantined> {
    let node = require_present(change, id)?;
    let except = except_from.iter().map(|source| require_present(change, source).map(|it| it.id));
    let block = block(change, id, except.collect::<Result<_>>()?);
    let (mut is_news, mut logins) =
        (node.quarantine.as_ref() != Some(&block.paths.except_from), Vec::new());
    if is_news {
        change.lift_block(&block)?;
        change.add_block(&block)?;
    }
    let addresses = addresses(change, &node)?;
    for login in change.devices()?.into_iter().filter(|login| login.enrolment.is_some()) {
        let mut places = login.enrolled_from.iter().chain(&login.last_used_from);
        if login.suspended_with.contains(id) || places.any(|place| addresses.contains(place)) {
            is_news |= change.suspend_login(&login.rights.name, id)?;
            devices::stop_work_of(change, &login.rights, "suspended")?;
            logins.push(login.rights.name);
        }
    }
    let barred = barred(change, id, &block)?;
    if is_news {
        let details = json!({"exceptFrom": block.paths.except_from, "suspendedLinks": barred, "suspendedLogins": logins});
        change.announce("node.quarantined", "node.quarantine", id, details)?;
    }
    Ok(Quarantined(is_news, barred, logins))
}

pub fn release(change: &mut Change<'_>, id: &NodeId) -> Result<Quarantined> {
    let node = require_present(change, id)?;
    let Some(except_from) = node.quarantine.clone() else {
        return change.confirm_node(id).map(|()| Quarantined::default());
    };
    let (block, logins) = (block(change, id, except_from), change.resume_logins(id)?);
    change.lift_block(&block)?;
    change.announce("node.released", "node.release", id, json!({"resumedLogins": logins}))?;
    Ok(Quarantined(true, barred(change, id, &block)?, logins))
}

fn block(change: &Change<'_>, id: &NodeId, except_from: BTreeSet<NodeId>) -> Block {
    change.block(BlockKind::Quarantine, Paths { except_from, ..Paths::touching(id) })
}

/// How many of the node's wanted Links it covers. The kernel must confirm them all.
fn barred(change: &mut Change<'_>, id: &NodeId, block: &Block) -> Result<usize> {
    change.confirm_node(id)?;
    Ok(change
        .links
        .values()
        .filter(|it| it.is_live(change.now) && block.paths.covers(&it.key))
        .count())
}
