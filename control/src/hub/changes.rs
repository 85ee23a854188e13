//! Commits intent, waits for the converge, and says how it went.

use std::sync::Arc;

use smm_api::{Link, LinkChanges};
use smm_model::{ActualState, DesiredState, NodeId};

use super::Hub;
use crate::error::{Error, Result};
use crate::links::Touched;
use crate::reconcile::{Done, Seen, Work};
use crate::store::Db;

impl Hub {
    /// Commits `change`, then has its work converged. A caller that hangs up cannot come between the two.
    pub async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Self, &Db<'_>) -> Result<(T, Work)> + Send + 'static,
    ) -> Result<(T, Arc<Done>)> {
        let commit = |hub: &Self| {
            hub.store_waiting_cuts()?;
            let (value, work) = hub.store.write(|db| change(hub, db))?;
            Ok((value, hub.reconciler.submit(work)))
        };
        let (value, answer) = self.run(commit).await?;
        Ok((value, answer.await.map_err(|_| Error::unconfirmed("control is stopping"))?))
    }

    /// Fails with the policies unless the kernel has shown each as this change left it.
    pub async fn change_links(
        &self,
        change: impl FnOnce(&Db<'_>) -> Result<Touched> + Send + 'static,
    ) -> Result<LinkChanges> {
        match self.change_and_confirm(|db| Ok(((), change(db)?))).await? {
            ((), changes, None) => Ok(changes),
            (.., Some(link)) => Err(Error::conflict("link-superseded", overtaken(&link)?)
                .hint("`smm audit` shows by whom")
                .policy(link)),
        }
    }

    /// As [`Self::change_links`], for a larger change, which a Link closed meanwhile does not fail.
    pub async fn change_links_with<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Db<'_>) -> Result<(T, Touched)> + Send + 'static,
    ) -> Result<(T, LinkChanges)> {
        let (value, mut changes, closed) = self.change_and_confirm(change).await?;
        changes.warnings.extend(closed.as_ref().map(overtaken).transpose()?);
        Ok((value, changes))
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

    /// As [`Self::change_links`], for a node's peer and all its Links.
    pub async fn change_node<T: Send + 'static>(
        &self,
        id: NodeId,
        closes: bool,
        change: impl FnOnce(&Self, &Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let node = id.clone();
        let change = move |hub: &Self, db: &Db<'_>| Ok((change(hub, db)?, db.links_of(&node)?));
        let ((value, mut links), done) = self.try_change_node(id.clone(), closes, change).await?;
        let of_peer = done.peer_errors.iter().find(|(node, _)| *node == id).map(|(_, cause)| cause);
        if let Some(cause) =
            of_peer.or(done.report.error.as_ref().filter(|_| done.peer_errors.is_empty()))
        {
            return Err(self.unconfirmed(format!(
                "the change to {id} is not confirmed in the kernel: {cause}"
            )));
        }
        self.confirm(&mut links, &done).map(|_| value)
    }

    /// Succeeds once the change is stored and converged, however that went.
    pub async fn try_change_node<T: Send + 'static>(
        &self,
        id: NodeId,
        closes: bool,
        change: impl FnOnce(&Self, &Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<(T, Arc<Done>)> {
        self.change(move |hub, db| Ok((change(hub, db)?, work_for_node(db, id, closes)?))).await
    }

    /// The Links are read in the change's own transaction, so that no later change speaks for it.
    async fn change_and_confirm<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Db<'_>) -> Result<(T, Touched)> + Send + 'static,
    ) -> Result<(T, LinkChanges, Option<Link>)> {
        let stored = self.change(|_, db| {
            let (value, touched) = change(db)?;
            let links = links(db, &touched)?;
            let work = work_for(&links)?;
            Ok(((value, touched, links), work))
        });
        let ((value, touched, mut links), done) = stored.await?;
        let Touched { changed: changed_ids, warnings, suspended_grants, held_links, .. } = touched;
        let confirmed = self.run(move |hub| {
            let closed = hub.confirm(&mut links, &done)?;
            // Only the time of the converge's record is missing, and the answer stands without it.
            let _ = hub.store.read(|db| links.iter_mut().try_for_each(|link| date(db, link)));
            Ok((links, closed))
        });
        let (links, closed) = confirmed.await?;
        let changes = LinkChanges { links, changed_ids, warnings, ..LinkChanges::default() };
        Ok((value, LinkChanges { suspended_grants, held_links, ..changes }, closed))
    }

    /// Gives each Link the state that the converge saw. Gives the first that was to be open, and
    /// that something else closed before then.
    fn confirm(&self, links: &mut [Link], done: &Done) -> Result<Option<Link>> {
        let mut closed = None;
        for link in links.iter_mut().filter(|link| link.effective) {
            if done.seen.get(&link.key()?).is_some_and(|seen| !take_state(link, seen)) {
                closed.get_or_insert_with(|| link.clone());
            }
        }
        let Some(first) = links.iter().find(|link| link.is_drifted()) else { return Ok(closed) };
        let cause = first.last_error.as_ref().or(done.report.error.as_ref());
        let cause = cause.map_or("no cause given", String::as_str);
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

pub(super) fn work_for_node(db: &Db<'_>, id: NodeId, closes: bool) -> Result<Work> {
    let work = work_for(&db.links_of(&id)?)?;
    Ok(Work { peers: [id].into(), closes, ..work })
}

/// False if the Link was wanted, and another command has ended it.
fn take_state(link: &mut Link, seen: &Seen) -> bool {
    let is_own = seen.policy == link.id;
    let is_overtaken = link.desired_state == DesiredState::Active
        && (!is_own
            || seen.desired == DesiredState::Disabled
            || seen.state == ActualState::Disconnecting);
    (link.actual_state, link.last_error) = match (is_own && !is_overtaken, &seen.error) {
        (true, error) => (seen.state, error.clone()),
        // A later opening ends the connections from before it, as a disconnect does.
        (false, Some(error)) if !is_overtaken => (ActualState::Partial, Some(error.clone())),
        (false, _) => (ActualState::Disabled, None),
    };
    if link.actual_state == ActualState::Disabled {
        link.desired_state = DesiredState::Disabled;
    }
    !is_overtaken
}

fn date(db: &Db<'_>, link: &mut Link) -> Result<()> {
    let stored = db.link(link.id)?;
    if stored.version == link.version {
        link.updated_at = stored.updated_at;
    }
    Ok(())
}

fn overtaken(link: &Link) -> Result<String> {
    Ok(format!("{} is not open: another command closed it at the same time", link.key()?))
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
