//! A request's life: asked, decided, renewed and ended. While it is approved it is a permit.

use std::time::Duration;

use serde_json::{Value, json};
use smm_api::{
    AskAccess, Grant, MAX_OPEN_REQUESTS, MAX_PENDING_REQUESTS, MAX_REQUESTS_AN_HOUR, RequestState,
    lifetime,
};
use smm_model::{LinkKey, NodeId, Time};
use uuid::Uuid;

use super::change::Change;
use super::nodes::lookup;
use crate::error::{Error, Kind, Result};
use crate::identity::origins;
use crate::link_records::marked;
use crate::store::{Author, Db, RequestRow, describe};

/// Stands as `disabledBy` on a Link that closed with its last request. No user's name has a colon.
pub const LAST_REQUEST: &str = "smm:last-request";
/// Stands as `decidedBy` on a request that a grant approved.
const BY_GRANT: &str = "smm:grant";
const MAX_USER_NAME: usize = 256;

/// Opens nothing, unless a grant approves it.
pub fn ask(
    change: &mut Change<'_>,
    source: &NodeId,
    ask: &AskAccess,
    patience: Duration,
) -> Result<()> {
    let key = LinkKey::new(source.clone(), ask.target_node_id.clone(), ask.protocol, ask.port)?;
    if let Some(earlier) = change.find_request(ask.id)? {
        return match earlier.key == key && earlier.local_user == ask.local_user {
            true => change.confirm_links([key]),
            false => Err(Error::new(Kind::IdempotencyKeyReused, "this id is another request's")),
        };
    }
    lifetime(Some(ask.ttl_seconds))?;
    if ask.local_user.len() > MAX_USER_NAME {
        return Err(Error::invalid(format!("localUser has at most {MAX_USER_NAME} bytes")));
    }
    // The hint would tell a node the names of others.
    lookup::require_linkable(change, &key).map_err(|error| error.hint("ask an operator"))?;
    let grants = change.grants_for(&key)?.into_iter().map(Grant::from);
    let best = grants
        .min_by_key(|grant| (grant.objection(ask).is_some(), !grant.is_for(ask), !grant.direct));
    let objection = best.as_ref().and_then(|grant| grant.objection(ask));
    let best = best.filter(|_| objection.is_none());
    let left =
        best.as_ref().and_then(|it| it.ends_at).map(|end| end.since(change.now).as_secs().max(1));
    let is_direct = best.as_ref().is_some_and(|it| it.direct);
    let (grant, seconds) = (best.map(|it| it.id), ask.ttl_seconds.min(left.unwrap_or(u64::MAX)));
    require_room(change, source, grant.is_some())?;
    change.insert_request(&key, ask, objection.as_deref(), change.now + patience)?;
    let request = RequestRow { grant, is_direct, ..change.request(ask.id)? };
    let mut told = details(&request);
    if let Some(job) = change.node(source)?.and_then(|node| node.origin.job) {
        told["job"] = json!(job);
    }
    change.did("request.create", ask.id, told)?;
    match grant {
        Some(_) => {
            change.as_author(Author::named(BY_GRANT), |change| permit(change, request, seconds))
        }
        None => {
            let mut payload = details(&request);
            payload["reason"] = json!(request.reason);
            change.emit("request.pending", ask.id, &payload)
        }
    }
}

/// Its time counts from now. Gives whether it was pending.
pub fn approve(change: &mut Change<'_>, id: Uuid, seconds: Option<u64>) -> Result<bool> {
    let request = change.request(id)?;
    if request.state == RequestState::Approved {
        return change.confirm_links([request.key]).map(|()| false);
    }
    require_pending(change, &request)?;
    refuse_own(change, &request)?;
    let (asked, seconds) = (request.ttl_seconds, seconds.unwrap_or(request.ttl_seconds));
    if seconds > asked {
        let detail = format!("{asked} s were asked for, and an approval can only shorten that");
        return Err(Error::invalid(detail).hint("`smm link add` opens a Link for any time"));
    }
    lookup::require_linkable(change, &request.key)?;
    permit(change, request, seconds).map(|()| true)
}

/// Gives whether it was pending.
pub fn deny(change: &Change<'_>, id: Uuid) -> Result<bool> {
    let (request, Author { actor, reason, .. }) = (change.request(id)?, &change.by);
    if request.state == RequestState::Denied {
        return Ok(false);
    }
    require_pending(change, &request)?;
    change.did("request.deny", id, details(&request))?;
    let note = if reason.is_empty() { "no reason was given" } else { reason };
    let request = RequestRow { decided_by: Some(actor.clone()), ..request };
    finish(change, request, RequestState::Denied, note).map(|()| true)
}

/// Gives those that are this node's. The others are passed over.
pub fn renew(db: &Db<'_>, node: &NodeId, ids: &[Uuid]) -> Result<Vec<RequestRow>> {
    if ids.len() > MAX_OPEN_REQUESTS {
        return Err(Error::invalid(format!(
            "renew at most {MAX_OPEN_REQUESTS} requests at a time"
        )));
    }
    let found = ids.iter().filter_map(|id| db.find_request(*id).transpose());
    let mut own = found.collect::<Result<Vec<_>>>()?;
    own.retain(|request| request.key.source() == node);
    own.iter().try_for_each(|request| db.renew_request(request.id)).map(|()| own)
}

pub fn release(change: &mut Change<'_>, node: &NodeId, id: Uuid) -> Result<()> {
    let request = change.find_request(id)?.filter(|request| request.key.source() == node);
    let request =
        request.ok_or_else(|| Error::new(Kind::UnknownRequest, "this node has no such request"))?;
    end_all(change, [request], RequestState::Ended, "its node gave it up")
}

/// Ends those that are open.
pub fn end_all(
    change: &mut Change<'_>,
    requests: impl IntoIterator<Item = RequestRow>,
    state: RequestState,
    note: &str,
) -> Result<()> {
    let mut open = requests.into_iter().filter(|request| request.state.is_open());
    change.as_author(Author::named(LAST_REQUEST), |change| {
        open.try_for_each(|it| finish(change, it, state, note))
    })
}

/// Ends the requests whose time is up, and the leases that were last renewed before `silence`.
pub fn sweep(change: &mut Change<'_>, silence: Time) -> Result<()> {
    for request in change.overdue_requests(silence)? {
        let (state, note) = match (request.ends_at <= change.now, request.state) {
            (true, RequestState::Pending) => (RequestState::Lapsed, "nobody decided in time"),
            (true, _) => (RequestState::Ended, "its time is up"),
            (false, _) => (RequestState::Ended, "its node stopped renewing it"),
        };
        end_all(change, [request], state, note)?;
    }
    Ok(())
}

pub fn finish(db: &Db<'_>, request: RequestRow, state: RequestState, note: &str) -> Result<()> {
    let request = RequestRow { state, note: Some(note.into()), ends_at: db.now, ..request };
    db.update_request(&request)?;
    let mut payload = details(&request);
    payload["note"] = note.into();
    db.emit(&format!("request.{state}"), request.id, &payload)
}

fn permit(change: &mut Change<'_>, request: RequestRow, seconds: u64) -> Result<()> {
    let ends_at = change.now + lifetime(Some(seconds))?.unwrap_or_default();
    let (state, decided_by) = (RequestState::Approved, Some(change.by.actor.clone()));
    let request = RequestRow { state, note: None, ends_at, decided_by, ..request };
    change.update_request(&request)?;
    change.announce("request.approved", "request.approve", request.id, details(&request))?;
    change.confirm_links([request.key])?;
    change.require_room(0)
}

/// The node says who asks, so the approver's own machine counts too, under any user's name.
fn refuse_own(change: &Change<'_>, request: &RequestRow) -> Result<()> {
    let Some(caller) = &change.caller else { return Ok(()) };
    let (actor, user, source) = (&caller.actor, &request.local_user, request.key.source());
    let name = actor.rsplit(':').next().and_then(|it| it.split('@').next()).unwrap_or_default();
    let places = change.by.origin.into_iter().chain(caller.last_use.map(|(_, place)| place));
    let why = if name != "root" && name.eq_ignore_ascii_case(user) {
        format!("{user} asked")
    } else if origins::is_only_at(change, source, places)? {
        format!("its login is on {source}, which asked")
    } else {
        return Ok(());
    };
    Err(Error::new(Kind::OwnRequest, format!("{actor} cannot approve its own request: {why}"))
        .hint("ask another operator to approve it"))
}

fn require_pending(db: &Db<'_>, request: &RequestRow) -> Result<()> {
    let state = match request.state {
        RequestState::Pending if request.ends_at > db.now => return Ok(()),
        RequestState::Pending => RequestState::Lapsed,
        state => state,
    };
    let hint = match state {
        RequestState::Approved => format!("`smm permit end {}` takes the access back", request.id),
        _ => "the node can ask again".into(),
    };
    Err(Error::new(Kind::RequestNotPending, format!("this request is already {state}")).hint(hint))
}

fn require_room(db: &Db<'_>, source: &NodeId, is_granted: bool) -> Result<()> {
    let (open, pending) = db.count_open_and_pending_requests(source)?;
    let recent = db.count_requests_since(source, db.now - Duration::from_hours(1))?;
    let limits = [
        (if is_granted { 0 } else { pending }, MAX_PENDING_REQUESTS, "waiting for a person"),
        (open, MAX_OPEN_REQUESTS, "waiting or approved"),
        (recent, MAX_REQUESTS_AN_HOUR, "from the last hour"),
    ];
    limits.into_iter().find(|(count, most, _)| count >= most).map_or(Ok(()), |(_, most, which)| {
        Err(Error::new(
            Kind::TooManyRequests,
            format!("{source} already has {most} requests {which}"),
        ))
    })
}

/// Names both sides, in every event and audit record.
fn details(request: &RequestRow) -> Value {
    let mut details = describe(&request.key);
    details["requestedBy"] = json!(format!("{}@{}", request.local_user, request.key.source()));
    details["ttlSeconds"] = json!(request.ttl_seconds);
    details["endsAt"] = json!(request.ends_at);
    details["decidedBy"] = json!(request.decided_by);
    marked(details, request.is_direct)
}
