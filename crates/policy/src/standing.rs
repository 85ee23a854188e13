//! A file's `grants` and `never` rules. They belong to no layer, and apply at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use smm_api::durations::Lifetime;
use smm_api::{MAX_GRANTS, check_group_name};
use smm_model::access::{Block, BlockKind, Fleet, Pattern, Selector};
use smm_model::{NodeId, Service, Time};

use crate::entries::{Paths, Reader, direct, reason, until};
use crate::yaml::{Fields, Node, Place, Result};

/// In one file, after groups and ports are expanded.
pub const MAX_NEVER: usize = 1000;

#[derive(Default)]
pub struct Standing {
    /// By their paths and group.
    pub grants: BTreeMap<(Pattern, Option<String>), GrantTerms>,
    /// Each with its reason.
    pub never: BTreeMap<Pattern, Arc<str>>,
    /// As they were written.
    pub(crate) written: Vec<Paths>,
}

#[derive(Clone, Debug)]
pub struct GrantTerms {
    pub max_seconds: u64,
    pub until: Option<Time>,
    pub is_direct: bool,
    pub reason: Arc<str>,
    pub(crate) place: Place,
}

impl Standing {
    pub(crate) fn read(file: &Fields<'_>, reader: &mut Reader<'_>) -> Result<Self> {
        let mut all = Self::default();
        file.items("grants").iter().try_for_each(|node| all.read_grant(node, reader))?;
        file.items("never").iter().try_for_each(|node| all.read_never(node, reader))?;
        Ok(all)
    }

    /// The `never` rules, as the hub keeps them.
    pub fn blocks(&self, file: &NodeId, owner: &str, now: Time) -> Vec<Block> {
        let block = |(paths, reason): (&Pattern, &Arc<str>)| Block {
            file: Some(file.clone()),
            ..Block::new(BlockKind::Never, paths.into(), owner, reason, now)
        };
        self.never.iter().map(block).collect()
    }

    /// Whether the `never` rules cover all of a path. With no hub to ask, a node may have any tag.
    pub(crate) fn bars_all_of(&self, path: &Pattern, fleet: Option<&Fleet>) -> bool {
        let includes = |outer: &Selector, inner: &Selector| match fleet {
            Some(fleet) => fleet.includes(outer, inner),
            None => {
                Fleet::default().includes(outer, inner)
                    || (outer.tag().is_some() && inner.node().is_some())
            }
        };
        let rules = self.never.keys();
        let on_it = rules
            .filter(|it| includes(&it.source, &path.source) && includes(&it.target, &path.target));
        !self.never.is_empty() && path.service.without(on_it.map(|it| it.service)).is_empty()
    }

    fn read_grant(&mut self, node: &Node, reader: &mut Reader<'_>) -> Result<()> {
        let fields = node.fields(&[
            "from", "to", "ports", "port", "protocol", "max", "group", "until", "reason", "direct",
        ])?;
        let paths = reader.paths(node, &fields, None)?;
        let group = fields.optional("group", |it| {
            it.parse(|name| check_group_name(name).map(|()| name.to_owned()))
        })?;
        let terms = GrantTerms {
            max_seconds: fields.require("max")?.parse(str::parse).map(Lifetime::seconds)?,
            until: until(&fields)?,
            is_direct: direct(&fields)?,
            reason: reason(&fields)?,
            place: node.place,
        };
        for pattern in paths.patterns() {
            let known = self
                .grants
                .entry((pattern.clone(), group.clone()))
                .or_insert_with(|| terms.clone());
            if (known.max_seconds, known.until, known.is_direct)
                != (terms.max_seconds, terms.until, terms.is_direct)
            {
                let line = known.place.line;
                return Err(node.fault(format!(
                    "line {line} grants {pattern} to the same users, on other terms"
                )));
            } else if self.grants.len() > MAX_GRANTS {
                return Err(node.fault(format!("a hub holds at most {MAX_GRANTS} grants")));
            }
        }
        self.written.push(paths);
        Ok(())
    }

    fn read_never(&mut self, node: &Node, reader: &mut Reader<'_>) -> Result<()> {
        let fields = node.fields(&["from", "to", "ports", "port", "protocol", "reason"])?;
        let (mut paths, reason) =
            (reader.paths(node, &fields, Some(Service::ALL))?, reason(&fields)?);
        paths.join_ports();
        for pattern in paths.patterns() {
            self.never.entry(pattern).or_insert_with(|| reason.clone());
            if self.never.len() > MAX_NEVER {
                return Err(
                    node.fault(format!("up to here, `never` has over {MAX_NEVER} paths; use tags"))
                );
            }
        }
        self.written.push(paths);
        Ok(())
    }
}
