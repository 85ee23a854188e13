//! Makes a backup's database fit to run on. Whatever the hub has closed since stays closed.

use std::collections::BTreeMap;
use std::time::Duration;

use smm_api::RequestState;
use smm_model::access::{BlockKind, Pattern, PermitKind, Stops, Tags, evaluate};
use smm_model::{LinkKey, Time};

use super::ask::Ask;
use super::change::Change;
use super::orders::steer;
use super::{devices, grants, logins, nodes, notifications, requests, sso};
use crate::error::Result;
use crate::hub::orders::Orders;
use crate::store::{Author, Closings, Db, GrantRow, KeyRow, NodeState, Store};

/// What a restore closes is no news to a later one, which may be undoing it.
const ACTOR: &str = "smm:restore";

/// When the backup was made, and the number of its last audit record.
pub struct Restore {
    pub made_at: Time,
    pub last_record: u64,
}

impl Restore {
    /// The backup's jobs and orders may be long over, and an operator may have denied or cut them since.
    pub fn end_what_was_under_way(&self, backup: &Store) -> Result<()> {
        backup.write(|db| db.resume_clock_from(self.made_at))?;
        commit(backup, |change| {
            for request in change.open_requests(None)? {
                requests::finish(
                    change,
                    request,
                    RequestState::Ended,
                    "the hub was restored from a backup",
                )?;
            }
            // The provider may have replaced their refresh tokens since.
            sso::people::end_all_logins(change)?;
            change.forget_all_disables()?;
            steer::abort_all(change)
        })
    }

    /// `present` is the database that the backup replaces. Only what its audit shows to have been
    /// closed counts, since it may be older than the backup, or a new hub's.
    pub fn keep_closed(&self, backup: &Store, present: &Store) -> Result<()> {
        present.read(|present| {
            let since = present.closings_since(self.last_record, self.made_at, ACTOR)?;
            commit(backup, |change| keep_closed(change, present, &since))
        })
    }
}

fn commit(store: &Store, work: impl FnOnce(&mut Change<'_>) -> Result<()>) -> Result<()> {
    Ask::by(Author::named(ACTOR)).commit(store, &Orders::new(Duration::ZERO), work).map(drop)
}

fn keep_closed(change: &mut Change<'_>, present: &Db<'_>, since: &Closings) -> Result<()> {
    // What has been closed since is known by the present names.
    let names = BTreeMap::from_iter(
        present.nodes()?.into_iter().map(|it| ((it.address, it.created_at), it.id)),
    );
    let mut renames = Vec::from_iter(change.nodes()?.into_iter().filter_map(|node| {
        names
            .get(&(node.address, node.created_at))
            .filter(|name| **name != node.id)
            .map(|name| (node.id, name))
    }));
    // One rename may free the name for the next.
    while let Some(at) = renames.iter().position(|(_, to)| matches!(change.node(to), Ok(None))) {
        let (from, to) = renames.swap_remove(at);
        change.rename_node(&from, to)?;
    }
    for node in change.nodes()?.into_iter().filter(|node| since.may_name(&node.id)) {
        match present.node(&node.id)?.filter(|now| now.state != NodeState::Removing) {
            Some(now) if now.created_at == node.created_at && now.public_key == node.public_key => {
                let (id, lost) = ((&node.id).into(), &node.tags - &now.tags);
                if !lost.is_empty() {
                    nodes::untag(change, &id, &lost)?;
                }
                match now.resource.filter(|it| Some(it) != node.resource.as_ref()) {
                    Some(moved) if change.node(&moved.via)?.is_some() => {
                        change.move_resource(&node.id, &moved)?
                    }
                    Some(_) => _ = nodes::remove(change, &node.id)?,
                    None => {}
                }
            }
            Some(now) if now.created_at == node.created_at => {
                let lost = &node.tags - &now.tags;
                if !lost.is_empty() {
                    nodes::untag(change, &(&node.id).into(), &lost)?;
                }
                nodes::reset(change, &node.id, "node.replaced")?;
            }
            _ => drop(nodes::remove(change, &node.id)?),
        }
    }
    keep_logins_ended(change, present, since)?;
    for grant in change.grants()?.into_iter().filter(|grant| since.may_name(grant.id)) {
        match present.grants_on(&grant.pattern)?.iter().find(|now| now.id == grant.id) {
            Some(now) => change.put_grant(&GrantRow {
                max_seconds: now.max_seconds.min(grant.max_seconds),
                ends_at: now.ends_at.into_iter().chain(grant.ends_at).min(),
                ..grant
            })?,
            None => drop(grants::remove(change, grant.id)?),
        }
    }
    sso::restore::keep_closed(change, present, since)?;
    keep_keys_ended(change, present, since)?;
    notifications::keep_removed(change, present, since)?;
    keep_selectors_ended(change, present, since)?;
    keep_permits_ended(change, present, since)?;
    keep_blocks(change, present)?;
    keep_blocked_tags(change, present, since)?;
    keep_suspended(change, since)
}

/// A node that has got a tag since is under that tag's blocks, and must stay so.
fn keep_blocked_tags(change: &Change<'_>, present: &Db<'_>, since: &Closings) -> Result<()> {
    let ends = change.wide_blocks()?.into_iter().flat_map(|it| [it.paths.source, it.paths.target]);
    let blocked = Tags::from_iter(ends.filter_map(|end| end.tag().cloned()));
    let mut tags = BTreeMap::new();
    for node in change
        .nodes()?
        .into_iter()
        .filter(|it| since.may_name(&it.id) && it.state != NodeState::Removing)
    {
        let now = present.node(&node.id)?.filter(|now| now.created_at == node.created_at);
        let gained = now.map(|now| &(&now.tags & &blocked) - &node.tags).unwrap_or_default();
        tags.extend((!gained.is_empty()).then(|| (node.id, &node.tags | &gained)));
    }
    change.set_tags(&tags)
}

/// An earlier restore may have taken a node or a grant away, and its block with it.
fn keep_suspended(change: &mut Change<'_>, since: &Closings) -> Result<()> {
    for node in change
        .nodes()?
        .into_iter()
        .filter(|it| it.quarantine.is_none() && it.state != NodeState::Removing)
    {
        if let Some(by) = since.suspended.get(node.id.as_str()) {
            change.as_author(by.clone(), |change| {
                nodes::quarantine(change, &(&node.id).into(), &[], false)
            })?;
        }
    }
    for grant in change.grants()? {
        if let Some(by) = since.suspended.get(&grant.id.to_string()) {
            change.as_author(by.clone(), |change| {
                grants::suspend(change, &grant, &grant.pattern, BlockKind::Disable, false)
            })?;
        }
    }
    Ok(())
}

fn keep_logins_ended(change: &mut Change<'_>, present: &Db<'_>, since: &Closings) -> Result<()> {
    for identity in change.devices()? {
        let name = &identity.principal.name;
        let is_same = present
            .identity(false, name)?
            .is_some_and(|now| !now.revoked && now.created_at == identity.created_at);
        if !is_same {
            if since.may_name(name) {
                devices::revoke(change, false, name)?;
            }
            continue;
        }
        for login in identity.standing() {
            let Some(now) = present.login(login.enrolment)?.filter(|now| !now.is_revoked) else {
                if since.may_name(name) {
                    logins::revoke(change, login)?;
                }
                continue;
            };
            now.retires_at.map_or(Ok(()), |end| change.retire_login(login.enrolment, end))?;
            if now.is_replaced {
                change.note_replaced(login.enrolment, &login.label)?;
            }
            for node in &now.suspended_with {
                // Without the node there is no quarantine to end.
                match change.node(node)?.filter(|node| node.state != NodeState::Removing) {
                    Some(_) => _ = change.suspend_login(login.enrolment, node)?,
                    None => _ = logins::revoke(change, login)?,
                }
            }
        }
    }
    Ok(())
}

/// A key gets back no use that it has had since.
fn keep_keys_ended(change: &Change<'_>, present: &Db<'_>, since: &Closings) -> Result<()> {
    for key in change.keys()? {
        match present.key(&key.id)?.filter(|now| now.created_at == key.created_at) {
            Some(now) => {
                now.suspended_with
                    .iter()
                    .try_for_each(|node| change.suspend_key(&key.id, node).map(drop))?;
                change.put_key(&KeyRow {
                    uses: key.uses.max(now.uses),
                    is_revoked: key.is_revoked || now.is_revoked,
                    ..key
                })?;
            }
            None if since.may_name(&key.id.name) => {
                change.put_key(&KeyRow { is_revoked: true, ..key })?
            }
            None => {}
        }
    }
    Ok(())
}

/// For the permits and the file's entries that have a tag or `*`, and so could open Links that nobody has closed yet.
fn keep_selectors_ended(change: &Change<'_>, present: &Db<'_>, since: &Closings) -> Result<()> {
    for permit in change.selecting_permits()?.iter().filter(|it| since.may_name(&it.id)) {
        match present.find_permit(&permit.id)?.map(|now| now.ends_at) {
            Some(Some(end)) if permit.is_live(end) => change.shorten_permit(permit, end)?,
            Some(_) => {}
            None => change.delete_permit(permit)?,
        }
    }
    let kept =
        BTreeMap::from_iter(present.written_permits()?.into_iter().map(|it| (it.id, it.ends_at)));
    for entry in
        change.written_permits()?.iter().filter(|it| since.may_have_applied() || since.name(&it.id))
    {
        if let Some((pattern, file)) =
            entry.paths.pattern().filter(Pattern::has_selector).zip(entry.file.as_ref())
            && kept.get(&entry.id).is_none_or(|end| entry.outlasts(*end))
        {
            change.retire_file_pattern(&pattern, file)?;
        }
    }
    Ok(())
}

fn keep_permits_ended(change: &Change<'_>, present: &Db<'_>, since: &Closings) -> Result<()> {
    let (rules, permits) = (present.all_rules()?, change.permits(None)?);
    // A closing under a former name does not name the Link as it is now.
    let is_renamed = |key: &LinkKey| since.name(key.source()) || since.name(key.target());
    for (key, permit) in permits.iter().filter_map(|permit| Some((permit.paths.link()?, permit))) {
        let now = evaluate(&rules, &key, present.now);
        let own = now.permits.iter().copied().find(|own| own.id == permit.id);
        // A permit whose Link is still wanted lasts no longer than that is.
        let heir = own.or(now.deciding.filter(|_| !since.name(&permit.id)));
        // Another file's entry keeps the Link open, so its end shows nowhere in the audit.
        let is_handed_over =
            own.is_none() && since.may_have_applied() && heir.is_some_and(|it| it.file.is_some());
        match (permit.kind, heir.map(|heir| heir.ends_at)) {
            (PermitKind::File, _) if is_handed_over => {
                change.forget_file_link(&key, permit.file.as_ref())?
            }
            _ if !since.may_name_link(&key) && !since.name(&permit.id) && !is_renamed(&key) => {}
            (_, Some(None)) => {}
            (PermitKind::File, Some(end)) if !permit.outlasts(end) => {}
            (PermitKind::File, _) => change.forget_file_link(&key, permit.file.as_ref())?,
            (_, Some(Some(end))) if permit.is_live(end) => change.shorten_permit(permit, end)?,
            (_, Some(_)) => {}
            (_, None) => change.delete_permit(permit)?,
        }
    }
    Ok(())
}

fn keep_blocks(change: &Change<'_>, present: &Db<'_>) -> Result<()> {
    let own = change.wide_blocks()?;
    let serial = change.next_serial()?;
    for mut block in present.blocks(None)?.into_iter().filter(|block| !own.contains(block)) {
        let node = block.paths.target.node().map(|id| change.node(id)).transpose()?.flatten();
        let has_subject = match (block.kind, block.grant) {
            (_, Some(id)) => change.grant(id).is_ok_and(|grant| !grant.is_removed),
            (BlockKind::Quarantine | BlockKind::Drain, _) => {
                node.as_ref().is_some_and(|it| it.state != NodeState::Removing)
            }
            _ => true,
        };
        if let Some(except) =
            node.and_then(|node| node.quarantine).filter(|_| block.kind == BlockKind::Quarantine)
        {
            block.paths.except_from.retain(|source| except.contains(source));
            change.lift_block(&block)?;
        }
        // The backup may lack the order, and give its number to another.
        block.order = None;
        // Its serial may be from another history, so a disable that the backup lacks stops all of the backup's permits.
        let is_known = |key: Pattern| change.blocks_on(key).map(|all| all.contains(&block));
        if block.stops == Stops::File
            && block.serial > 0
            && block.paths.pattern().map(is_known).transpose()? == Some(false)
        {
            block.serial = serial;
            change.raise_block(&block)?;
        }
        if has_subject {
            change.add_block(&block)?;
        }
    }
    Ok(())
}
