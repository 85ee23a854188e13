//! Cuts that are in force in the kernel, and that the database has refused so far.

use serde_json::json;
use smm_model::barrier::Cut;

use super::ask::Ask;
use super::closing::Closing;
use crate::error::Result;
use crate::hub::Hub;

/// With its command, unless that cannot be read, and whether the kernel was seen to hold it.
pub type WaitingCut = (Cut, Option<Closing>, bool);

pub fn all(hub: &Hub) -> Vec<WaitingCut> {
    let with_command = |(cut, is_confirmed): (Cut, bool)| {
        let closing = serde_json::from_str(&cut.command).ok();
        (cut, closing, is_confirmed)
    };
    hub.reconciler.cuts.waiting().into_iter().map(with_command).collect()
}

/// Stores them in their order. Any later change must come after.
pub fn store(hub: &Hub) -> Result<()> {
    for (cut, closing, _) in all(hub) {
        // One that cannot be read stays in force, and holds up no other.
        let Some(closing) = closing else { continue };
        let (ask, store, orders) = (Ask::by(closing.author()), &hub.store, &hub.orders);
        let once = closing.once(ask.clone());
        match once
            .and_then(|ask| ask.commit(store, orders, |it| closing.carry_out(it, &hub.registrar())))
        {
            // The cut may have closed more than its command does, and a pass opens that again.
            Ok((_, work)) => {
                drop(hub.reconciler.submit(work));
                hub.reconciler.ask_for_pass();
            }
            Err(error) if error.is_store_failure() => return Err(error),
            // It names something that the database does not have, as after a restore.
            Err(refusal) => {
                ask.commit(store, orders, |change| {
                    closing.close_scope(change, &cut.scope)?;
                    change.did(
                        "cut.mismatch",
                        cut.id,
                        json!({"scope": cut.scope, "cause": refusal.to_string()}),
                    )
                })?;
                hub.reconciler.drop_cut(cut.id);
            }
        }
    }
    Ok(())
}

/// Makes again each that the kernel has not confirmed.
pub async fn confirm(hub: &Hub) {
    for (cut, is_confirmed) in hub.reconciler.cuts.waiting() {
        if !is_confirmed && hub.helper().cut(&cut, Vec::new()).await.is_ok() {
            hub.reconciler.cuts.confirm(cut.id);
        }
    }
}
