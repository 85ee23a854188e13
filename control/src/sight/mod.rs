//! Looking at the kernel for somebody who asks. The helper is called from the asker's own task and
//! takes no lock, so no disable waits for it.

pub mod inquiries;
pub mod why;

mod holders;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use smm_api::{Denied, Link, LinkUsage};
use smm_host_firewall::HostFirewalls;
use smm_model::helper::{Activity, Attempt, Attempts};
use smm_model::mesh::Mesh;
use smm_model::{ActualState, LinkKey, NodeId};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use self::holders::Holders;
use self::inquiries::Inquiries;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::reconcile::{HelperError, HelperProcess};
use crate::store::Db;

/// How long one look serves, however many are looking.
pub const FRESH: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Sight {
    pub activity: Look<Activity>,
    pub attempts: Look<Attempts>,
    pub firewalls: Look<HostFirewalls>,
    pub inquiries: Inquiries,
}

type Seen<T> = std::result::Result<Arc<T>, HelperError>;

/// One read-only action of the helper, and its last answer.
pub struct Look<T> {
    action: &'static str,
    last: Mutex<Option<(Instant, Seen<T>)>>,
}

impl Default for Sight {
    fn default() -> Self {
        Self {
            activity: Look::new("link-usage"),
            attempts: Look::new("denied-list"),
            firewalls: Look::new("rival-list"),
            inquiries: Inquiries::default(),
        }
    }
}

impl<T: DeserializeOwned> Look<T> {
    fn new(action: &'static str) -> Self {
        Self { action, last: Mutex::default() }
    }

    /// For an answer that only adds to another, and so may be [`FRESH`] old and is not long awaited.
    pub async fn recent(&self, hub: &Hub) -> Seen<T> {
        self.no_older(FRESH, HelperProcess::new(&hub.settings, Handle::current()).within(PATIENCE))
            .await
    }

    pub async fn now(&self, hub: &Hub) -> Seen<T> {
        self.no_older(Duration::ZERO, HelperProcess::new(&hub.settings, Handle::current())).await
    }

    async fn no_older(&self, age: Duration, helper: HelperProcess) -> Seen<T> {
        let mut last = self.last.lock().await;
        if let Some((_, seen)) = last.as_ref().filter(|(at, _)| at.elapsed() < age) {
            return seen.clone();
        }
        let seen = helper.ask(self.action).await.map(Arc::new);
        last.insert((Instant::now(), seen)).1.clone()
    }
}

/// Fills in the usage of those that are open. If the kernel cannot be asked, they have none.
pub async fn add_usage(hub: &Hub, mut open: Vec<&mut Link>) {
    open.retain(|link| link.effective && link.actual_state == ActualState::Active);
    if open.is_empty() {
        return;
    }
    let Ok(activity) = hub.sight.activity.recent(hub).await else { return };
    for link in open {
        let counters = link.key().ok().and_then(|key| activity.of(&key));
        link.usage = counters.map(|counters| LinkUsage {
            connections: counters.connections,
            bytes: counters.bytes + link.earlier_bytes,
        });
    }
}

/// The most recent first, of one node at either end or of all.
pub async fn denied(hub: &Hub, node: Option<NodeId>) -> Result<Vec<Denied>> {
    let seen = hub.sight.attempts.recent(hub).await.map_err(|cause| {
        Error::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "kernel-unread",
            format!("cannot read the kernel: {cause}"),
        )
        .hint("`smm doctor` says why")
    })?;
    let mesh = hub.mesh();
    hub.read(move |db| {
        node.iter().try_for_each(|node| crate::nodes::require_known(db, node).map(drop))?;
        let holders = Holders::read(db, &mesh)?;
        let policies = db.open_policies()?.into_iter();
        let open: BTreeSet<LinkKey> =
            policies.filter(|p| p.actual == ActualState::Active).map(|p| p.key).collect();
        let row = |attempt: &Attempt| {
            let ([source, target], attempt) = holders.attribute(*attempt);
            let Attempt { path, protocol, port, count, first_at, last_at } = attempt;
            let key = source
                .clone()
                .zip(target.clone())
                .and_then(|(a, b)| LinkKey::new(a, b, protocol, port).ok());
            Denied {
                source_node_id: source,
                source_address: path.from,
                target_node_id: target,
                target_address: path.to,
                protocol,
                port,
                attempts: count,
                first_at,
                last_at,
                allowed_now: key.is_some_and(|key| open.contains(&key)),
            }
        };
        let is_wanted = |row: &Denied| {
            node.is_none() || row.source_node_id == node || row.target_node_id == node
        };
        Ok(seen.attempts.iter().map(row).filter(is_wanted).collect())
    })
    .await
}

/// Every node's, and the hub's.
pub fn addresses(db: &Db<'_>, mesh: &Mesh) -> Result<BTreeMap<NodeId, Ipv4Addr>> {
    let nodes = db.nodes()?.into_iter().map(|node| (node.id, node.address));
    Ok(nodes.chain([(NodeId::hub(), mesh.network.hub())]).collect())
}
