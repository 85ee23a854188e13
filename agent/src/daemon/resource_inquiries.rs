//! Tells the hub whether this node would serve a host, for `smm node add` and `smm why`.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ipnet::Ipv4Net;
use smm_api::{Findings, ResourceInquiry};
use smm_daemon::wireguard::Interface;
use smm_host_firewall::{Flow, HostFirewalls, Source};
use smm_model::check::{Check, Verdict};
use smm_model::{Port, Protocol};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::hub::tell_findings;
use super::session::Session;
use crate::resources::{Answer, Outcome, Target, look_up};

/// Both together are less than the hub waits.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(2);
const CONNECT_PATIENCE: Duration = Duration::from_millis(1200);
const AT_ONCE: usize = 8;
const LISTENER: &str = "listener";

/// A slow resolver holds up neither the view nor another inquiry.
pub async fn attend(session: Rc<Session>, networks: Vec<Ipv4Net>) {
    let (mut taken, mut under_way) = (BTreeSet::new(), JoinSet::new());
    loop {
        tokio::select! {
            () = session.inquiry_due.notified() => {}
            Some(_) = under_way.join_next() => {}
        }
        let view = session.view.borrow();
        let asked = view.as_ref().map_or(&[][..], |view| &view.resource_inquiries);
        taken.retain(|id| asked.iter().any(|inquiry| inquiry.id == *id));
        for inquiry in asked {
            if under_way.len() < AT_ONCE && taken.insert(inquiry.id) {
                under_way.spawn_local(answer(session.clone(), networks.clone(), inquiry.clone()));
            }
        }
    }
}

async fn answer(session: Rc<Session>, networks: Vec<Ipv4Net>, inquiry: ResourceInquiry) {
    let ResourceInquiry { id, host, port } = inquiry;
    let Outcome { target, check } = outcome(&session, &networks, &host).await;
    let untried = || Check::warning(LISTENER, "no port was tried", "ask about one TCP port");
    let (firewall, listener) = match (target, port) {
        (None, _) => (check, untried()),
        (Some(target), None) => (with_firewalls(check, &target, port).await, untried()),
        (Some(target), Some(number)) => tokio::join!(
            with_firewalls(check, &target, port),
            knock((target.address, number.get()).into())
        ),
    };
    tell_findings(&session, &Findings { id, firewall, listener }).await;
}

/// What is in force, for a host that is served already.
async fn outcome(session: &Session, networks: &[Ipv4Net], host: &str) -> Outcome {
    let known = session.resources.borrow().iter().find(|it| it.host == host).cloned();
    if let Some(known) = known {
        return known.outcome;
    }
    let found = timeout(LOOKUP_PATIENCE, look_up(host)).await;
    let found = found.unwrap_or_else(|_| Err(format!("{host} does not resolve (no answer)")));
    let answer = Answer::default().after(found, Instant::now());
    match Interface::connect() {
        Ok(routes) => session.bounds(networks).judge(&routes, host, &answer, None).await,
        Err(error) => Outcome::unserved(format!("{error:#}"), "try again"),
    }
}

/// With no port to judge, another firewall is only a warning, and so refuses no resource.
async fn with_firewalls(served: Check, target: &Target, port: Option<Port>) -> Check {
    let Ok(firewalls) = tokio::task::spawn_blocking(HostFirewalls::read).await else {
        return served;
    };
    let Target { address, interface } = target;
    let service = (Protocol::Tcp, port.unwrap_or(Port::SSH));
    let flow = Flow::of_resource(Source::Unknown, *address, interface, service);
    match firewalls.checks("firewall", [(format!("forwarding to {address}"), flow)]).pop() {
        Some(found) if port.is_none() => Check { verdict: Verdict::Warning, ..found },
        found => found.unwrap_or(served),
    }
}

async fn knock(at: SocketAddr) -> Check {
    let cause = match timeout(CONNECT_PATIENCE, TcpStream::connect(at)).await {
        Ok(Ok(_)) => return Check::ok(LISTENER, format!("{at} takes a connection")),
        Ok(Err(error)) => error.kind().to_string(),
        Err(_) => "no answer".into(),
    };
    let fix = "start the service, and let the node that serves it through its firewall";
    Check::fault(LISTENER, format!("{at} takes no connection: {cause}"), fix)
}
