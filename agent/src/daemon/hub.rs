//! The agent's conversations with the hub, a task each. None of them ever ends by itself.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use backon::{BackoffBuilder, ExponentialBuilder};
use ipnet::IpNet;
use smm_api::{
    Findings, Health, Heartbeat, HeartbeatTaken, Inquiry, MAX_WAIT_SECONDS, Sample, View,
    ViewQuery, WhoAmI,
};
use smm_client::{Client, Credentials, Error};
use smm_daemon::service::FailureLog;
use smm_host_firewall::{Flow, HostFirewalls, Sockets, Way};
use smm_model::Time;
use tokio::time::{sleep, timeout};

use super::session::Session;
use crate::health::Gauge;
use crate::resources::Standing;
use crate::state::Membership;

const REPORT_PATIENCE: Duration = Duration::from_secs(15);
/// Changes that come together go into one sample.
const GATHERING: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(LONGEST_PAUSE)
    .without_max_times();

/// Looks the hub's name up again and again. While that fails, the last answer stands.
pub async fn find(session: Rc<Session>) {
    loop {
        let host = session.member.borrow().mesh.endpoint.host().to_owned();
        let found = tokio::net::lookup_host((host.as_str(), 0)).await;
        // A resolver that gives the hub's mesh address would send the tunnel into itself.
        let mesh = IpNet::from(session.member.borrow().mesh.network.net());
        let found = found.map(|found| found.map(|at| at.ip()).filter(|at| !mesh.contains(at)));
        let found = found.map(Iterator::collect::<Vec<IpAddr>>);
        let found = found
            .ok()
            .filter(|found| !found.is_empty())
            .with_context(|| format!("{host} does not resolve to an address outside the mesh"));
        let found = session.troubles.borrow_mut().dns.note("find the hub", found);
        let pause = if found.is_some() { Duration::MAX } else { Duration::from_secs(3) };
        if let Some(addresses) = found {
            session.set_hub_addresses(addresses);
        }
        let _ =
            timeout(jittered(pause.min(session.report_interval)), session.lookup_due.notified())
                .await;
    }
}

/// Keeps a request open that the hub answers as soon as this node's Links change.
pub async fn follow(session: Rc<Session>) {
    let mut backoff = None;
    loop {
        let version = session.view.borrow().as_ref().map(|view| view.version.clone());
        // After a failure, an answer at once shows that the hub is back.
        let wait = if backoff.is_none() { MAX_WAIT_SECONDS } else { 0 };
        let query = ViewQuery { version, wait: Some(wait), wide: Some(true) };
        let asked = call(&session, async |client| {
            client.poll::<View>("/api/v1/agent/view", &query, Duration::from_secs(wait)).await
        });
        if let Ok(view) = asked.await {
            let moved = relocate(&session, &view).await.map_err(|error| anyhow!("{error}"));
            session
                .troubles
                .borrow_mut()
                .endpoint
                .note("follow the hub to its new endpoint", moved);
            if !view.inquiries.is_empty() {
                answer(&session, &view).await;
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
            sleep(jittered(pause.unwrap_or(LONGEST_PAUSE))).await;
        }
    }
}

/// Takes a sample each interval, however long deliveries take.
pub async fn measure(session: Rc<Session>) {
    let mut gauge = Gauge::default();
    loop {
        let (health, taken_at) = (gauge.read().await, Time::now());
        let handshake_age = session.liveness.borrow().handshake_age(Instant::now());
        let handshake_age_seconds = handshake_age.map(|age| age.as_secs());
        let resources = session.resources.borrow().iter().map(Standing::health).collect();
        session.save_samples();
        session.buffer.borrow_mut().push(Sample {
            taken_at,
            health: Health { handshake_age_seconds, resources, ..health },
        });
        session.report_due.notify_one();
        if timeout(jittered(session.report_interval), session.sample_due.notified()).await.is_ok() {
            sleep(GATHERING).await;
        }
    }
}

pub async fn report(session: Rc<Session>) {
    loop {
        session.report_due.notified().await;
        let reported = deliver(&session).await;
        match reported {
            Ok(()) => session.troubles.borrow_mut().buffer = FailureLog::default(),
            Err(_) => {
                session.save_samples();
                session.follow_proxy();
            }
        }
        let mut troubles = session.troubles.borrow_mut();
        troubles.advice = reported.as_ref().err().and_then(|error| advice(&session, error));
        troubles.hub.note("report to the hub", reported.map_err(|error| anyhow!("{error}")));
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

pub async fn tell_findings(session: &Session, findings: &Findings) {
    let sent = call(session, async |client| {
        client.post::<serde_json::Value>("/api/v1/agent/findings", findings).await
    });
    // The operator is told if no answer came.
    let _ = timeout(REPORT_PATIENCE, sent).await;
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
    there.client()?.get::<WhoAmI>("/api/v1/whoami", &()).await?;
    session.relocate(view, there.url)
}

async fn deliver(session: &Session) -> Result<(), Error> {
    // The certificate in hand is good for a while yet, so a failure here holds up no report.
    let is_due = session.credentials().renewal_is_due(session.hub_time());
    let renewed = if is_due { renew(session).await } else { Ok(()) };
    let mut next = Some(session.buffer.borrow().batch().unwrap_or_default());
    while let Some(batch) = next {
        match send(session, &batch.samples).await {
            Err(error) if error.is("certificate-expired") => {
                renew(session).await?;
                send(session, &batch.samples).await?;
            }
            // The hub would refuse them for ever, and all later samples would wait behind them.
            Err(error) if error.problem().is_some_and(|p| matches!(p.status, 400 | 413 | 422)) => {
                session.buffer.borrow_mut().forget(&batch);
                return Err(error);
            }
            Err(error)
                if matches!(error, Error::TimedOut)
                    || error.problem().is_some_and(|p| p.status == 408) =>
            {
                session.buffer.borrow_mut().send_less();
                return Err(error);
            }
            sent => sent?,
        }
        session.buffer.borrow_mut().forget(&batch);
        next = session.buffer.borrow().batch();
    }
    renewed
}

async fn send(session: &Session, samples: &[Sample]) -> Result<(), Error> {
    let agent_version = env!("CARGO_PKG_VERSION").into();
    let heartbeat = Heartbeat { agent_version, sent_at: Time::now(), samples: samples.to_vec() };
    let sent = call(session, async |client| {
        session.reports_sent.update(|sent| sent + 1);
        let (run, number) = (session.run, session.reports_sent.get());
        client.post(&format!("/api/v1/agent/heartbeat?run={run}&number={number}"), &heartbeat).await
    });
    let HeartbeatTaken { server_time, tunnel_age_ms, cloned } =
        timeout(REPORT_PATIENCE, sent).await.map_err(|_| Error::TimedOut)??;
    session.is_cloned.set(cloned);
    session.skew.set(server_time.millis() - Time::now().millis());
    let since = tunnel_age_ms.map(|age| heartbeat.sent_at - Duration::from_millis(age));
    if session.last_handshake.get() < since {
        session.hub_tunnel_since.set(since);
        session.news.notify_one();
    }
    session.last_report.set(Some(Time::now()));
    Ok(())
}

async fn renew(session: &Session) -> Result<(), Error> {
    let credentials = session.credentials();
    let renewed = call(session, async |client| credentials.renewed_by(client).await);
    let certificate =
        timeout(REPORT_PATIENCE, renewed).await.map_err(|_| Error::TimedOut)??.certificate;
    session.set_credentials(Credentials { certificate, ..session.credentials() })
}

/// Starts again whenever the client is replaced. Every call of an agent is safe to repeat.
pub async fn call<T>(
    session: &Session,
    ask: impl AsyncFn(&Client) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut clients = session.client.subscribe();
    loop {
        let client = clients.borrow_and_update().clone();
        tokio::select! {
            answer = ask(&client) => return answer,
            _ = clients.changed() => {}
        }
    }
}

fn advice(session: &Session, error: &Error) -> Option<String> {
    let member = session.member.borrow();
    match error {
        _ if error.is("identity-revoked") => Some(format!(
            "get a code on the hub with `smm node replace {0}` or `smm node add {0}`, and run `sudo smm-agent join`; a machine that joined with a key joins with it again",
            member.node_id
        )),
        Error::Problem(_) | Error::Clock(_) | Error::Proxy { .. } | Error::ProxySetting(_) => {
            error.hint().map(String::from)
        }
        _ => None,
    }
}

/// Spreads out nodes that started together.
pub fn jittered(span: Duration) -> Duration {
    span.mul_f32(0.9 + fastrand::f32() * 0.2)
}
