//! Keeps the ledger of leases stored, and has the reconciler look again at what the nodes confirm.

use std::time::Duration;

use smm_daemon::service::FailureLog;

use crate::hub::Hub;
use crate::reconcile::Work;

const GATHERING: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_millis(250);

/// With no direct Link it sleeps.
pub async fn run(hub: Hub) {
    let (mut news, mut failures) = (hub.leases.news(), FailureLog::default());
    loop {
        let kept = hub.run(|hub| {
            let stale = hub.leases.keep_house();
            Ok((stale, if hub.leases.is_ready() { hub.leases.save() } else { Ok(()) }))
        });
        let Ok((stale, saved)) = kept.await else { return };
        let is_saved =
            failures.note("record the leases of direct Links", saved.map_err(Into::into)).is_some();
        let pause = if stale.is_some() || !is_saved { TICK } else { Duration::MAX };
        if let Some(keys) = stale.filter(|keys| !keys.is_empty()) {
            let done = hub.reconciler.submit(Work { keys, ..Work::default() }).await;
            if done.is_ok_and(|done| done.report.error.is_some()) {
                tokio::time::sleep(4 * TICK).await;
            }
        }
        let _ = tokio::time::timeout(pause, news.changed()).await;
        tokio::time::sleep(if is_saved { GATHERING } else { TICK }).await;
    }
}
