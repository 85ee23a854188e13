//! Hands the active hub's live TCP connections to the standbys. After a takeover, they are the only
//! ones that go on over a Link that has closed before.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use smm_daemon::{barriers, copies};
use smm_model::barrier::CutScope;
use smm_model::handover::{ConnectionsOrder, LiveConnection};
use smm_model::mesh::files;
use smm_model::{ActualState, NodeId, Port, Protocol, Service, Time};
use tokio::task::spawn_blocking;

use super::firewall_socket::ask;
use crate::lock::lock;
use crate::reconcile::MeshFolder;
use crate::store::{LinkRow, Store};

const LISTING_DEADLINE: Duration = Duration::from_secs(1);
const ENTERING_DEADLINE: Duration = Duration::from_secs(5);

pub struct Connections {
    folder: MeshFolder,
    socket: PathBuf,
    /// The newest that any hub has made.
    list: Mutex<Option<HandedList>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HandedList {
    pub stamp: ListStamp,
    /// The number of the last of root's liftings that its hub knew of.
    last_lifting: u64,
    connections: Vec<LiveConnection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListStamp {
    epoch: u64,
    /// On the database's clock, before the kernel was asked.
    begun_at: Time,
}

impl Connections {
    pub fn new(mesh_folder: &Path) -> Self {
        let socket = mesh_folder.join(files::CONNECTIONS_SOCKET);
        Self { folder: MeshFolder(mesh_folder.into()), socket, list: Mutex::default() }
    }

    pub(super) fn newest(&self) -> Option<HandedList> {
        lock(&self.list).clone()
    }

    /// The holder's own is the newest, even if its clock was set back.
    pub(super) fn hear(&self, heard: &HandedList, is_from_holder: bool) {
        let mut list = lock(&self.list);
        let is_newer = |own: &HandedList| match is_from_holder {
            true => own.stamp.epoch <= heard.stamp.epoch,
            false => own.stamp < heard.stamp,
        };
        if list.as_ref().is_none_or(is_newer) {
            *list = Some(heard.clone());
        }
    }

    pub(super) async fn list(&self, epoch: u64, store: &Store) -> Result<()> {
        let stamp = ListStamp { epoch, begun_at: store.clock().now() };
        let last_lifting = copies::read(&self.folder.0)?.last_lifting();
        let listed = ask(&self.socket, &ConnectionsOrder::List, LISTING_DEADLINE).await;
        let connections = listed.context("smm-firewall does not list them")?;
        *lock(&self.list) = Some(HandedList { stamp, last_lifting, connections });
        Ok(())
    }

    /// For a hub that takes over, before the pass that its fence waits for.
    pub async fn take_over(&self, store: Arc<Store>) -> Result<()> {
        let (folder, list) = (self.folder.clone(), self.newest());
        let sift = move || {
            store.write(|db| db.note_takeover())?;
            let list = list.filter(|list| !list.connections.is_empty() && !folder.is_disabled());
            list.map_or(Ok(Vec::new()), |list| list.uncut(&store, &folder))
        };
        let order = ConnectionsOrder::Replace(spawn_blocking(sift).await??);
        let entered = ask::<Vec<LiveConnection>>(&self.socket, &order, ENTERING_DEADLINE).await;
        entered.map(drop).context("smm-firewall does not take the last hub's connections")
    }
}

impl HandedList {
    /// Those whose Link has been open without a break since before the list was made.
    fn uncut(&self, store: &Store, folder: &MeshFolder) -> Result<Vec<LiveConnection>> {
        let network = folder.mesh()?.network;
        // In this order: a cut leaves its file only once the database has it.
        let (barriers, liftings) = (barriers::read(&folder.0)?, copies::read(&folder.0)?.liftings);
        let missed = liftings.iter().filter(|it| it.number > self.last_lifting);
        let missed = CutScope::Several(missed.map(|it| it.id.scope()).collect());
        let (nodes, records) = store.read(|db| {
            // A record is written after the kernel has cut for it, and not before.
            let is_unbroken = |row: &LinkRow| {
                matches!(row.actual, ActualState::Active | ActualState::Draining)
                    && row.is_live(db.now)
                    && row.updated_at < self.stamp.begun_at
            };
            let unbroken = |row: LinkRow| is_unbroken(&row).then_some((row.key, row.terms.holes));
            Ok((db.nodes()?, db.open_links_as(unbroken)?))
        })?;
        let (hub, fleet) = (NodeId::hub(), folder.nodes(network).fleet());
        let of_nodes = nodes.iter().map(|node| (&node.id, node.address));
        let addresses = BTreeMap::from_iter(of_nodes.chain([(&hub, network.hub())]));
        let mut open = BTreeMap::<_, Vec<Service>>::new();
        for (key, holes) in records.into_iter().flatten() {
            let barred = [holes, barriers.holes(&key, &fleet), missed.holes(&key, &fleet)].concat();
            let ends = [key.source(), key.target()].map(|node| addresses.get(node).copied());
            open.entry(ends).or_default().extend(key.service().without(barred));
        }
        let is_open = |from: SocketAddrV4, to: SocketAddrV4| {
            let port = Port::try_from(i64::from(to.port())).ok();
            let service = port.and_then(|port| Service::new(Protocol::Tcp, port).ok());
            let mut parts = open.get(&[Some(*from.ip()), Some(*to.ip())]).into_iter().flatten();
            service.is_some_and(|service| parts.any(|part| part.overlap(service).is_some()))
        };
        let is_uncut = |it: &LiveConnection| {
            is_open(it.client, it.server) || (it.is_picked_up && is_open(it.server, it.client))
        };
        Ok(self.connections.iter().copied().filter(is_uncut).collect())
    }
}
