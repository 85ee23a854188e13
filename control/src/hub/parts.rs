//! What every request can reach, and the threads that its work runs on.

use std::sync::{Arc, Mutex};

use smm_model::Time;
use smm_model::access::Right;
use smm_model::mesh::Mesh;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::gathering::Gathering;
use super::inquiries::Inquiries;
use super::orders::Orders;
use super::readings::Readings;
use super::silence::Silence;
use crate::clock::SystemClock;
use crate::error::{Error, Result};
use crate::failover::Failover;
use crate::flows::Collector;
use crate::flows::direct::{DirectReports, Intake};
use crate::identity::authority::Authority;
use crate::identity::caller::Caller;
use crate::identity::clones::Clones;
use crate::identity::codes::Registrar;
use crate::identity::issuers::Issuers;
use crate::identity::remembered::Remembered;
use crate::identity::sessions::Sessions;
use crate::identity::sso::Attempts;
use crate::leases::Leases;
use crate::lock::lock;
use crate::reconcile::{HelperProcess, MeshFolder, Reconciler};
use crate::settings::Settings;
use crate::store::{Db, Metrics, Sight, Store};

/// How many threads all nodes and strangers together may keep busy.
const BACKGROUND_THREADS: usize = 2;

#[derive(Clone)]
pub struct Hub {
    parts: Arc<Parts>,
    is_background: bool,
}

pub struct Parts {
    pub settings: Settings,
    pub store: Arc<Store>,
    pub metrics: Metrics,
    pub flows: Collector,
    pub direct_reports: DirectReports,
    pub authority: Arc<Authority>,
    pub reconciler: Reconciler,
    pub failover: Arc<Failover>,
    pub leases: Arc<Leases>,
    pub folder: MeshFolder,
    pub orders: Orders,
    pub readings: Readings,
    pub inquiries: Inquiries,
    pub clones: Clones,
    pub remembered: Remembered,
    pub silence: Silence,
    pub gathering: Gathering,
    pub issuers: Issuers,
    pub sessions: Sessions,
    pub sso_attempts: Attempts,
    /// Why the provider has not confirmed some login.
    pub sso_failure: Mutex<Option<String>>,
    /// Why the console is not listening.
    pub console_failure: Mutex<Option<String>>,
    /// As last read from the folder.
    mesh: Mutex<Mesh>,
    background: Arc<Semaphore>,
}

impl std::ops::Deref for Hub {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.parts
    }
}

impl Hub {
    pub fn new(
        settings: Settings,
        store: Arc<Store>,
        reconciler: Reconciler,
        failover: Arc<Failover>,
    ) -> anyhow::Result<Self> {
        let (data, folder) = (&settings.data_folder, MeshFolder(settings.mesh_folder.clone()));
        let is_new = store.read(|db| db.has_identities()).is_ok_and(|has_any| !has_any);
        let parts = Parts {
            metrics: Metrics::open(data, Arc::new(SystemClock)),
            flows: Collector::new(&settings, store.clone()),
            direct_reports: DirectReports::default(),
            authority: Authority::open(data, is_new, Time::now())?.into(),
            mesh: folder.mesh()?.into(),
            orders: Orders::new(settings.task_lease),
            readings: Readings::default(),
            inquiries: Inquiries::default(),
            clones: Clones::default(),
            remembered: Remembered::default(),
            leases: reconciler.leases.clone(),
            silence: Silence::default(),
            gathering: Gathering::default(),
            issuers: Issuers::default(),
            sessions: Sessions::default(),
            sso_attempts: Attempts::new()?,
            sso_failure: Mutex::default(),
            console_failure: Mutex::default(),
            background: Arc::new(Semaphore::new(BACKGROUND_THREADS)),
            settings,
            store,
            reconciler,
            failover,
            folder,
        };
        Ok(Self { parts: Arc::new(parts), is_background: false })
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
        let standby_urls = self.failover.active_hub().borrow().roster.standby_urls();
        Registrar {
            authority: &self.authority,
            mesh: self.mesh(),
            api_port,
            standby_urls,
            certificate_life,
        }
    }

    pub fn direct_intake(&self) -> Intake<'_> {
        Intake {
            reports: &self.direct_reports,
            flows: &self.flows,
            store: &self.store,
            hub: self.mesh().network.hub(),
            keeps_flows: self.settings.flows.is_on,
            lease: self.settings.direct_lease,
        }
    }

    /// For a call from the asker's own task, which waits for no converge.
    pub fn helper(&self) -> HelperProcess {
        HelperProcess::new(&self.settings, Handle::current())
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

    pub async fn sight(&self, caller: &Caller) -> Result<Sight> {
        let rights = caller.rights.clone();
        if rights.has(Right::Read) {
            Ok(Sight::default())
        } else {
            self.read(move |db| db.sight(&rights)).await
        }
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|hub| hub.store.read(work)).await
    }
}
