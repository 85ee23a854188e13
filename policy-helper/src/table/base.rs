//! The base chains: loading them without a gap, checking them, and taking them away.

use std::fmt::Write;

use anyhow::Result;

use super::read::Hook;
use super::{CHAIN, Reader, SET, TABLE, Transaction, denied, nft};

const BASE: &str = include_str!("base.nft");

/// The chains that hold only smm's rules, as `base.nft` attaches them.
const CHAINS: [(&str, Hook); 5] = [
    ("gate", Hook::Filter { number: 0, priority: 1000 }),
    ("to_hub", Hook::Filter { number: 1, priority: 0 }),
    ("transit", Hook::Filter { number: 2, priority: 0 }),
    ("from_hub", Hook::Filter { number: 3, priority: 0 }),
    ("refused", Hook::None),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Links {
    Keep,
    /// They came from a saved ruleset, and may have been disabled since.
    Discard,
}

/// Writes the base chains afresh in one transaction, so that no packet meets a half-made table.
pub fn load(links: Links) -> Result<()> {
    let mut reader = Reader::open()?;
    let mut script = String::new();
    let mut doomed = Vec::new();
    for (chain, hook) in CHAINS {
        if let Some(found) = reader.hook(chain)? {
            writeln!(script, "flush chain inet {TABLE} {chain}")?;
            doomed.extend((found != hook).then_some(chain));
        }
    }
    let links_is_hooked = reader.hook(CHAIN)?.is_some_and(|hook| hook != Hook::None);
    for chain in doomed.into_iter().chain(links_is_hooked.then_some(CHAIN)) {
        writeln!(script, "delete chain inet {TABLE} {chain}")?;
    }
    for (set, shape) in denied::SETS {
        if reader.shape(set)?.is_some_and(|found| found != shape) {
            writeln!(script, "delete set inet {TABLE} {set}")?;
        }
    }
    match reader.set_is_right()? {
        Some(false) => writeln!(script, "delete set inet {TABLE} {SET}")?,
        Some(true) if links == Links::Discard => writeln!(script, "flush set inet {TABLE} {SET}")?,
        _ => {}
    }
    let mut last = match links == Links::Discard && !links_is_hooked {
        true => managed_rules(&mut reader)?,
        false => Transaction::default(),
    };
    last.stamp();
    if reader.is_dormant()? == Some(true) {
        // The kernel refuses to wake a table in a transaction that changes its chains.
        nft::load(&format!("add table inet {TABLE}"))?;
    }
    nft::load(&format!("{script}{BASE}{last}"))
}

/// Takes away all that is smm's. The table stays only to hold foreign rules in `links`.
pub fn unload() -> Result<()> {
    let mut reader = Reader::open()?;
    if reader.is_dormant()?.is_none() {
        return Ok(());
    }
    let ours = managed_rules(&mut reader)?;
    if reader.count_rules(CHAIN)? == ours.delete_rules.len() {
        return nft::load(&format!("delete table inet {TABLE}"));
    }
    let mut script = ours.to_string();
    for (chain, _) in CHAINS {
        if reader.hook(chain)?.is_some() {
            writeln!(
                script,
                "flush chain inet {TABLE} {chain}\ndelete chain inet {TABLE} {chain}"
            )?;
        }
    }
    for set in denied::SETS.map(|(set, _)| set).into_iter().chain([SET]) {
        if reader.shape(set)?.is_some() {
            writeln!(script, "delete set inet {TABLE} {set}")?;
        }
    }
    if script.is_empty() { Ok(()) } else { nft::load(&script) }
}

/// What can be seen to be wrong. An altered rule cannot; the daemon learns of it by notification.
pub fn faults() -> Result<Vec<String>> {
    let mut reader = Reader::open()?;
    let mut faults = match reader.is_dormant()? {
        None => return Ok(vec!["the table is absent".into()]),
        Some(true) => vec!["the table is dormant".into()],
        Some(false) => Vec::new(),
    };
    for (chain, hook) in CHAINS {
        if reader.hook(chain)? != Some(hook) || reader.count_rules(chain)? != rules_in(chain) {
            faults.push(format!("chain {chain} is absent or altered"));
        }
    }
    if reader.hook(CHAIN)? != Some(Hook::None) {
        faults.push(format!("chain {CHAIN} is absent or altered"));
    }
    if reader.set_is_right()? != Some(true) {
        faults.push(format!("set {SET} is absent or altered"));
    }
    Ok(faults)
}

fn managed_rules(reader: &mut Reader) -> Result<Transaction> {
    let table = reader.rules(CHAIN)?;
    let mut removal = Transaction::default();
    for key in table.links.keys() {
        removal.close(&table, key);
    }
    Ok(removal)
}

fn rules_in(chain: &str) -> usize {
    let heading = format!("chain {chain} {{");
    let lines = BASE.lines().map(str::trim).skip_while(|line| *line != heading).skip(1);
    let is_rule = |line: &&str| !line.starts_with('#') && !line.starts_with("type ");
    lines.take_while(|line| *line != "}").filter(is_rule).count()
}
