//! Carries out a batch of changes: cut, close, change peers, open, and read it all back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use smm_model::helper::{Applied, Apply, Change, Outcome, Path, Version};
use smm_model::nodes_file::NodesFile;
use smm_model::text::printable;
use smm_model::{LinkKey, MAX_TTL_MINUTES, Protocol, Time};

use super::host::Host;
use super::{diagnose, peers, refusal};
use crate::table::{Flow, Slot, Table, Transaction, Unavailable};

/// A transaction fails if somebody else deletes one of its rules first, so it is planned again.
const ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Control,
    /// Not stamped, so that control hears of it and judges it against the policy.
    Hand,
}

/// Reads the document. A bad entry is refused alone; a bad document applies nothing.
pub fn parse_changes(document: &[u8]) -> Result<Vec<Result<Change>>> {
    let document = document.strip_prefix("\u{feff}".as_bytes()).unwrap_or(document);
    let apply: Apply<Value> =
        serde_json::from_slice(document).map_err(|cause| invalid("document", &cause))?;
    Ok(apply
        .changes
        .into_iter()
        .map(|entry| serde_json::from_value(entry).map_err(|cause| invalid("change", &cause)))
        .collect())
}

/// serde repeats a name that it does not know, whole and as it came.
fn invalid(what: &str, cause: &serde_json::Error) -> anyhow::Error {
    let cause: String = cause.to_string().chars().take(240).collect();
    anyhow!("invalid {what}: {}", printable(&cause))
}

pub fn apply(
    host: &mut impl Host,
    changes: Vec<Result<Change>>,
    origin: Origin,
) -> Result<Applied> {
    let mut run =
        Run { host, origin, outcomes: vec![Outcome::default(); changes.len()], dirty: false };
    let batch = Batch::sort(&changes, |index, error| run.refuse(index, error));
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
    run.open(&mut table, &batch.opening)?;
    if run.dirty {
        table = run.host.table()?;
    }
    run.read_back(&table, &changes);
    Ok(Applied { version: Version, outcomes: run.outcomes, stray_elements: table.strays.len() })
}

/// The valid changes by kind, each with its place in the document.
#[derive(Default)]
struct Batch<'a> {
    closing: Vec<(usize, &'a LinkKey)>,
    peers: Vec<(usize, &'a Change)>,
    opening: Vec<(usize, &'a LinkKey, Until)>,
}

#[derive(Clone, Copy)]
enum Until {
    Open(Option<Time>),
    Drained(Time),
}

struct Run<'a, H> {
    host: &'a mut H,
    origin: Origin,
    outcomes: Vec<Outcome>,
    /// Whether anything was committed since the table was read.
    dirty: bool,
}

impl<'a> Batch<'a> {
    fn sort(changes: &'a [Result<Change>], mut refuse: impl FnMut(usize, &anyhow::Error)) -> Self {
        let now = Time::now();
        let furthest = now + Duration::from_mins(u64::from(MAX_TTL_MINUTES) + 1);
        let mut batch = Self::default();
        for (index, change) in changes.iter().enumerate() {
            match change {
                Err(error) => refuse(index, error),
                Ok(Change::Disconnect { key }) => batch.closing.push((index, key)),
                Ok(Change::Drain { key, deadline }) if *deadline <= now => {
                    batch.closing.push((index, key))
                }
                Ok(Change::Drain { key, deadline }) => {
                    batch.opening.push((index, key, Until::Drained(*deadline)))
                }
                Ok(Change::Connect { key, deadline }) => match deadline {
                    Some(end) if *end <= now => batch.closing.push((index, key)),
                    Some(end) if *end > furthest => {
                        refuse(index, &anyhow!("the deadline is over a year away"))
                    }
                    _ => batch.opening.push((index, key, Until::Open(*deadline))),
                },
                Ok(change) => batch.peers.push((index, change)),
            }
        }
        let mut named: BTreeSet<&LinkKey> = batch.closing.iter().map(|(_, key)| *key).collect();
        batch.opening.retain(|(index, key, _)| {
            named.insert(key) || {
                refuse(*index, &anyhow!("the document has another change for {key}"));
                false
            }
        });
        batch
    }
}

impl<H: Host> Run<'_, H> {
    /// Stops the traffic before any listing, so that a disable is as quick on a large hub as on a
    /// small one. [`Self::close`] does the same by comment, so a failure here loses only time.
    fn cut(&mut self, closing: &[(usize, &LinkKey)]) {
        if closing.is_empty() {
            return;
        }
        let Ok(nodes) = self.host.nodes() else { return };
        let mut cut = Transaction::default();
        for (index, key) in closing {
            let flow = path(&nodes, key).ok().map(|path| Flow::of(key, path));
            if let Some(flow) = flow.filter(|flow| self.host.holds(*flow).unwrap_or(false)) {
                cut.delete_elements.insert(Slot::Flow(flow));
                self.outcomes[*index].changed = true;
            }
        }
        let _ = self.commit(cut);
        self.dirty = false;
    }

    fn close(&mut self, table: &mut Table, closing: &[(usize, &LinkKey)]) -> Result<()> {
        // A Link to the hub keeps its flows: without them, the hub's next answer would count as a
        // connection of its own, and pass.
        let ended: BTreeSet<Flow> = (closing.iter().map(|(_, key)| *key))
            .filter(|key| key.protocol() == Protocol::Udp && !key.target().is_hub())
            .filter_map(|key| {
                Some(table.links.get(key)?.paths().map(move |path| Flow::of(key, path)))
            })
            .flatten()
            .collect();
        let once: BTreeMap<&LinkKey, usize> =
            closing.iter().map(|(index, key)| (*key, *index)).collect();
        self.settle(table, |table, change| {
            change.remove_strays(table);
            once.iter()
                .filter(|(key, _)| change.close(table, key))
                .map(|(_, index)| *index)
                .collect()
        })?;
        if !ended.is_empty()
            && let Err(error) = self.host.forget(&ended)
        {
            diagnose(&format!("{error:#}"));
        }
        Ok(())
    }

    fn open(&mut self, table: &mut Table, opening: &[(usize, &LinkKey, Until)]) -> Result<()> {
        if opening.is_empty() {
            return Ok(());
        }
        let nodes = self.host.nodes();
        let mut wanted = Vec::new();
        for (index, key, deadline) in opening {
            match nodes.as_ref().map(|nodes| path(nodes, key)) {
                Ok(Ok(path)) => wanted.push((*index, *key, path, *deadline)),
                Ok(Err(error)) => self.refuse(*index, &error),
                Err(error) => self.refuse(*index, error),
            }
        }
        self.settle(table, |table, change| {
            let now = Time::now();
            let changed = wanted.iter().filter(|(_, key, path, until)| match *until {
                Until::Open(end) => change.open(table, key, *path, end, now),
                Until::Drained(end) => change.drain(table, key, *path, end, now),
            });
            changed.map(|(index, ..)| *index).collect()
        })?;
        for (index, key, path, until) in wanted {
            let deadline = match until {
                Until::Open(end) => end,
                Until::Drained(end) => Some(end),
            };
            if self.outcomes[index].changed && !table.serves(key, path, deadline) {
                self.outcomes[index].replaced_bytes =
                    table.links.get(key).map_or(0, |held| held.bytes);
            }
        }
        Ok(())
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

    fn commit(&mut self, mut transaction: Transaction) -> Result<()> {
        if transaction.is_empty() {
            return Ok(());
        }
        if self.origin == Origin::Control {
            transaction.stamp();
        }
        self.dirty = true;
        self.host.commit(&transaction)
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

fn path(nodes: &NodesFile, key: &LinkKey) -> Result<Path> {
    Ok(Path { from: nodes.address(key.source())?, to: nodes.address(key.target())? })
}
