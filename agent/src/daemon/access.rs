//! Carries local users' requests to the hub, and renews a lease for as long as its job is connected.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use smm_api::{AccessRequest, AskAccess, RenewRequests, Renewed};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::hub::call;
use super::session::Session;
use super::turns::{in_turn, is_refusal};
use super::withdrawals::GRACE;
use super::{local_user, requests};
use crate::local::{Keep, Line, MAX_QUESTION, PATIENCE, Progress, Refusal, Wish};

const RETRY: Duration = Duration::from_secs(1);
const REST_PER_LEASE: Duration = Duration::from_millis(2);

/// How the following of a request came to an end.
enum Parting {
    /// The request is no longer open.
    Over,
    /// The user has said that it is to outlive them.
    Kept,
    HungUp,
    /// The agent has let go of it, not the user, who asks again and so learns why.
    LetGo,
}

/// Ends when the request does, or when the user hangs up, which gives up a lease or a wait.
pub async fn attend(session: Option<Rc<Session>>, line: &mut Line, wish: Wish) -> Result<()> {
    let Some(session) = session else {
        return line.send(&Progress::Refused(Refusal::not_joined())).await;
    };
    let (id, withdrawals) = (wish.id, &session.withdrawals);
    ensure!(!session.holds.borrow().contains_key(&id), "this request is attended already");
    let (awaited, ask) = (wish.awaited, local_user::on_behalf(line.stream(), wish)?);
    withdrawals.suspend(id);
    let request = match submit(&session, &ask).await {
        Ok(request) => request,
        Err(failure) => {
            withdrawals.schedule(id, GRACE);
            return line.send(&failure).await;
        }
    };
    // Not before the hub has taken the id as this user's, or one could withdraw another's request.
    if awaited {
        withdrawals.watch(id)
    } else {
        withdrawals.forget(id)
    }
    let (news, state) = watch::channel(request);
    session.holds.borrow_mut().insert(id, news);
    session.renewal_due.notify_one();
    let parting = follow(line, state).await;
    session.holds.borrow_mut().remove(&id);
    match parting {
        // If this fails, the lease ends for want of renewal.
        Parting::Over | Parting::Kept | Parting::HungUp if ask.lease => {
            line.send(&Progress::State(requests::release(&session, id).await?.into())).await?;
        }
        Parting::Over => withdrawals.forget(id),
        Parting::Kept => {
            withdrawals.forget(id);
            line.send(&Progress::Kept).await?;
        }
        Parting::HungUp => withdrawals.schedule(id, Duration::ZERO),
        Parting::LetGo => withdrawals.schedule(id, GRACE),
    }
    Ok(())
}

async fn submit(session: &Session, ask: &AskAccess) -> Result<AccessRequest, Progress> {
    let asked = in_turn(session, async |client| client.post("/api/v1/agent/requests", ask).await);
    asked.await.map_err(|error| match is_refusal(&error) {
        true => Progress::Refused(error.into()),
        false => Progress::HubAway { detail: error.to_string() },
    })
}

/// Tells the user of each change.
async fn follow(line: &mut Line, mut state: watch::Receiver<AccessRequest>) -> Parting {
    loop {
        let request = state.borrow_and_update().clone();
        let is_open = request.state.is_open();
        match line.send(&Progress::State(request.into())).await {
            _ if !is_open => return Parting::Over,
            Err(_) => return Parting::HungUp,
            Ok(()) => {}
        }
        tokio::select! {
            changed = state.changed() => if changed.is_err() { return Parting::LetGo },
            () = line.stirs() => break,
        }
    }
    match timeout(PATIENCE, line.receive(MAX_QUESTION)).await {
        Ok(Ok(Keep {})) => Parting::Kept,
        _ => Parting::HungUp,
    }
}

/// One call renews them all, and tells each how it stands. A change of the view brings it forward.
pub async fn renew(session: Rc<Session>) {
    let mut pause = RETRY;
    loop {
        let ids: Vec<Uuid> = session.holds.borrow().keys().copied().collect();
        if ids.is_empty() {
            session.renewal_due.notified().await;
            continue;
        }
        let body = RenewRequests { ids };
        let renewed = call(&session, async |client| {
            client.post::<Renewed>("/api/v1/agent/requests/renew", &body).await
        });
        pause = match timeout(pause.max(PATIENCE), renewed).await {
            Ok(Ok(Renewed { requests, lease_seconds })) => {
                let mut holds = session.holds.borrow_mut();
                // One that the hub has forgotten, as after a restore, is asked for afresh by its user.
                holds.retain(|id, _| {
                    !body.ids.contains(id) || requests.iter().any(|request| request.id == *id)
                });
                for request in requests {
                    holds
                        .get(&request.id)
                        .filter(|news| *news.borrow() != request)
                        .map(|news| news.send_replace(request));
                }
                Duration::from_secs(lease_seconds.max(3)) / 3
            }
            Ok(Err(error)) if is_refusal(&error) => {
                session.holds.borrow_mut().retain(|id, _| !body.ids.contains(id));
                RETRY
            }
            _ => {
                // Nobody is kept waiting for an absent hub past the end of their request.
                let now = session.hub_time();
                session.holds.borrow_mut().retain(|_, news| news.borrow().ends_at > now);
                RETRY
            }
        };
        // Each job that starts or ends asks for a renewal of all, so a crowd's are gathered.
        let rest = (REST_PER_LEASE * body.ids.len() as u32).min(pause);
        sleep(rest).await;
        let _ = timeout(pause - rest, session.renewal_due.notified()).await;
    }
}
