//! Blocking all of a node's Links at once, with the logins that are kept on it and the key that enrolled it.

use std::collections::BTreeSet;

use serde_json::json;
use smm_model::NodeId;
use smm_model::access::{Block, BlockKind, Paths, Selector};

use super::changed::NodesChanged;
use super::lookup;
use crate::commands::change::Change;
use crate::commands::{devices, keys};
use crate::error::Result;
use crate::identity::origins::addresses;
use crate::store::NodeRow;

/// Each node that is matched now gets a block of its own.
pub fn quarantine(
    change: &mut Change<'_>,
    nodes: &Selector,
    except_from: &[Selector],
    keeps_key: bool,
) -> Result<NodesChanged> {
    let (nodes, except) = (
        lookup::require_matches(change, nodes)?,
        BTreeSet::from_iter(lookup::require_all(change, except_from)?),
    );
    let (mut done, mut news) = (NodesChanged::default(), Vec::new());
    let blocks = Vec::from_iter(nodes.iter().map(|node| block(change, &node.id, except.clone())));
    for (node, block) in nodes.iter().zip(&blocks) {
        let mut is_news = node.quarantine.as_ref() != Some(&except);
        if is_news {
            change.lift_block(block)?;
            change.add_block(block)?;
        }
        let (logins, has_suspended) = suspend_logins(change, node)?;
        if let Some(key) = node.origin.key.as_ref().filter(|_| !keeps_key)
            && let Some(is_new) = keys::suspend(change, key, &node.id)?
        {
            is_news |= is_new;
            done.keys.insert(key.clone());
        }
        done.logins.extend(
            logins.iter().filter(|it| !done.logins.contains(it)).cloned().collect::<Vec<_>>(),
        );
        news.extend((is_news || has_suspended).then_some((&node.id, block, logins)));
    }
    done.links = barred(change, &nodes, &blocks)?;
    for (id, block, logins) in &news {
        let links = if nodes.len() == 1 {
            done.links
        } else {
            change.links_on(&[block.paths.clone()].into(), false)?.len()
        };
        let details =
            json!({"exceptFrom": except, "suspendedLinks": links, "suspendedLogins": logins});
        change.announce("node.quarantined", "node.quarantine", id, details)?;
    }
    Ok(NodesChanged { changed: !news.is_empty(), nodes: names(&nodes), ..done })
}

pub fn release(change: &mut Change<'_>, nodes: &Selector) -> Result<NodesChanged> {
    let (nodes, mut done, mut blocks) =
        (lookup::require_matches(change, nodes)?, NodesChanged::default(), Vec::new());
    for NodeRow { id, quarantine, origin, .. } in &nodes {
        let Some(except_from) = quarantine.clone() else { continue };
        let (block, logins) = (block(change, id, except_from), change.resume_logins(id)?);
        let logins = BTreeSet::from_iter(logins.into_iter().map(|login| login.name));
        change.lift_block(&block)?;
        change.announce("node.released", "node.release", id, json!({"resumedLogins": logins}))?;
        if let Some(key) = &origin.key
            && change.key(key)?.is_some()
            && keys::resume(change, key, Some(id))?
        {
            done.keys.insert(key.clone());
        }
        done.logins.extend(logins);
        blocks.push(block);
    }
    let links = barred(change, &nodes, &blocks)?;
    Ok(NodesChanged { changed: !blocks.is_empty(), links, nodes: names(&nodes), ..done })
}

/// Gives the names of all their operators, and whether any is new.
fn suspend_logins(change: &mut Change<'_>, node: &NodeRow) -> Result<(Vec<NodeId>, bool)> {
    let (addresses, mut logins, mut is_news) = (addresses(change, node)?, Vec::new(), false);
    for identity in change.devices()? {
        let there = Vec::from_iter(identity.standing().filter(|login| {
            login.suspended_with.contains(&node.id)
                || login.addresses().any(|it| addresses.contains(&it))
        }));
        for login in &there {
            is_news |= change.suspend_login(login.enrolment, &node.id)?;
        }
        if !there.is_empty() {
            devices::stop_work_of(change, &identity.principal, "suspended")?;
            logins.push(identity.principal.name.clone());
        }
    }
    Ok((logins, is_news))
}

fn block(change: &Change<'_>, id: &NodeId, except_from: BTreeSet<NodeId>) -> Block {
    change.block(BlockKind::Quarantine, Paths { except_from, ..Paths::touching(id) })
}

/// How many wanted Links the blocks cover. The kernel must confirm all of these nodes'.
fn barred(change: &mut Change<'_>, nodes: &[NodeRow], blocks: &[Block]) -> Result<usize> {
    nodes.iter().for_each(|node| change.confirm_peer(&node.id));
    change.confirm_links(
        change.links_on(&nodes.iter().map(|node| Paths::touching(&node.id)).collect(), false)?,
    )?;
    let covered =
        change.links_on(&blocks.iter().map(|block| block.paths.clone()).collect(), false)?;
    Ok(change
        .links
        .values()
        .filter(|it| it.is_live(change.now) && covered.contains(&it.key))
        .count())
}

fn names(nodes: &[NodeRow]) -> Vec<NodeId> {
    nodes.iter().map(|node| node.id.clone()).collect()
}
