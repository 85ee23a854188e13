//! What the store alone does not know of a Link: root's blocks, waiting cuts, and its usage.

use std::collections::{BTreeMap, BTreeSet};

use smm_api::{Grounds, Link, LinkUsage};
use smm_model::access::{Block, BlockKind, Paths, Rules, evaluate};
use smm_model::barrier::Barriers;
use smm_model::{ActualState, DesiredState, LinkKey, Time};
use uuid::Uuid;

use super::direct_targets;
use super::paths::with_path;
use crate::commands::closing::{Closing, Command};
use crate::commands::waiting_cuts::{self, WaitingCut};
use crate::error::Result;
use crate::flows::direct::Want;
use crate::hub::Hub;
use crate::store::{Author, Db, LinkRow};

/// Root's, and the cuts that wait for the database.
pub fn outside_blocks(hub: &Hub) -> Vec<Block> {
    let mut blocks = Vec::from_iter(hub.folder.barriers().blocks.iter().map(Block::from));
    if let Some(age) = hub.folder.disabled_age() {
        blocks.push(Block::new(BlockKind::Root, Paths::default(), "root", "", Time::now() - age));
    }
    for (cut, closing, _) in waiting_cuts::all(hub) {
        let by = closing.as_ref().map_or(Author::named("an operator"), Closing::author);
        let block = |paths| Block::new(BlockKind::Cut, paths, &by.actor, &by.reason, Time::now());
        blocks.extend(cut.scope.paths().into_iter().map(block));
    }
    blocks
}

/// All that bears on these Links, from the store and outside it.
pub fn rules<'k>(
    hub: &Hub,
    db: &Db<'_>,
    keys: impl IntoIterator<Item = &'k LinkKey>,
) -> Result<Rules> {
    let outside = outside_blocks(hub);
    let mut rules = db.rules(keys)?;
    rules.add_blocks(outside);
    Ok(rules)
}

/// Each record, with its Link's permits and blocks if it is the newest.
pub fn with_grounds(hub: &Hub, db: &Db<'_>, rows: &[LinkRow]) -> Result<Vec<Link>> {
    let rules = rules(hub, db, rows.iter().map(|row| &row.key))?;
    let grounds =
        |row: &LinkRow| row.effective.then(|| Grounds::from(&evaluate(&rules, &row.key, db.now)));
    Ok(rows
        .iter()
        .map(|row| Link { grounds: grounds(row), ..with_path(hub, row.clone()) })
        .collect())
}

/// Makes records show the barriers that the database has not heard of. Take the `cuts` before you
/// read the records, or one that is stored meanwhile is in neither.
pub fn show_barriers<'a>(
    hub: &Hub,
    cuts: &[WaitingCut],
    links: impl IntoIterator<Item = &'a mut LinkRow>,
) {
    let barriers = hub.folder.barriers();
    let is_disabled = hub.folder.is_disabled();
    let is_any = !cuts.is_empty() || !barriers.blocks.is_empty();
    let fleet =
        if is_any { hub.folder.nodes(hub.mesh().network).fleet() } else { Default::default() };
    let barriers =
        Barriers { cuts: cuts.iter().map(|(cut, ..)| cut.clone()).collect(), ..barriers };
    for link in links.into_iter().filter(|link| link.desired == DesiredState::Active) {
        if let Some((_, closing, is_confirmed)) =
            cuts.iter().find(|(cut, ..)| cut.scope.covers(&link.key, &fleet))
        {
            link.actual = ActualState::Suspended;
            if let Some(Closing { actor, command: Command::Disable(_), .. }) = closing {
                (link.desired, link.actual) = (DesiredState::Disabled, ActualState::Disabled);
                link.disabled_by = Some(actor.clone());
            }
            if !is_confirmed {
                link.actual = ActualState::Partial;
            }
        } else if (is_disabled || barriers.block_on(&link.key, &fleet).is_some())
            && !link.is_drifted()
        {
            link.actual = ActualState::Blocked;
        } else if is_any && link.key.service().is_wide() {
            let closed = link.terms.holes.iter().copied().chain(barriers.holes(&link.key, &fleet));
            link.terms.holes = link.key.service().without(link.key.service().without(closed));
        }
        let is_closed = matches!(
            link.actual,
            ActualState::Suspended | ActualState::Disabled | ActualState::Blocked
        );
        if is_closed && let Some(doubt) = hub.leases.with(|ledger| ledger.doubt_about(&link.key)) {
            (link.actual, link.last_error) = (ActualState::Partial, Some(doubt.to_string()));
        }
    }
}

/// For each record. One that is not open has none, nor has any if the kernel cannot be asked.
pub async fn usage(hub: &Hub, rows: &[LinkRow]) -> Vec<Option<LinkUsage>> {
    let is_open = |row: &LinkRow| row.effective && row.actual == ActualState::Active;
    let activity = match rows.iter().any(is_open) {
        true => hub.readings.activity.recent(hub.helper()).await.ok(),
        false => None,
    };
    let direct = direct_usage(hub, rows.iter().filter(|row| is_open(row))).await.ok();
    let usage = |row: &LinkRow| {
        let counters = activity.as_ref().filter(|_| is_open(row))?.of(&row.key)?;
        let direct = match &direct {
            Some(all) => all.get(&row.id).copied().unwrap_or_default(),
            // The hub's part alone would make a busy Link look unused.
            None if row.terms.is_direct => return None,
            None => LinkUsage::default(),
        };
        Some(LinkUsage {
            connections: counters.connections.saturating_add(direct.connections),
            bytes: (counters.bytes + row.earlier_bytes).saturating_add(direct.bytes),
        })
    };
    rows.iter().map(usage).collect()
}

/// By the id of the record. Of a target that does not answer, it is what was last reported.
async fn direct_usage(
    hub: &Hub,
    rows: impl Iterator<Item = &LinkRow>,
) -> Result<BTreeMap<Uuid, LinkUsage>> {
    let direct = rows.filter(|row| row.terms.is_direct);
    let targets = BTreeSet::from_iter(direct.map(|row| row.key.target().clone()));
    if !targets.is_empty() {
        direct_targets::call(hub, Some(targets), Want::Counts, direct_targets::FRESH).await?;
    }
    hub.run(|hub| hub.flows.database.read(|db| db.direct_usage())).await
}
