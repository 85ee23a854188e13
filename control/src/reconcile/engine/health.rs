//! Keeps track of what the reconciler depends on: the firewall, the database, the barriers and the clock.

use serde_json::json;
use smm_api::{Firewall, PassReport};
use smm_model::helper::FIREWALL_UNAVAILABLE;

use super::Engine;
use crate::error::Result;
use crate::reconcile::{Helper, HelperError};

/// Set while an outage has had its event, so that a restart does not repeat it.
const OUTAGE: &str = "firewall-outage";

#[derive(Clone, Debug, Default)]
pub struct Health {
    pub firewall: Firewall,
    pub last_pass: Option<PassReport>,
    /// Why the database takes no writes, while that is so.
    pub store_failure: Option<String>,
}

impl<H: Helper> Engine<H> {
    /// One event when an outage begins, and one when it ends.
    pub(super) fn note_firewall(&mut self, call: std::result::Result<(), HelperError>) {
        let (state, event) = match call {
            Ok(()) => (Firewall::Available, "mesh.firewall-available"),
            Err(HelperError::FirewallUnavailable) => (Firewall::Unavailable, FIREWALL_UNAVAILABLE),
            Err(HelperError::Failed(_)) => {
                return self.health.send_modify(|h| h.firewall = Firewall::Unknown);
            }
        };
        self.health.send_modify(|health| health.firewall = state);
        let is_out = u64::from(state == Firewall::Unavailable);
        if self.store.read(|db| db.counter(OUTAGE)).is_ok_and(|was_out| was_out != is_out) {
            tracing::warn!("the firewall is {state}");
            let stored = self
                .store
                .write(|db| db.set_counter(OUTAGE, is_out).and(db.emit(event, "mesh", &json!({}))));
            self.note_store(stored);
            if state == Firewall::Available {
                self.schedule.doubt(self.store.clock().instant());
            }
        }
    }

    pub(super) fn follow_barriers_and_clock(&mut self) {
        if self.barriers.look(&self.folder, &self.cuts) {
            self.schedule.hasten(self.store.clock().instant());
        }
        if self.store_trouble.current().is_some() {
            return;
        }
        let followed = self.barriers.record(&self.store).and_then(|()| {
            if self.next_deadline.is_some() && self.store.read(|db| db.clock_is_stale())? {
                // Any write stores the clock, and moves the deadlines if it was set back.
                self.store.write(|_| Ok(()))?;
            }
            self.store.read(|db| db.next_deadline())
        });
        match followed {
            Ok(deadline) => self.next_deadline = deadline,
            Err(error) => self.note_store(Err(error)),
        }
    }

    /// A locked database or a full disk is waited out here, with no helper call, and then earns a pass.
    pub(super) fn probe_store(&mut self) {
        if self.store_trouble.current().is_some() && self.waiting.is_empty() {
            self.note_store(
                self.store
                    .write(|db| db.set_counter("write-probe", db.counter("write-probe")? + 1)),
            );
        }
    }

    pub(super) fn note_store(&mut self, result: Result<()>) {
        let was_troubled = self.store_trouble.current().is_some();
        if self.store_trouble.note("write the database", result.map_err(Into::into)).is_some()
            && was_troubled
        {
            self.schedule.hasten(self.store.clock().instant());
        }
        let failure = self.store_trouble.current().map(String::from);
        self.health.send_modify(|health| health.store_failure = failure);
    }

    pub(super) fn summary(&self) -> String {
        let health = self.health.borrow();
        let pass = health.last_pass.as_ref().map_or("none yet".into(), |pass| match &pass.error {
            Some(error) => error.clone(),
            None => format!("{} Links examined, {} failed", pass.examined, pass.failed),
        });
        format!("Firewall {}; last pass: {pass}", health.firewall)
    }
}
