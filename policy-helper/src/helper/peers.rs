//! Peer changes: `nodes.tsv` first, then the live interface, disturbing no other peer.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, anyhow, bail, ensure};
use ipnet::IpNet;
use smm_daemon::wireguard::device::{Device, PeerUpdate, Update};
use smm_model::helper::Change;
use smm_model::mesh::INTERFACE;
use smm_model::nodes_file::{NodesFile, Peer};
use smm_model::{NodeId, PublicKey};

use super::failure::diagnose;
use super::host::Host;
use crate::table::{Origin, Unavailable};

/// For each change, whether it changed anything, or why it was refused.
pub fn apply(host: &mut impl Host, changes: &[&Change], origin: Origin) -> Vec<Result<bool>> {
    if changes.is_empty() {
        return Vec::new();
    }
    apply_all(host, changes, origin)
        .unwrap_or_else(|error| changes.iter().map(|_| Err(anyhow!("{error:#}"))).collect())
}

fn apply_all(
    host: &mut impl Host,
    changes: &[&Change],
    origin: Origin,
) -> Result<Vec<Result<bool>>> {
    let before = host.nodes()?;
    let (after, results) = edit(&before, changes);
    // The interface is changed even on a full disk, so that a removed node loses its tunnel.
    let written = if after == before { Ok(()) } else { host.write_nodes(&after) };
    // The interface knows nothing of tags, and reading it takes long with many peers.
    if changes.iter().all(|change| is_retagging(&before, change)) {
        return written.map(|()| results);
    }
    let machine = |peer: &Peer| (peer.address, peer.public_key, peer.status);
    let has_left = |old: &&Peer| {
        (old.public_key.is_some() || old.via.is_some())
            && after.get(&old.node).map(machine) != Some(machine(old))
    };
    let vacated: Vec<Ipv4Addr> = before.peers().filter(has_left).map(|old| old.address).collect();
    let accepted = changes.iter().zip(&results).filter(|(_, result)| result.is_ok());
    let accepted: Vec<&Change> = accepted.map(|(change, _)| *change).collect();
    let mut device = host.device()?;
    if let Some(live) = &device {
        let update = update(&before, &after, &accepted, live);
        if !update.is_empty() {
            host.update_device(&update)?;
            device = host.device()?;
        }
    } else if origin == Origin::Hand {
        diagnose(&format!("{INTERFACE} is down; smm-firewall gives it its peers when it comes up"));
        return written.map(|()| results);
    }
    if !vacated.is_empty()
        && let Err(error) = host.forget_attempts(&vacated)
        && !error.is::<Unavailable>()
    {
        diagnose(&format!("cannot drop a former node's refused attempts: {error:#}"));
    }
    written?;
    let confirmed = |(change, result): (&&Change, Result<bool>)| {
        result.and_then(|changed| confirm(change, &after, device.as_ref()).map(|()| changed))
    };
    Ok(changes.iter().zip(results).map(confirmed).collect())
}

fn is_retagging(before: &NodesFile, change: &Change) -> bool {
    let Change::SetPeer(new) = change else { return false };
    before.get(&new.node).is_some_and(|old| {
        old.tags != new.tags && Peer { tags: new.tags.clone(), ..old.clone() } == *new
    })
}

/// Every named node is taken out before any is put back, so that two can swap addresses.
fn edit(before: &NodesFile, changes: &[&Change]) -> (NodesFile, Vec<Result<bool>>) {
    let mut after = before.clone();
    changes.iter().filter_map(|change| node(change)).for_each(|node| after.remove(node));
    let results: Vec<Result<bool>> = (changes.iter())
        .map(|change| match change {
            Change::SetPeer(peer) => admit(&after, peer).map(|()| {
                after.insert(peer.clone());
                before.get(&peer.node) != Some(peer)
            }),
            Change::RemovePeer { node, .. } => Ok(before.names().any(|name| name == node)),
            _ => {
                after.drop_nameless_lines();
                Ok(before.has_nameless_lines())
            }
        })
        .collect();
    let refused = changes.iter().zip(&results).filter(|(_, result)| result.is_err());
    for node in refused.filter_map(|(change, _)| node(change)) {
        let still_fits = before.get(node).is_none_or(|old| admit(&after, old).is_ok());
        if still_fits && after.get(node).is_none() {
            after.copy_record(before, node);
        }
    }
    (after, results)
}

fn admit(nodes: &NodesFile, peer: &Peer) -> Result<()> {
    let (network, address) = (nodes.network(), peer.address);
    ensure!(!peer.node.is_hub(), "the name \"hub\" is reserved");
    ensure!(address != network.hub(), "{address} is the hub's own address");
    ensure!(network.fits_node(address), "{address} is outside the mesh network {network}");
    for other in nodes.peers().filter(|other| other.node != peer.node) {
        ensure!(other.address != address, "duplicate address: {} has {address}", other.node);
        let same_key = other.public_key.is_some() && other.public_key == peer.public_key;
        ensure!(!same_key, "duplicate key: {} has it", other.node);
    }
    Ok(())
}

fn update(
    before: &NodesFile,
    after: &NodesFile,
    changes: &[&Change],
    live: &Device,
) -> Update<'static> {
    let (wanted, mut update) = (after.routes(), Update::default());
    let (mut keys, mut addresses) = (BTreeSet::new(), BTreeSet::new());
    for change in changes {
        let old = node(change).and_then(|node| before.get(node));
        keys.extend(old.and_then(|old| old.public_key.or(before.route(old))));
        match change {
            Change::SetPeer(peer) => {
                addresses.insert(host_net(peer.address));
                keys.extend(after.route(peer));
            }
            Change::RemovePeer { address, .. } => addresses.extend(address.map(host_net)),
            _ => {}
        }
    }
    for (key, own) in wanted.iter().filter(|(key, _)| keys.contains(key)) {
        update.peers.extend(PeerUpdate::routing_hosts(live, *key, own));
    }
    for (key, peer) in live.peers.iter().filter(|(key, _)| !wanted.contains_key(key)) {
        if keys.contains(key) || peer.allowed.iter().any(|net| addresses.contains(net)) {
            update.remove.push(*key);
        }
    }
    update
}

fn confirm(change: &Change, nodes: &NodesFile, device: Option<&Device>) -> Result<()> {
    match (change, device) {
        (Change::SetPeer(peer), _) => match (nodes.route(peer), device) {
            (Some(_), None) => bail!("{INTERFACE} is down"),
            (Some(key), Some(live)) if !serves(live, &key, peer.address) => {
                bail!("{INTERFACE} did not take the peer")
            }
            _ => {}
        },
        (Change::RemovePeer { address: Some(address), .. }, Some(live)) => {
            let held = live.peers.values().any(|peer| peer.allowed.contains(&host_net(*address)));
            ensure!(!held, "a peer of {INTERFACE} still has {address}");
        }
        _ => {}
    }
    Ok(())
}

fn node(change: &Change) -> Option<&NodeId> {
    match change {
        Change::SetPeer(Peer { node, .. }) | Change::RemovePeer { node, .. } => Some(node),
        _ => None,
    }
}

fn serves(live: &Device, key: &PublicKey, address: Ipv4Addr) -> bool {
    live.peers.get(key).is_some_and(|peer| peer.allowed.contains(&host_net(address)))
}

fn host_net(address: Ipv4Addr) -> IpNet {
    IpAddr::from(address).into()
}
