//! How Links are put into words.

use std::collections::BTreeMap;

use smm_api::{Link, Node, NodeStatus};
use smm_client::terminal::lifetime::roughly;
use smm_model::{ActualState, DesiredState, Time, ports};

use super::ends::Ends;

/// What became of each Link of a request that the kernel did not confirm in full.
pub fn unconfirmed(links: &[Link]) -> Vec<String> {
    sentences(links, |link| {
        let cause = link.last_error.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        match (link.is_drifted(), link.desired_state) {
            (false, _) => format!("is {}", state_name(link.actual_state)),
            (true, DesiredState::Active) => format!("is stored, but not confirmed open{cause}"),
            (true, DesiredState::Disabled) => {
                format!("is stored as disabled, but not confirmed closed and may still pass{cause}")
            }
        }
    })
}

pub fn state_name(state: ActualState) -> String {
    match state {
        ActualState::Active => "open".into(),
        ActualState::PendingActivation => "waiting for a node".into(),
        ActualState::Partial => "not confirmed closed".into(),
        other => other.to_string().to_lowercase(),
    }
}

/// One line for each path, with the ports of which `say` says the same put together.
pub fn sentences(links: &[Link], say: impl Fn(&Link) -> String) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for link in links {
        let path = (&link.source_node_id, &link.target_node_id, link.protocol);
        groups.entry((path, say(link))).or_default().push(link.port);
    }
    let sentence = |(((source, target, protocol), said), ports)| {
        format!("{source} -> {target} {protocol}/{} {said}", ports::spell(ports))
    };
    groups.into_iter().map(sentence).collect()
}

pub fn state(link: &Link, ends: &Ends) -> String {
    match link.actual_state {
        _ if !link.effective && link.actual_state != ActualState::Disabled => "replaced".into(),
        ActualState::PendingActivation => {
            match those(link, ends, |node| node.public_key.is_none()).as_slice() {
                [] => "waiting for a node to join".into(),
                names => format!("waiting for {} to join", names.join(" and ")),
            }
        }
        ActualState::Suspended => {
            let bars = |node: &Node| {
                node.status == NodeStatus::Quarantined
                    && !node.except_from.contains(&link.source_node_id)
            };
            match those(link, ends, bars).as_slice() {
                [] => "suspended: a node is in quarantine".into(),
                [one] => format!("suspended: {one} is in quarantine"),
                both => format!("suspended: {} are in quarantine", both.join(" and ")),
            }
        }
        ActualState::Blocked => "blocked by root on the hub".into(),
        ActualState::Disabled if link.disabled_by.is_none() => "expired".into(),
        other => state_name(other),
    }
}

pub fn open_state(link: &Link, ends: &Ends, now: Time) -> String {
    let end = ending(link, now);
    match link.desired_state {
        DesiredState::Disabled => "closed again: it has expired or been disabled".into(),
        DesiredState::Active => format!("{}, {end}", state(link, ends)),
    }
}

pub fn ending(link: &Link, now: Time) -> String {
    match link.expires_at {
        Some(end) => format!("ending in {} ({end:.0})", roughly(end.since(now))),
        None => "with no end".into(),
    }
}

fn those<'a>(link: &Link, ends: &'a Ends, test: impl Fn(&Node) -> bool) -> Vec<&'a str> {
    let nodes =
        [&link.source_node_id, &link.target_node_id].into_iter().filter_map(|id| ends.get(id));
    nodes.filter(|node| test(node)).map(|node| node.node_id.as_str()).collect()
}
