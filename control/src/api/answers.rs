//! The answers to changes of Links. Their warnings are worded here, from how things stand.

use smm_api::{Link, LinkChanges, Selection};
use smm_model::access::Stops;
use smm_model::text::count;
use smm_model::{DesiredState, LinkKey};

use crate::commands::Outcome;
use crate::commands::links::{Disabled, open_between};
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
pub fn opened<T>(hub: &Hub, actor: &str, outcome: Outcome<T>) -> Result<LinkChanges> {
    if let Some(link) = outcome.overtaken {
        return Err(Error::new(Kind::LinkSuperseded, overtaken(&link))
            .hint("`smm audit` shows by whom")
            .about(link));
    }
    // The change is made, so its answer stands even without the permits and blocks.
    let Ok(links) = hub.store.read(|db| with_grounds(hub, db, &outcome.links)) else {
        return Ok(changes(outcome));
    };
    let warnings =
        outcome.links.iter().zip(&links).flat_map(|(row, link)| surprises(&row.key, link, actor));
    Ok(LinkChanges { warnings: warnings.take(MAX_WARNINGS).collect(), links, ..changes(outcome) })
}

pub fn disabled(hub: &Hub, selection: &Selection, outcome: Outcome<Disabled>) -> LinkChanges {
    let Disabled { suspended_grants, held_links, ref granted, ref first_held, has_blocked } =
        outcome.value;
    let resume = |key: &LinkKey| {
        format!("the grant for {key} is suspended until `smm grant resume {}`", key.operands())
    };
    let mut warnings = Vec::from_iter(granted.iter().map(resume));
    if let Some(first) = first_held {
        let (links, operands) = match held_links {
            1 => (first.to_string(), first.operands()),
            _ if matches!(selection, Selection::Sets(_)) => {
                (count(held_links, "Link"), "SOURCE TARGET PORTS".into())
            }
            _ => (count(held_links, "Link"), selection.operands(Some(first))),
        };
        warnings.push(format!(
            "the policy file cannot open {links} until `smm link release {operands}`"
        ));
    }
    if let (Selection::Links(set), true) = (selection, outcome.changed.is_empty()) {
        let near = hub.store.read(|db| open_between(db, &set.source_node_id, &set.target_node_id));
        warnings.extend(near.ok().flatten());
    }
    let changed = has_blocked || suspended_grants > 0 || !outcome.changed.is_empty();
    let undo = Some(format!(
        "smm link undo {}",
        selection.operands(outcome.links.first().map(|it| &it.key))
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

/// For a disable that has cut, and that the database has refused.
pub fn unrecorded(hub: &Hub, cause: &Error, keys: &[LinkKey]) -> LinkChanges {
    let read = hub
        .store
        .read(|db| keys.iter().filter_map(|key| db.effective_link(key).transpose()).collect());
    let mut links: Vec<LinkRow> = read.unwrap_or_default();
    let changed_ids =
        links.iter().filter(|it| it.desired == DesiredState::Active).map(|it| it.id).collect();
    show_barriers(hub, &mut links);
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
    let stopping = grounds.blocks.iter().filter(|it| it.block.stops == Stops::All);
    let stopping = stopping
        .map(|it| format!("{key} takes no connection: {}; `{}` lifts that", it.block, it.undo));
    longer.into_iter().chain(stopping).collect()
}

fn overtaken(link: &LinkRow) -> String {
    format!("{} is not open: another command closed it at the same time", link.key)
}
