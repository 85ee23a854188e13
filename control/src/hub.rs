//! The running service: commits intent, waits for the converge, and says how it went.

use std::sync::{Arc, Mutex};

use smm_model::api::{Firewall, Link, LinkChanges, Node, Status};
use smm_model::mesh::Mesh;
use smm_model::{ActualState, DesiredState, NodeId};
use tokio::sync::Semaphore;

use crate::console::Console;
use crate::error::{Error, Result};
use crate::identity::authority::Authority;
use crate::identity::enrolment::Registrar;
use crate::links::Touched;
use crate::nodes::{self, view};
use crate::orders::Orders;
use crate::reconcile::{Done, MeshFolder, Reconciler, Work};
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

    /// Commits `change`, then has its work converged. A caller that hangs up cannot come between the two.
    pub async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Self, &Db<'_>) -> Result<(T, Work)> + Send + 'static,
    ) -> Result<(T, Arc<Done>)> {
        let commit = |hub: &Self| {
            hub.store
                .write(|db| change(hub, db))
                .map(|(value, work)| (value, hub.reconciler.submit(work)))
        };
        let (value, answer) = self.run(commit).await?;
        Ok((value, answer.await.map_err(|_| Error::unconfirmed("control is stopping"))?))
    }

    /// Fails with the policies unless the kernel shows each as it should be.
    pub async fn change_links(
        &self,
        change: impl FnOnce(&Db<'_>) -> Result<Touched> + Send + 'static,
    ) -> Result<LinkChanges> {
        Ok(self.change_links_with(|db| Ok(((), change(db)?))).await?.1)
    }

    /// Succeeds once the change is stored and converged, however that went.
    pub async fn try_change_links<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Db<'_>) -> Result<(T, Touched)> + Send + 'static,
    ) -> Result<((T, Touched), Arc<Done>)> {
        self.change(|_, db| {
            let (value, touched) = change(db)?;
            let work = work_for_touched(db, &touched)?;
            Ok(((value, touched), work))
        })
        .await
    }

    /// As [`Self::change_links`], for a change that has more to say.
    pub async fn change_links_with<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Db<'_>) -> Result<(T, Touched)> + Send + 'static,
    ) -> Result<(T, LinkChanges)> {
        let ((value, touched), done) = self.try_change_links(change).await?;
        let Touched { changed: changed_ids, warnings, suspended_grants, held_links, .. } =
            touched.clone();
        let links = self.read(move |db| links(db, &touched)).await?;
        self.confirm(&links, &done)?;
        let overtaken =
            |link: &&Link| !link.effective && link.actual_state != ActualState::Disabled;
        if let Some(link) = links
            .iter()
            .filter(|link| link.disabled_by.is_some() && changed_ids.contains(&link.id))
            .find(overtaken)
        {
            let detail =
                format!("{} was opened again before this disable reached the kernel", link.key()?);
            return Err(Error::conflict("link-superseded", detail)
                .hint("`smm audit` shows by whom")
                .policy(link.clone()));
        }
        Ok((value, LinkChanges { links, changed_ids, warnings, suspended_grants, held_links }))
    }

    /// As [`Self::change_links`], for a node's peer and all its Links.
    pub async fn change_node<T: Send + 'static>(
        &self,
        id: NodeId,
        closes: bool,
        change: impl FnOnce(&Self, &Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (value, done) = self.try_change_node(id.clone(), closes, change).await?;
        let of_peer = done.peer_errors.iter().find(|(node, _)| *node == id).map(|(_, cause)| cause);
        if let Some(cause) =
            of_peer.or(done.report.error.as_ref().filter(|_| done.peer_errors.is_empty()))
        {
            return Err(self.unconfirmed(format!(
                "the change to {id} is not confirmed in the kernel: {cause}"
            )));
        }
        self.confirm(&self.read(move |db| db.links_of(&id)).await?, &done)?;
        Ok(value)
    }

    /// Succeeds once the change is stored and converged, however that went.
    pub async fn try_change_node<T: Send + 'static>(
        &self,
        id: NodeId,
        closes: bool,
        change: impl FnOnce(&Self, &Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<(T, Arc<Done>)> {
        self.change(move |hub, db| {
            let value = change(hub, db)?;
            let work = work_for(&db.links_of(&id)?)?;
            Ok((value, Work { peers: [id].into(), closes, ..work }))
        })
        .await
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

    pub async fn status(&self) -> Result<Status> {
        self.run(|hub| {
            let health = hub.reconciler.health();
            let (nodes, links) = hub.store.read(|db| Ok((db.nodes()?, db.open_link_counts()?)))?;
            let mut status = Status {
                version: env!("CARGO_PKG_VERSION").into(),
                mesh: hub.mesh(),
                firewall: if hub.folder.is_disabled() {
                    Firewall::Disabled
                } else {
                    health.firewall
                },
                reconcile_requested: hub.folder.marker().is_some(),
                last_pass: health.last_pass,
                nodes: Default::default(),
                links,
            };
            for node in &nodes {
                *status.nodes.entry(view::status(node)).or_default() += 1;
            }
            Ok(status)
        })
        .await
    }

    fn confirm(&self, links: &[Link], done: &Done) -> Result<()> {
        let failed = |link: &&Link| done.report.failed_ids.contains(&link.id.to_string());
        let unrecorded = |link: &&Link| link.is_drifted() && done.report.error.is_some();
        let Some(first) = links.iter().find(failed).or(links.iter().find(unrecorded)) else {
            return Ok(());
        };
        let cause = first
            .last_error
            .as_ref()
            .or(done.report.error.as_ref())
            .map_or("no cause given", String::as_str);
        let mut error =
            self.unconfirmed(format!("{} is not confirmed in the kernel: {cause}", first.key()?));
        error.0.policies = if links.len() > 1 { links.to_vec() } else { Vec::new() };
        Err(error.policy(first.clone()))
    }

    fn unconfirmed(&self, detail: String) -> Error {
        let off = "the mesh is disabled, so nothing passes; the change is stored, and takes effect with `smm-firewall enable`";
        if self.folder.is_disabled() {
            Error::unconfirmed(detail).hint(off)
        } else {
            Error::unconfirmed(detail)
        }
    }
}

pub fn work_for_touched(db: &Db<'_>, touched: &Touched) -> Result<Work> {
    work_for(&links(db, touched)?)
}

fn links(db: &Db<'_>, touched: &Touched) -> Result<Vec<Link>> {
    touched.ids.iter().map(|id| db.link(*id)).collect()
}

/// Links that needed no change are converged too: success must mean that the kernel agrees now.
fn work_for(links: &[Link]) -> Result<Work> {
    Ok(Work {
        keys: links.iter().map(Link::key).collect::<std::result::Result<_, _>>()?,
        closes: links.iter().any(|link| link.desired_state == DesiredState::Disabled),
        ..Work::default()
    })
}
