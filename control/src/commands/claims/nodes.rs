//! The claims of the commands on nodes and keys. Whoever holds a node or gives a tag has its Links.

use smm_api::{AddNode, KeyName};
use smm_model::NodeId;
use smm_model::access::Right::{Admin, Cut, Enrol};
use smm_model::access::{Deed, Pattern, Right, Selector, Tags};

use super::{Claim, Claims};
use crate::commands::keys;
use crate::commands::links::covered;
use crate::error::Result;
use crate::store::Db;

pub fn add(db: &Db<'_>, asked: &AddNode) -> Claims {
    let AddNode { node_id: id, tags, resource, .. } = asked;
    let via = resource.iter().map(|it| enrol(Deed::Manage((&it.via).into())));
    let own = match db.node(id)? {
        Some(_) => [replace(db, id)?, tag(db, &id.into(), tags)?].into_iter().flatten().collect(),
        None if db.is_name_taken(id)? => vec![enrol(Deed::Anything)],
        None if resource.is_some() => Vec::from_iter(tagged(tags).map(Deed::Manage).map(enrol)),
        None => new_machines(db, tags)?,
    };
    Ok(via.chain(own).collect())
}

/// The machines are the caller's own, so only the paths from them count.
pub fn new_machines(db: &Db<'_>, tags: &Tags) -> Claims {
    let (own, mut deeds) = (Vec::from_iter(tagged(tags)), Vec::new());
    deeds.extend(own.iter().cloned().map(Deed::Manage));
    for pattern in db.named_patterns(None)? {
        let source = if pattern.source == Selector::Any { &own[0] } else { &pattern.source };
        if own.contains(source) {
            deeds.push(Deed::Open(Pattern { source: source.clone(), ..pattern }, None));
        }
    }
    Ok(deeds.into_iter().map(enrol).collect())
}

pub fn tag(db: &Db<'_>, nodes: &Selector, tags: &Tags) -> Claims {
    let opened = retag(db, nodes, tags, |paths| Deed::Open(paths, None))?;
    Ok(opened
        .into_iter()
        .chain(blocked(db, tags)?.into_iter().map(Deed::Close))
        .map(enrol)
        .collect())
}

/// A node that loses a tag is free of the blocks on that tag.
pub fn untag(db: &Db<'_>, nodes: &Selector, tags: &Tags) -> Claims {
    let lifted = blocked(db, tags)?.into_iter().map(|it| Claim(&[Admin], Deed::Open(it, None)));
    Ok(retag(db, nodes, tags, Deed::Close)?.into_iter().map(enrol).chain(lifted).collect())
}

/// Whoever gets the new code gets the node's Links.
pub fn replace(db: &Db<'_>, id: &NodeId) -> Claims {
    whole(db, &[Enrol], &id.into(), |paths| Deed::Open(paths, None))
}

pub fn remove(db: &Db<'_>, id: &NodeId) -> Claims {
    whole(db, &[Enrol], &id.into(), Deed::Close)
}

pub fn rename(db: &Db<'_>, from: &NodeId, to: &NodeId) -> Claims {
    let taken = (from != to && db.is_name_taken(to)?).then(|| enrol(Deed::Anything));
    Ok(remove(db, from)?.into_iter().chain(taken).collect())
}

pub fn quarantine(db: &Db<'_>, nodes: &Selector, except_from: &[Selector]) -> Claims {
    let mut claims = whole(db, &[Cut], nodes, Deed::Close)?;
    // A second quarantine replaces the exceptions of the first, and so can open Links.
    let (fleet, all) = (db.fleet()?, db.nodes()?);
    let excepted = Vec::from_iter(except_from.iter().flat_map(|it| fleet.select(it)));
    let matched = all.iter().filter(|node| fleet.matches(nodes, &node.id));
    let mut standing = matched.filter_map(|node| node.quarantine.as_ref());
    if standing.any(|before| excepted.iter().any(|source| !before.contains(source))) {
        claims.extend(release(db, nodes)?);
    }
    Ok(claims)
}

/// It also lets in the logins and the key that the quarantine has suspended.
pub fn release(db: &Db<'_>, nodes: &Selector) -> Claims {
    whole(db, &[Admin], nodes, |paths| Deed::Open(paths, None))
}

pub fn revoke_key(db: &Db<'_>, id: &KeyName, with_nodes: bool) -> Claims {
    let tags = keys::require(db, id)?.tags;
    let mut claims = Vec::from_iter(tagged(&tags).map(|it| Claim(&[Enrol, Cut], Deed::Manage(it))));
    for node in keys::doomed_nodes(db, id, with_nodes)? {
        claims.extend(whole(db, &[Enrol, Cut], &node.into(), Deed::Close)?);
    }
    Ok(claims)
}

pub fn resume_key(db: &Db<'_>, id: &KeyName) -> Claims {
    new_machines(db, &keys::require(db, id)?.tags)
}

/// For a command that bears on every path of these nodes.
fn whole(
    db: &Db<'_>,
    any_of: &'static [Right],
    nodes: &Selector,
    deed: fn(Pattern) -> Deed,
) -> Claims {
    let paths = covered(db, &db.fleet()?, nodes)?.into_iter().map(deed);
    Ok([Deed::Manage(nodes.clone())].into_iter().chain(paths).map(|it| Claim(any_of, it)).collect())
}

fn retag(
    db: &Db<'_>,
    nodes: &Selector,
    tags: &Tags,
    deed: fn(Pattern) -> Deed,
) -> Result<Vec<Deed>> {
    let own = tags.iter().cloned().map(Selector::Tag).chain([nodes.clone()]).map(Deed::Manage);
    let paths = db.named_patterns(None)?.into_iter().filter(|it| has_tag(it, tags));
    Ok(own.chain(paths.map(deed)).collect())
}

fn blocked(db: &Db<'_>, tags: &Tags) -> Result<Vec<Pattern>> {
    let all = db.wide_blocks()?.into_iter().filter_map(|block| block.paths.pattern());
    Ok(all.filter(|it| has_tag(it, tags)).collect())
}

fn has_tag(Pattern { source, target, .. }: &Pattern, tags: &Tags) -> bool {
    [source, target].into_iter().filter_map(Selector::tag).any(|tag| tags.contains(tag))
}

/// With no tag, a new node lies only in a scope that has every node.
fn tagged(tags: &Tags) -> impl Iterator<Item = Selector> {
    tags.iter().cloned().map(Selector::Tag).chain(tags.is_empty().then_some(Selector::Any))
}

fn enrol(deed: Deed) -> Claim {
    Claim(&[Enrol], deed)
}
