//! Carries out a batch of changes: rename, cut, close, refuse unknown connections, change peers,
//! open, and read it all back.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use smm_model::access::Fleet;
use smm_model::barrier::Barriers;
use smm_model::helper::{Applied, Change, Outcome, Path, Version};
use smm_model::nodes_file::NodesFile;
use smm_model::{LinkKey, Service};
use uuid::Uuid;

use super::batch::{Batch, Until};
use super::failure::refusal;
use super::host::Host;
use super::opening::{self, Opening};
use super::refusing::{self, Exposed};
use super::{peers, rename};
use crate::table::{
    Coverage, Flow, Held, LINKS_PER_COMMIT, Origin, Slot, Table, Transaction, Unavailable,
    closed_before,
};

/// A transaction fails if somebody else deletes one of its rules first, so it is planned again.
const ATTEMPTS: u32 = 3;

type Closing<'a> = BTreeMap<&'a LinkKey, Vec<usize>>;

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
    rule_handles: Option<&[u64]>,
) -> Result<Applied> {
    let now = host.now();
    let mut run =
        Run { host, origin, outcomes: vec![Outcome::default(); changes.len()], dirty: false };
    let mut batch = Batch::sort(&changes, now, |index, error| run.refuse(index, error));
    for &(index, from, to) in &batch.renames {
        match rename::node(run.host, from, to, origin) {
            Ok(changed) => run.outcomes[index].changed = changed,
            Err(error) => run.refuse(index, &error),
        }
    }
    if origin == Origin::Control {
        run.cut(&batch.closing);
    }
    let mut table = run.excerpt(&batch, rule_handles)?.map_or_else(|| run.host.table(), Ok)?;
    run.close(&mut table, &batch.closing)?;
    for &(lanes, pairs, until) in &batch.closed_before {
        // Without them no Link may open, so a failure ends the call.
        let scripts = closed_before::scripts(lanes, pairs, until, now);
        scripts.iter().try_for_each(|script| run.host.load(script))?;
    }
    let mut exposed = Exposed::default();
    let mut surplus = Vec::new();
    for (nth, &(index, lanes)) in batch.refusing.iter().enumerate() {
        let added = match nth {
            0 => refusing::add(run.host, lanes, origin),
            _ => Err(anyhow!("the document has another refuseUnknown")),
        };
        match added {
            Ok(added) => (run.outcomes[index].changed, surplus) = (added.changed, added.surplus),
            Err(error) => {
                exposed.note(run.host, lanes);
                run.refuse(index, &error);
            }
        }
    }
    let (places, peer_changes): (Vec<usize>, Vec<&Change>) = batch.peers.iter().copied().unzip();
    for (index, result) in places.into_iter().zip(peers::apply(run.host, &peer_changes, origin)) {
        match result {
            Ok(changed) => run.outcomes[index].changed = changed,
            Err(error) => run.refuse(index, &error),
        }
    }
    run.forget_cuts(&batch.recorded_cuts);
    let held_back = exposed.hold_back(run.host, &mut batch.opening);
    let table = run.open(table, &batch.opening)?;
    for index in held_back {
        run.refuse(index, &anyhow!("the hub could not be set to refuse its unknown connections"));
    }
    // Last, as a Link on such a lane may have closed only with the opening of others.
    if let Some(&(index, _)) = batch.refusing.first() {
        match refusing::remove(run.host, &surplus, origin) {
            Ok(changed) => run.outcomes[index].changed |= changed,
            Err(error) => run.refuse(index, &error),
        }
    }
    run.read_back(&table, &changes);
    Ok(Applied { version: Version, outcomes: run.outcomes, stray_elements: table.count_strays() })
}

impl<H: Host> Run<'_, H> {
    /// What the kernel holds for the batch's Links, if the caller's handles lead to all of it.
    fn excerpt(&mut self, batch: &Batch<'_>, handles: Option<&[u64]>) -> Result<Option<Table>> {
        // The kernel walks the chain for each, so that many would take longer than a listing.
        let handles =
            handles.filter(|it| it.len() <= LINKS_PER_COMMIT && batch.bears_on_no_other_link());
        let Some(handles) = handles else { return Ok(None) };
        let keys = BTreeSet::from_iter(batch.keys());
        let Ok(mut nodes) = self.nodes_of(keys.iter().copied()) else { return Ok(None) };
        let flows = |nodes: &NodesFile| {
            Vec::from_iter(keys.iter().filter_map(|key| Flow::of_nodes(key, nodes).ok()))
        };
        let before = flows(&nodes);
        batch.new_peers().for_each(|peer| nodes.insert(peer.clone()));
        let table =
            self.host.excerpt(handles, before.into_iter().chain(flows(&nodes)).collect())?;
        // An element without its rule, or another Link's rule, shows that the caller is mistaken.
        let is_as_said = |table: &Table| {
            let is_own =
                |(key, held): (&LinkKey, &Held)| keys.contains(key) && !held.rules.is_empty();
            let mut singles = table.links.iter().filter(|(key, _)| !key.service().is_wide());
            let found: usize = singles.clone().map(|(_, held)| held.rules.len()).sum();
            found >= handles.len() && singles.all(is_own)
        };
        Ok(table.filter(is_as_said))
    }

    fn nodes_of<'k>(&mut self, keys: impl Iterator<Item = &'k LinkKey>) -> Result<NodesFile> {
        self.host.some_nodes(&keys.flat_map(|key| [key.source(), key.target()]).collect())
    }

    /// Stops the traffic before any listing, so that it is as quick on a large hub as on a small
    /// one. [`Self::close`] does the same by comment, so a failure here loses only time.
    fn cut(&mut self, closing: &Closing<'_>) {
        if closing.is_empty() {
            return;
        }
        let Ok(nodes) = self.nodes_of(closing.keys().copied()) else { return };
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
        let nodes =
            (!closing.is_empty()).then(|| self.nodes_of(closing.keys().copied()).ok()).flatten();
        let mut ended = Vec::new();
        for (key, places) in closing {
            let by_name = nodes.as_ref().and_then(|nodes| Flow::of_nodes(key, nodes).ok());
            let ports = table.unpassed(key, |other| !closing.contains_key(other));
            for path in table.paths(key).chain(by_name.map(|flow| flow.path)) {
                ended.extend(places.iter().map(|index| (*index, path, ports.clone())));
            }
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
        self.end_connections(ended);
        Ok(())
    }

    fn forget_cuts(&mut self, cuts: &[(usize, Uuid)]) {
        if !cuts.is_empty()
            && let Err(error) = self.host.forget_cuts(&cuts.iter().map(|(_, id)| *id).collect())
        {
            cuts.iter().for_each(|(index, _)| self.refuse(*index, &error));
        }
    }

    /// Gives the table as it is afterwards.
    fn open(&mut self, mut table: Table, opening: &[(usize, &LinkKey, Until)]) -> Result<Table> {
        let (mut wanted, mut fleet) = (Vec::new(), Fleet::default());
        if !opening.is_empty() {
            let nodes = self.nodes_of(opening.iter().map(|(_, key, _)| *key));
            fleet = nodes.as_ref().map(|nodes| nodes.fleet()).unwrap_or_default();
            for &(index, key, ref until) in opening {
                match nodes.as_ref().map(|nodes| Flow::of_nodes(key, nodes)) {
                    Ok(Ok(Flow { path, .. })) => wanted.push(Opening { index, key, path, until }),
                    _ if matches!(until, Until::HandedOver) => {
                        self.close(&mut table, &[(key, vec![index])].into())?
                    }
                    Ok(Err(error)) => self.refuse(index, &error.into()),
                    Err(error) => self.refuse(index, error),
                }
            }
        }
        self.end_connections(
            wanted.iter().map(|it| (it.index, it.path, it.outdated(&table))).collect(),
        );
        opening::commits(&wanted)
            .into_iter()
            .try_for_each(|wanted| self.open_some(&mut table, wanted, &fleet))?;
        if !self.dirty {
            return Ok(table);
        }
        let after = self.host.table_again()?;
        for opening in &wanted {
            let outcome = &mut self.outcomes[opening.index];
            if outcome.changed {
                outcome.replaced_bytes = opening.replaced_bytes(&table, &after);
            }
        }
        let narrowed = wanted.iter().filter(|it| it.may_close());
        self.end_connections(
            narrowed.map(|it| (it.index, it.path, after.unpassed(it.key, |_| true))).collect(),
        );
        Ok(after)
    }

    /// One commit, of those that no barrier stands against now.
    fn open_some(
        &mut self,
        table: &mut Table,
        wanted: &[Opening<'_>],
        fleet: &Fleet,
    ) -> Result<()> {
        let barriers = self.host.barriers();
        for Opening { index, key, .. } in
            wanted.iter().filter(|it| !matches!(it.until, Until::HandedOver))
        {
            match barriers
                .as_ref()
                .map(|(it, _lock)| (it.block_on(key, fleet), it.is_cut(key, fleet)))
            {
                Ok((None, false)) => continue,
                Ok((Some(block), _)) => self.refuse(*index, &anyhow!("{block}")),
                Ok(_) => self.refuse(*index, &anyhow!("a disable has cut it")),
                Err(error) => self.refuse(*index, error),
            }
            self.dirty = true;
        }
        let is_allowed = |opening: &&Opening<'_>| self.outcomes[opening.index].refusal.is_none();
        let allowed: Vec<&Opening<'_>> = wanted.iter().filter(is_allowed).collect();
        let (booted_at, none) = (self.host.booted_at(), Barriers::default());
        let standing = (barriers.as_ref().map_or(&none, |(it, _lock)| it), fleet);
        self.settle(table, |table, change| {
            opening::plan(
                &allowed,
                standing,
                table,
                change,
                smm_daemon::clock::time_from(booted_at),
            )
        })
    }

    /// If that fails, so does each of the entries: its old connections could go on.
    fn end_connections(&mut self, mut ports: Vec<(usize, Path, Vec<Service>)>) {
        ports.retain(|(.., services)| !services.is_empty());
        let mut over = Coverage::default();
        ports.iter().for_each(|(_, path, services)| over.add(*path, services.iter().copied()));
        if !over.is_empty()
            && let Err(error) = self.host.end_connections(&over)
        {
            ports.iter().for_each(|(index, ..)| self.refuse(*index, &error));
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
                    | Change::ConnectPieces { key, .. }
                    | Change::Drain { key, .. }
                    | Change::Disconnect { key },
                ) => {
                    self.outcomes[index].fact = Some(table.fact(key));
                }
                Ok(Change::RemovePeer { node, address: Some(address) }) => {
                    let uses = |path: Path| path.from == *address || path.to == *address;
                    let mut links = table.links.keys();
                    if let Some(key) =
                        links.find(|key| key.touches(node) || table.paths(key).any(uses))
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
