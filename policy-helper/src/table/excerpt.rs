//! Reads some Links, or all, and afterwards reads only what the kernel says has changed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::read::{FoundRule, table_of};
use super::watch::Watch;
use super::{CHAIN, Flow, Session, Table};

pub struct Excerpt {
    watch: Watch,
    rules: BTreeMap<u64, FoundRule>,
    /// The elements to ask for, beside those that the rules imply. `None` is all of them.
    flows: Option<BTreeSet<Flow>>,
}

impl Excerpt {
    pub fn whole(session: &mut Session) -> Result<Self> {
        let watch = Watch::open()?;
        session.require_whole()?;
        Ok(Self { watch, rules: session.found_rules(CHAIN)?, flows: None })
    }

    /// `None` if one of the rules is gone.
    pub fn of(
        session: &mut Session,
        handles: &[u64],
        mut flows: BTreeSet<Flow>,
    ) -> Result<Option<Self>> {
        let (watch, mut rules) = (Watch::open()?, BTreeMap::new());
        session.require_whole()?;
        for &handle in handles {
            let Some(rule) = session.rule(handle)? else { return Ok(None) };
            rules.insert(handle, rule);
        }
        for (key, held) in table_of(&rules).links {
            flows.extend(held.rules.iter().filter_map(|rule| rule.flow(&key)));
        }
        Ok(Some(Self { watch, rules, flows: Some(flows) }))
    }

    /// With every range, and the elements as they are now.
    pub fn table(&mut self, session: &mut Session) -> Result<Table> {
        if self.watch.follow(&mut self.rules).is_err() {
            *self = Self::whole(session)?;
        }
        let mut table = table_of(&self.rules);
        session.add_elements(&mut table, self.flows.as_ref())?;
        session.require_whole().map(|()| table)
    }
}
