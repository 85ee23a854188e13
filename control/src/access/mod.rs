//! Access that nodes ask for. Approved requests hold a Link together, and it closes with the last.

pub mod grants;
pub mod requests;

use std::collections::BTreeSet;

use smm_api::{Manager, RequestState};
use smm_model::LinkKey;

use crate::error::Result;
use crate::links::{self, Author, Touched};
use crate::nodes;
use crate::store::Db;

/// Stands as `disabledBy` on a Link that closed with its last request. No user's name has a colon.
pub const LAST_REQUEST: &str = "smm:last-request";
/// Stands as `decidedBy` on a request that a grant approved.
pub const BY_GRANT: &str = "smm:grant";

/// An operator's disable: ends the requests that hold these Links, and suspends their grants.
/// Gives a sentence for each grant.
pub fn cut(db: &Db<'_>, by: Author<'_>, is_cut: impl Fn(&LinkKey) -> bool) -> Result<Vec<String>> {
    let note = format!("{} disabled the Link", by.actor);
    for request in db.open_requests(None)? {
        if request.state == RequestState::Approved && is_cut(&request.key()?) {
            requests::finish(db, request, RequestState::Revoked, &note)?;
        }
    }
    let mut said = Vec::new();
    for grant in db.grants()? {
        let key = grant.key()?;
        if is_cut(&key) && grants::suspend(db, by, grant)? {
            said.push(format!(
                "the grant for {key} is suspended until `smm grant resume {}`",
                key.operands()
            ));
        }
    }
    Ok(said)
}

/// Makes each Link last exactly as long as an approved request holds it. One that is not the
/// requests' own is never changed: if it ends first, theirs takes its place. A full hub does not
/// refuse that, or one Link would keep every overdue lease from ending.
pub fn settle(db: &Db<'_>, keys: BTreeSet<LinkKey>) -> Result<Touched> {
    let mut touched = Touched::default();
    for key in keys {
        let link = links::live(db, &key)?;
        match (db.longest_hold(&key)?, link) {
            (None, Some(link)) if link.managed_by == Manager::Request => {
                links::end(db, Author { actor: LAST_REQUEST, reason: "" }, &link)?;
                touched.push(link.id, true);
            }
            (Some(hold), Some(link)) => {
                let differs =
                    link.managed_by == Manager::Request && link.expires_at != Some(hold.ends_at);
                if differs {
                    links::set_lifetime(db, &link, Some(hold.ends_at.since(db.now)))?;
                }
                touched.push(link.id, differs);
            }
            (Some(hold), None) if nodes::require_linkable(db, &key).is_ok() => {
                let by = Author {
                    actor: hold.decided_by.as_deref().unwrap_or(BY_GRANT),
                    reason: &hold.reason,
                };
                let ttl = Some(hold.ends_at.since(db.now));
                touched.push(links::create(db, by, &key, ttl, Manager::Request)?, true);
            }
            _ => {}
        }
    }
    Ok(touched)
}
