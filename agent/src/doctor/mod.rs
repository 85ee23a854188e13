//! `smm-agent doctor`: the checks of `status`, the way to the hub, and what stands behind each Link
//! to this node. What cannot be read is a warning, and never left out.

mod echo;
mod guard;
mod mtu;
mod network;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use nix::unistd::Uid;
use serde_json::json;
use smm_api::Reach;
use smm_client::terminal::{Report, checks, count};
use smm_host_firewall::{Flow, HostFirewalls, Sockets, Way};
use smm_model::check::{Check, Verdict};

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

/// An inbound Link, as this node's firewall sees it.
pub fn flow(link: &Reach) -> Flow {
    Flow::of_link(
        Way::Delivered,
        link.source_address,
        link.target_address,
        link.protocol,
        link.port,
    )
}

/// A port that Docker publishes is forwarded past the input chains, and needs no listener.
fn stays_here(firewalls: &HostFirewalls, link: &Reach) -> bool {
    firewalls.redirect(&flow(link)).is_none()
}

fn firewall(firewalls: &HostFirewalls, inbound: &[Reach]) -> Vec<Check> {
    let (here, sent_on): (Vec<_>, Vec<_>) = inbound.iter().partition(|l| stays_here(firewalls, l));
    let flows = here.iter().map(|link| {
        (format!("{}/{} from {}", link.port, link.protocol, link.source_node_id), flow(link))
    });
    let mut checks = firewalls.checks("firewall", flows);
    if checks.is_empty() {
        let mut detail = format!("lets in {}", count(here.len(), "inbound Link"));
        if !sent_on.is_empty() {
            detail += &format!("; {} more go on by NAT, and are not followed", sent_on.len());
        }
        checks.push(Check::ok("firewall", detail));
    }
    checks
}

fn listeners(firewalls: &HostFirewalls, inbound: &[Reach]) -> Vec<Check> {
    let sockets = match Sockets::read() {
        Ok(sockets) => sockets,
        Err(error) => return vec![Check::warning("listener", format!("{error:#}"), "ss -lntu")],
    };
    let mut ports: Vec<_> = inbound.iter().filter(|link| stays_here(firewalls, link)).collect();
    ports.sort_by_key(|link| (link.port, link.protocol));
    ports.dedup_by_key(|link| (link.port, link.protocol));
    let fault = |link: &&Reach| {
        let check = Some(sockets.check(firewalls, &flow(link)))
            .filter(|check| check.verdict != Verdict::Ok)?;
        Some(Check { detail: format!("{}, for {}", check.detail, link.source_node_id), ..check })
    };
    let faults: Vec<Check> = ports.iter().filter_map(fault).collect();
    let well = || Check::ok("listener", format!("{} served", count(ports.len(), "inbound port")));
    if faults.is_empty() { vec![well()] } else { faults }
}
