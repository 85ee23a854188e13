//! Commits intent, waits for the converge, and says how it went.

use std::sync::Arc;

use smm_model::api::{Link, LinkChanges};
use smm_model::{ActualState, DesiredState, NodeId};

use super::Hub;
use crate::error::{Error, Result};
use crate::links::Touched;
use crate::reconcile::{Done, Work};
use crate::store::Db;

impl Hub {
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
