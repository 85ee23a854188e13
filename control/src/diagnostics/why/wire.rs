//! The second half of the walk: the kernel, the tunnels, the other firewalls and the listener.

use smm_api::{Cause, Inquiry, PathInUse, ResourceInquiry};
use smm_host_firewall::{Flow, Sockets, Way};
use smm_model::check::{Check, Verdict};
use smm_model::helper::{Activity, Path};
use smm_model::mesh::HANDSHAKE_LIFE;
use smm_model::{NodeId, Protocol, Time};
use uuid::Uuid;

use super::walk::{Route, Step, Walk};
use crate::diagnostics::doctor::firewalls::or_unread;
use crate::diagnostics::paths::path_in_use;
use crate::hub::Hub;
use crate::hub::inquiries::Question;
use crate::store::NodeRow;

pub async fn check(
    walk: &mut Walk,
    hub: &Hub,
    Route { path: asked, carrier: key, ends, via }: &Route,
) -> Step {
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
    let in_use = walk.link.as_ref().and_then(|link| path_in_use(hub, link));
    let direct = in_use.as_ref().is_some_and(|it| it.way == smm_api::Way::Direct);
    walk.steps.extend(in_use.map(path_step));
    let by_hub = |check| if direct { bypassed(check) } else { check };

    let way = if target.is_some() { Way::Forwarded } else { Way::Delivered };
    let (single, firewalls) = (asked.service().single(), or_unread(firewalls));
    let flow =
        single.map(|(protocol, port)| Flow::of_link(way, path.from, path.to, protocol, port));
    flow.iter().try_for_each(|flow| {
        walk.take(Cause::HubFirewall, "hub firewall", by_hub(firewalls.check(flow)))
    })?;
    for node in ends.iter().filter(|node| node.resource.is_none()).chain(via) {
        walk.take(
            Cause::StaleHandshake,
            "handshake",
            by_hub(handshake(node, &activity, Time::now())),
        )?;
    }
    let id = Uuid::new_v4();
    match (target.and_then(|it| it.resource.as_ref()).zip(via.as_ref()), single.zip(flow), target) {
        (Some((resource, via)), ..) => {
            let port =
                single.filter(|(protocol, _)| *protocol == Protocol::Tcp).map(|(_, port)| port);
            ask_agent(
                walk,
                hub,
                via,
                Question::Resource(ResourceInquiry { id, host: resource.host.clone(), port }),
            )
            .await
        }
        (_, Some(((protocol, port), _)), Some(target)) => {
            ask_agent(
                walk,
                hub,
                target,
                Question::Own(Inquiry { id, source_address: path.from, protocol, port, direct }),
            )
            .await
        }
        (_, Some((_, flow)), None) => {
            walk.take(Cause::NoListener, "listener", Sockets::check_now(&firewalls, &flow))
        }
        (_, None, _) => {
            let detail = format!(
                "other firewalls and the listener are unchecked, as {} is not one port",
                asked.service()
            );
            walk.take(Cause::NoListener, "target", Check::warning("", detail, "ask about one port"))
        }
    }
}

fn path_step(PathInUse { way, detail, fix, .. }: PathInUse) -> Check {
    let (verdict, way) = match way {
        smm_api::Way::Direct => (Verdict::Ok, "direct"),
        smm_api::Way::Hub => (Verdict::Warning, "through the hub"),
        smm_api::Way::Unknown => (Verdict::Warning, "not known"),
    };
    Check { name: "path".into(), verdict, detail: format!("{way}: {detail}"), fix }
}

/// For a step on the way through the hub, which the traffic does not take now.
fn bypassed(check: Check) -> Check {
    match check.verdict {
        Verdict::Fault => Check {
            verdict: Verdict::Warning,
            detail: format!("{}; the direct path goes round that", check.detail),
            ..check
        },
        _ => check,
    }
}

async fn ask_agent(walk: &mut Walk, hub: &Hub, target: &NodeRow, inquiry: Question) -> Step {
    let (cause, name) = match inquiry {
        Question::Own(_) => (Cause::TargetFirewall, "target firewall"),
        Question::Resource(_) => (Cause::ResourceUnserved, "resource"),
    };
    let id: &NodeId = &target.id;
    let findings = match target.online {
        Some(_) => hub.inquiries.ask(&hub.store, id, inquiry).await,
        None => None,
    };
    let Some(findings) = findings else {
        if cause == Cause::ResourceUnserved {
            return walk.stop(
                cause,
                name,
                format!("the agent of {id}, which serves it, does not answer"),
                format!("on {id}: sudo smm-agent doctor"),
            );
        }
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
    walk.take(cause, name, from_agent(findings.firewall))?;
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
