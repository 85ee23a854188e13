//! `smm link disable`: ends the operators' and jobs' permits, and blocks the file and the grants.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use smm_api::{LinkSet, Selection};
use smm_model::access::{BlockKind, PermitKind, evaluate};
use smm_model::{LinkKey, NodeId};

use crate::commands::change::Change;
use crate::commands::nodes::lookup;
use crate::commands::{grants, permits};
use crate::error::{Error, Kind, Result};
use crate::store::Db;

#[derive(Default, Serialize, Deserialize)]
pub struct Disabled {
    pub suspended_grants: usize,
    /// The policy file's Links that it has just blocked.
    pub held_links: usize,
    /// The Links of those grants.
    #[serde(default)]
    pub granted: BTreeSet<LinkKey>,
    #[serde(default)]
    pub has_blocked: bool,
    pub first_held: Option<LinkKey>,
}

pub fn disable(change: &mut Change<'_>, selection: &Selection) -> Result<Disabled> {
    let (shown, mut disabled) = (select(change, selection)?, Disabled::default());
    let named = match selection {
        Selection::All => covered(change, None)?,
        Selection::Node(node) => covered(change, Some(node))?,
        _ => shown.iter().cloned().collect(),
    };
    let (rules, mut unaudited) = (change.rules(&named)?, 0);
    let operands = selection.operands(named.first());
    for key in &named {
        let (decision, block) =
            (evaluate(&rules, key, change.now), permits::block_on_file(change, key));
        let is_new = decision.block_on_file().is_none();
        if is_new {
            change.forget_disables_of(key)?;
            change.add_block(&block).and_then(|_| change.make_new_block_undoable())?;
        } else if decision.is_wanted() {
            // The disable that last closed the Link is the one whose reason counts.
            change.restate_disable(key, &change.by)?;
        }
        let is_news = change.note_disable(key, &operands)?;
        disabled.has_blocked |= is_new;
        for permit in &decision.permits {
            match permit.kind {
                PermitKind::Operator => change.set_permit_aside(permit)?,
                _ => permits::end(change, permit, "disabled the Link")?,
            }
        }
        let is_held = is_new && decision.has(PermitKind::File);
        if is_held {
            disabled.held_links += 1;
            disabled.first_held.get_or_insert_with(|| key.clone());
        }
        unaudited += usize::from(is_held || (is_news && !decision.is_wanted()));
        for grant in change.grants_for(key)? {
            if grants::suspend(change, &grant, BlockKind::Disable)? {
                change.make_new_block_undoable()?;
                disabled.suspended_grants += 1;
                disabled.granted.insert(key.clone());
            }
        }
    }
    change.confirm_links(shown)?;
    if unaudited > 0 {
        change.did("link.hold", &operands, json!({"links": unaudited}))?;
    }
    Ok(disabled)
}

/// The Links that the answer is about. A disable that misses what the operator meant must not look
/// like success.
pub fn select(db: &Db<'_>, selection: &Selection) -> Result<Vec<LinkKey>> {
    match selection {
        Selection::All => db.open_keys(None),
        Selection::Node(node) => {
            lookup::require_known(db, node).and_then(|_| db.open_keys(Some(node)))
        }
        Selection::Id(id) => {
            let key = db.link(*id)?.key;
            match db.live_link(&key)?.filter(|newer| newer.id != *id) {
                Some(newer) => Err(Error::new(
                    Kind::LinkSuperseded,
                    format!("{id} has ended, but {key} was opened again"),
                )
                .hint(format!("`smm link disable {}` closes that", newer.id))
                .about(newer)),
                None => Ok(vec![key]),
            }
        }
        Selection::Links(_) | Selection::Sets(_) => {
            selection.sets()?.iter().try_for_each(|set| require_meant(db, set, &set.keys()?))?;
            Ok(selection.keys()?)
        }
    }
}

/// For the operator who has the direction, the protocol or the port wrong.
pub fn open_between(db: &Db<'_>, one: &NodeId, other: &NodeId) -> Result<Option<String>> {
    let mut open = Vec::new();
    for key in db.open_keys(Some(one))?.iter().filter(|key| key.touches(other)) {
        if open.len() < 8 && db.live_link(key)?.is_some() {
            open.push(key.to_string());
        }
    }
    Ok((!open.is_empty()).then(|| format!("open between these two: {}", open.join(", "))))
}

/// Every Link of a node, or of the hub, that a permit, a grant, an order, a rollback or an undo could open.
fn covered(db: &Db<'_>, node: Option<&NodeId>) -> Result<BTreeSet<LinkKey>> {
    let mut keys = BTreeSet::from_iter(db.permits(node)?.iter().filter_map(|it| it.paths.link()));
    let granted = db.grants()?.into_iter().map(|grant| grant.key);
    keys.extend(granted.filter(|key| node.is_none_or(|node| key.touches(node))));
    keys.extend(db.file_keys(node)?.into_iter().chain(db.disabled_keys(node)?));
    Ok(keys)
}

fn require_meant(db: &Db<'_>, set: &LinkSet, keys: &[LinkKey]) -> Result<()> {
    let (rules, mut is_known, mut reverse) = (db.rules(keys)?, false, None);
    for key in keys {
        let (decision, grants) = (evaluate(&rules, key, db.now), db.grants_for(key)?);
        let (record, block) = (db.effective_link(key)?, decision.block_on_file());
        let is_closing = record.as_ref().is_some_and(|record| record.is_drifted());
        if decision.is_wanted() || is_closing || grants.iter().any(|it| it.suspended_by.is_none()) {
            return Ok(());
        }
        is_known |= record.is_some() || block.is_some() || !grants.is_empty();
        let open = key.reversed().map(|key| db.live_link(&key)).transpose()?.flatten();
        // If this way was disabled while the other was open, the operator knows both, and repeats.
        let block = block.filter(|block| record.is_none_or(|it| it.created_at <= block.created_at));
        reverse =
            reverse.or(open.filter(|open| block.is_none_or(|it| it.created_at < open.created_at)));
    }
    let (first, more) = (&keys[0], if keys.len() > 1 { ", nor on the other ports" } else { "" });
    match reverse {
        Some(open) if is_known => {
            let detail = format!("{first} is not open{more}, but {} is", open.key);
            let hint = format!("`smm link disable {}` closes that", open.key.operands());
            Err(Error::new(Kind::OnlyReverseOpen, detail).hint(hint).about(open))
        }
        _ if is_known => Ok(()),
        _ => {
            let ordered = db.file_keys(Some(&set.source_node_id))?;
            if keys.iter().any(|key| ordered.contains(key)) {
                return Ok(());
            }
            lookup::require_ends(db, first)?;
            let near = open_between(db, &set.source_node_id, &set.target_node_id)?;
            Err(Error::new(Kind::UnknownLink, format!("there is no Link {first}{more}"))
                .hint(near.unwrap_or("nothing is open between these two".into())))
        }
    }
}
