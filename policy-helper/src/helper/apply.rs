//! Carries out a batch of changes: rename, cut, close, change peers, open, and read it all back.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use smm_model::helper::{Applied, Change, Connections, Outcome, Path, Version};
use smm_model::{LinkKey, Protocol};
use uuid::Uuid;

use super::batch::{Batch, Until};
use super::failure::refusal;
use super::host::Host;
use super::{peers, rename};
use crate::table::{Flow, LINKS_PER_COMMIT, Origin, Slot, Table, Transaction, Unavailable};

/// A transaction fails if somebody else deletes one of its rules first, so it is planned again.
const ATTEMPTS: u32 = 3;

type Closing<'a> = BTreeMap<&'a LinkKey, Vec<usize>>;

struct Opening<'a> {
    index: usize,
    key: &'a LinkKey,
    flow: Flow,
    until: Until,
}

struct Run<'a, H> {
    host: &'a mut H,
    origin: Origin,
    outcomes: Vec<Outcome>,
    /// Whether the table may have changed since it was read.
    dirty: bool,
}

pub fn apply(
    host: &mut impl Host,
    changes: Vec<Result<Change>>,
    origin: Origin,
) -> Result<Applied> {
    let now = host.now();
    let mut run =
        Run { host, origin, outcomes: vec![Outcome::default(); changes.len()], dirty: false };
    let batch = Batch::sort(&changes, now, |index, error| run.refuse(index, error));
    for &(index, from, to) in &batch.renames {
        match rename::node(run.host, from, to, origin) {
            Ok(changed) => run.outcomes[index].changed = changed,
            Err(error) => run.refuse(index, &error),
        }
    }
    if origin == Origin::Control {
        run.cut(&batch.closing);
    }
    let mut table = run.host.table()?;
    run.close(&mut table, &batch.closing)?;
    let (places, peer_changes): (Vec<usize>, Vec<&Change>) = batch.peers.iter().copied().unzip();
    for (index, result) in places.into_iter().zip(peers::apply(run.host, &peer_changes, origin)) {
        match result {
            Ok(changed) => run.outcomes[index].changed = changed,
            Err(error) => run.refuse(index, &error),
        }
    }
    run.forget_cuts(&batch.recorded_cuts);
    run.open(&mut table, &batch.opening)?;
    if run.dirty {
        table = run.host.table()?;
    }
    run.read_back(&table, &changes);
    Ok(Applied { version: Version, outcomes: run.outcomes, stray_elements: table.strays.len() })
}

impl<H: Host> Run<'_, H> {
    /// Stops the traffic before any listing, so that it is as quick on a large hub as on a small
    /// one. [`Self::close`] does the same by comment, so a failure here loses only time.
    fn cut(&mut self, closing: &Closing<'_>) {
        if closing.is_empty() {
            return;
        }
        let Ok(nodes) = self.host.nodes() else { return };
        let mut slots = Vec::new();
        for (key, places) in closing {
            let flow = Flow::of_nodes(key, &nodes).ok();
            if let Some(flow) = flow.filter(|flow| self.host.holds(key, *flow).unwrap_or(false)) {
                slots.push(Slot::Flow(flow));
                places.iter().for_each(|index| self.outcomes[*index].changed = true);
            }
        }
        for slots in slots.chunks(LINKS_PER_COMMIT) {
            let delete_elements = slots.iter().copied().collect();
            let _ = self.commit(Transaction { delete_elements, ..Transaction::default() });
        }
        self.dirty = false;
    }

    fn close(&mut self, table: &mut Table, closing: &Closing<'_>) -> Result<()> {
        // A Link that has expired or was flushed may have left nothing but its connections.
        let nodes = self.host.nodes().ok().filter(|_| !closing.is_empty());
        let mut ended = Vec::new();
        for (key, places) in closing {
            let held = table.links.get(key).into_iter().flat_map(|held| held.paths());
            let flows = held.map(|path| Flow::of(key, path));
            let flows =
                flows.chain(nodes.as_ref().and_then(|nodes| Flow::of_nodes(key, nodes).ok()));
            ended.extend(flows.flat_map(|flow| places.iter().map(move |index| (*index, flow))));
        }
        self.settle(table, |table, change| {
            change.remove_strays(table);
            Vec::new()
        })?;
        // The kernel looks for each rule from the start of the chain, so the oldest go first.
        let mut keys: Vec<&LinkKey> = closing.keys().copied().collect();
        keys.sort_by_cached_key(|key| Some(table.links.get(key)?.rules.first()?.handle));
        for keys in keys.chunks(LINKS_PER_COMMIT) {
            self.settle(table, |table, change| {
                let closed = keys.iter().filter(|key| change.close(table, key));
                closed.flat_map(|key| closing[key].clone()).collect()
            })?;
        }
        self.end_connections(&ended);
        Ok(())
    }

    fn forget_cuts(&mut self, cuts: &[(usize, Uuid)]) {
        if !cuts.is_empty()
            && let Err(error) = self.host.forget_cuts(&cuts.iter().map(|(_, id)| *id).collect())
        {
            cuts.iter().for_each(|(index, _)| self.refuse(*index, &error));
        }
    }

    fn open(&mut self, table: &mut Table, opening: &[(usize, &LinkKey, Until)]) -> Result<()> {
        if opening.is_empty() {
            return Ok(());
        }
        let nodes = self.host.nodes();
        let mut wanted = Vec::new();
        for &(index, key, until) in opening {
            match nodes.as_ref().map(|nodes| Flow::of_nodes(key, nodes)) {
                Ok(Ok(flow)) => wanted.push(Opening { index, key, flow, until }),
                Ok(Err(error)) => self.refuse(index, &error.into()),
                Err(error) => self.refuse(index, error),
            }
        }
        let fresh = wanted.iter().filter(|opening| opening.ends_connections(table));
        self.end_connections(&Vec::from_iter(fresh.map(|opening| (opening.index, opening.flow))));
        wanted.chunks(LINKS_PER_COMMIT).try_for_each(|wanted| self.open_some(table, wanted))?;
        for Opening { index, key, flow, until } in wanted {
            if self.outcomes[index].changed && !table.serves(key, flow.path, until.deadline()) {
                self.outcomes[index].replaced_bytes =
                    table.links.get(key).map_or(0, |held| held.bytes);
            }
        }
        Ok(())
    }

    /// One commit, of those that no barrier stands against now.
    fn open_some(&mut self, table: &mut Table, wanted: &[Opening<'_>]) -> Result<()> {
        let barriers = self.host.barriers();
        for Opening { index, key, .. } in wanted {
            match barriers.as_ref().map(|(it, _lock)| (it.block_on(key), it.is_cut(key))) {
                Ok((None, false)) => continue,
                Ok((Some(block), _)) => self.refuse(*index, &anyhow!("{block}")),
                Ok(_) => self.refuse(*index, &anyhow!("a disable has cut it")),
                Err(error) => self.refuse(*index, error),
            }
            self.dirty = true;
        }
        let is_allowed = |opening: &&Opening<'_>| self.outcomes[opening.index].refusal.is_none();
        let allowed: Vec<&Opening<'_>> = wanted.iter().filter(is_allowed).collect();
        let booted_at = self.host.booted_at();
        self.settle(table, |table, change| {
            let now = smm_daemon::clock::time_from(booted_at);
            let changed = allowed.iter().filter(|Opening { key, flow, until, .. }| match *until {
                Until::Open(end, _) => change.open(table, key, flow.path, end, now),
                Until::Drained(end) => change.drain(table, key, flow.path, end, now),
            });
            changed.map(|opening| opening.index).collect()
        })
    }

    /// If that fails, so does each of the entries: its old connections could go on.
    fn end_connections(&mut self, flows: &[(usize, Flow)]) {
        let distinct: BTreeSet<Flow> = flows.iter().map(|(_, flow)| *flow).collect();
        if !distinct.is_empty()
            && let Err(error) = self.host.end_connections(&distinct)
        {
            flows.iter().for_each(|(index, _)| self.refuse(*index, &error));
        }
    }

    /// Commits what `plan` builds. It gives the entries that the transaction is for.
    fn settle(
        &mut self,
        table: &mut Table,
        plan: impl Fn(&Table, &mut Transaction) -> Vec<usize>,
    ) -> Result<()> {
        for attempt in 1..=ATTEMPTS {
            let mut transaction = Transaction::default();
            let entries = plan(table, &mut transaction);
            let Err(error) = self.commit(transaction) else {
                entries.into_iter().for_each(|index| self.outcomes[index].changed = true);
                break;
            };
            ensure!(!error.is::<Unavailable>(), Unavailable);
            *table = self.host.table()?;
            if attempt == ATTEMPTS {
                entries.into_iter().for_each(|index| self.refuse(index, &error));
            }
        }
        Ok(())
    }

    fn commit(&mut self, transaction: Transaction) -> Result<()> {
        if transaction.is_empty() {
            return Ok(());
        }
        self.dirty = true;
        self.host.commit(&transaction.by(self.origin))
    }

    fn read_back(&mut self, table: &Table, changes: &[Result<Change>]) {
        for (index, change) in changes.iter().enumerate() {
            match change {
                Ok(
                    Change::Connect { key, .. }
                    | Change::Drain { key, .. }
                    | Change::Disconnect { key },
                ) => {
                    self.outcomes[index].fact = Some(table.fact(key));
                }
                Ok(Change::RemovePeer { node, address: Some(address) }) => {
                    let uses = |path: Path| path.from == *address || path.to == *address;
                    let mut links = table.links.iter();
                    if let Some((key, _)) =
                        links.find(|(k, held)| k.touches(node) || held.paths().any(uses))
                    {
                        self.refuse(index, &anyhow!("{key} still uses the node or its address"));
                    }
                }
                _ => {}
            }
        }
    }

    fn refuse(&mut self, index: usize, error: &anyhow::Error) {
        self.outcomes[index].refusal.get_or_insert_with(|| refusal(error));
    }
}

impl Opening<'_> {
    /// A UDP flow is no connection, and may go on under a new Link.
    fn ends_connections(&self, table: &Table) -> bool {
        let slot = Slot::Flow(self.flow);
        let is_open = table.links.get(self.key).is_some_and(|it| it.elements.contains_key(&slot));
        self.key.protocol() == Protocol::Tcp
            && match self.until {
                Until::Open(_, Connections::End) => true,
                Until::Open(_, Connections::KeepIfOpen) => !is_open,
                Until::Open(_, Connections::Keep) | Until::Drained(_) => false,
            }
    }
}
