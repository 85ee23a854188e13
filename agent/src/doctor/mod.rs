//! `smm-agent doctor`: the checks of `status`, the way to the hub, and what stands behind each Link
//! to this node. What cannot be read is a warning, and never left out.

mod echo;
mod guard;
mod mtu;
mod network;
mod resources;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use nix::unistd::Uid;
use serde_json::json;
use smm_api::Reach;
use smm_client::terminal::{Report, checks, count};
use smm_host_firewall::{Flow, HostFirewalls, Sockets, Way};
use smm_model::check::{Check, Verdict};
use smm_model::{Port, Protocol};

use crate::local::{Links, Question, ask};
use crate::state::{Membership, State};
use crate::status;

const AS_ROOT: &str = "sudo smm-agent doctor";

pub async fn run() -> Report {
    let mut status = status::ask_agent().await;
    let is_root = Uid::effective().is_root();
    let mut others = BTreeSet::new();
    match ask(&Question::Links).await {
        Ok(Some(Links { mut inbound, outbound, now, .. })) => {
            inbound.retain(|link| !link.has_ended(now));
            others.extend(inbound.iter().map(|link| link.source_address));
            others.extend(outbound.iter().map(|link| link.target_address));
            let firewalls = if is_root {
                HostFirewalls::read()
            } else {
                HostFirewalls::unread("that needs root")
            };
            if is_root {
                status.checks.extend(firewall(&firewalls, &inbound));
            }
            status.checks.extend(listeners(&firewalls, &inbound));
            status.checks.extend(resources::checks(is_root.then_some(&firewalls)));
        }
        _ if status.node_id.is_some() => {
            let detail = "the agent does not say which Links lead here, so none is checked";
            status.checks.push(Check::warning("firewall", detail, "see `hub` above"));
        }
        _ => {}
    }
    if is_root {
        match State::system().membership() {
            Ok(Some(member)) => status.checks.extend(way_to_hub(&member, others).await),
            Ok(None) => {}
            Err(error) => status.checks.push(unchecked("route", &error)),
        }
    } else if status.node_id.is_some() {
        let detail =
            "only root can check this machine's firewall, its guard and the way to the hub";
        status.checks.push(Check::warning("firewall", detail, AS_ROOT));
    }
    checks::report(json!(status), &status.checks)
}

async fn way_to_hub(member: &Membership, others: BTreeSet<Ipv4Addr>) -> Vec<Check> {
    let hub = network::hub_peer(member).ok().and_then(|hub| Some(hub.endpoint?.ip()));
    let guard = guard::check(member.address, hub).await;
    let mut checks = vec![guard.unwrap_or_else(|error| unchecked("guard", &error))];
    match network::checks(member, others).await {
        Ok(found) => checks.extend(found),
        Err(error) => checks.push(unchecked("route", &error)),
    }
    checks
}

fn unchecked(name: &str, error: &anyhow::Error) -> Check {
    Check::warning(name, format!("not checked: {error:#}"), "mend the faults above first")
}

/// One port of an inbound Link, as this node's firewall sees it.
fn flow(link: &Reach, (protocol, port): (Protocol, Port)) -> Flow {
    Flow::of_link(Way::Delivered, link.source_address, link.target_address, protocol, port)
}

/// `None` for a wide Link and for ping.
fn only_flow(link: &Reach) -> Option<Flow> {
    Some(flow(link, link.service()?.single()?))
}

/// A port that Docker publishes is forwarded past the input chains, and needs no listener.
fn is_sent_on(firewalls: &HostFirewalls, link: &Reach) -> bool {
    only_flow(link).is_some_and(|flow| firewalls.redirect(&flow).is_some())
}

/// A wide Link is judged by those of its ports on which something listens.
fn flows(firewalls: &HostFirewalls, sockets: Option<&Sockets>, link: &Reach) -> Vec<Flow> {
    match (only_flow(link), sockets.zip(link.service())) {
        (Some(flow), _) => vec![flow],
        (None, Some((sockets, service))) => {
            let ports = service.without(link.except.clone()).into_iter();
            let ports = ports.flat_map(|part| sockets.within(part, link.target_address));
            ports
                .map(|port| flow(link, port))
                .filter(|it| firewalls.redirect(it).is_none())
                .collect()
        }
        (None, None) => Vec::new(),
    }
}

fn firewall(firewalls: &HostFirewalls, inbound: &[Reach]) -> Vec<Check> {
    let (sent_on, here): (Vec<_>, Vec<_>) = inbound.iter().partition(|l| is_sent_on(firewalls, l));
    let (sockets, mut named, mut unjudged) = (Sockets::read().ok(), Vec::new(), 0);
    for link in &here {
        let flows = flows(firewalls, sockets.as_ref(), link);
        unjudged += usize::from(flows.is_empty());
        named.extend(flows.into_iter().map(|flow| {
            (format!("{}/{} from {}", flow.port, flow.protocol, link.source_node_id), flow)
        }));
    }
    let mut checks = firewalls.checks("firewall", named);
    if checks.is_empty() {
        let mut detail = format!("lets in {}", count(here.len() - unjudged, "inbound Link"));
        if !sent_on.is_empty() {
            detail += &format!("; {} more go on by NAT, and are not followed", sent_on.len());
        }
        if unjudged > 0 {
            detail += &format!("; {unjudged} more, for ping or idle ports, are not judged");
        }
        checks.push(Check::ok("firewall", detail));
    }
    checks
}

/// Nothing need listen behind a wide Link or a ping.
fn listeners(firewalls: &HostFirewalls, inbound: &[Reach]) -> Vec<Check> {
    let sockets = match Sockets::read() {
        Ok(sockets) => sockets,
        Err(error) => return vec![Check::warning("listener", format!("{error:#}"), "ss -lntu")],
    };
    let here = inbound.iter().filter(|link| !is_sent_on(firewalls, link));
    let mut ports = Vec::from_iter(here.filter_map(|link| Some((link, only_flow(link)?))));
    ports.sort_by_key(|(link, _)| (link.port, link.protocol));
    ports.dedup_by_key(|(link, _)| (link.port, link.protocol));
    let fault = |(link, flow): &(&Reach, Flow)| {
        let check =
            Some(sockets.check(firewalls, flow)).filter(|check| check.verdict != Verdict::Ok)?;
        Some(Check { detail: format!("{}, for {}", check.detail, link.source_node_id), ..check })
    };
    let faults: Vec<Check> = ports.iter().filter_map(fault).collect();
    let well = || Check::ok("listener", format!("{} served", count(ports.len(), "inbound port")));
    if faults.is_empty() { vec![well()] } else { faults }
}
