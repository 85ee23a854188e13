//! `root-copy`: enforces what root did on other hubs. It cannot touch what root did on this one.

use anyhow::{Result, ensure};
use smm_daemon::{barriers, copies};
use smm_model::barrier::{Blocked, CutScope, LONGEST_USER_NAME};
use smm_model::copies::{Copies, OrderId};
use smm_model::text::printable;

use crate::cut::{Outcome, cut};
use crate::firewall::switch;
use crate::folder;
use crate::table::{Origin, Unavailable};

/// It cuts for all the copies each time, and so finishes what a call that broke off has left.
pub fn take(heard: &Copies) -> Result<()> {
    let is_name = |by: &str| by.chars().count() <= LONGEST_USER_NAME && printable(by) == by;
    ensure!(heard.orders.iter().all(|it| is_name(&it.by)), "a copy has an invalid user name");
    let mut wanted = copies::read(folder::root())?;
    wanted.merge(heard, &barriers::own_orders(folder::root())?);
    let keep = || copies::edit(folder::root(), |copies| merge(copies, heard));
    if wanted.disable().is_some() {
        return switch::disable(|| folder::lock_gate().and_then(|_lock| keep())).map(drop);
    }
    if wanted.orders.is_empty() {
        return folder::lock_gate().and_then(|_lock| keep());
    }
    let ids = wanted.orders.iter().map(|order| &order.id);
    let known = ids.clone().filter_map(|id| match &id.subject {
        Some(Blocked::Link(key)) => Some(key.clone()),
        _ => None,
    });
    let scope = CutScope::Several(ids.map(OrderId::scope).collect());
    let Outcome { closed, kept } = cut(&scope, &Vec::from_iter(known), Origin::Hand, keep);
    match closed {
        // With no table the guard lets nothing through.
        Err(error) if !error.is::<Unavailable>() => Err(error),
        _ => kept,
    }
}

fn merge(copies: &mut Copies, heard: &Copies) -> Result<()> {
    let before = copies.orders.clone();
    copies.merge(heard, &barriers::own_orders(folder::root())?);
    let mut lifted = before.iter().filter(|order| !copies.has(&order.id));
    lifted.try_for_each(|order| barriers::note_lifting(folder::root(), order.id.scope()))
}
