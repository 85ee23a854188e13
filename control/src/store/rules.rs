//! Reads what `evaluate` takes, and keeps track of the Links that it must be asked about again.

use std::collections::BTreeSet;

use smm_model::access::{Fleet, Paths, Pattern, Rules, Selector};
use smm_model::{LinkKey, NodeId};

use super::database::Db;
use super::row::{Columns, KEY, SELECTING, WIDE, fields};
use crate::error::Result;

/// Beyond this many Links it is quicker to read all the rules than to look each up.
const MOST_LOOKUPS: usize = 2048;
/// The same for the Links of nodes.
const MOST_NODE_LOOKUPS: usize = 64;
const PAIR: &str = "source = ?1 AND target = ?2";

impl Db<'_> {
    /// All that bears on these Links, and on the wide ones between the same nodes.
    pub fn rules<'k>(&self, keys: impl IntoIterator<Item = &'k LinkKey>) -> Result<Rules> {
        let keys = Vec::from_iter(BTreeSet::from_iter(keys));
        if keys.len() > MOST_LOOKUPS {
            return self.all_rules();
        }
        let (mut permits, mut blocks) = (self.selecting_permits()?, self.wide_blocks()?);
        let is_any_wide =
            permits.iter().filter_map(|it| it.paths.pattern()).any(|it| it.service.is_wide());
        let (by_pair, wide_of_pair) =
            (keys.chunk_by(|a, b| a.ends() == b.ends()), format!("{PAIR} AND {WIDE}"));
        let pair = |keys: &[&'k LinkKey]| (keys[0].source().as_str(), keys[0].target().as_str());
        let is_single = |key: &&&LinkKey| !key.service().is_wide();
        let wide = self.live_permits_of_each(&wide_of_pair, by_pair.clone().map(pair))?;
        let (mut with_wide, mut without) = (Vec::new(), Vec::new());
        for (keys, wide) in by_pair.zip(wide) {
            let has_wide = is_any_wide || !wide.is_empty() || !keys.iter().all(|it| is_single(&it));
            if has_wide { &mut with_wide } else { &mut without }.push(keys);
            permits.extend(wide);
        }
        let found = [
            self.blocks_of_each(PAIR, with_wide.into_iter().map(pair))?,
            self.blocks_of_each(&wide_of_pair, without.iter().copied().map(pair))?,
            self.blocks_of_each(KEY, without.concat().into_iter().map(fields))?,
        ];
        blocks.extend(found.into_iter().flatten().flatten());
        let singles = keys.iter().filter(is_single).copied().map(fields);
        permits.extend(self.live_permits_of_each(KEY, singles)?.into_iter().flatten());
        Ok(Rules::new(
            self.fleet_of(keys.iter().flat_map(|key| [key.source(), key.target()]))?,
            permits,
            blocks,
        ))
    }

    pub fn all_rules(&self) -> Result<Rules> {
        Ok(Rules::new(self.fleet()?, self.permits(None)?, self.blocks(None)?))
    }

    /// The Links whose permits, blocks or nodes this transaction has changed since the last call.
    pub fn take_undecided(&self) -> Result<BTreeSet<LinkKey>> {
        let (mut keys, paths) = self.undecided.take();
        keys.extend(self.links_on(&paths, true)?);
        Ok(keys)
    }

    /// The Links on any of these paths that are active or drifted, and `with_stopped` every other
    /// that a permit names.
    pub fn links_on(
        &self,
        paths: &BTreeSet<Paths>,
        with_stopped: bool,
    ) -> Result<BTreeSet<LinkKey>> {
        let mut keys = BTreeSet::new();
        if paths.is_empty() {
            return Ok(keys);
        }
        let fleet = self.fleet()?;
        let selecting = if with_stopped { self.selecting_permits()? } else { Vec::new() };
        let selecting = BTreeSet::from_iter(selecting.iter().filter_map(|it| it.paths.pattern()));
        for nodes in nodes_on(paths, &fleet) {
            keys.extend(self.open_keys(nodes.node())?);
            if with_stopped {
                keys.extend(self.permits(nodes.node())?.iter().filter_map(|it| it.paths.link()));
            }
            for part in selecting.iter().flat_map(|pattern| fleet.narrow(pattern, &nodes)) {
                keys.extend(fleet.expand(&part));
            }
        }
        keys.retain(|key| paths.iter().any(|it| it.meets(key, &fleet)));
        Ok(keys)
    }

    /// All that a permit, a grant, an order, a rollback or an undo could open. With a node, it leaves
    /// out some that cannot bear on it.
    pub fn named_patterns(&self, node: Option<&NodeId>) -> Result<BTreeSet<Pattern>> {
        let of = |table: &str| format!("SELECT source, target, protocol, port FROM {table}");
        let tables = [
            "permits WHERE NOT set_aside AND coalesce(ends_at > ?2, true)",
            "requests INDEXED BY requests_open WHERE open AND state = 'approved' AND ends_at > ?2",
            "grants WHERE removed_at IS NULL",
            "file_links WHERE NOT selected",
            "file_patterns",
            "disables",
        ];
        let all = tables.map(of).join(" UNION ALL ");
        let sql = format!(
            "SELECT * FROM ({all}) AS named WHERE ?1 IS NULL OR ?1 IN (source, target) OR {SELECTING}"
        );
        Ok(self
            .all(&sql, (node.map(NodeId::as_str), self.now.millis()), |row| row.pattern(0))?
            .into_iter()
            .collect())
    }

    /// Every method that changes what decides a Link calls this or [`Self::redecide_paths`], so that no
    /// command can forget one.
    pub(super) fn redecide(&self, keys: impl IntoIterator<Item = LinkKey>) -> Result<()> {
        self.undecided.borrow_mut().0.extend(keys);
        Ok(())
    }

    pub(super) fn redecide_paths(&self, paths: &Paths) -> Result<()> {
        let key = paths.link();
        if key.as_ref().is_none_or(|key| key.service().is_wide()) {
            self.undecided.borrow_mut().1.insert(paths.clone());
        }
        self.redecide(key)
    }
}

/// Each Link on these paths is from or to one of them. `*` is quicker than many.
fn nodes_on(paths: &BTreeSet<Paths>, fleet: &Fleet) -> BTreeSet<Selector> {
    let ends = BTreeSet::from_iter(paths.iter().map(|it| (&it.source).max(&it.target)));
    if ends.len() <= MOST_NODE_LOOKUPS && !ends.contains(&Selector::Any) {
        let ends = Vec::from_iter(ends.into_iter().flat_map(|end| fleet.with_resources(end)));
        let nodes =
            BTreeSet::from_iter(ends.iter().flat_map(|end| fleet.select(end)).map(Selector::from));
        if nodes.len() <= MOST_NODE_LOOKUPS {
            return nodes;
        }
    }
    [Selector::Any].into()
}
