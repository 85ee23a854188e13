//! The second half of the walk: the kernel, the tunnels, the other firewalls and the listener.

use std::net::Ipv4Addr;

use smm_api::{Cause, Inquiry};
use smm_host_firewall::{Flow, Sockets, Way};
use smm_model::check::Check;
use smm_model::helper::{Activity, Path};
use smm_model::mesh::HANDSHAKE_LIFE;
use smm_model::{LinkKey, NodeId, Time};
use uuid::Uuid;

use super::walk::{Step, Walk};
use crate::diagnostics::doctor::firewalls::or_unread;
use crate::hub::Hub;
use crate::store::NodeRow;

pub async fn check(walk: &mut Walk, hub: &Hub, key: &LinkKey, ends: &[NodeRow]) -> Step {
    if hub.folder.is_disabled() {
        return walk.stop(
            Cause::MeshDisabled,
            "kernel",
            "the whole mesh is disabled",
            "sudo smm-firewall enable",
        );
    }
    let (source, target) = (&ends[0], ends.get(1));
    let path = Path {
        from: source.address,
        to: target.map_or(hub.mesh().network.hub(), |node| node.address),
    };
    let (activity, firewalls) = tokio::join!(
        hub.readings.activity.now(hub.helper()),
        hub.readings.firewalls.now(hub.helper())
    );
    let activity = match activity {
        Ok(activity) => activity,
        Err(cause) => {
            return walk.stop(
                Cause::KernelUnread,
                "kernel",
                format!("cannot read the Link: {cause}"),
                "smm doctor",
            );
        }
    };
    if activity.of(key).and_then(|counters| counters.passes) != Some(path) {
        let cause = walk.link.as_ref().and_then(|link| link.last_error.as_ref());
        let detail = format!(
            "the Link is not in the kernel{}",
            cause.map(|c| format!(": {c}")).unwrap_or_default()
        );
        return walk.stop(
            Cause::NotInKernel,
            "kernel",
            detail,
            "smm reconcile  # and if that fails: smm doctor",
        );
    }
    walk.steps.push(Check::ok("kernel", "the hub has the Link's rule and its element"));

    let way = if target.is_some() { Way::Forwarded } else { Way::Delivered };
    let flow = Flow::of_link(way, path.from, path.to, key.protocol(), key.port());
    let firewalls = or_unread(firewalls);
    walk.take(Cause::HubFirewall, "hub firewall", firewalls.check(&flow))?;
    for node in ends {
        walk.take(Cause::StaleHandshake, "handshake", handshake(node, &activity, Time::now()))?;
    }
    match target {
        Some(target) => ask_target(walk, hub, key, path.from, target).await,
        None => walk.take(Cause::NoListener, "listener", Sockets::check_now(&firewalls, &flow)),
    }
}

async fn ask_target(
    walk: &mut Walk,
    hub: &Hub,
    key: &LinkKey,
    source_address: Ipv4Addr,
    target: &NodeRow,
) -> Step {
    let inquiry =
        Inquiry { id: Uuid::new_v4(), source_address, protocol: key.protocol(), port: key.port() };
    let id: &NodeId = &target.id;
    let findings = match target.online {
        Some(_) => hub.inquiries.ask(&hub.store, id, inquiry).await,
        None => None,
    };
    let Some(findings) = findings else {
        let (why, fix) = match target.online {
            Some(_) => ("its agent does not answer", format!("on {id}: sudo smm-agent doctor")),
            None => ("it has no agent", format!("on {id}: sudo nft list ruleset; ss -lntu")),
        };
        walk.steps.push(Check::warning(
            "target",
            format!("{id}'s firewall and listener are unchecked: {why}"),
            fix,
        ));
        return Ok(());
    };
    let from_agent = |check: Check| Check {
        detail: format!("{id} reports: {}", check.detail),
        fix: check.fix.map(|fix| format!("on {id}: {fix}")),
        ..check
    };
    walk.take(Cause::TargetFirewall, "target firewall", from_agent(findings.firewall))?;
    walk.take(Cause::NoListener, "listener", from_agent(findings.listener))
}

fn handshake(node: &NodeRow, activity: &Activity, now: Time) -> Check {
    let id = &node.id;
    let fix = format!(
        "on {id}: sudo {}",
        if node.online.is_some() { "smm-agent doctor" } else { "wg show" }
    );
    match node.public_key.and_then(|key| activity.handshakes.get(&key)) {
        Some(at) if now.since(*at) < HANDSHAKE_LIFE => {
            Check::ok("", format!("{id}'s was {} s ago", now.since(*at).as_secs()))
        }
        Some(at) => Check::fault("", format!("{id}'s tunnel has been silent since {at:.0}"), fix),
        None => Check::fault("", format!("{id} has had no handshake in the last 3 minutes"), fix),
    }
}
