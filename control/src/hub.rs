//! The running service: commits intent, waits for the converge, and says how it went.

use std::sync::Arc;

use smm_model::api::{Firewall, Link, LinkChanges, LinkFilter, Status};
use smm_model::{DesiredState, NodeId};

use crate::error::{Error, Result};
use crate::links::Touched;
use crate::nodes;
use crate::reconcile::{Done, MeshFolder, Reconciler, Work};
use crate::store::{Db, Store};

#[derive(Clone)]
pub struct Hub {
    pub store: Arc<Store>,
    pub reconciler: Reconciler,
    pub folder: MeshFolder,
}

impl Hub {
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        blocking(move || store.read(work)).await
    }

    /// Commits `change`, then has its work converged. A caller that hangs up cannot come between the two.
    pub async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Db<'_>) -> Result<(T, Work)> + Send + 'static,
    ) -> Result<(T, Arc<Done>)> {
        let hub = self.clone();
        let commit = move || {
            hub.store.write(change).map(|(value, work)| (value, hub.reconciler.submit(work)))
        };
        let (value, answer) = blocking(commit).await?;
        Ok((value, answer.await.map_err(|_| Error::unconfirmed("control is stopping"))?))
    }

    /// Fails with the policies unless the kernel shows each as it should be.
    pub async fn change_links(
        &self,
        change: impl FnOnce(&Db<'_>) -> Result<Touched> + Send + 'static,
    ) -> Result<LinkChanges> {
        let (touched, done) = self
            .change(|db| change(db).and_then(|t| Ok((t.clone(), work_for(&links(db, &t)?)?))))
            .await?;
        let changed_ids = touched.changed.clone();
        let links = self.read(move |db| links(db, &touched)).await?;
        confirm(&links, &done)?;
        Ok(LinkChanges { links, changed_ids, warnings: Vec::new() })
    }

    /// As [`Self::change_links`], for a node's peer and all its Links.
    pub async fn change_node<T: Send + 'static>(
        &self,
        id: NodeId,
        closes: bool,
        change: impl FnOnce(&Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let filter = LinkFilter { node_id: Some(id.clone()), ..LinkFilter::default() };
        let (node, before) = (id.clone(), filter.clone());
        let commit = move |db: &Db<'_>| {
            let value = change(db)?;
            Ok((value, Work { peers: [node].into(), closes, ..work_for(&db.open_links(before)?)? }))
        };
        let (value, done) = self.change(commit).await?;
        let of_peer = done.peer_errors.iter().find(|(node, _)| *node == id).map(|(_, cause)| cause);
        if let Some(cause) =
            of_peer.or(done.report.error.as_ref().filter(|_| done.peer_errors.is_empty()))
        {
            return Err(Error::unconfirmed(format!(
                "the change to {id} is not confirmed in the kernel: {cause}"
            )));
        }
        confirm(&self.read(|db| db.open_links(filter)).await?, &done)?;
        Ok(value)
    }

    pub async fn status(&self) -> Result<Status> {
        let (health, folder) = (self.reconciler.health(), self.folder.clone());
        self.read(move |db| {
            let mut status = Status {
                version: env!("CARGO_PKG_VERSION").into(),
                mesh: folder.mesh()?,
                firewall: if folder.is_disabled() { Firewall::Disabled } else { health.firewall },
                reconcile_requested: folder.marker().is_some(),
                last_pass: health.last_pass,
                nodes: Default::default(),
                links: db.open_link_counts()?,
            };
            for node in db.nodes()? {
                *status.nodes.entry(nodes::view(node).status).or_default() += 1;
            }
            Ok(status)
        })
        .await
    }
}

/// Keeps SQLite and files off tokio's workers.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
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

fn confirm(links: &[Link], done: &Done) -> Result<()> {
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
        Error::unconfirmed(format!("{} is not confirmed in the kernel: {cause}", first.key()?));
    error.0.policies = if links.len() > 1 { links.to_vec() } else { Vec::new() };
    Err(error.policy(first.clone()))
}
