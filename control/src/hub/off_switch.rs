//! Cuts first and records afterwards, so that closing a Link waits for neither the database nor the
//! reconciler.

use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{from_value, json};
use smm_api::{DisableLinks, Link, LinkChanges};
use smm_model::barrier::{Cut, CutScope};
use smm_model::helper::{CutDone, CutNow, Version};
use smm_model::{ActualState, DesiredState, LinkKey, NodeId};
use tokio::runtime::Handle;

use super::Hub;
use super::changes::{work_for_node, work_for_touched};
use crate::closing::{Closing, Command};
use crate::error::{Error, Result};
use crate::identity::Caller;
use crate::reconcile::{HelperError, HelperProcess, Stage};
use crate::store::Db;

const OPEN_LINKS: &str = "on the hub, `sudo nft list set inet ochenstarik_smm live` shows what is";

enum Closed<T> {
    Stored(T),
    /// In the kernel and on disk, with the database's failure and the Links as it had them.
    Waiting(Error, Vec<Link>),
}

impl Hub {
    pub async fn disable(&self, caller: Caller, body: DisableLinks) -> Result<LinkChanges> {
        let store = |hub: Self, closing: Closing| async move {
            let own = hub.clone();
            hub.change_links(move |db| Ok(from_value(closing.store(db, &own.registrar())?)?)).await
        };
        match self.cut_first(caller, Command::Disable(body), store).await? {
            Closed::Stored(changes) => Ok(changes),
            Closed::Waiting(cause, mut links) => {
                let wanted = links.iter().filter(|link| link.desired_state == DesiredState::Active);
                let changed_ids = wanted.map(|link| link.id).collect();
                self.show_barriers(&mut links);
                let warnings = vec![format!(
                    "{cause}; the cut holds, also through a restart, and is recorded once the database works"
                )];
                Ok(LinkChanges {
                    links,
                    changed_ids,
                    warnings,
                    unrecorded: true,
                    ..Default::default()
                })
            }
        }
    }

    /// For a command about a node. It fails while it is not stored, as more than the cut was asked for.
    pub async fn close_node<T>(&self, caller: Caller, command: Command) -> Result<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let store = |hub: Self, closing: Closing| async move {
            let id = closing.node().ok_or_else(|| Error::internal("it names no node"))?.clone();
            let change = move |hub: &Self, db: &Db<'_>| {
                Ok(from_value(closing.store(db, &hub.registrar())?)?)
            };
            hub.change_node(id, true, change).await
        };
        match self.cut_first(caller, command, store).await? {
            Closed::Stored(value) => Ok(value),
            Closed::Waiting(cause, _) => {
                let detail = format!("the node's Links are cut and stay so, but {cause}");
                Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "unrecorded", detail)
                    .hint("the rest of the command is carried out once the database works"))
            }
        }
    }

    /// Stores the cuts that the database refused, in their order. Any later change must come after.
    pub fn store_waiting_cuts(&self) -> Result<()> {
        for (cut, _) in self.reconciler.cuts.all().iter().filter(|it| it.1 != Stage::UnderWay) {
            // One that cannot be read stays in force, and holds up no other.
            let Ok(closing) = serde_json::from_str::<Closing>(&cut.command) else { continue };
            let store = |db: &Db<'_>| {
                let result = closing.store(db, &self.registrar())?;
                match closing.node() {
                    Some(id) => work_for_node(db, id.clone(), true),
                    None => work_for_touched(db, &from_value(result)?),
                }
            };
            match self.store.write(store) {
                Ok(work) => drop(self.reconciler.submit(work)),
                Err(error) if error.is_store_failure() => return Err(error),
                // It names something that the database does not have, as after a restore.
                Err(refusal) => {
                    let details = json!({"scope": cut.scope, "cause": refusal.to_string()});
                    self.store.write(|db| {
                        closing.store_scope(db, &cut.scope)?;
                        db.audit(&closing.actor, "cut.mismatch", cut.id, &details)
                    })?;
                    self.drop_cut(cut);
                }
            }
        }
        Ok(())
    }

    /// Makes again each waiting cut that the kernel has not confirmed.
    pub async fn confirm_waiting_cuts(&self) {
        let (cuts, unconfirmed) = (&self.reconciler.cuts, Stage::Waiting { is_confirmed: false });
        for (cut, _) in cuts.all().into_iter().filter(|(_, stage)| *stage == unconfirmed) {
            if self.strike(&cut, &[]).await.is_ok() {
                cuts.confirm(cut.id);
            }
        }
    }

    /// Makes Links from the database show the barriers that it has not heard of.
    pub fn show_barriers<'a>(&self, links: impl IntoIterator<Item = &'a mut Link>) {
        let (mut cuts, barriers) = (self.reconciler.cuts.all(), self.folder.barriers());
        cuts.retain(|(_, stage)| *stage != Stage::UnderWay);
        if cuts.is_empty() && barriers.blocks.is_empty() {
            return;
        }
        let closing = |cut: &Cut| serde_json::from_str::<Closing>(&cut.command).ok();
        let cuts = Vec::from_iter(cuts.iter().map(|(cut, stage)| (cut, *stage, closing(cut))));
        for link in links.into_iter().filter(|link| link.desired_state == DesiredState::Active) {
            let Ok(key) = link.key() else { continue };
            if let Some((_, stage, closing)) = cuts.iter().find(|(cut, ..)| cut.scope.covers(&key))
            {
                link.actual_state = ActualState::Suspended;
                if let Some(Closing { actor, command: Command::Disable(_) }) = closing {
                    link.desired_state = DesiredState::Disabled;
                    link.actual_state = ActualState::Disabled;
                    link.disabled_by = Some(actor.clone());
                }
                if *stage == (Stage::Waiting { is_confirmed: false }) {
                    link.actual_state = ActualState::Partial;
                }
            } else if barriers.block_on(&key).is_some() && !link.is_drifted() {
                link.actual_state = ActualState::Blocked;
            }
        }
    }

    /// In a task of its own, so that a caller that hangs up leaves no cut half made.
    async fn cut_first<T, F>(
        &self,
        caller: Caller,
        command: Command,
        store: impl FnOnce(Self, Closing) -> F + Send + 'static,
    ) -> Result<Closed<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        let (hub, closing) = (self.clone(), Closing { actor: caller.actor.clone(), command });
        let work = async move {
            let own = closing.clone();
            let Some((cut, links)) = hub.run(move |hub| hub.plan_cut(&caller, &own)).await? else {
                return store(hub, closing).await.map(Closed::Stored);
            };
            if !hub.reconciler.cuts.set(&cut, Stage::UnderWay) {
                let detail = format!("the idempotencyKey {} was used for another request", cut.id);
                return Err(Error::conflict("idempotency-key-reused", detail));
            }
            // If this fails, the converge that follows tries again.
            let made = hub.strike(&cut, &links).await;
            match (store(hub.clone(), closing).await, made) {
                (Err(cause), made) if cause.is_store_failure() => {
                    hub.reconciler.cuts.set(&cut, Stage::Waiting { is_confirmed: made.is_ok() });
                    let made = made.map_err(|error| {
                        Error::unconfirmed(format!(
                            "the cut is not confirmed: {error}; and {cause}"
                        ))
                        .hint("on the hub, `sudo smm-firewall block` and `disable` work alone")
                    })?;
                    // The direction or the port may be wrong, and the Link that was meant still open.
                    if links.is_empty() && !made.was_open {
                        let detail = format!("no such Link was open in the kernel, and {cause}");
                        return Err(Error::not_found("unknown-link", detail).hint(OPEN_LINKS));
                    }
                    Ok(Closed::Waiting(cause, links))
                }
                (stored, _) => {
                    if hub.reconciler.cuts.all().iter().any(|(other, _)| *other == cut) {
                        hub.drop_cut(&cut);
                    }
                    stored.map(Closed::Stored)
                }
            }
        };
        tokio::spawn(work).await.map_err(Error::internal)?
    }

    /// `None` for a request that was carried out before: its Links may have been opened since.
    fn plan_cut(&self, caller: &Caller, closing: &Closing) -> Result<Option<(Cut, Vec<Link>)>> {
        // The identity is checked again, so that a slow body cannot carry a request past a revocation.
        caller.proof.check_in(&self.store, false)?;
        let id = closing.author().map(|_| closing.idempotency_key())?;
        if self.store.read(|db| db.has_done(id)).unwrap_or(false) {
            return Ok(None);
        }
        let scope = closing.scope(|id| self.store.read(|db| db.link(id)))?;
        let links = match scope {
            // Reading them all would take longer than the cut.
            CutScope::All => Ok(Vec::new()),
            _ => self.store.read(|db| closing.check(db)),
        };
        let links = links.or_else(|error| match error.is_store_failure() {
            true => self.require_peers(&scope, closing).map(|()| Vec::new()),
            false => Err(error),
        })?;
        Ok(Some((Cut { id, scope, command: serde_json::to_string(closing)? }, links)))
    }

    /// With no database, `nodes.tsv` shows a mistyped name, which must not look like success.
    fn require_peers(&self, scope: &CutScope, closing: &Closing) -> Result<()> {
        let file = self.folder.nodes(self.mesh().network);
        let is_known = |name: &&NodeId| {
            file.names().any(|known| known == *name) || (name.is_hub() && closing.node().is_none())
        };
        match scope.nodes().into_iter().find(|name| !is_known(name)) {
            Some(name) => {
                Err(Error::not_found("unknown-node", format!("no node named \"{name}\"")))
            }
            None => Ok(()),
        }
    }

    async fn strike(&self, cut: &Cut, links: &[Link]) -> std::result::Result<CutDone, HelperError> {
        let known: Vec<LinkKey> = links.iter().filter_map(|link| link.key().ok()).collect();
        let request = CutNow { version: Version, cut: cut.clone(), known };
        HelperProcess::new(&self.settings, Handle::current()).cut(&request).await
    }

    /// A pass opens again whatever it closed that is still wanted.
    fn drop_cut(&self, cut: &Cut) {
        self.reconciler.cuts.remove(cut.id);
        self.reconciler.ask_for_pass();
    }
}
