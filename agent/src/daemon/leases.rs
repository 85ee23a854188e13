//! Asks the hub for leases, for as long as this node has anything to do with direct Links.

use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use anyhow::anyhow;
use smm_api::{DirectStanding, Lease, LeaseAsk, LeaseTerms};
use smm_client::{Client, Error};
use smm_daemon::clock::uptime;

use smm_model::direct::PROBE_PORT;
use smm_model::mesh::INTERFACE;
use tokio::net::TcpSocket;
use tokio::time::{sleep, timeout};

use super::hub::{call, jittered};
use super::session::Session;
use super::turns::is_refusal;
use crate::direct::{self, Terms};

const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(1);
/// News of the paths ends a held answer, and so costs a new connection. It is gathered for so long.
const GATHERING: Duration = Duration::from_millis(100);

pub async fn ask(session: Rc<Session>) {
    let lease = &session.lease;
    let (mut is_needed, mut told) = (direct::has_leftovers(), None);
    loop {
        if !is_needed && !session.view.borrow().as_ref().is_some_and(|view| view.direct) {
            lease.ask_due.notified().await;
            continue;
        }
        let mut moves = session.hubs.moves.subscribe();
        let (installed, standing) = (lease.installed.get(), lease.standing.borrow().clone());
        let is_news = told.as_ref() != Some(&standing);
        let ask = LeaseAsk { installed, standing: is_news.then(|| standing.clone()) };
        // On a hub that is overloaded, giving up early would only add to the load.
        let patience =
            if lease.failure.borrow().current().is_some() { 4 * PATIENCE } else { PATIENCE };
        let renewed =
            call(&session, async |client| renew(&session, client, &ask, &standing, patience).await);
        let renewed = tokio::select! {
            biased;
            // The new hub has yet to be told how this node stands.
            _ = moves.changed() => {
                told = None;
                continue;
            }
            renewed = renewed => renewed,
        };
        let is_refused = renewed.as_ref().is_err_and(is_refusal);
        if renewed.as_ref().is_err_and(|error| error.is("identity-revoked")) {
            let none = Terms { version: 0, asked_at: uptime(), content: LeaseTerms::default() };
            lease.terms.replace(Some(Rc::new(none)));
            session.news.notify_one();
        }
        let is_settled = lease
            .failure
            .borrow_mut()
            .note("renew the lease of direct Links", renewed.map_err(|it| anyhow!("{it}")));
        told = (is_settled == Some(true)).then_some(standing);
        let has_terms =
            lease.terms.borrow().as_ref().is_none_or(|it| it.content != LeaseTerms::default());
        is_needed = has_terms || told.is_none();
        if is_settled.is_none() {
            session.pause(jittered(if is_refused { 10 * PAUSE } else { PAUSE })).await;
        }
    }
}

/// A lease counts only once the hub has answered through the tunnel after it was asked for. So
/// `smm-firewall disable` ends every lease, whatever control goes on giving.
pub async fn knock(session: Rc<Session>) {
    let lease = &session.lease;
    loop {
        let end = lease.offered_end.get();
        if end == lease.vouched_end.get() || end <= uptime() {
            lease.knock_due.notified().await;
            continue;
        }
        let is_answered = timeout(PATIENCE / 2, hub_answers(&session)).await.unwrap_or(false);
        if is_answered {
            lease.vouched_end.set(end);
        }
        lease.is_tunnel_down.set(lease.end() <= uptime());
        session.news.notify_one();
        if !is_answered {
            sleep(PAUSE / 4).await;
        }
    }
}

/// Returns when it is time to ask again. True if the hub had no new terms.
async fn renew(
    session: &Session,
    client: &Client,
    ask: &LeaseAsk,
    standing: &DirectStanding,
    patience: Duration,
) -> Result<bool, Error> {
    let (own, asked_at) = (&session.lease, uptime());
    let begun = async {
        let mut answer = client.post_for_stream("/api/v1/agent/lease", ask).await?;
        let lease: Lease = answer.next().await?.ok_or(Error::Broken("it gave no lease".into()))?;
        Ok((answer, lease))
    };
    let (mut answer, lease) = timeout(patience, begun).await.unwrap_or(Err(Error::TimedOut))?;
    let (renewal, Lease { seconds, version, terms }) = (lease.renewal(), lease);
    let is_settled = terms.is_none();
    if let Some(content) = terms {
        own.terms.replace(Some(Rc::new(Terms { version, asked_at, content })));
        session.news.notify_one();
    }
    own.offered_end.set(asked_at.saturating_add(Duration::from_secs(seconds)));
    own.knock_due.notify_one();

    let has_news = async {
        while own.installed.get() == ask.installed && *own.standing.borrow() == *standing {
            own.ask_due.notified().await;
        }
        sleep(GATHERING).await;
    };
    tokio::select! {
        ended = timeout(renewal + PAUSE, answer.next::<Lease>()) => { ended.map_err(|_| Error::TimedOut)??; }
        () = has_news, if is_settled => {}
    }
    let is_installed = async {
        while own.installed.get() != Some(version) {
            own.ask_due.notified().await;
        }
    };
    let _ = timeout(PAUSE, is_installed).await;
    Ok(is_settled)
}

/// The hub's table resets the connection, unless a Link takes it up.
async fn hub_answers(session: &Session) -> bool {
    let hub = session.member.borrow().mesh.network.hub();
    let connect = async {
        let socket = TcpSocket::new_v4()?;
        socket.bind_device(Some(INTERFACE.as_bytes()))?;
        socket.connect((hub, PROBE_PORT).into()).await
    };
    connect.await.map_or_else(|error| error.kind() == ErrorKind::ConnectionRefused, |_| true)
}
