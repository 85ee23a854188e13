//! How Links are put into words.

use std::collections::{BTreeMap, BTreeSet};

use smm_api::{Link, LinkSet, Node, NodeStatus};
use smm_client::terminal::count;
use smm_client::terminal::lifetime::roughly;
use smm_model::{ActualState, DesiredState, NodeId, Time};

use super::ends::Ends;
use crate::words::{listed, service};

const MOST_SENTENCES: usize = 20;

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

/// One line for each path, with the ports of which `say` says the same put together. Of many paths,
/// those that are alike are counted.
pub fn sentences(links: &[Link], say: impl Fn(&Link) -> String) -> Vec<String> {
    let mut paths = BTreeMap::<_, Vec<_>>::new();
    for link in links {
        let path = (&link.source_node_id, &link.target_node_id, link.protocol);
        paths.entry((path, except(link), say(link))).or_default().push(link.port);
    }
    let are_many = paths.len() > MOST_SENTENCES;
    let (mut lines, mut alike) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (((source, target, protocol), except, said), ports) in paths {
        let number = ports.len();
        let rest = format!("{}{except} {said}", service(protocol, ports));
        match are_many {
            true => alike.entry(rest).or_default().push((source, target, number)),
            false => lines.push(format!("{source} -> {target} {rest}")),
        }
    }
    let number = |paths: &[(_, _, usize)]| paths.iter().map(|path| path.2).sum::<usize>();
    let mut alike = Vec::from_iter(alike);
    alike.sort_by_key(|(_, paths)| std::cmp::Reverse(paths.len()));
    let hidden = alike.split_off(alike.len().min(MOST_SENTENCES));
    lines.extend(alike.iter().map(|(rest, paths)| match paths[..] {
        [(source, target, _)] => format!("{source} -> {target} {rest}"),
        _ => format!(
            "each of {} from {} to {} on {rest}",
            count(number(paths), "Link"),
            one_or_count(paths.iter().map(|path| path.0).collect()),
            one_or_count(paths.iter().map(|path| path.1).collect()),
        ),
    }));
    let hidden: usize = hidden.iter().map(|(_, paths)| number(paths)).sum();
    lines.extend((hidden > 0).then(|| format!("  and {hidden} more, which --json lists")));
    lines
}

/// Such as `tcp/22`, or `all (except tcp/3306)`.
pub fn carried(link: &Link) -> String {
    service(link.protocol, [link.port]) + &except(link)
}

fn except(link: &Link) -> String {
    let runs = link.except.chunk_by(|a, b| a.protocol() == b.protocol());
    let parts = runs.map(|run| service(run[0].protocol(), run.iter().map(|it| it.port())));
    listed(parts).map(|parts| format!(" (except {parts})")).unwrap_or_default()
}

fn one_or_count(nodes: BTreeSet<&NodeId>) -> String {
    match nodes.first().filter(|_| nodes.len() == 1) {
        Some(only) => only.to_string(),
        None => count(nodes.len(), "node"),
    }
}

/// As the user named them, such as `tag:web -> db tcp/80,443`.
pub fn named(set: &LinkSet) -> String {
    let ports = service(set.protocol, set.ports.iter().copied());
    format!("{} -> {} {ports}", set.source_node_id, set.target_node_id)
}

pub fn has_selector(set: &LinkSet) -> bool {
    set.source_node_id.node().is_none() || set.target_node_id.node().is_none()
}

pub fn state(link: &Link, ends: &Ends) -> String {
    match link.actual_state {
        _ if !link.effective && link.actual_state != ActualState::Disabled => "replaced".into(),
        ActualState::PendingActivation => {
            match those(link, ends, |node| node.public_key.is_none() && node.resource.is_none())
                .as_slice()
            {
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
