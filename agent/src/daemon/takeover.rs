//! Hears of it when a hub takes over. Each standby holds a request open, and answers once it is active.

use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use smm_api::{ACTIVE_HUB_PATH, ActiveHub, ActiveHubQuery, HubAddress, MAX_ACTIVE_HUB_WAIT};
use smm_client::{Client, Credentials, Error};
use tokio::time::{sleep, timeout};

use super::hub::{call, jittered, look_up};
use super::session::Session;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// Less than the hub lease, so that a standby which has just come back is reached before it can take over.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);
const LOOKUP_PATIENCE: Duration = Duration::from_millis(250);

/// It never ends. What ends the other conversations' connections ends these too.
pub async fn listen(session: Rc<Session>) {
    let mut clients = session.client.subscribe();
    loop {
        session.hubs.reached.take();
        let hubs = session.member.borrow().roster.hubs.clone();
        tokio::select! {
            _ = join_all(hubs.iter().map(|hub| attend(&session, hub))), if hubs.len() > 1 => {}
            () = session.hubs.roster_changed.notified() => {}
            _ = clients.changed() => {}
        }
    }
}

/// For an agent that was away when its hub got a standby, and now finds it no longer active.
pub async fn ask_for_hubs(session: &Session) {
    let asked = call(session, async |client| client.get(ACTIVE_HUB_PATH, &()).await);
    if let Ok(Ok(answer)) = timeout(PATIENCE, asked).await {
        take(session, answer);
    }
}

/// The active hub is asked only while it gives no view, as it may come back under a new epoch.
async fn attend(session: &Session, hub: &HubAddress) {
    if !session.member.borrow().roster.is_active(hub) {
        return keep_asking(session, hub).await;
    }
    let mut doubt = session.hubs.is_in_doubt.subscribe();
    while doubt.wait_for(|is_in_doubt| *is_in_doubt).await.is_ok() {
        tokio::select! {
            () = keep_asking(session, hub) => {}
            _ = doubt.changed() => {}
        }
    }
}

async fn keep_asking(session: &Session, hub: &HubAddress) {
    let (mut doubt, mut pause) = (session.hubs.is_in_doubt.subscribe(), Duration::ZERO);
    loop {
        let reached = async {
            sleep(jittered(pause)).await;
            reach(session, hub).await
        };
        // Neither a pause nor a connection that hangs may delay a takeover.
        let reached = tokio::select! {
            reached = reached => reached,
            _ = doubt.changed() => {
                pause = Duration::ZERO;
                continue;
            }
        };
        let began = Instant::now();
        let error = match reached {
            Ok(client) => {
                session.hubs.reached.borrow_mut().insert(hub.name.clone(), Ok(()));
                hold(session, &client).await
            }
            Err(error) => error,
        };
        session.hubs.reached.borrow_mut().insert(hub.name.clone(), Err(error.to_string()));
        pause = match began.elapsed() > LONGEST_PAUSE {
            true => SHORTEST_PAUSE,
            false => pause.mul_f32(1.25).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        };
    }
}

async fn reach(session: &Session, hub: &HubAddress) -> Result<Client, Error> {
    let host = hub.endpoint.host();
    let known = session.hubs.addresses.borrow().get(host).cloned();
    let patience = if known.is_some() { LOOKUP_PATIENCE } else { PATIENCE };
    let found = timeout(patience, look_up(session, host)).await.ok().and_then(Result::ok);
    let addresses = found.or(known).unwrap_or_default();
    let client = Credentials { url: hub.url(), ..session.credentials() }.client_at(&addresses)?;
    if !addresses.is_empty() {
        session.hubs.addresses.borrow_mut().insert(host.into(), addresses);
    }
    take(session, client.poll(ACTIVE_HUB_PATH, &(), Duration::ZERO).await?);
    Ok(client)
}

async fn hold(session: &Session, client: &Client) -> Error {
    loop {
        let (began, after) = (Instant::now(), Some(session.member.borrow().roster.epoch));
        let query = ActiveHubQuery { after, wait: Some(MAX_ACTIVE_HUB_WAIT.as_secs()) };
        match client.poll(ACTIVE_HUB_PATH, &query, MAX_ACTIVE_HUB_WAIT).await {
            Ok(answer) => take(session, answer),
            Err(error) => return error,
        }
        sleep(SHORTEST_PAUSE.saturating_sub(began.elapsed())).await;
    }
}

/// Only a hub's word for itself moves the agent: one that others name may not be forwarding yet.
fn take(session: &Session, ActiveHub { is_here, roster }: ActiveHub) {
    let epoch = session.member.borrow().roster.epoch;
    if is_here && roster.epoch > epoch {
        session.move_to(roster);
    } else if roster.epoch >= epoch {
        session.add_hubs(roster.hubs);
    }
}
