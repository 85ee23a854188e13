//! Where each Link's rule was last seen, so that a change to a few Links lists no others.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::plan::KernelPlan;
use crate::helper::{Applied, Change, Fact, Listing};

/// The helper checks each handle against the kernel, and lists the table if one is wrong.
#[derive(Default)]
pub struct RuleHandles {
    /// By the hash of the key, which takes a tenth of the key's room. A Link that is not here has
    /// nothing in the kernel. The map is `None` until a listing has shown what the kernel holds.
    seen: Option<HashMap<u64, Seen>>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
enum Seen {
    /// One rule, which leads to the Link's element if it has one.
    Rule(u64),
    Irregular,
}

impl RuleHandles {
    pub fn listed(&mut self, listing: &Listing) {
        self.seen = Some(HashMap::with_capacity(listing.links.len()));
        listing.links.iter().for_each(|fact| self.note(fact));
    }

    /// `None` if the helper must list the table.
    pub fn of(&self, plan: &KernelPlan) -> Option<Vec<u64>> {
        let seen = self.seen.as_ref().filter(|_| plan.stray_elements == 0)?;
        let changed = plan.steps.iter().filter(|step| step.change.is_some());
        let found = changed.filter_map(|step| seen.get(&self.hasher.hash_one(&step.key)));
        found.map(|seen| if let Seen::Rule(handle) = seen { Some(*handle) } else { None }).collect()
    }

    /// With no answer, any part of the plan may have been carried out.
    pub fn applied(&mut self, plan: &KernelPlan, answer: Option<&Applied>) {
        let renames = plan.changes.iter().any(|it| matches!(it, Change::RenameNode { .. }));
        match answer.filter(|_| !renames) {
            Some(answer) => {
                answer.outcomes.iter().flat_map(|it| &it.fact).for_each(|it| self.note(it))
            }
            None => self.seen = None,
        }
    }

    fn note(&mut self, fact: &Fact) {
        let (Some(seen), key) = (&mut self.seen, self.hasher.hash_one(&fact.key)) else { return };
        let is_regular = matches!(fact.rules[..], [path @ Some(_)] if fact.elements.iter().all(|it| it.path == path));
        match fact.handle.filter(|_| is_regular) {
            _ if fact.is_absent() => seen.remove(&key),
            Some(handle) => seen.insert(key, Seen::Rule(handle)),
            None => seen.insert(key, Seen::Irregular),
        };
    }
}
