//! Ending permits, of whatever kind.

use serde_json::json;
use smm_api::RequestState;
use smm_model::LinkKey;
use smm_model::access::{Block, BlockKind, Permit, PermitKind, Stops};
use smm_model::text::quoted;

use super::change::Change;
use super::requests;
use crate::error::{Error, Kind, Result};
use crate::store::describe;

/// `smm permit end`. Whatever else permits its Link stays, and so does the grant that gave it.
pub fn end_one(change: &mut Change<'_>, id: &str) -> Result<()> {
    let id = id.to_lowercase();
    let Some(permit) = change.find_permit(&id)? else {
        let request = id.parse().ok().map(|id| change.find_request(id)).transpose()?.flatten();
        if request.as_ref().is_some_and(|request| request.state == RequestState::Pending) {
            let error =
                Error::new(Kind::UnknownPermit, "this request is not approved, so it is no permit");
            return Err(error.hint(format!("`smm request deny {id}` ends it")));
        }
        return match request.is_some() || change.has_audit_record("permit.end", &id)? {
            true => Ok(()),
            false => Err(Error::new(
                Kind::UnknownPermit,
                format!("no permit has the id {}", quoted(&id)),
            )
            .hint("`smm permit list` shows them all")),
        };
    };
    let Some(key) = permit.paths.link() else { return Ok(()) };
    let has_changed = match permit.kind {
        PermitKind::File => change.add_block(&block_on_file(change, &key))?,
        _ => end(change, &permit, "ended it").map(|()| true)?,
    };
    if has_changed {
        let mut details = describe(&key);
        details["owner"] = json!(permit.owner);
        change.announce("permit.ended", "permit.end", &id, details)?;
        change.count_as_changed(&key)?;
    }
    change.confirm_links([key])
}

/// For an operator's or a job's. `deed` is what the author did, for the job to hear. The file's
/// permits end only with their revision.
pub fn end(change: &Change<'_>, permit: &Permit, deed: &str) -> Result<()> {
    match permit.kind {
        PermitKind::Operator => change.delete_permit(permit),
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
pub fn block_on_file(change: &Change<'_>, key: &LinkKey) -> Block {
    Block { stops: Stops::File, ..change.block(BlockKind::Disable, key.into()) }
}
