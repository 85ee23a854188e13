//! A change on a running hub: store it, and wait for the kernel.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ask::{Ask, Outcome, Patience};
use super::change::Change;
use super::{confirm, waiting_cuts};
use crate::error::{Error, Result};
use crate::hub::Hub;

impl Ask {
    /// A caller that hangs up cannot come between the commit and the converge.
    pub async fn run<T>(
        self,
        hub: &Hub,
        work: impl FnOnce(&Hub, &mut Change<'_>) -> Result<T> + Send + 'static,
    ) -> Result<Outcome<T>>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
    {
        let patience = self.patience;
        let stored = hub.run(move |hub| {
            waiting_cuts::store(hub)?;
            let stored = self.commit(&hub.store, &hub.orders, |change| work(hub, change));
            if stored.as_ref().is_err_and(Error::has_unknown_outcome) {
                // If it was stored, the kernel must follow.
                hub.reconciler.ask_for_pass();
            }
            let (outcome, left) = stored?;
            let (peers, is_needed) =
                (left.peers.clone(), !left.keys.is_empty() || !left.peers.is_empty());
            Ok((outcome, peers, is_needed.then(|| (left.clone(), hub.reconciler.submit(left)))))
        });
        let (mut outcome, peers, answer) = stored.await?;
        if patience != Patience::None {
            hub.failover.share_record(hub.store.acknowledged()).await;
        }
        if let Some((work, answer)) = answer.filter(|_| patience != Patience::None) {
            let stopping = |_| Error::unconfirmed("control is stopping");
            let mut done = answer.await.map_err(stopping)?;
            // The reconciler waits for no node, so the command does, and then has it look again.
            let awaited = &done.awaited & &work.keys;
            if !awaited.is_empty() {
                hub.leases.wait_while(|ledger| ledger.awaits(&awaited)).await;
                done = hub.reconciler.submit(work).await.map_err(stopping)?;
            }
            outcome.overtaken = confirm::take_states(&mut outcome.links, &done);
            if patience == Patience::UntilConfirmed {
                confirm::require(&outcome.links, &peers, &done, &hub.folder)?;
            }
        }
        Ok(outcome)
    }
}
