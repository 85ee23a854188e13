//! `smm node remove` and `replace`, and an agent that leaves.

use serde_json::json;
use smm_api::{NodeRemoved, RequestState};
use smm_model::NodeId;
use smm_model::access::{BlockKind, Permit};

use super::lookup;
use crate::commands::change::Change;
use crate::commands::{devices, grants, logins, permits, requests};
use crate::error::{Error, Result};
use crate::store::{Db, NodeState};

/// Nothing that was permitted or granted to this name passes to a later node of the same name.
pub fn remove(change: &mut Change<'_>, id: &NodeId) -> Result<NodeRemoved> {
    let mut removed = NodeRemoved {
        node_id: id.clone(),
        changed: needs_removing(change, id)?,
        disabled_links: 0,
        resources: Vec::new(),
    };
    if removed.changed {
        removed.resources.extend(change.resources_of(id)?.into_iter().map(|it| it.id));
        for resource in &removed.resources {
            removed.disabled_links += remove(change, resource)?.disabled_links;
        }
        change.set_node(id, NodeState::Removing, None)?;
        removed.disabled_links += change.update_links()?;
        disown_machine(change, id, "its node was removed", |_| true)?;
        change.follow_in_scopes(id, None)?;
        change.forget_file_patterns_of(id)?;
        change
            .file_keys(Some(id))?
            .iter()
            .try_for_each(|key| change.forget_file_link(key, None))?;
        for grant in change.grants()?.into_iter().filter(|grant| grant.pattern.names(id)) {
            grants::remove(change, grant.id)?;
        }
        for device in change.devices()?.iter().filter(|it| it.principal.source.as_ref() == Some(id))
        {
            devices::revoke(change, false, &device.principal.name)?;
        }
        for mut block in change.wide_blocks()?.into_iter().filter(|it| it.paths.pattern().is_none())
        {
            if block.paths.target.node() == Some(id) {
                change.lift_block(&block)?;
            } else if block.paths.except_from.remove(id) {
                change.lift_block(&block).and_then(|_| change.add_block(&block))?;
            }
        }
        change.did("node.remove", id, json!({"disabledLinks": removed.disabled_links}))?;
    }
    change.confirm_node(id).map(|()| removed)
}

/// An ephemeral node goes wholly, unless that would end its quarantine.
pub fn leave(change: &mut Change<'_>, id: &NodeId) -> Result<bool> {
    match lookup::require_present(change, id)? {
        node if node.origin.is_ephemeral && node.quarantine.is_none() => {
            remove(change, id).map(|it| it.changed)
        }
        _ => reset(change, id, "node.left"),
    }
}

/// False if it is gone already, or on its way.
pub fn needs_removing(db: &Db<'_>, id: &NodeId) -> Result<bool> {
    if id.is_hub() {
        let hint = "`sudo smm-firewall disable` takes the whole mesh down";
        return Err(Error::invalid("the hub cannot be removed").hint(hint));
    }
    Ok(!db.node_was_removed(id)? && lookup::require(db, id)?.state != NodeState::Removing)
}

/// Revokes the node's keys and codes, and makes it reserved again. Its permanent Links wait for the
/// next holder of the name; timed ones were lent to this machine, and end. True if it was active.
pub fn reset(change: &mut Change<'_>, id: &NodeId, event: &str) -> Result<bool> {
    let was_active = lookup::require_machine(change, id)?.state == NodeState::Active;
    disown_machine(change, id, "its node was replaced, or left", |it| {
        was_active && it.ends_at.is_some()
    })?;
    if was_active {
        change.set_node(id, NodeState::Reserved, None)?;
        for grant in change.grants()?.iter().filter(|grant| grant.pattern.names(id)) {
            // One that a disable has suspended would be resumed by undoing that.
            grants::lift(change, grant)?;
            grants::suspend(change, grant, &grant.pattern, BlockKind::Replace, false)?;
        }
        change.announce(event, event, id, json!({}))?;
    }
    change.confirm_node(id).map(|()| was_active)
}

/// Ends what belongs to the machine and not to its name.
fn disown_machine(
    change: &mut Change<'_>,
    id: &NodeId,
    note: &str,
    is_lent: impl Fn(&Permit) -> bool,
) -> Result<()> {
    devices::revoke(change, true, id)?;
    change.make_disables_final(Some(id))?;
    for login in change.resume_logins(id)? {
        logins::revoke(change, &login)?;
    }
    let mut open = change.open_requests(None)?;
    open.retain(|request| request.key.touches(id));
    open.into_iter().try_for_each(|it| requests::finish(change, it, RequestState::Ended, note))?;
    change
        .permits(Some(id))?
        .iter()
        .filter(|it| is_lent(it))
        .try_for_each(|it| permits::end(change, it, note))?;
    let mut drains = change.blocks(Some(id))?;
    drains.retain(|block| block.kind == BlockKind::Drain && block.paths.target.node() == Some(id));
    drains.iter().try_for_each(|drain| change.lift_block(drain).map(drop))
}
