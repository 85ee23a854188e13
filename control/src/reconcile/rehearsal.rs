//! A standby's pass. It writes nothing to the database, and readies the kernel behind the shut fence,
//! so that a takeover finds little left to do.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use smm_model::barrier::Barriers;
use smm_model::helper::{Apply, Version};
use smm_model::reconcile::{Scope, judge, plan};

use super::converge::{Nodes, Stored, add_barriers, forget};
use super::cuts::Cuts;
use super::folder::MeshFolder;
use super::helper::Helper;
use crate::store::Store;

/// Gives the audit record that the kernel has reached. `acknowledged` is the least that may be.
pub fn rehearse(
    store: &Store,
    folder: &MeshFolder,
    helper: &mut impl Helper,
    cuts: &Cuts,
    acknowledged: impl Fn() -> u64,
    certificate_grace: Duration,
) -> Result<u64> {
    let (marker, on_disk, none) = (folder.marker(), folder.barriers(), BTreeSet::new());
    // In this order: a cut leaves the list once its record is acknowledged.
    let cuts = Vec::from_iter(cuts.all().into_iter().map(|(cut, _)| cut));
    let (least, mut listing) = (acknowledged(), helper.list()?);
    let (stored, record) = store.read(|db| {
        Ok((
            Stored::read(db, &none, Some(&listing), Nodes::All, certificate_grace)?,
            db.newest_record()?,
        ))
    })?;
    if record < least {
        bail!("the database is an older copy");
    }
    let Stored { nodes, mut rules, records, booted_at, .. } = stored;
    let now = || booted_at + store.clock().read().uptime;
    add_barriers(&mut rules, &on_disk.blocks, &cuts, now());
    listing.move_to_clock(booted_at);
    let (file, scope) = (folder.nodes(folder.mesh()?.network), Scope::Listed(&listing));
    let mut plan = plan(&nodes, &file, &BTreeSet::new(), records, &rules, scope, now());
    plan.changes.extend(forget(&on_disk.cuts, &cuts));
    if plan.needs_helper() {
        let (changes, booted_at) = (plan.changes.clone(), Some(booted_at));
        let applied =
            helper.apply(&Apply { version: Version, changes, rule_handles: None, booted_at })?;
        let barriers = Barriers { cuts, ..on_disk };
        let judgement = judge(&plan, Ok(&applied), &barriers, &rules.fleet, now());
        if let Some((node, error)) = judgement.peer_errors.first() {
            bail!("{node} cannot be made a peer: {error}");
        }
    }
    if let Some(generation) = marker.and_then(|marker| marker.parse().ok()) {
        helper.consume_marker(generation)?;
    }
    Ok(record)
}
