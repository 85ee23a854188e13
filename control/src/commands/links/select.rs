//! What a disable is about. One that misses what the operator meant must not look like success.

use smm_api::{LinkSet, Selection};
use smm_model::access::{Paths, Pattern, evaluate};
use smm_model::{LinkKey, NodeId};

use crate::commands::nodes::lookup;
use crate::error::{Error, Kind, Result};
use crate::store::Db;

/// The Links that the answer is about.
pub fn select(db: &Db<'_>, selection: &Selection) -> Result<Vec<LinkKey>> {
    match selection {
        Selection::All => db.open_keys(None),
        Selection::Node(nodes) => {
            lookup::require_selector(db, nodes)?;
            Ok(db.links_on(&[Paths::touching(nodes.clone())].into(), false)?.into_iter().collect())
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
                None => Ok([vec![key.clone()], around(db, &[(&key).into()])?].concat()),
            }
        }
        Selection::Links(_) | Selection::Sets(_) => {
            let mut all = Vec::new();
            for set in selection.sets()? {
                let patterns = set.patterns()?;
                let (keys, others) = (
                    Vec::from_iter(patterns.iter().filter_map(Pattern::link)),
                    around(db, &patterns)?,
                );
                match &keys[..] {
                    _ if !others.is_empty() => {}
                    [] => require_named(db, &patterns)?,
                    _ => require_meant(db, set, &keys)?,
                }
                all.extend(keys.into_iter().chain(others));
            }
            Ok(all)
        }
    }
}

/// For the operator who has the direction, the protocol or the port wrong.
pub fn open_between(db: &Db<'_>, one: &NodeId, other: &NodeId) -> Result<Option<String>> {
    let mut open = Vec::new();
    for key in db.open_keys(Some(one))?.iter().filter(|key| key.touches(other)) {
        if open.len() < 8
            && let Some(link) = db.live_link(key)?
        {
            let holes = link.terms.holes.iter().take(3).map(|hole| format!(" except {hole}"));
            open.push(format!("{key}{}", String::from_iter(holes)));
        }
    }
    Ok((!open.is_empty()).then(|| format!("open between these two: {}", open.join(", "))))
}

/// The open Links that have a path in common with these, but for those that they are.
fn around(db: &Db<'_>, patterns: &[Pattern]) -> Result<Vec<LinkKey>> {
    let near = match patterns.first().and_then(Pattern::link) {
        Some(key) if !patterns.iter().any(Pattern::is_broad) => db.open_wide_keys(&key)?,
        _ => db.links_on(&patterns.iter().map(Paths::from).collect(), false)?.into_iter().collect(),
    };
    let meets =
        |key: &LinkKey| patterns.iter().any(|it| it.service.overlap(key.service()).is_some());
    Ok(near.into_iter().filter(|key| meets(key) && !patterns.contains(&key.into())).collect())
}

/// For paths on which no Link is open: they must be some that could open, or that are blocked already.
fn require_named(db: &Db<'_>, patterns: &[Pattern]) -> Result<()> {
    let (first, fleet) = (&patterns[0], db.fleet()?);
    let named = db.named_patterns(first.source.node().or(first.target.node()))?;
    if named.iter().any(|it| patterns.iter().any(|own| fleet.meet(own, it)))
        || !db.blocks_on(first)?.is_empty()
    {
        return Ok(());
    }
    [&first.source, &first.target]
        .into_iter()
        .try_for_each(|end| lookup::require_selector(db, end))?;
    let near = first.link().map(|key| open_between(db, key.source(), key.target()));
    let near =
        near.transpose()?.map_or("`smm permit list` shows what is permitted".into(), |near| {
            near.unwrap_or("nothing is open between these two".into())
        });
    let more = if patterns.len() > 1 { ", nor on the other ports" } else { "" };
    Err(Error::new(Kind::UnknownLink, format!("there is no Link {first}{more}")).hint(near))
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
        _ => require_named(db, &set.patterns()?),
    }
}
