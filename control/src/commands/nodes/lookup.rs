//! Finding the nodes that a request names, with an error that says what was meant.

use std::collections::BTreeSet;

use smm_model::access::{Block, BlockKind, Pattern, Selector, Tag, evaluate};
use smm_model::text::nearest;
use smm_model::{LinkKey, NodeId};

use crate::error::{Error, Kind, Result};
use crate::store::{Db, NodeRow, NodeState};

pub fn require(db: &Db<'_>, id: &NodeId) -> Result<NodeRow> {
    if let Some(node) = db.node(id)? {
        return Ok(node);
    }
    if id.is_hub() {
        return Err(Error::new(Kind::UnknownNode, "\"hub\" is the hub itself, not a node")
            .hint("`smm status` shows it"));
    }
    let nodes = db.nodes()?;
    let near = nearest(id.as_str(), nodes.iter().map(|node| node.id.as_str()));
    let guess = near.map_or(String::new(), |name| format!("did you mean \"{name}\"? "));
    let error = Error::new(Kind::UnknownNode, format!("no node named \"{id}\""));
    Err(error.hint(format!("{guess}`smm node list` shows them all")))
}

/// As [`require`], but the hub passes too.
pub fn require_known(db: &Db<'_>, id: &NodeId) -> Result<Option<NodeRow>> {
    (!id.is_hub()).then(|| require(db, id)).transpose()
}

/// The nodes at the ends of a Link, which are one if the other is the hub.
pub fn require_ends(db: &Db<'_>, key: &LinkKey) -> Result<Vec<NodeRow>> {
    [key.source(), key.target()]
        .into_iter()
        .filter_map(|id| require_known(db, id).transpose())
        .collect()
}

/// As [`require`], for a node that is not on its way out.
pub fn require_present(db: &Db<'_>, id: &NodeId) -> Result<NodeRow> {
    Some(require(db, id)?).filter(|node| node.state != NodeState::Removing).ok_or_else(|| {
        Error::new(Kind::NodeBeingRemoved, format!("{id} is being removed"))
            .hint("that ends once the kernel confirms it; `smm reconcile` tries now")
    })
}

/// As [`require_present`], for a command that a resource has no use for.
pub fn require_machine(db: &Db<'_>, id: &NodeId) -> Result<NodeRow> {
    Some(require_present(db, id)?).filter(|node| node.resource.is_none()).ok_or_else(|| {
        Error::invalid(format!("{id} is a resource, which has no keys"))
            .hint(format!("`smm node add {id} --address HOST --via NODE` moves it"))
    })
}

/// The nodes that it matches now, of which there must be one.
pub fn require_matches(db: &Db<'_>, nodes: &Selector) -> Result<Vec<NodeRow>> {
    if let Selector::Node(id) = nodes {
        return Ok(vec![require_present(db, id)?]);
    }
    let mut all = db.nodes()?;
    all.retain(|it| {
        it.state != NodeState::Removing && nodes.tag().is_none_or(|tag| it.tags.contains(tag))
    });
    match nodes.tag() {
        _ if !all.is_empty() => Ok(all),
        Some(tag) => Err(unknown_tag(db, tag)?),
        None => Err(Error::new(Kind::UnknownNode, "this hub has no nodes")),
    }
}

/// As [`require_matches`] for each. They keep their order, and none is given twice.
pub fn require_all(db: &Db<'_>, selectors: &[Selector]) -> Result<Vec<NodeId>> {
    let (mut seen, mut all) = (BTreeSet::new(), Vec::new());
    for nodes in selectors {
        all.extend(
            require_matches(db, nodes)?
                .into_iter()
                .map(|node| node.id)
                .filter(|id| seen.insert(id.clone())),
        );
    }
    Ok(all)
}

/// Refuses a slip. A tag may have no node yet, if a key gives it or something is written for it.
pub fn require_selector(db: &Db<'_>, nodes: &Selector) -> Result<()> {
    match nodes {
        Selector::Node(id) => require_known(db, id).map(drop),
        Selector::Tag(tag) if !db.known_tags()?.contains(tag) => {
            let blocked = db.wide_blocks()?.into_iter().filter_map(|it| it.paths.pattern());
            let mut written = db.named_patterns(None)?.into_iter().chain(blocked);
            if written.any(|it| [it.source, it.target].contains(nodes)) {
                Ok(())
            } else {
                Err(unknown_tag(db, tag)?)
            }
        }
        _ => Ok(()),
    }
}

fn unknown_tag(db: &Db<'_>, tag: &Tag) -> Result<Error> {
    let known = db.known_tags()?;
    let near = nearest(tag.as_str(), known.iter().filter(|it| *it != tag).map(Tag::as_str));
    let guess = near.map_or(String::new(), |name| format!("did you mean \"tag:{name}\"? "));
    Ok(Error::new(Kind::UnknownTag, format!("no node has the tag {tag}"))
        .hint(format!("{guess}`smm node list` shows them all")))
}

/// A file that still has a renamed node's former name would move its rule to the next holder of that name.
pub fn require_free_of_rules(db: &Db<'_>, name: &NodeId) -> Result<()> {
    if !db.file_names(name)? {
        return Ok(());
    }
    let Some(Some(now)) = db.former_names()?.remove(name) else { return Ok(()) };
    let file = db.blocks(Some(&now))?.into_iter().find_map(|block| block.file);
    file.map_or(Ok(()), |file| {
        Err(Error::new(
            Kind::NameTaken,
            format!("a `never` rule holds for {now} under its former name {name}"),
        )
        .hint(format!("change {name} to {now} in the policy file {file}, and apply it first")))
    })
}

/// For a new permit or grant.
pub fn require_linkable(db: &Db<'_>, pattern: impl Into<Pattern>) -> Result<()> {
    let pattern = pattern.into();
    let named = |end: &Selector| {
        end.node().filter(|id| !id.is_hub()).map(|id| require_present(db, id)).transpose()
    };
    let (source, target) = (named(&pattern.source)?, named(&pattern.target)?);
    if let Some(NodeRow { id, resource: Some(_), .. }) = source {
        return Err(Error::invalid(format!("{id} is a resource, which is never a source")));
    } else if let Some(NodeRow { id, resource: Some(resource), .. }) = target
        && pattern.source.node() == Some(&resource.via)
    {
        return Err(Error::invalid(format!(
            "{} serves {id}, and reaches it at {} with no Link",
            resource.via, resource.host
        )));
    }
    let Some(key) = &pattern.link() else {
        let (fleet, mut rules) = (db.fleet()?, db.wide_blocks()?);
        rules.retain(|it| {
            it.kind == BlockKind::Never
                && it.paths.pattern().is_some_and(|own| fleet.holds(&own, &pattern))
        });
        return rules.first().map_or(Ok(()), |rule| Err(forbidden_by(rule, &pattern)));
    };
    let rules = db.rules([key])?;
    let decision = evaluate(&rules, key, db.now);
    if let Some(rule) = decision.block(BlockKind::Never) {
        return Err(forbidden_by(rule, &pattern));
    }
    decision.block(BlockKind::Quarantine).map_or(Ok(()), |block| {
        Err(Error::new(Kind::NodeQuarantined, format!("{} is in quarantine", block.paths.target))
            .hint(format!("`{}` ends it", block.undo())))
    })
}

fn forbidden_by(rule: &Block, paths: &Pattern) -> Error {
    Error::new(Kind::NeverRule, format!("{paths} cannot open: {rule}"))
        .hint("only a change to that file lifts the rule")
}
