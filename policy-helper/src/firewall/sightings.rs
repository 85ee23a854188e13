//! Finds out where the nodes' direct tunnels are, as seen from outside their NATs.
//!
//! Each is a peer of `smm0` with no address, so it can shake hands and send nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use anyhow::Result;
use smm_daemon::file;
use smm_daemon::service::FailureLog;
use smm_daemon::wireguard::device::{Device, PeerUpdate, Update};
use smm_model::PublicKey;
use smm_model::mesh::files;

use crate::folder;

const MAX_KEYS: usize = 4096;

/// No failure here is one of the mesh: without a sighting, a Link stays on the hub.
#[derive(Default)]
pub struct Sightings {
    troubles: [FailureLog; 2],
}

/// The keys that control asks for, but for those that the hub or a node has.
pub fn wanted(taken: &BTreeSet<PublicKey>) -> BTreeSet<PublicKey> {
    let keys = folder::leases().map(|file| file.keys).unwrap_or_default();
    keys.difference(taken).copied().take(MAX_KEYS).collect()
}

/// Of the peers with no address, it leaves the wanted ones and the `members`.
pub fn update<T>(
    live: &Device,
    wanted: &BTreeSet<PublicKey>,
    members: &BTreeMap<PublicKey, T>,
) -> Update<'static> {
    let idle = live.peers.iter().filter(|(key, peer)| {
        let is_right = wanted.contains(key) && peer.keepalive == 0;
        peer.allowed.is_empty() && !is_right && !members.contains_key(key)
    });
    let new = wanted.iter().filter(|key| !live.peers.contains_key(key));
    Update {
        remove: idle.map(|(key, _)| *key).collect(),
        peers: new.map(|key| PeerUpdate::routing(*key, &[], Vec::new())).collect(),
        ..Update::default()
    }
}

impl Sightings {
    pub fn apply(&mut self, update: &Update<'_>) {
        self.troubles[0].note("take the nodes' direct tunnels as peers", update.apply());
    }

    /// Tells control where the wanted peers are.
    pub fn publish(&mut self, live: Option<&Device>, wanted: &BTreeSet<PublicKey>) {
        let seen = wanted.iter().filter_map(|key| Some((*key, live?.peers.get(key)?.endpoint?)));
        self.troubles[1].note("tell control where direct tunnels are", write(&seen.collect()));
    }
}

fn write(seen: &BTreeMap<PublicKey, SocketAddr>) -> Result<()> {
    let (path, text) = (folder::path(files::SIGHTINGS), serde_json::to_string(seen)?);
    match file::read(&path)? {
        Some(written) if written == text => Ok(()),
        _ => file::replace(&path, text, folder::SHARED),
    }
}
