//! `smm link disable`: ends the operators' and jobs' permits that it covers wholly, and blocks the rest.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use smm_api::Selection;
use smm_model::LinkKey;
use smm_model::access::{Block, BlockKind, Fleet, Pattern, PermitKind, Selector, evaluate};

use super::select::select;
use crate::commands::change::Change;
use crate::commands::{grants, permits};
use crate::error::Result;
use crate::store::{AT_ONCE, Db, GrantRow};

#[derive(Default, Serialize, Deserialize)]
pub struct Disabled {
    pub suspended_grants: usize,
    /// The policy file's Links that it has just blocked.
    pub held_links: usize,
    /// The paths of those grants.
    #[serde(default)]
    pub granted: BTreeSet<Pattern>,
    #[serde(default)]
    pub has_blocked: bool,
    pub first_held: Option<Pattern>,
}

/// The Links that were wanted before the disable, each with whether the file permits it.
struct Wanted<'a> {
    fleet: &'a Fleet,
    all: BTreeMap<Pattern, bool>,
    wide: Vec<(Pattern, bool)>,
}

pub fn disable(change: &mut Change<'_>, selection: &Selection) -> Result<Disabled> {
    let (shown, patterns) = (select(change, selection)?, selection.patterns()?);
    let fleet = if patterns.is_empty() { change.fleet()? } else { change.fleet_for(&patterns)? };
    let named = match selection {
        Selection::All => covered(change, &fleet, &Selector::Any)?,
        Selection::Node(nodes) => covered(change, &fleet, nodes)?,
        Selection::Id(_) => {
            with_inner(change, &fleet, shown.iter().take(1).map(Pattern::from).collect())?
        }
        _ => with_inner(change, &fleet, patterns)?,
    };
    let (wanted, operands) =
        (Wanted::read(change, &fleet, &shown)?, selection.operands(shown.first()));
    let (mut own_grants, mut wider_grants) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for grant in change.grants()? {
        if named.contains(&grant.pattern) {
            own_grants.entry(grant.pattern.clone()).or_default().push(grant);
        } else if grant.pattern.is_broad() {
            wider_grants.push(grant);
        }
    }
    let (mut disabled, mut held, mut unaudited) = (Disabled::default(), BTreeSet::new(), 0);
    let (serial, named) = (change.next_serial()?, Vec::from_iter(&named));
    for patterns in named.chunks(AT_ONCE) {
        for (&pattern, found) in patterns.iter().zip(change.found_by_disable(patterns, &operands)?)
        {
            let (met, block) = (
                wanted.meeting(pattern),
                Block { serial, ..permits::block_on_file(change, pattern) },
            );
            let is_new = found.block_on_file.is_none();
            if is_new {
                change.forget_disables_of(pattern)?;
                change.put_disable_block(&block, true)?;
            } else if found.block_on_file.is_some_and(|it| it.serial < serial) {
                change.put_disable_block(&block, false)?;
                // The disable that last closed the Link is the one whose reason counts.
                if !met.is_empty() {
                    change.restate_disable(pattern, &change.by)?;
                }
            }
            change.note_disable(pattern, &operands)?;
            let is_news = is_new || !found.is_named;
            for permit in found.permits.iter().filter(|it| it.kind != PermitKind::File) {
                permits::set_aside(change, permit)?;
                disabled.has_blocked = true;
            }
            let of_file = Vec::from_iter(
                met.iter().filter(|(_, is_files)| is_new && *is_files).map(|(link, _)| *link),
            );
            if !of_file.is_empty() {
                disabled.first_held.get_or_insert_with(|| pattern.clone());
            }
            // A Link that closes has a record in the audit of its own.
            unaudited +=
                usize::from(!of_file.is_empty() || (is_news && !wanted.all.contains_key(pattern)));
            disabled.has_blocked |= is_new;
            held.extend(of_file);
            let wider = wider_grants.iter().filter(|grant| fleet.meet(pattern, &grant.pattern));
            suspend_grants(
                change,
                pattern,
                own_grants.get(pattern).into_iter().flatten().chain(wider),
                &mut disabled,
            )?;
        }
    }
    change.confirm_links(shown)?;
    if unaudited > 0 {
        change.did("link.hold", &operands, json!({"links": unaudited}))?;
    }
    Ok(Disabled { held_links: held.len(), ..disabled })
}

fn suspend_grants<'g>(
    change: &Change<'_>,
    part: &Pattern,
    all: impl Iterator<Item = &'g GrantRow>,
    disabled: &mut Disabled,
) -> Result<()> {
    for grant in all {
        if grants::suspend(change, grant, part, BlockKind::Disable, true)? {
            disabled.suspended_grants += 1;
            disabled.granted.insert(grant.pattern.clone());
        }
    }
    Ok(())
}

/// Every path of these nodes that a permit, a grant, an order, a rollback or an undo could open.
pub fn covered(db: &Db<'_>, fleet: &Fleet, nodes: &Selector) -> Result<BTreeSet<Pattern>> {
    let mut all = BTreeSet::new();
    for nodes in fleet.with_resources(nodes) {
        all.extend(
            db.named_patterns(nodes.node())?
                .iter()
                .flat_map(|pattern| fleet.narrow(pattern, &nodes)),
        );
    }
    Ok(all)
}

/// These paths, and those of the permits and grants that lie wholly within them.
fn with_inner(db: &Db<'_>, fleet: &Fleet, asked: Vec<Pattern>) -> Result<BTreeSet<Pattern>> {
    let broad = Vec::from_iter(asked.iter().filter(|it| it.is_broad()));
    let mut all = BTreeSet::new();
    if !broad.is_empty() {
        let permits = db.permits(None)?.into_iter().filter(|it| it.kind != PermitKind::File);
        all.extend(
            permits
                .filter_map(|it| it.paths.pattern())
                .chain(db.grants()?.into_iter().map(|it| it.pattern)),
        );
        all.retain(|inner| broad.iter().any(|outer| fleet.holds(outer, inner)));
    }
    Ok(all.into_iter().chain(asked).collect())
}

impl<'a> Wanted<'a> {
    fn read(db: &Db<'_>, fleet: &'a Fleet, keys: &[LinkKey]) -> Result<Self> {
        let rules = db.rules(keys)?;
        let decisions = keys
            .iter()
            .map(|key| (key, evaluate(&rules, key, db.now)))
            .filter(|(_, it)| it.is_wanted());
        let all = BTreeMap::<Pattern, _>::from_iter(decisions.map(|(key, it)| {
            (key.into(), it.has(PermitKind::File) && it.block_on_file().is_none())
        }));
        let wide = all
            .iter()
            .filter(|(link, _)| link.is_broad())
            .map(|(link, it)| (link.clone(), *it))
            .collect();
        Ok(Self { fleet, all, wide })
    }

    fn meeting(&self, pattern: &Pattern) -> Vec<(&Pattern, bool)> {
        let mut near = match pattern.is_broad() {
            true => Vec::from_iter(self.all.iter()),
            false => self
                .wide
                .iter()
                .map(|(link, it)| (link, it))
                .chain(self.all.get_key_value(pattern))
                .collect(),
        };
        near.retain(|(link, _)| self.fleet.meet(pattern, link));
        near.into_iter().map(|(link, is_files)| (link, *is_files)).collect()
    }
}
