//! `smm link add` and `extend`, which state the end of the operator's own permit afresh.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smm_api::MAX_OPEN_LINKS;
use smm_model::access::{Fleet, Pattern, Permit, PermitKind, Stops, evaluate};
use smm_model::{LinkKey, Time};

use crate::commands::change::{Change, require_few};
use crate::commands::nodes::lookup;
use crate::commands::permits;
use crate::error::{Error, Kind, Result};
use crate::link_records::{marked, timed};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Opened {
    /// Whether any permit has changed.
    pub changed: bool,
    /// Where the operator's permit was direct, and is not now.
    pub were_direct: Vec<Pattern>,
}

/// A permit of the operator's, as it is to be.
struct Restated<'a> {
    pattern: &'a Pattern,
    serial: u64,
    is_direct: bool,
}

pub fn open(
    change: &mut Change<'_>,
    patterns: &[Pattern],
    ttl: Option<Duration>,
    is_direct: bool,
) -> Result<Opened> {
    let (fleet, end) = (change.fleet_for(patterns)?, ttl.map(|ttl| change.now + ttl));
    require_few(&fleet, patterns, MAX_OPEN_LINKS)?;
    let (serial, mut restated, mut were_direct) = (change.next_serial()?, Vec::new(), Vec::new());
    let blocks =
        if patterns.iter().any(Pattern::is_broad) { change.blocks(None)? } else { Vec::new() };
    for pattern in patterns {
        lookup::require_linkable(change, pattern)?;
        // Stating it again opens what disables have taken out of it since.
        let has_holes = |own: &Permit| {
            let mut stopping = blocks.iter().filter(|it| it.stops == Stops::File && it.stops(own));
            stopping.any(|it| it.paths.pattern().is_some_and(|part| fleet.meet(&part, pattern)))
        };
        let is_same = |own: &Permit| {
            (own.ends_at, own.direct) == (end, is_direct)
                && ["", &own.reason].contains(&&*change.by.reason)
        };
        let own = change.permits_on(pattern)?.into_iter().find(|it| it.is_own(&change.by.actor));
        if own.as_ref().is_some_and(|own| own.direct && !is_direct) {
            were_direct.push(pattern.clone());
        }
        if own.is_none_or(|own| !is_same(&own) || has_holes(&own)) {
            restated.push(Restated { pattern, serial, is_direct });
        }
    }
    state_ends(change, &fleet, patterns, &restated, end)?;
    change.require_room(0).map(|()| Opened { changed: !restated.is_empty(), were_direct })
}

/// As [`open`], for a Link that nothing else wants.
pub fn create(
    change: &mut Change<'_>,
    key: &LinkKey,
    ttl: Option<Duration>,
    is_direct: bool,
) -> Result<Opened> {
    match change.live_link(key)? {
        Some(link) => {
            Err(Error::new(Kind::LinkActive, format!("{key} is already active")).about(link))
        }
        None => open(change, &[key.into()], ttl, is_direct),
    }
}

/// Makes each Link end `ttl` from now. Where that is sooner, no other permit may outlast it. It opens
/// nothing that a disable has closed.
pub fn extend(change: &mut Change<'_>, patterns: &[Pattern], ttl: Duration) -> Result<Opened> {
    let (fleet, end, mut restated) = (change.fleet()?, change.now + ttl, Vec::new());
    require_few(&fleet, patterns, MAX_OPEN_LINKS)?;
    let (written, mut others) = (change.written_permits()?, BTreeMap::new());
    let rules = change.rules(&Vec::from_iter(patterns.iter().flat_map(|it| fleet.expand(it))))?;
    for pattern in patterns {
        [&pattern.source, &pattern.target]
            .into_iter()
            .try_for_each(|end| lookup::require_selector(change, end))?;
        let mut is_open = pattern.has_selector();
        for key in fleet.expand(pattern) {
            let decision = evaluate(&rules, &key, change.now);
            if decision.has(PermitKind::File) && decision.block_on_file().is_none() {
                return Err(in_file(&key));
            }
            is_open |= decision.is_wanted();
            let is_shortened = decision.deciding.is_some_and(|longest| longest.is_live(end));
            let is_free = |permit: &&&Permit| {
                !decision.blocks.iter().any(|it| it.stops == Stops::File && it.stops(permit))
            };
            for permit in decision.permits.iter().filter(is_free).filter(|_| is_shortened) {
                match permit.paths.pattern().is_some_and(|own| fleet.holds(pattern, &own)) {
                    true => _ = others.insert(&permit.id, *permit),
                    false if permit.is_live(end) => return Err(held_by_wider(&key, permit)),
                    false => {}
                }
            }
        }
        let is_source = |it: &&Permit| {
            it.paths
                .pattern()
                .is_some_and(|own| own.service == pattern.service && fleet.holds(&own, pattern))
        };
        let serial = match written
            .iter()
            .filter(is_source)
            .max_by_key(|it| (it.kind != PermitKind::File, it.serial))
        {
            Some(permit) if is_open && permit.kind == PermitKind::File => {
                return Err(in_file(pattern));
            }
            Some(permit) if is_open => permit.serial,
            _ => {
                return Err(Error::new(
                    Kind::LinkNotActive,
                    format!("{pattern} is not open by a permit of its own"),
                )
                .hint("`smm link add` opens it"));
            }
        };
        let is_own = |it: &&Permit| it.is_own(&change.by.actor) && it.paths == pattern.into();
        let is_direct_source =
            |it: &Permit| it.direct && it.kind != PermitKind::File && is_source(&it);
        let was_direct = written
            .iter()
            .find(is_own)
            .map_or_else(|| written.iter().any(is_direct_source), |own| own.direct);
        // It takes the place of the permits that it ends.
        let is_direct = was_direct || others.values().copied().any(is_direct_source);
        restated.push(Restated { pattern, serial, is_direct });
    }
    let is_restated = |it: &Permit| {
        it.is_own(&change.by.actor) && it.paths.pattern().is_some_and(|own| patterns.contains(&own))
    };
    others
        .values()
        .filter(|it| !is_restated(it))
        .try_for_each(|it| permits::end(change, it, "shortened the Link"))?;
    state_ends(change, &fleet, patterns, &restated, Some(end))?;
    Ok(Opened { changed: true, ..Opened::default() })
}

/// The Links of `all` are confirmed.
fn state_ends(
    change: &mut Change<'_>,
    fleet: &Fleet,
    all: &[Pattern],
    restated: &[Restated<'_>],
    end: Option<Time>,
) -> Result<()> {
    for &Restated { pattern, serial, is_direct } in restated {
        let id = change.put_permit(pattern, &change.by, end, serial, is_direct)?;
        let details = marked(timed(pattern, end), is_direct);
        match pattern.link().map(|key| change.live_link(&key)).transpose()? {
            Some(Some(link)) => change.did("link.extend", link.id, details)?,
            Some(None) => {}
            None => change.announce("permit.added", "permit.add", id, details)?,
        }
    }
    change.confirm_links(all.iter().flat_map(|it| fleet.expand(it)))?;
    restated
        .iter()
        .flat_map(|it| fleet.expand(it.pattern))
        .try_for_each(|key| change.count_as_changed(&key).map(drop))
}

fn in_file(link: impl std::fmt::Display) -> Error {
    Error::new(Kind::LinkInFile, format!("{link} is the policy file's, and has no end"))
        .hint("take it out of the file, or `smm link disable` it")
}

fn held_by_wider(key: &LinkKey, permit: &Permit) -> Error {
    let operands = key.operands();
    Error::new(Kind::WiderPermit, format!("{key} would stay open by {permit}")).hint(format!(
        "extend that, or `smm link disable {operands}` and then `smm link add {operands} --for …`"
    ))
}
