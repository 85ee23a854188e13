//! The agent's conversations with the hub, a task each. None of them ever ends by itself.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use ipnet::IpNet;
use smm_api::{Findings, HEARTBEAT_PATH, Health, Heartbeat, HeartbeatTaken, Sample};
use smm_client::{Client, Credentials, Error};
use smm_daemon::service::FailureLog;
use smm_model::Time;
use tokio::time::{sleep, timeout};

use super::session::Session;
use crate::health::Gauge;
use crate::resources::Standing;

const REPORT_PATIENCE: Duration = Duration::from_secs(15);
/// Changes that come together go into one sample.
const GATHERING: Duration = Duration::from_millis(250);

/// Looks the hub's name up again and again. While that fails, the last answer stands.
pub async fn find(session: Rc<Session>) {
    loop {
        let host = session.member.borrow().mesh.endpoint.host().to_owned();
        let found = look_up(&session, &host).await;
        if host != session.member.borrow().mesh.endpoint.host() {
            continue;
        }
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

pub async fn look_up(session: &Session, host: &str) -> anyhow::Result<Vec<IpAddr>> {
    let found = tokio::net::lookup_host((host, 0)).await;
    // A resolver that gives the hub's mesh address would send the tunnel into itself.
    let mesh = IpNet::from(session.member.borrow().mesh.network.net());
    let found = found.map(|found| found.map(|at| at.ip()).filter(|at| !mesh.contains(at)));
    let found = found.map(Vec::from_iter).ok().filter(|found| !found.is_empty());
    found.with_context(|| format!("{host} does not resolve to an address outside the mesh"))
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

pub async fn tell_findings(session: &Session, findings: &Findings) {
    let sent = call(session, async |client| {
        client.post::<serde_json::Value>("/api/v1/agent/findings", findings).await
    });
    // The operator is told if no answer came.
    let _ = timeout(REPORT_PATIENCE, sent).await;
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
        client.post(&format!("{HEARTBEAT_PATH}?run={run}&number={number}"), &heartbeat).await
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
