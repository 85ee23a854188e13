//! Ending permits, of whatever kind.

use serde_json::json;
use smm_api::RequestState;

use smm_model::access::{Block, BlockKind, Pattern, Permit, PermitKind, Stops};
use smm_model::text::quoted;

use super::change::Change;
use super::requests;
use crate::error::{Error, Kind, Result};
use crate::store::describe;

/// `smm permit end`. Whatever else permits its Link stays, and so does the grant that gave it.
pub fn end_one(change: &mut Change<'_>, id: &str) -> Result<bool> {
    let id = id.to_lowercase();
    let Some(permit) = change.find_permit(&id)? else {
        let request = id.parse().ok().map(|id| change.find_request(id)).transpose()?.flatten();
        if request.as_ref().is_some_and(|request| request.state == RequestState::Pending) {
            let error =
                Error::new(Kind::UnknownPermit, "this request is not approved, so it is no permit");
            return Err(error.hint(format!("`smm request deny {id}` ends it")));
        }
        return match request.is_some() || change.has_audit_record("permit.end", &id)? {
            true => Ok(false),
            false => Err(Error::new(
                Kind::UnknownPermit,
                format!("no permit has the id {}", quoted(&id)),
            )
            .hint("`smm permit list` shows them all")),
        };
    };
    let Some(key) = permit.paths.pattern() else { return Ok(false) };
    let has_changed = match permit.kind {
        PermitKind::File => change.add_block(&block_on_file(change, &key))?,
        PermitKind::Operator => change.delete_permit(&permit).map(|()| true)?,
        _ => end(change, &permit, "ended it").map(|()| true)?,
    };
    let links = change.links_on(&[permit.paths.clone()].into(), false)?;
    let links = Vec::from_iter(
        links.into_iter().filter(|it| it.service() == key.service).chain(key.link()),
    );
    if has_changed {
        announce_end(change, &permit)?;
        links.iter().try_for_each(|key| change.count_as_changed(key).map(drop))?;
    }
    change.confirm_links(links).map(|()| has_changed)
}

/// As [`end`], for a disable. An operator's is kept, so that this can be undone.
pub fn set_aside(change: &Change<'_>, permit: &Permit) -> Result<()> {
    match permit.kind {
        PermitKind::Operator => {
            note_end(change, permit).and_then(|()| change.set_permit_aside(permit))
        }
        _ => end(change, permit, "disabled the Link"),
    }
}

/// For an operator's or a job's. `deed` is what the author did, for the job to hear. The file's
/// permits end only with their revision.
pub fn end(change: &Change<'_>, permit: &Permit, deed: &str) -> Result<()> {
    match permit.kind {
        PermitKind::Operator => {
            note_end(change, permit).and_then(|()| change.delete_permit(permit))
        }
        PermitKind::Request => {
            let request = change.request(permit.id.parse().map_err(Error::internal)?)?;
            requests::finish(
                change,
                request,
                RequestState::Revoked,
                &format!("{} {deed}", change.by.actor),
            )
        }
        PermitKind::File => Ok(()),
    }
}

/// The author's disable, as far as it stops the policy file.
pub fn block_on_file(change: &Change<'_>, key: &Pattern) -> Block {
    Block { stops: Stops::File, ..change.block(BlockKind::Disable, key.into()) }
}

/// A permit with a tag or `*` may have no Link whose end would show its own in the audit.
fn note_end(change: &Change<'_>, permit: &Permit) -> Result<()> {
    if permit.paths.link().is_none() { announce_end(change, permit) } else { Ok(()) }
}

pub fn announce_end(change: &Change<'_>, permit: &Permit) -> Result<()> {
    let mut details = permit.paths.pattern().map(describe).unwrap_or_default();
    details["owner"] = json!(permit.owner);
    change.announce("permit.ended", "permit.end", &permit.id, details)
}
