//! Keeps the node's view up to date, and acts on what it says of the hub.

use std::rc::Rc;
use std::time::Duration;

use anyhow::anyhow;
use backon::{BackoffBuilder, ExponentialBuilder};
use smm_api::{Findings, Inquiry, MAX_WAIT_SECONDS, Roster, View, ViewQuery, WhoAmI};
use smm_client::{Credentials, Error};
use smm_host_firewall::{Flow, HostFirewalls, Sockets, Way};
use tokio::time::sleep;

use super::hub::{call, jittered, tell_findings};
use super::session::Session;
use super::takeover;
use super::turns::is_refusal;
use crate::state::Membership;

/// In which a hub that has taken over makes itself heard, before the list of hubs is given up.
const TIME_TO_OBJECT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(LONGEST_PAUSE)
    .without_max_times();

/// Keeps a request open that the hub answers as soon as this node's Links change.
pub async fn follow(session: Rc<Session>) {
    let mut moves = session.hubs.moves.subscribe();
    loop {
        // Nothing that the last hub has said is acted on after a move.
        tokio::select! {
            biased;
            _ = moves.changed() => {}
            () = follow_one_epoch(&session) => {}
        }
    }
}

async fn follow_one_epoch(session: &Session) {
    let mut backoff = None;
    loop {
        let version = session.view.borrow().as_ref().map(|view| view.version.clone());
        // After a failure, an answer at once shows that the hub is back.
        let wait = if backoff.is_none() { MAX_WAIT_SECONDS } else { 0 };
        let query = ViewQuery { version, wait: Some(wait), wide: Some(true) };
        let asked = call(session, async |client| {
            client.poll::<View>("/api/v1/agent/view", &query, Duration::from_secs(wait)).await
        });
        let mut view = match asked.await {
            Ok(view) => Some(view),
            Err(error) => {
                session.hubs.doubt(!is_refusal(&error));
                if error.is("not-active") && session.member.borrow().roster.hubs.len() < 2 {
                    Box::pin(takeover::ask_for_hubs(session)).await;
                }
                None
            }
        };
        match view.as_ref().map(|view| judge_epoch(session, &view.roster)) {
            Some(Epoch::Higher) => {
                return view.into_iter().for_each(|it| session.move_to(it.roster));
            }
            Some(Epoch::Lower) => view = None,
            Some(Epoch::None) => sleep(TIME_TO_OBJECT).await,
            Some(Epoch::Same) | None => {}
        }
        if let Some(view) = view {
            session.hubs.doubt(false);
            session.set_roster(view.roster.clone());
            let moved = relocate(session, &view).await.map_err(|error| anyhow!("{error}"));
            session
                .troubles
                .borrow_mut()
                .endpoint
                .note("follow the hub to its new endpoint", moved);
            if !view.inquiries.is_empty() {
                answer(session, &view).await;
            }
            session.renewal_due.notify_one();
            let known = session.view.borrow().as_ref().map(|view| view.tunnel_created_at);
            let has_new_tunnel = known != Some(view.tunnel_created_at);
            session.set_view(view);
            if wait == 0 || has_new_tunnel {
                session.report_due.notify_one();
            }
            backoff = None;
        } else {
            let pause = backoff.get_or_insert_with(|| PAUSES.build()).next();
            session.pause(jittered(pause.unwrap_or(LONGEST_PAUSE))).await;
        }
    }
}

/// That of a view, beside the one that this node follows.
enum Epoch {
    Same,
    Higher,
    Lower,
    /// The hub is on its own again, as after a restore. The hubs that it had may know better.
    None,
}

fn judge_epoch(session: &Session, roster: &Roster) -> Epoch {
    let known = &session.member.borrow().roster;
    let is_lower = !roster.is_empty() && roster.epoch < known.epoch;
    session.hubs.refused_epoch.set(is_lower.then_some(roster.epoch));
    match roster.active_hub() {
        _ if is_lower => Epoch::Lower,
        None if known.hubs.len() > 1 => Epoch::None,
        // The first standby changes nothing about the tunnel.
        Some(_) if roster.epoch > known.epoch && known.epoch > 0 => Epoch::Higher,
        _ => Epoch::Same,
    }
}

/// Tells an operator's `smm why` what stands behind a port here.
async fn answer(session: &Session, view: &View) {
    let Ok(firewalls) = tokio::task::spawn_blocking(HostFirewalls::read).await else { return };
    for Inquiry { id, source_address, protocol, port, direct } in view.inquiries.iter().cloned() {
        let flow = Flow::of_link(Way::Delivered, source_address, view.address, protocol, port);
        let flow = if direct { flow.going_directly() } else { flow };
        let findings = Findings {
            id,
            firewall: firewalls.check(&flow),
            listener: Sockets::check_now(&firewalls, &flow),
        };
        tell_findings(session, &findings).await;
    }
}

/// A new endpoint is taken only once the hub answers there: it may be a slip of the operator's.
async fn relocate(session: &Session, view: &View) -> Result<(), Error> {
    let in_use = session.member.borrow().api_port();
    let port = view.mesh.public_api_port.or(in_use);
    let Membership { node_id, mesh, address, credentials, .. } = session.member.borrow().clone();
    if (&node_id, &mesh, address, in_use) == (&view.node_id, &view.mesh, view.address, port) {
        return Ok(());
    }
    let url = port.map_or(credentials.url.clone(), |port| {
        format!("https://{}", view.mesh.endpoint.with_port(port))
    });
    let there = Credentials { url, ..credentials };
    there.client_at(&[])?.get::<WhoAmI>("/api/v1/whoami", &()).await?;
    session.relocate(view, there.url)
}
