//! Cuts first and records afterwards, so that closing a Link waits for neither the database nor the
//! reconciler.

use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;
use smm_model::barrier::{Cut, CutScope};
use smm_model::{LinkKey, NodeId};

use super::ask::{Ask, Outcome, key_reused};
use super::closing::{Closing, Command};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::leases::Ledger;
use crate::reconcile::Stage;

const OPEN_LINKS: &str = "on the hub, `sudo nft list set inet ochenstarik_smm live` shows what is";

/// A cut that can do without the database waits no longer for its first answer, and so is made within 250 ms.
const DATABASE_PATIENCE: Duration = Duration::from_millis(120);

pub enum Closed {
    Stored(Box<Outcome<Value>>),
    /// In the kernel and on disk, with the database's failure and the Links that it could name.
    Waiting(Error, Vec<LinkKey>),
}

/// In a task of its own, so that a caller that hangs up leaves no cut half made.
pub async fn close(hub: &Hub, ask: Ask, command: Command) -> Result<Closed> {
    let closing = Closing { actor: ask.by.actor.clone(), origin: ask.by.origin, command };
    tokio::spawn(cut_first(hub.clone(), closing.once(ask)?, closing))
        .await
        .map_err(Error::internal)?
}

async fn cut_first(hub: Hub, ask: Ask, closing: Closing) -> Result<Closed> {
    let own = (ask.clone(), closing.clone());
    let planned = hub
        .run(move |hub| own.0.check_caller(&hub.store).and_then(|()| plan_cut(hub, &own.0, &own.1)))
        .await?;
    let planned = planned.filter(|_| ask.preview.is_none());
    let is_untag = matches!(closing.command, Command::Untag(..));
    let store = async {
        let stored = ask.run(&hub, move |hub, change| closing.carry_out(change, &hub.registrar()));
        stored.await.map(|outcome| Closed::Stored(outcome.into()))
    };
    let Some((cut, keys)) = planned else { return store.await };
    let cuts = &hub.reconciler.cuts;
    if !cuts.set(&cut, Stage::UnderWay) {
        return Err(key_reused(cut.id));
    }
    let fleet = LazyLock::new(|| hub.folder.nodes(hub.mesh().network).fleet());
    if !hub.leases.with(|ledger| ledger.is_empty()) {
        let fleet = &*fleet;
        hub.leases.with(|ledger| ledger.cut_under(&cut.scope, fleet));
    }
    // If this fails, the converge that follows tries again.
    let made = hub.helper().cut(&cut, keys.clone()).await;
    // The command's own Links do not show one that was closed before, or has been opened again since.
    let require_nodes = async |more: String| {
        if hub.leases.with(|ledger| ledger.is_empty() && ledger.is_loaded()) {
            return Ok(());
        }
        let fleet = &*fleet;
        let doubt = |ledger: &Ledger| ledger.doubt_under(&cut.scope, fleet);
        hub.leases.wait_while(|ledger| doubt(ledger).is_some_and(|it| !it.is_overdue)).await;
        let doubt = hub.leases.with(|ledger| doubt(ledger));
        doubt.map_or(Ok(()), |doubt| {
            Err(Error::unconfirmed(format!("the hub has cut it, but {doubt}{more}")))
        })
    };
    let cause = match store.await {
        Err(cause) if cause.is_store_failure() => cause,
        stored => {
            hub.reconciler.drop_cut(cut.id);
            // With no database to read, it has cut all of the node.
            if is_untag && keys.is_empty() {
                hub.reconciler.ask_for_pass();
            }
            let stored = stored?;
            return require_nodes(String::new()).await.map(|()| stored);
        }
    };
    cuts.set(&cut, Stage::Waiting { is_confirmed: made.is_ok() });
    let made = made.map_err(|error| {
        Error::unconfirmed(format!("the cut is not confirmed: {error}; and {cause}"))
            .hint("on the hub, `sudo smm-firewall block` and `disable` work alone")
    })?;
    let is_stored = || !cuts.waiting().iter().any(|(it, _)| it.id == cut.id);
    let lacking = hub.failover.share_cut(cut.id, is_stored).await;
    if !lacking.is_empty() {
        let hubs = Vec::from_iter(lacking.iter().map(NodeId::as_str)).join(", ");
        let detail = format!("this hub has cut it, but could not copy that to {hubs}; and {cause}");
        return Err(Error::unconfirmed(detail).hint(
            "the copy follows once that hub answers; if it takes over first, the Link opens again",
        ));
    }
    require_nodes(format!("; and {cause}")).await?;
    // The direction or the port may be wrong, and the Link that was meant still open.
    if keys.is_empty() && !made.was_open {
        let detail = format!("no such Link was open in the kernel, and {cause}");
        return Err(Error::new(Kind::UnknownLink, detail).hint(OPEN_LINKS));
    }
    Ok(Closed::Waiting(cause, keys))
}

/// `None` if it closes nothing, or was carried out before: its Links may have been opened since.
fn plan_cut(hub: &Hub, ask: &Ask, closing: &Closing) -> Result<Option<(Cut, Vec<LinkKey>)>> {
    let (id, blind) = (closing.idempotency_key(), closing.blind_scope());
    let answer = match blind {
        Ok(Some(_)) => hub.store.require_answer_within(DATABASE_PATIENCE),
        _ => Ok(()),
    };
    if answer.is_ok() && hub.store.read(|db| db.has_done(id)).unwrap_or(false) {
        return Ok(None);
    }
    ask.check_claims(&hub.store, |db, _| closing.claims(db))?;
    let blind = blind?;
    let checked = match blind {
        // Reading them all would take longer than the cut.
        Some(CutScope::All) => Ok((None, Vec::new())),
        _ => answer.and_then(|()| hub.store.read(|db| closing.check(db))),
    };
    let (scope, keys) = checked.or_else(|error| match &blind {
        Some(scope) if error.is_store_failure() => {
            require_peers(hub, scope, closing).map(|()| (None, Vec::new()))
        }
        _ => Err(error),
    })?;
    let Some(scope) = scope.or(blind).filter(|it| *it != CutScope::Several(Vec::new())) else {
        return Ok(None);
    };
    Ok(Some((Cut { id, scope, command: serde_json::to_string(closing)? }, keys)))
}

/// With no database, `nodes.tsv` shows a mistyped name, which must not look like success.
fn require_peers(hub: &Hub, scope: &CutScope, closing: &Closing) -> Result<()> {
    let file = hub.folder.nodes(hub.mesh().network);
    let is_known = |name: &&NodeId| {
        file.names().any(|known| known == *name)
            || (name.is_hub() && matches!(closing.command, Command::Disable(_)))
    };
    let unknown = scope.nodes().into_iter().find(|name| !is_known(name));
    unknown.map_or(Ok(()), |name| {
        Err(Error::new(Kind::UnknownNode, format!("no node named \"{name}\"")))
    })
}
