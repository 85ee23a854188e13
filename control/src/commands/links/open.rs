//! `smm link add` and `extend`, which state the end of the operator's own permit afresh.

use std::time::Duration;

use smm_model::LinkKey;
use smm_model::access::{PermitKind, evaluate};

use crate::commands::change::Change;
use crate::commands::nodes::lookup;
use crate::commands::permits;
use crate::error::{Error, Kind, Result};
use crate::link_records::timed;

pub fn open(change: &mut Change<'_>, keys: &[LinkKey], ttl: Option<Duration>) -> Result<()> {
    for key in keys {
        lookup::require_linkable(change, key)?;
        state_end(change, key, ttl)?;
    }
    change.require_room(0)
}

/// As [`open`], for a Link that nothing else wants.
pub fn create(change: &mut Change<'_>, key: &LinkKey, ttl: Option<Duration>) -> Result<()> {
    match change.live_link(key)? {
        Some(link) => {
            Err(Error::new(Kind::LinkActive, format!("{key} is already active")).about(link))
        }
        None => open(change, std::slice::from_ref(key), ttl),
    }
}

/// Makes each Link end `ttl` from now. Where that is sooner, no other permit may outlast it.
pub fn extend(change: &mut Change<'_>, keys: &[LinkKey], ttl: Duration) -> Result<()> {
    let rules = change.rules(keys)?;
    for key in keys {
        lookup::require_ends(change, key)?;
        let decision = evaluate(&rules, key, change.now);
        let Some(longest) = decision.deciding else {
            let error = Error::new(Kind::LinkNotActive, format!("{key} is not open"));
            return Err(error.hint("`smm link add` opens it"));
        };
        if decision.has(PermitKind::File) && decision.block_on_file().is_none() {
            let error =
                Error::new(Kind::LinkInFile, format!("{key} is the policy file's, and has no end"));
            return Err(error.hint("take it out of the file, or `smm link disable` it"));
        }
        if longest.is_live(change.now + ttl) {
            let mut others =
                decision.permits.iter().filter(|permit| !permit.is_own(&change.by.actor));
            others.try_for_each(|permit| permits::end(change, permit, "shortened the Link"))?;
        }
        state_end(change, key, Some(ttl))?;
    }
    Ok(())
}

fn state_end(change: &mut Change<'_>, key: &LinkKey, ttl: Option<Duration>) -> Result<()> {
    let (end, by) = (ttl.map(|ttl| change.now + ttl), &change.by);
    let own = change.permits_on(key)?.into_iter().find(|permit| permit.is_own(&by.actor));
    if own.is_some_and(|own| own.ends_at == end && ["", &own.reason].contains(&&*by.reason)) {
        return change.confirm_links([key.clone()]);
    }
    let was_live = change.live_link(key)?.is_some();
    change.put_permit(key, by, end)?;
    match change.count_as_changed(key)? {
        Some(id) if was_live => change.did("link.extend", id, timed(key, end)),
        _ => Ok(()),
    }
}
