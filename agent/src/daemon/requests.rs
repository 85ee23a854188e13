//! Lists and ends this node's requests, whoever is following them.

use std::cmp::Reverse;
use std::rc::Rc;
use std::time::Duration;

use smm_api::{AccessRequest, RenewRequests, Renewed, RequestChanged, View};
use smm_client::Error;
use uuid::Uuid;

use super::local_user::LocalUser;
use super::session::Session;
use super::turns::{in_turn, is_refusal};
use crate::local::Refusal;

const RETRY: Duration = Duration::from_millis(500);

/// Those that are pending or approved, newest first.
pub async fn list(session: Option<Rc<Session>>) -> Result<Vec<AccessRequest>, Refusal> {
    let session = session.ok_or_else(Refusal::not_joined)?;
    // The view in hand may lack a request that was made a moment ago.
    let view = in_turn(&session, async |client| client.get("/api/v1/agent/view", &()).await);
    let View { pending, approved, .. } = view.await?;
    let mut requests = look_up(&session, [pending, approved].concat()).await?;
    requests.retain(|request| request.state.is_open());
    requests.sort_by_key(|request| Reverse(request.created_at));
    Ok(requests)
}

pub async fn cancel(
    session: Option<Rc<Session>>,
    user: &LocalUser,
    id: Uuid,
) -> Result<RequestChanged, Refusal> {
    let session = session.ok_or_else(Refusal::not_joined)?;
    let request = look_up(&session, vec![id]).await?.pop().ok_or_else(|| {
        Refusal::new(format!("this node has no request {id}"), "`smm-agent requests` shows them")
    })?;
    if !user.is_root && user.name != request.local_user {
        let detail = format!("this request is {}'s", request.local_user);
        return Err(Refusal::new(detail, "only that user or root may cancel it"));
    }
    let changed = request.state.is_open();
    Ok(RequestChanged { request: release(&session, id).await?, changed })
}

/// Gives up each request whose user has gone, and tries again for as long as the hub is away.
pub async fn withdraw(session: Rc<Session>) {
    let withdrawals = &session.withdrawals;
    loop {
        let id = withdrawals.next_due().await;
        if session.holds.borrow().contains_key(&id) {
            withdrawals.suspend(id);
            continue;
        }
        match release(&session, id).await {
            Err(error) if !is_refusal(&error) => {
                // Its user may have come back meanwhile.
                if withdrawals.is_scheduled(id) {
                    withdrawals.schedule(id, RETRY);
                }
            }
            _ => withdrawals.forget(id),
        }
    }
}

pub async fn release(session: &Session, id: Uuid) -> Result<AccessRequest, Error> {
    let route = format!("/api/v1/agent/requests/{id}/release");
    in_turn(session, async |client| client.post_empty(&route).await).await
}

/// The hub shows a request only by renewing it. So a lease that no job holds is then withdrawn, or
/// looking would keep it alive.
async fn look_up(session: &Session, ids: Vec<Uuid>) -> Result<Vec<AccessRequest>, Error> {
    let body = RenewRequests { ids };
    let renewed =
        in_turn(session, async |client| client.post("/api/v1/agent/requests/renew", &body).await);
    let Renewed { requests, .. } = renewed.await?;
    for request in requests.iter().filter(|request| request.lease && request.state.is_open()) {
        if !session.holds.borrow().contains_key(&request.id) {
            session.withdrawals.note_orphan(request.id);
        }
    }
    Ok(requests)
}
