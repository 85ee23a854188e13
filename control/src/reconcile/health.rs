//! Keeps track of what the reconciler depends on: the firewall and the database.

use serde_json::json;
use smm_api::{Firewall, PassReport};
use smm_daemon::service::FailureLog;
use smm_model::helper::FIREWALL_UNAVAILABLE;
use smm_model::reconcile::Schedule;
use tokio::sync::watch;

use super::helper::HelperError;
use crate::error::Result;
use crate::store::Store;

/// Set while an outage has had its event, so that a restart does not repeat it.
const OUTAGE: &str = "firewall-outage";

#[derive(Clone, Debug, Default)]
pub struct Health {
    pub firewall: Firewall,
    pub last_pass: Option<PassReport>,
    /// Why the database takes no writes, while that is so.
    pub store_failure: Option<String>,
}

/// Whatever comes back after a failure earns a pass.
#[derive(Default)]
pub(super) struct HealthWatch {
    pub health: watch::Sender<Health>,
    store_failures: FailureLog,
}

impl HealthWatch {
    pub fn has_store_failed(&self) -> bool {
        self.store_failures.current().is_some()
    }

    /// One event when an outage begins, and one when it ends.
    pub fn note_firewall(
        &mut self,
        failure: Option<&HelperError>,
        store: &Store,
        schedule: &mut Schedule,
    ) {
        let (state, event) = match failure {
            None => (Firewall::Available, "mesh.firewall-available"),
            Some(HelperError::FirewallUnavailable) => (Firewall::Unavailable, FIREWALL_UNAVAILABLE),
            Some(HelperError::Failed(_)) => {
                return self.health.send_modify(|it| it.firewall = Firewall::Unknown);
            }
        };
        self.health.send_modify(|health| health.firewall = state);
        let is_out = u64::from(state == Firewall::Unavailable);
        if store.read(|db| db.counter(OUTAGE)).is_ok_and(|was_out| was_out != is_out) {
            tracing::warn!("the firewall is {state}");
            let stored = store
                .write(|db| db.set_counter(OUTAGE, is_out).and(db.emit(event, "mesh", &json!({}))));
            self.note_store(stored, store, schedule);
            if state == Firewall::Available {
                schedule.doubt(store.clock().instant());
            }
        }
    }

    /// A locked database or a full disk is waited out here, with no helper call.
    pub fn probe_store(&mut self, store: &Store, schedule: &mut Schedule) {
        if self.has_store_failed() {
            let probed =
                store.write(|db| db.set_counter("write-probe", db.counter("write-probe")? + 1));
            self.note_store(probed, store, schedule);
        }
    }

    pub fn note_store(&mut self, result: Result<()>, store: &Store, schedule: &mut Schedule) {
        if self.has_store_failed() && result.is_ok() {
            schedule.hasten(store.clock().instant());
        }
        self.store_failures.note("write the database", result.map_err(Into::into));
        let failure = self.store_failures.current().map(String::from);
        self.health.send_modify(|health| health.store_failure = failure);
    }

    pub fn summary(&self) -> String {
        let health = self.health.borrow();
        let pass = health.last_pass.as_ref().map_or("none yet".into(), |pass| match &pass.error {
            Some(error) => error.clone(),
            None => format!("{} Links examined, {} failed", pass.examined, pass.failed),
        });
        format!("Firewall {}; last pass: {pass}", health.firewall)
    }
}
