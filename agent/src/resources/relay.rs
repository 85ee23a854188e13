//! Keeps the kernel equal to the plan.

use std::collections::BTreeMap;

use anyhow::Result;
use smm_model::mesh::INTERFACE;

use super::plan::Plan;
use super::record::{Record, Standing};
use super::target::Bounds;
use super::{connections, table};

pub struct Relay {
    record: Record,
    /// What the file holds.
    stored: Record,
    kernel: Kernel,
}

enum Kernel {
    Unknown,
    Untouched,
    /// With the table's fingerprint.
    Holds(Plan, Vec<u64>),
}

/// Undoes it all. True if there was anything.
pub fn remove() -> Result<bool> {
    let mut relay = Relay::resume();
    let removed = relay.clear()?;
    relay.note(Vec::new()).map(|()| removed)
}

impl Relay {
    pub fn resume() -> Self {
        let record = Record::read().inspect_err(|error| tracing::warn!("{error:#}"));
        let record = record.unwrap_or_default();
        Self { stored: record.clone(), record, kernel: Kernel::Unknown }
    }

    pub fn standings(&self) -> &[Standing] {
        &self.record.resources
    }

    pub fn note(&mut self, standings: Vec<Standing>) -> Result<()> {
        self.record.resources = standings;
        self.store()
    }

    /// With no plan, the host is left as it was before the first.
    pub fn mend(&mut self, plan: Option<Plan>) -> Result<()> {
        let before = std::mem::replace(&mut self.kernel, Kernel::Unknown);
        self.kernel = match (plan, before) {
            (None, Kernel::Untouched) => Kernel::Untouched,
            (None, _) => self.clear().map(|_| Kernel::Untouched)?,
            // A table that cannot be brought up to date must not go on serving.
            (Some(plan), before) => {
                self.apply(plan, &before).inspect_err(|_| drop(table::remove()))?
            }
        };
        Ok(())
    }

    fn apply(&mut self, plan: Plan, before: &Kernel) -> Result<Kernel> {
        let mut interfaces = plan.interfaces();
        interfaces.insert(INTERFACE);
        self.record.fence.claim(&interfaces)?;
        self.record.place = Some((plan.own, plan.bounds.mesh));
        // First, so that no crash leaves an interface forwarding as if the host wanted that.
        self.store()?;
        let was_open = self.record.fence.mend(plan.own, plan.bounds.mesh)?;
        let mut fingerprint = table::fingerprint()?;
        let intact = match before {
            Kernel::Holds(held, known) if *known == fingerprint => Some(held),
            _ => None,
        };
        if intact != Some(&plan) {
            table::write(&plan)?;
            fingerprint = table::fingerprint()?;
        }
        if !intact.is_some_and(|held| held.has_targets_of(&plan)) {
            connections::end_stale(&plan)?;
        }
        if matches!(before, Kernel::Holds(held, _) if *held == plan)
            && (was_open || intact.is_none())
        {
            tracing::warn!("mended the rules for resources");
        }
        Ok(Kernel::Holds(plan, fingerprint))
    }

    fn clear(&mut self) -> Result<bool> {
        let had_table = table::remove()?;
        if let Some((own, mesh)) = self.record.place {
            let bounds = Bounds { networks: Vec::new(), mesh };
            connections::end_stale(&Plan { own, bounds, mtu: 0, served: BTreeMap::new() })?;
        }
        self.record.place = None;
        let had_fence = self.record.fence.remove()?;
        self.store().map(|()| had_table || had_fence)
    }

    fn store(&mut self) -> Result<()> {
        if self.record != self.stored {
            self.record.write()?;
            self.stored = self.record.clone();
        }
        Ok(())
    }
}
