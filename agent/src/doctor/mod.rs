//! `smm-agent doctor`: the checks of `status`, and what stands behind each Link to this node.

mod mtu;

use nix::unistd::Uid;
use serde_json::json;
use smm_model::api::Reach;
use smm_model::check::{Check, Verdict};
use smm_rivals::{Flow, Rivals, Sockets, Way};
use smm_terminal::{Report, checks, count};

use crate::local::{Links, Question, ask};
use crate::status;

const AS_ROOT: &str = "sudo smm-agent doctor";

pub async fn run() -> Report {
    let mut status = status::ask_agent().await;
    if let Ok(Some(Links { mut inbound, now, .. })) = ask(&Question::Links).await {
        inbound.retain(|link| !link.has_ended(now));
        if Uid::effective().is_root() {
            let rivals = Rivals::read();
            status.checks.extend(firewall(&rivals, &inbound));
            status.checks.extend(listeners(&rivals, &inbound));
            status.checks.extend(mtu::check());
        } else {
            status.checks.extend(listeners(&Rivals::default(), &inbound));
            let detail = "only root can check this machine's firewall and the MTU";
            status.checks.push(Check::warning("firewall", detail, AS_ROOT));
        }
    }
    checks::report(json!(status), &status.checks)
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
fn stays_here(rivals: &Rivals, link: &Reach) -> bool {
    rivals.redirect(&flow(link)).is_none()
}

fn firewall(rivals: &Rivals, inbound: &[Reach]) -> Vec<Check> {
    let (here, sent_on): (Vec<_>, Vec<_>) = inbound.iter().partition(|l| stays_here(rivals, l));
    let flows = here.iter().map(|link| {
        (format!("{}/{} from {}", link.port, link.protocol, link.source_node_id), flow(link))
    });
    let mut checks = rivals.checks("firewall", flows);
    if checks.is_empty() {
        let mut detail = format!("lets in {}", count(here.len(), "inbound Link"));
        if !sent_on.is_empty() {
            detail += &format!("; {} more go on by NAT, and are not followed", sent_on.len());
        }
        checks.push(Check::ok("firewall", detail));
    }
    checks
}

fn listeners(rivals: &Rivals, inbound: &[Reach]) -> Vec<Check> {
    let sockets = match Sockets::read() {
        Ok(sockets) => sockets,
        Err(error) => return vec![Check::warning("listener", format!("{error:#}"), "ss -lntu")],
    };
    let mut ports: Vec<_> = inbound.iter().filter(|link| stays_here(rivals, link)).collect();
    ports.sort_by_key(|link| (link.port, link.protocol));
    ports.dedup_by_key(|link| (link.port, link.protocol));
    let fault = |link: &&Reach| {
        let check =
            Some(sockets.check(&flow(link))).filter(|check| check.verdict != Verdict::Ok)?;
        Some(Check { detail: format!("{}, for {}", check.detail, link.source_node_id), ..check })
    };
    let faults: Vec<Check> = ports.iter().filter_map(fault).collect();
    let well = || Check::ok("listener", format!("{} served", count(ports.len(), "inbound port")));
    if faults.is_empty() { vec![well()] } else { faults }
}
