//! A request's life: asked, decided, renewed and ended.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};
use smm_api::{
    AccessRequest, AskAccess, MAX_OPEN_REQUESTS, MAX_PENDING_REQUESTS, MAX_REQUESTS_AN_HOUR,
    RequestState,
};
use smm_model::{ActualState, LinkKey, NodeId, Time};
use uuid::Uuid;

use super::{BY_GRANT, settle};
use crate::error::{Error, Result};
use crate::links::{self, Author, Touched};
use crate::nodes;
use crate::store::Db;

const MAX_USER_NAME: usize = 256;

/// Opens nothing, unless a grant approves it.
pub fn ask(db: &Db<'_>, source: &NodeId, ask: &AskAccess, patience: Duration) -> Result<Touched> {
    let key = LinkKey::new(source.clone(), ask.target_node_id.clone(), ask.protocol, ask.port)?;
    if let Some(earlier) = db.find_request(ask.id)? {
        return match earlier.key()? == key && earlier.local_user == ask.local_user {
            true => settle(db, [key].into()),
            false => Err(Error::conflict("idempotency-key-reused", "this id is another request's")),
        };
    }
    let actor = format!("agent:{source}");
    let by = Author::new(&actor, ask.reason.as_deref())?;
    links::lifetime(Some(ask.ttl_seconds))?;
    if ask.local_user.len() > MAX_USER_NAME {
        return Err(Error::invalid(format!("localUser has at most {MAX_USER_NAME} bytes")));
    }
    // The hint would tell a node the names of others.
    nodes::require_linkable(db, &key).map_err(|error| error.hint("ask an operator"))?;
    let objection = db.grant_for(&key)?.map(|grant| grant.objection(ask));
    let is_granted = objection == Some(None);
    require_room(db, source, is_granted)?;
    db.insert_request(&key, ask, objection.flatten().as_deref(), db.now + patience)?;
    let request = db.request(ask.id)?;
    by.did(db, "request.create", ask.id, details(&request)?)?;
    if is_granted {
        return approve(db, Author::new(BY_GRANT, None)?, ask.id, None).map(|(_, touched)| touched);
    }
    db.emit("request.pending", ask.id, &details(&request)?).map(|()| Touched::default())
}

/// Its time counts from now. Gives whether it was pending.
pub fn approve(
    db: &Db<'_>,
    by: Author<'_>,
    id: Uuid,
    seconds: Option<u64>,
) -> Result<(bool, Touched)> {
    let request = db.request(id)?;
    let key = request.key()?;
    if request.state == RequestState::Approved {
        return Ok((false, settle(db, [key].into())?));
    }
    require_pending(db, &request)?;
    let seconds = seconds.unwrap_or(request.ttl_seconds);
    if seconds > request.ttl_seconds {
        let detail = format!(
            "{} s were asked for, and an approval can only shorten that",
            request.ttl_seconds
        );
        return Err(Error::invalid(detail).hint("`smm link add` opens a Link for any time"));
    }
    nodes::require_linkable(db, &key)?;
    let ends_at = db.now + links::lifetime(Some(seconds))?.unwrap_or_default();
    let decided_by = Some(by.actor.into());
    let request =
        AccessRequest { state: RequestState::Approved, note: None, ends_at, decided_by, ..request };
    db.update_request(&request)?;
    db.emit("request.approved", id, &details(&request)?)?;
    by.did(db, "request.approve", id, details(&request)?)?;
    let is_new = !db.effective_link(&key)?.is_some_and(|link| links::is_live(db, &link));
    let touched = settle(db, [key].into())?;
    if is_new {
        links::require_room(db, &touched)?;
    }
    Ok((true, touched))
}

/// Gives whether it was pending.
pub fn deny(db: &Db<'_>, by: Author<'_>, id: Uuid) -> Result<bool> {
    let request = db.request(id)?;
    if request.state == RequestState::Denied {
        return Ok(false);
    }
    require_pending(db, &request)?;
    by.did(db, "request.deny", id, details(&request)?)?;
    let note = if by.reason.is_empty() { "no reason was given" } else { by.reason };
    let request = AccessRequest { decided_by: Some(by.actor.into()), ..request };
    finish(db, request, RequestState::Denied, note).map(|()| true)
}

/// Those that are not this node's are passed over.
pub fn renew(db: &Db<'_>, node: &NodeId, ids: &[Uuid]) -> Result<Vec<AccessRequest>> {
    if ids.len() > MAX_OPEN_REQUESTS {
        return Err(Error::invalid(format!(
            "renew at most {MAX_OPEN_REQUESTS} requests at a time"
        )));
    }
    let found =
        ids.iter().filter_map(|id| db.find_request(*id).transpose()).collect::<Result<Vec<_>>>()?;
    let own: Vec<_> = found.into_iter().filter(|request| request.source_node_id == *node).collect();
    own.iter().try_for_each(|request| db.renew_request(request.id)).map(|()| own)
}

pub fn release(db: &Db<'_>, node: &NodeId, id: Uuid) -> Result<Touched> {
    let request = db.find_request(id)?.filter(|request| request.source_node_id == *node);
    let request = request
        .ok_or_else(|| Error::not_found("unknown-request", "this node has no such request"))?;
    end_all(db, [request], RequestState::Ended, "its node gave it up")
}

/// Ends those that are open, and closes the Links that nothing else holds.
pub fn end_all(
    db: &Db<'_>,
    requests: impl IntoIterator<Item = AccessRequest>,
    state: RequestState,
    note: &str,
) -> Result<Touched> {
    let mut keys = BTreeSet::new();
    for request in requests.into_iter().filter(|request| request.state.is_open()) {
        keys.insert(request.key()?);
        finish(db, request, state, note)?;
    }
    settle(db, keys)
}

/// Whether [`sweep`] has work. It only reads, so that an idle hub writes nothing.
pub fn need_sweeping(db: &Db<'_>, silence: Time) -> Result<bool> {
    Ok(!db.overdue_requests(silence)?.is_empty() || !without_link(db)?.is_empty())
}

/// Ends the requests whose time is up, and the leases that were last renewed before `silence`.
pub fn sweep(db: &Db<'_>, silence: Time) -> Result<Touched> {
    let mut keys = without_link(db)?;
    for request in db.overdue_requests(silence)? {
        keys.insert(request.key()?);
        let (state, note) = match (request.ends_at <= db.now, request.state) {
            (true, RequestState::Pending) => (RequestState::Lapsed, "nobody decided in time"),
            (true, _) => (RequestState::Ended, "its time is up"),
            (false, _) => (RequestState::Ended, "its node stopped renewing it"),
        };
        finish(db, request, state, note)?;
    }
    settle(db, keys)
}

pub(super) fn finish(
    db: &Db<'_>,
    request: AccessRequest,
    state: RequestState,
    note: &str,
) -> Result<()> {
    let request = AccessRequest { state, note: Some(note.into()), ends_at: db.now, ..request };
    db.update_request(&request)?;
    db.emit(&format!("request.{state}"), request.id, &details(&request)?)
}

/// Approved requests that shared somebody else's Link, which has run out.
fn without_link(db: &Db<'_>) -> Result<BTreeSet<LinkKey>> {
    let mut keys = BTreeSet::new();
    for request in db.open_requests(None)? {
        // The kernel counts whole seconds, so the requests' own Link may end a moment before them.
        let has_time = request.ends_at > db.now + Duration::from_secs(1);
        let key = request.key()?;
        let is_lacking = request.state == RequestState::Approved
            && request.link_state.is_none_or(|state| state == ActualState::Disabled);
        if is_lacking && has_time && nodes::require_linkable(db, &key).is_ok() {
            keys.insert(key);
        }
    }
    Ok(keys)
}

fn require_pending(db: &Db<'_>, request: &AccessRequest) -> Result<()> {
    let state = match request.state {
        RequestState::Pending if request.ends_at > db.now => return Ok(()),
        RequestState::Pending => RequestState::Lapsed,
        state => state,
    };
    let hint = match state {
        RequestState::Approved => "`smm link disable` takes the access back",
        _ => "the node can ask again",
    };
    Err(Error::conflict("request-not-pending", format!("this request is already {state}"))
        .hint(hint))
}

fn require_room(db: &Db<'_>, source: &NodeId, is_granted: bool) -> Result<()> {
    let (open, pending) = db.count_open_and_pending_requests(source)?;
    let recent = db.count_requests_since(source, db.now - Duration::from_hours(1))?;
    let limits = [
        (if is_granted { 0 } else { pending }, MAX_PENDING_REQUESTS, "waiting for a person"),
        (open, MAX_OPEN_REQUESTS, "waiting or approved"),
        (recent, MAX_REQUESTS_AN_HOUR, "from the last hour"),
    ];
    match limits.into_iter().find(|(count, most, _)| count >= most) {
        Some((_, most, which)) => Err(Error::new(
            StatusCode::TOO_MANY_REQUESTS,
            "too-many-requests",
            format!("{source} already has {most} requests {which}"),
        )),
        None => Ok(()),
    }
}

/// Names both sides, in every event and audit record.
fn details(request: &AccessRequest) -> Result<Value> {
    let mut details = links::describe(&request.key()?);
    details["requestedBy"] = json!(format!("{}@{}", request.local_user, request.source_node_id));
    details["ttlSeconds"] = json!(request.ttl_seconds);
    details["endsAt"] = json!(request.ends_at);
    details["decidedBy"] = json!(request.decided_by);
    Ok(details)
}
