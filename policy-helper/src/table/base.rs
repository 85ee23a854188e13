//! The base chains: loading them without a gap, checking them, and taking them away.

use std::fmt::Write;

use anyhow::Result;
use smm_daemon::file;
use smm_model::direct::PROBE_PORT;
use smm_model::mesh::{Mesh, files};

use super::range_slot::{DRAINING, WIDE};
use super::read::{FLOW_TYPE, Hook, LIVE, RANGES, SET_HAS_TIMEOUTS, Shape};
use super::{
    ADMITTED, CHAIN, FENCE, FENCE_TIMER, LINKS_PER_COMMIT, OldRule, Origin, REFUSING, SET,
    SHORTCUT, Session, TABLE, Transaction, closed_before, denied, fence, nft, shortcut,
};
use crate::folder;

const BASE: &str = include_str!("base.nft");
const RANGES_COUNTER: &str = "counter # unless nft is too old";

/// The chains that hold only smm's rules, as `base.nft` attaches them.
const CHAINS: [(&str, Hook); 16] = [
    ("entrance", Hook::Filter { number: 0, priority: -199 }),
    ("gate", Hook::Filter { number: 0, priority: 1000 }),
    ("to_hub", Hook::Filter { number: 1, priority: 0 }),
    ("transit", Hook::Filter { number: 2, priority: 0 }),
    ("from_hub", Hook::Filter { number: 3, priority: -199 }),
    ("leaving", Hook::Filter { number: 4, priority: 1000 }),
    ("admit", Hook::None),
    ("closed", Hook::None),
    ("cut", Hook::None),
    (FENCE, Hook::None),
    ("knock", Hook::None),
    ("midstream", Hook::None),
    ("refused", Hook::None),
    (SHORTCUT, Hook::None),
    ("unknown_refused", Hook::None),
    ("unknown", Hook::None),
];

const SERVED: (&str, Shape) = ("served", denied::shape(FLOW_TYPE, 65_536));
const FILLING: &str = "filling";
const TIMED_FLAG: Shape =
    Shape { key_type: 2, flags: SET_HAS_TIMEOUTS, timeout_ms: None, size: None };
/// How long connections wait for a pass that never completes, before they are reset.
const LONGEST_FILLING: &str = "5m";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Links {
    /// Unless the table is not the one that smm made.
    Keep,
    /// They came from a saved ruleset, and may have been disabled since.
    Discard,
}

/// Writes the base chains afresh in one transaction, so that no packet meets a half-made table.
/// A fence is shut by it, until its next renewal.
pub fn load(mesh: &Mesh, links: Links) -> Result<()> {
    let network = mesh.network;
    let mut session = Session::open()?;
    let handle =
        |session: &mut Session| session.table_handle().map(|it| it.unwrap_or(0).to_string());
    let (own, found) = (file::read(&folder::path(files::TABLE_HANDLE))?, handle(&mut session)?);
    let links = if own.is_none_or(|own| own.trim() == found) { links } else { Links::Discard };
    let mut script = format!("define mesh = {network}\ndefine hub = {}\n", network.hub());
    writeln!(script, "define knock = {PROBE_PORT}")?;
    writeln!(script, "define wireguard = {}", mesh.bound_port())?;
    let mut doomed = Vec::new();
    for (chain, hook) in CHAINS {
        if let Some(found) = session.hook(chain)? {
            writeln!(script, "flush chain inet {TABLE} {chain}")?;
            doomed.extend((found != hook).then_some(chain));
        }
    }
    let links_is_hooked = session.hook(CHAIN)?.is_some_and(|hook| hook != Hook::None);
    for chain in doomed.into_iter().chain(links_is_hooked.then_some(CHAIN)) {
        writeln!(script, "delete chain inet {TABLE} {chain}")?;
    }
    for (set, shape) in sets() {
        if session.shape(set)?.is_some_and(|found| found != shape) {
            writeln!(script, "delete set inet {TABLE} {set}")?;
        }
    }
    // The kernel refuses to give a set that exists a counter, as after an upgrade of nft.
    let counts_ranges = match session.shape(WIDE)? {
        Some(RANGES) => session.has_counter(WIDE)?,
        _ => nft::reads_counted_ranges(),
    };
    script += &BASE.replace(RANGES_COUNTER, if counts_ranges { "counter" } else { "" });
    if links == Links::Discard || session.shape(SET)? != Some(LIVE) {
        for set in [SET, WIDE, DRAINING, ADMITTED, FILLING] {
            writeln!(script, "flush set inet {TABLE} {set}")?;
        }
        writeln!(
            script,
            "add element inet {TABLE} {FILLING} {{ ipv4 timeout {LONGEST_FILLING} }}"
        )?;
    }
    if session.is_dormant()? == Some(true) {
        // The kernel refuses to wake a table in a transaction that changes its chains.
        nft::load(&format!("add table inet {TABLE}"))?;
    }
    if fence::is_fenced() {
        writeln!(script, "add rule inet {TABLE} {FENCE} drop")?;
    }
    nft::load_stamped(&script)?;
    // An order may have changed the file meanwhile.
    if let Err(error) = fence::follow_file() {
        tracing::warn!("cannot check the fence: {error:#}");
    }
    if let Err(error) = folder::note(files::TABLE_HANDLE, &handle(&mut session)?) {
        tracing::warn!("the next repair will close every Link for a moment: {error:#}");
    }
    match links {
        Links::Keep => Ok(()),
        Links::Discard => delete_managed_rules(&mut session, Origin::Control),
    }
}

/// Every Link is back, so from now on the gate resets what it does not know.
pub fn end_filling() -> Result<()> {
    let mut session = Session::open()?;
    match session.entries(FILLING)?.is_empty() {
        true => Ok(()),
        false => session.commit_stamped(|it| it.empty_set(FILLING)),
    }
}

/// Takes away all that is smm's. The table stays only to hold foreign rules in `links`.
pub fn unload() -> Result<()> {
    let mut session = Session::open()?;
    if session.is_dormant()?.is_none() {
        return Ok(());
    }
    let (jumps, has_foreign_rules) = shortcut::survey(&mut session)?;
    if !has_foreign_rules {
        return nft::load(&format!("delete table inet {TABLE}"));
    }
    let (mut flushes, mut deletions) = (String::new(), String::new());
    for handle in jumps {
        writeln!(flushes, "delete rule inet {TABLE} {CHAIN} handle {handle}")?;
    }
    for (chain, _) in CHAINS {
        if session.hook(chain)?.is_some() {
            writeln!(flushes, "flush chain inet {TABLE} {chain}")?;
            writeln!(deletions, "delete chain inet {TABLE} {chain}")?;
        }
    }
    for (set, _) in sets() {
        if session.shape(set)?.is_some() {
            writeln!(deletions, "delete set inet {TABLE} {set}")?;
        }
    }
    if !deletions.is_empty() {
        nft::load(&(flushes + &deletions))?;
    }
    delete_managed_rules(&mut session, Origin::Hand)
}

/// What can be seen to be wrong. An altered rule cannot; the daemon learns of it by notification.
pub fn faults() -> Result<Vec<String>> {
    let mut session = Session::open()?;
    let mut faults = match session.is_dormant()? {
        None => return Ok(vec!["the table is absent".into()]),
        Some(true) => vec!["the table is dormant".into()],
        Some(false) => Vec::new(),
    };
    for (chain, hook) in CHAINS {
        let has_its_rules = chain == FENCE || session.count_rules(chain)? == rules_in(chain);
        if session.hook(chain)? != Some(hook) || !has_its_rules {
            faults.push(format!("chain {chain} is absent or altered"));
        }
    }
    if session.hook(CHAIN)? != Some(Hook::None) {
        faults.push(format!("chain {CHAIN} is absent or altered"));
    }
    if session.shape(SET)? != Some(LIVE) {
        faults.push(format!("set {SET} is absent or altered"));
    }
    Ok(faults)
}

fn sets() -> impl Iterator<Item = (&'static str, Shape)> {
    denied::SETS.into_iter().chain(closed_before::SETS).chain([
        (SET, LIVE),
        (WIDE, RANGES),
        (DRAINING, RANGES),
        (FILLING, TIMED_FLAG),
        (FENCE_TIMER, TIMED_FLAG),
        (REFUSING, Shape { flags: 0, ..LIVE }),
        (ADMITTED, Shape { flags: 0, ..LIVE }),
        SERVED,
    ])
}

fn delete_managed_rules(session: &mut Session, origin: Origin) -> Result<()> {
    let table = session.rules(CHAIN)?;
    let mut rules = Vec::new();
    for (key, held) in &table.links {
        rules.extend(held.rules.iter().map(|rule| OldRule::of(key, rule)));
    }
    // The kernel looks for each from the start of the chain.
    rules.sort_unstable();
    rules.chunks(LINKS_PER_COMMIT).try_for_each(|rules| {
        session.commit(
            &Transaction { delete_rules: rules.into(), ..Transaction::default() }.by(origin),
        )
    })
}

fn rules_in(chain: &str) -> usize {
    let heading = format!("chain {chain} {{");
    let lines = BASE.lines().map(str::trim).skip_while(|line| *line != heading).skip(1);
    let is_rule = |line: &&str| !line.starts_with('#') && !line.starts_with("type ");
    lines.take_while(|line| *line != "}").filter(is_rule).count()
}
