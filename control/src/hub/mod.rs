//! The running service: its parts, the threads that its work runs on, and what it shows of itself.

mod changes;
mod off_switch;
mod status;

use std::sync::{Arc, Mutex};

use smm_api::Node;
use smm_model::NodeId;
use smm_model::mesh::Mesh;
use tokio::sync::Semaphore;

pub use self::changes::work_for_touched;
use crate::console::Console;
use crate::error::{Error, Result};
use crate::identity::authority::Authority;
use crate::identity::enrolment::Registrar;
use crate::nodes::{self, view};
use crate::orders::Orders;
use crate::reconcile::{MeshFolder, Reconciler};
use crate::settings::Settings;
use crate::sight::Sight;
use crate::store::{Db, Metrics, Store, lock};

/// How many threads all nodes and strangers together may keep busy.
const BACKGROUND_THREADS: usize = 2;

#[derive(Clone)]
pub struct Hub {
    parts: Arc<Parts>,
    background: Arc<Semaphore>,
    is_background: bool,
    pub sight: Arc<Sight>,
    pub console: Arc<Console>,
    pub orders: Arc<Orders>,
}

pub struct Parts {
    pub settings: Settings,
    pub store: Arc<Store>,
    pub metrics: Metrics,
    pub authority: Authority,
    pub reconciler: Reconciler,
    pub folder: MeshFolder,
    /// As last read from the folder.
    pub mesh: Mutex<Mesh>,
}

impl std::ops::Deref for Hub {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.parts
    }
}

impl Hub {
    pub fn new(parts: Parts) -> Self {
        Self {
            parts: Arc::new(parts),
            background: Arc::new(Semaphore::new(BACKGROUND_THREADS)),
            is_background: false,
            sight: Arc::default(),
            console: Arc::default(),
            orders: Arc::default(),
        }
    }

    /// The same hub, whose work takes turns on a few threads and so cannot crowd out an operator's.
    pub fn in_background(&self) -> Self {
        Self { is_background: true, ..self.clone() }
    }

    /// `init` may change the endpoint at any time. A damaged file leaves the last good one in force.
    pub fn mesh(&self) -> Mesh {
        let read = self.folder.mesh();
        let mut last = lock(&self.parts.mesh);
        *last = read.unwrap_or_else(|_| last.clone());
        last.clone()
    }

    pub fn registrar(&self) -> Registrar<'_> {
        let Settings { api_port, certificate_life, .. } = self.settings;
        Registrar { authority: &self.authority, mesh: self.mesh(), api_port, certificate_life }
    }

    /// Keeps SQLite off tokio's workers. Once begun, `work` runs to its end even if the caller hangs up.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = match self.is_background {
            true => Some(self.background.clone().acquire_owned().await.map_err(Error::internal)?),
            false => None,
        };
        let hub = self.clone();
        let work = move || {
            let _turn = turn;
            work(&hub)
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|hub| hub.store.read(work)).await
    }

    /// For a change that the kernel has no part in.
    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Self, &Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|hub| hub.store.write(|db| change(hub, db))).await
    }

    /// Without their health if that cannot be read, so that no node command fails for it.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        self.run(|hub| {
            let mut reports = hub.metrics.reports(None).unwrap_or_default();
            let rows = hub.store.read(|db| db.nodes())?.into_iter();
            Ok(rows
                .map(|row| (reports.remove(&row.id), row))
                .map(|(report, row)| view::for_operator(row, report))
                .collect())
        })
        .await
    }

    pub async fn node(&self, id: NodeId) -> Result<Node> {
        self.run(move |hub| {
            let row = hub.store.read(|db| nodes::require(db, &id))?;
            Ok(view::for_operator(
                row,
                hub.metrics.reports(Some(&id)).unwrap_or_default().remove(&id),
            ))
        })
        .await
    }
}
