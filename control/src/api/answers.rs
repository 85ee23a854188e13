//! The answers to changes of Links. Their warnings are worded here, from how things stand.

use smm_api::{KeyStatus, Link, LinkChanges, Selection};
use smm_model::access::{BlockKind, Pattern, Selector, Stops, evaluate, hub_only_warnings};
use smm_model::text::count;
use smm_model::{DesiredState, LinkKey};

use crate::commands::Outcome;
use crate::commands::links::{Disabled, Opened, open_between};
use crate::commands::waiting_cuts;
use crate::diagnostics::links::{show_barriers, with_grounds};

use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::store::{Db, LinkRow};

const MAX_WARNINGS: usize = 5;

pub fn changes<T>(outcome: Outcome<T>) -> LinkChanges {
    LinkChanges {
        links: outcome.links.into_iter().map(Link::from).collect(),
        changed: !outcome.changed.is_empty(),
        changed_ids: outcome.changed,
        warnings: outcome.overtaken.iter().map(overtaken).collect(),
        ..LinkChanges::default()
    }
}

/// For an add or an extend by `actor`, which fails if another command has closed one of its Links.
pub fn opened(
    hub: &Hub,
    actor: &str,
    asked: &[Pattern],
    is_direct: bool,
    outcome: Outcome<Opened>,
) -> Result<LinkChanges> {
    if let Some(link) = outcome.overtaken {
        return Err(Error::new(Kind::LinkSuperseded, overtaken(&link))
            .hint("`smm audit` shows by whom")
            .about(link));
    }
    // The change is made, so its answer stands even without the permits and blocks.
    let changed = outcome.value.changed || !outcome.changed.is_empty();
    let read = hub.store.read(|db| {
        Ok((
            with_grounds(hub, db, &outcome.links)?,
            [
                Vec::from_iter(no_longer_direct(&outcome.value.were_direct)),
                if is_direct {
                    hub_only_warnings(&db.fleet()?, asked.to_vec())
                } else {
                    Vec::new()
                },
                idle_tags(db, asked)?,
                wider_links(db, asked)?,
                reopened_parts(db, asked)?,
                forbidden_parts(db, asked)?,
            ]
            .concat(),
        ))
    });
    let Ok((links, warnings)) = read else {
        return Ok(LinkChanges { changed, ..changes(outcome) });
    };
    let surprises =
        outcome.links.iter().zip(&links).flat_map(|(row, link)| surprises(&row.key, link, actor));
    let warnings = warnings.into_iter().chain(surprises).take(MAX_WARNINGS).collect();
    Ok(LinkChanges { warnings, links, changed, ..changes(outcome) })
}

pub fn disabled(hub: &Hub, selection: &Selection, outcome: Outcome<Disabled>) -> LinkChanges {
    let Disabled { suspended_grants, held_links, ref granted, ref first_held, has_blocked } =
        outcome.value;
    let is_named = |it: &Pattern| {
        !it.is_broad()
            || selection.patterns().is_ok_and(|all| all.contains(it))
            || matches!(selection, Selection::All)
    };
    let resume = |key: &Pattern| {
        let part = if is_named(key) { "" } else { " on these paths" };
        format!(
            "the grant for {key} is suspended{part} until `smm grant resume {}`",
            key.operands()
        )
    };
    let mut warnings = Vec::from_iter(granted.iter().map(resume));
    if let Some(first) = first_held {
        let (links, operands) = match held_links {
            1 => (first.to_string(), first.operands()),
            _ if matches!(selection, Selection::Sets(_)) => {
                (count(held_links, "Link"), "SOURCE TARGET PORTS".into())
            }
            _ => (count(held_links, "Link"), selection.operands(first.link().as_ref())),
        };
        warnings.push(format!(
            "the policy file cannot open {links} until `smm link release {operands}`"
        ));
    }
    if let Selection::Links(set) = selection
        && outcome.changed.is_empty()
        && let Some((source, target)) = set.source_node_id.node().zip(set.target_node_id.node())
    {
        let near = hub.store.read(|db| open_between(db, source, target));
        warnings.extend(near.ok().flatten());
    }
    warnings.extend(hub.store.read(|db| keyed_source(db, selection)).ok().flatten());
    let changed = has_blocked || suspended_grants > 0 || !outcome.changed.is_empty();
    let undo = Some(format!(
        "smm link undo {}",
        selection.operands(
            outcome
                .links
                .iter()
                .find(|it| matches!(selection, Selection::Id(id) if *id == it.id))
                .or(outcome.links.first())
                .map(|it| &it.key)
        )
    ));
    // No one command names several sets.
    let undo = undo.filter(|_| !matches!(selection, Selection::Sets(_)));
    LinkChanges { changed, undo, warnings, suspended_grants, held_links, ..changes(outcome) }
}

/// What a release leaves of a disable.
pub fn left_by_release(
    db: &Db<'_>,
    selection: &Selection,
    first: Option<&LinkKey>,
) -> Result<Option<String>> {
    let operands = selection.operands(first);
    let (permits, grants) = db.count_undoable(&operands)?;
    Ok((permits + grants > 0).then(|| {
        let (permits, grants) = (count(permits, "permit"), count(grants, "grant"));
        format!("the disable also ended {permits} of operators and suspended {grants}; `smm link undo {operands}` brings those back")
    }))
}

/// The disables that a release or an undo has left, as they name more than it did.
pub fn wider_disables(db: &Db<'_>, selection: &Selection) -> Result<Vec<String>> {
    let (fleet, asked) = (db.fleet()?, selection.patterns()?);
    let blocks = if asked.is_empty() { Vec::new() } else { db.blocks(None)? };
    let standing = blocks
        .iter()
        .filter(|it| it.stops == Stops::File)
        .filter_map(|it| Some((it.paths.pattern()?, it)));
    let wider =
        standing.filter(|(own, _)| own.is_broad() && asked.iter().any(|it| fleet.meet(own, it)));
    Ok(wider
        .take(MAX_WARNINGS)
        .map(|(own, block)| {
            format!("the disable of {own} still stands; `{}` lifts that", block.undo())
        })
        .collect())
}

/// A disable names a node, and a machine that holds a key can come back under another name.
fn keyed_source(db: &Db<'_>, selection: &Selection) -> Result<Option<String>> {
    let name = match selection {
        Selection::Node(nodes) => nodes.node(),
        Selection::Links(set) => set.source_node_id.node(),
        _ => None,
    };
    let Some(node) = name.map(|name| db.node(name)).transpose()?.flatten() else { return Ok(None) };
    let key = node.origin.key.map(|id| db.key(&id)).transpose()?.flatten();
    Ok(key.filter(|it| it.status(db.now) == KeyStatus::Active).map(|key| {
   format!("{0} can join again under another name, by the {1}; `smm node quarantine {0}` stops that too", node.id, key.id)
 }))
}

/// The disabled parts of a permit for a tag or a range, which it opens again as it is newer.
fn reopened_parts(db: &Db<'_>, asked: &[Pattern]) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let broad = Vec::from_iter(asked.iter().filter(|it| it.is_broad()));
    if broad.is_empty() {
        return Ok(warnings);
    }
    let (fleet, blocks) = (db.fleet()?, db.blocks(None)?);
    for pattern in broad {
        let permits = db.permits_on(pattern)?;
        for block in blocks
            .iter()
            .filter(|it| it.stops == Stops::File && permits.iter().any(|own| !it.stops(own)))
        {
            let part = block.paths.pattern().filter(|it| it != pattern && fleet.holds(pattern, it));
            warnings.extend(part.map(|it| {
                format!(
                    "this opens {it} again, though {block}; `smm link disable {}` closes it",
                    it.operands()
                )
            }));
        }
    }
    Ok(warnings)
}

fn forbidden_parts(db: &Db<'_>, asked: &[Pattern]) -> Result<Vec<String>> {
    if !asked.iter().any(Pattern::is_broad) {
        return Ok(Vec::new());
    }
    let (fleet, mut rules) = (db.fleet()?, db.blocks(None)?);
    rules.retain(|it| {
        it.kind == BlockKind::Never
            && it
                .paths
                .pattern()
                .is_some_and(|own| asked.iter().any(|paths| fleet.meet(&own, paths)))
    });
    Ok(rules.iter().map(|rule| format!("a part stays closed: {rule}")).collect())
}

fn no_longer_direct(restated: &[Pattern]) -> Option<String> {
    let paths = Pattern::first_of(restated)?;
    Some(format!("your permit for {paths} is no longer direct; add it with --direct to keep that"))
}

/// A tag that nothing gives is more likely a slip than a plan.
fn idle_tags(db: &Db<'_>, asked: &[Pattern]) -> Result<Vec<String>> {
    let tags = Vec::from_iter(
        asked.iter().take(1).flat_map(|it| [&it.source, &it.target]).filter_map(Selector::tag),
    );
    let known = if tags.is_empty() { Default::default() } else { db.known_tags()? };
    Ok(tags
        .into_iter()
        .filter(|tag| !known.contains(tag))
        .map(|tag| format!("no node has the tag {tag}, and no key gives it"))
        .collect())
}

/// The wide Links that go on passing some of these ports after the Links themselves have ended.
fn wider_links(db: &Db<'_>, asked: &[Pattern]) -> Result<Vec<String>> {
    let keys = Vec::from_iter(asked.iter().filter_map(Pattern::link));
    let rules = db.rules(&keys)?;
    let outlasts = |wide: &LinkKey, key: &LinkKey| {
        let (end, pieces) =
            (evaluate(&rules, key, db.now).deadline(), evaluate(&rules, wide, db.now).pieces);
        end.is_some()
            && pieces.iter().any(|it| {
                it.service.overlap(key.service()).is_some()
                    && it.deadline.is_none_or(|own| Some(own) > end)
            })
    };
    let wide = rules.with_wide_links(&keys).into_iter().filter(|it| it.service().is_wide());
    let found = wide.filter_map(|wide| Some((keys.iter().find(|key| outlasts(&wide, key))?, wide)));
    Ok(found
        .map(|(key, wide)| {
            format!("{key} stays open after your permit has ended, as a part of {wide}")
        })
        .collect())
}

/// For a disable that has cut, and that the database has refused.
pub fn unrecorded(hub: &Hub, cause: &Error, keys: &[LinkKey]) -> LinkChanges {
    let cuts = waiting_cuts::all(hub);
    let read = hub
        .store
        .read(|db| keys.iter().filter_map(|key| db.effective_link(key).transpose()).collect());
    let mut links: Vec<LinkRow> = read.unwrap_or_default();
    let changed_ids =
        links.iter().filter(|it| it.desired == DesiredState::Active).map(|it| it.id).collect();
    show_barriers(hub, &cuts, &mut links);
    LinkChanges {
        links: links.into_iter().map(Link::from).collect(),
        changed_ids,
        warnings: vec![format!(
            "{cause}; the cut holds, also through a restart, and is recorded once the database works"
        )],
        changed: true,
        unrecorded: true,
        ..LinkChanges::default()
    }
}

/// Whatever makes the Link last longer than the actor asked, or keeps it closed.
fn surprises(key: &LinkKey, link: &Link, actor: &str) -> Vec<String> {
    let Some(grounds) = &link.grounds else { return Vec::new() };
    let own =
        grounds.permits.iter().find(|it| it.permit.is_own(actor)).and_then(|it| it.permit.ends_at);
    let longer = grounds.permits.iter().find(|it| !it.stopped && it.permit.outlasts(own));
    let longer =
        longer.map(|it| format!("{key} stays open after your permit has ended, by {}", it.permit));
    let stopping = grounds.blocks.iter().filter(|it| it.block.suspends());
    let stopping = stopping
        .map(|it| format!("{key} takes no connection: {}; `{}` lifts that", it.block, it.undo));
    longer.into_iter().chain(stopping).collect()
}

fn overtaken(link: &LinkRow) -> String {
    format!("{} is not open: another command closed it at the same time", link.key)
}
