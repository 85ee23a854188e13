//! `smm node tag` and `untag`

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use smm_api::{MAX_OPEN_LINKS, RequestState};
use smm_model::access::{Fleet, MAX_TAGS, Paths, PermitKind, Rules, Selector, Tags, evaluate};
use smm_model::barrier::CutScope;
use smm_model::{LinkKey, NodeId, Service, Time};

use super::changed::NodesChanged;
use super::lookup;
use crate::commands::change::{Change, require_few};
use crate::commands::requests;
use crate::error::{Error, Result};
use crate::store::{Db, NodeRow, RequestRow};

pub fn tag(change: &mut Change<'_>, nodes: &Selector, tags: &Tags) -> Result<NodesChanged> {
    let nodes = lookup::require_matches(change, nodes)?;
    let names = nodes.iter().map(|node| node.id.clone()).collect();
    let changed = give_tags(change, nodes, require_some(tags)?)?;
    conclude(change, names, changed)
}

pub fn untag(change: &mut Change<'_>, nodes: &Selector, tags: &Tags) -> Result<NodesChanged> {
    let (names, left) = without(change, nodes, tags)?;
    let fleet = retagged(change.fleet()?, &left);
    for request in ungranted_requests(change, &fleet)? {
        requests::finish(
            change,
            request,
            RequestState::Revoked,
            "its grant no longer covers it, as a tag was removed",
        )?;
    }
    change.set_tags(&left)?;
    left.keys().try_for_each(|id| {
        change.announce("node.untagged", "node.untag", id, json!({"tags": tags}))
    })?;
    conclude(change, names, !left.is_empty())
}

/// True if any of the nodes lacked one.
pub fn give_tags(change: &Change<'_>, nodes: Vec<NodeRow>, tags: &Tags) -> Result<bool> {
    let lacking = nodes.into_iter().filter(|node| !node.tags.is_superset(tags));
    let lacking = Vec::from_iter(lacking);
    for node in &lacking {
        tags.difference(&node.tags)
            .try_for_each(|tag| change.note_handout(&node.id, Some(tag), &change.by.actor))?;
    }
    let all = BTreeMap::from_iter(lacking.into_iter().map(|node| (node.id, &node.tags | tags)));
    all.values().try_for_each(require_few_tags)?;
    if all.len() > 1 {
        let permits = change.selecting_permits()?.into_iter().filter_map(|it| it.paths.pattern());
        let patterns =
            BTreeSet::from_iter(permits.chain(change.patterns_in_force(None)?.into_keys()));
        // Patterns may overlap, so this is loose. The exact count follows.
        require_few(&retagged(change.fleet()?, &all), &patterns, 4 * MAX_OPEN_LINKS)?;
    }
    change.set_tags(&all)?;
    all.keys()
        .try_for_each(|id| change.announce("node.tagged", "node.tag", id, json!({"tags": tags})))?;
    Ok(!all.is_empty())
}

pub fn require_few_tags(tags: &Tags) -> Result<()> {
    (tags.len() <= MAX_TAGS)
        .then_some(())
        .ok_or_else(|| Error::invalid(format!("a node or a key has at most {MAX_TAGS} tags")))
}

/// What [`untag`] would close, and the Links of that. It only reads, so that the cut waits for no writer.
pub fn lost_paths(db: &Db<'_>, nodes: &Selector, tags: &Tags) -> Result<(CutScope, Vec<LinkKey>)> {
    let (fleet, (_, left)) = (db.fleet()?, without(db, nodes, tags)?);
    // With the stopped ones, as a node that loses a tag is free of its blocks.
    let keys = Vec::from_iter(db.links_on(&left.keys().map(Paths::touching).collect(), true)?);
    let before = db.rules(&keys)?;
    let mut after = before.clone();
    after.fleet = retagged(fleet.clone(), &left);
    let unselected = db.unselected_links(&Vec::from_iter(left.keys()), &fleet, &after.fleet)?;
    let ungranted = BTreeSet::from_iter(
        ungranted_requests(db, &after.fleet)?.iter().map(|it| it.id.to_string()),
    );
    after.retain_permits(|permit| match permit.kind {
        PermitKind::File => {
            permit.paths.link().zip(permit.file.clone()).is_none_or(|it| !unselected.contains(&it))
        }
        _ => !ungranted.contains(&permit.id),
    });
    let (mut scopes, mut losing) = (Vec::new(), Vec::new());
    for pair in keys.chunk_by(|a, b| a.ends() == b.ends()) {
        let (kept, mut ports) = (
            Vec::from_iter(pair.iter().flat_map(|key| passing(&after, key, db.now))),
            BTreeMap::<_, BTreeSet<_>>::new(),
        );
        for key in pair {
            let left = |it: Service| {
                it.without(kept.iter().copied().filter(|own| own.overlap(it).is_some()))
            };
            let lost = Vec::from_iter(passing(&before, key, db.now).into_iter().flat_map(left));
            losing.extend((!lost.is_empty()).then(|| key.clone()));
            lost.iter()
                .for_each(|it| _ = ports.entry(it.protocol()).or_default().insert(it.port()));
        }
        let (source, target) = pair[0].ends();
        scopes.extend(ports.into_iter().map(|(protocol, ports)| CutScope::Links {
            source: source.into(),
            target: target.into(),
            protocol,
            ports,
        }));
    }
    Ok((CutScope::Several(scopes), losing))
}

fn passing(rules: &Rules, key: &LinkKey, now: Time) -> Vec<Service> {
    evaluate(rules, key, now).pieces.iter().map(|piece| piece.service).collect()
}

/// All that are matched, and the tags that are left to those which lose any.
fn without(
    db: &Db<'_>,
    nodes: &Selector,
    tags: &Tags,
) -> Result<(Vec<NodeId>, BTreeMap<NodeId, Tags>)> {
    let (nodes, tags) = (lookup::require_matches(db, nodes)?, require_some(tags)?);
    let left = nodes
        .iter()
        .filter(|node| !node.tags.is_disjoint(tags))
        .map(|node| (node.id.clone(), &node.tags - tags));
    Ok((nodes.iter().map(|node| node.id.clone()).collect(), left.collect()))
}

fn retagged(mut fleet: Fleet, tags: &BTreeMap<NodeId, Tags>) -> Fleet {
    tags.iter().for_each(|(id, tags)| {
        _ = fleet.0.entry(id.clone()).and_modify(|it| it.tags.clone_from(tags))
    });
    fleet
}

/// Those that a grant approved which no longer covers them.
fn ungranted_requests(db: &Db<'_>, fleet: &Fleet) -> Result<Vec<RequestRow>> {
    let grants =
        BTreeMap::from_iter(db.grants()?.into_iter().map(|grant| (grant.id, grant.pattern)));
    let mut open = db.open_requests(None)?;
    open.retain(|it| {
        it.grant
            .and_then(|id| grants.get(&id))
            .is_some_and(|own| !fleet.holds(own, &(&it.key).into()))
    });
    Ok(open)
}

fn require_some(tags: &Tags) -> Result<&Tags> {
    Some(tags)
        .filter(|tags| !tags.is_empty())
        .ok_or_else(|| Error::invalid("give at least one tag"))
}

/// Where nothing changed, what an earlier try left unconfirmed must not pass for done.
fn conclude(change: &mut Change<'_>, nodes: Vec<NodeId>, changed: bool) -> Result<NodesChanged> {
    let links = change.update_links()?;
    nodes.iter().for_each(|id| change.confirm_peer(id));
    if !changed {
        change
            .confirm_links(change.links_on(&nodes.iter().map(Paths::touching).collect(), false)?)?;
    }
    change.require_room(0).map(|()| NodesChanged {
        changed,
        links,
        opened_links: change.count_opened(),
        closed_links: change.count_closed(),
        nodes,
        ..NodesChanged::default()
    })
}
