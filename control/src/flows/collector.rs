//! Pulls the records of `smm-firewall`. It confirms only what is stored, so a crash or a full disk
//! loses nothing until the daemon's own room runs out.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use smm_api::GapCause;
use smm_model::Time;
use smm_model::flows::{Batch, Loss, LossCause, Pull, Record};
use smm_model::mesh::files;

use super::attribution::{Attribution, await_cuts};
use super::direct::parts;
use crate::clock::SystemClock;
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::reconcile::Cuts;
use crate::settings::{FlowSettings, Settings};
use crate::store::{FlowDb, Flows, Store};

/// For the daemon to list a full table.
const PATIENCE: Duration = Duration::from_secs(10);
/// Then it gives up catching up, so that a flood cannot hold a question for ever.
const LONGEST_TURN: Duration = Duration::from_secs(10);

pub struct Collector {
    pub database: Flows,
    store: Arc<Store>,
    socket: PathBuf,
    settings: FlowSettings,
    /// Held by whoever pulls or deletes.
    turn: Mutex<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// The connections that have left conntrack.
    Ended,
    /// Also those that are still there, which costs a listing of its table.
    All,
}

impl Collector {
    pub fn new(settings: &Settings, store: Arc<Store>) -> Self {
        Self {
            database: Flows::open(&settings.data_folder, Arc::new(SystemClock)),
            socket: settings.mesh_folder.join(files::FLOWS_SOCKET),
            settings: settings.flows,
            turn: Mutex::default(),
            store,
        }
    }

    /// If recording is off, it tells the daemon so.
    pub fn collect(&self, depth: Depth, hub: Ipv4Addr, cuts: &Cuts) -> Result<()> {
        let (_turn, began) = (lock(&self.turn), Instant::now());
        if !self.settings.is_on {
            return self.exchange(&Pull::default()).map(drop);
        }
        self.database.open_again()?;
        let mut sweep = false;
        let mut is_sweep_due = depth == Depth::All;
        while began.elapsed() < LONGEST_TURN {
            let stored = self.database.read(|db| db.progress())?;
            let batch = self.exchange(&Pull { is_wanted: true, stored, sweep })?;
            let batch = batch.map_err(|cause| anyhow!("smm-firewall cannot record: {cause}"))?;
            await_cuts(&batch, cuts);
            if !batch.records.is_empty() || stored != Some((batch.run, batch.skipped)) {
                self.put(&batch, hub)?;
                self.database.enforce_size(self.settings.most_bytes)?;
            }
            // A sweep is asked for only once all is stored, so that none piles up behind a full disk.
            sweep = !batch.has_more && std::mem::take(&mut is_sweep_due);
            if !batch.has_more && !sweep {
                return Ok(());
            }
        }
        Err(Error::internal("connections come faster than they can be stored"))
    }

    /// For a hub that has taken over: it has recorded nothing since it was last active.
    pub fn note_takeover(&self) -> Result<()> {
        self.database.open_again()?;
        self.database.write(|db| {
            let since = db.swept_at()?.unwrap_or(Time::from_millis(0));
            db.add_gap(GapCause::OtherHub, None, since, Time::now())
        })
    }

    pub fn delete_old(&self) -> Result<()> {
        let _turn = lock(&self.turn);
        self.database.enforce_age(self.settings.kept)?;
        self.database.enforce_size(self.settings.most_bytes)
    }

    /// For others who store flows. Whoever has the turn sees to the size, so this does not wait.
    pub fn keep_size(&self) -> Result<()> {
        let Ok(_turn) = self.turn.try_lock() else { return Ok(()) };
        self.database.enforce_size(self.settings.most_bytes)
    }

    fn exchange(&self, pull: &Pull) -> Result<std::result::Result<Batch, String>> {
        let exchange = || -> anyhow::Result<_> {
            let (mut stream, mut answer) = (UnixStream::connect(&self.socket)?, Vec::new());
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.write_all(&serde_json::to_vec(pull)?)?;
            stream.shutdown(Shutdown::Write)?;
            stream.read_to_end(&mut answer)?;
            Ok(serde_json::from_slice(&answer)?)
        };
        Ok(exchange().context("smm-firewall does not answer")?)
    }

    fn put(&self, batch: &Batch, hub: Ipv4Addr) -> Result<()> {
        self.store.read(|history| {
            let mut attribution = Attribution::new(history, hub);
            self.database.write(|db| {
                note_break(db, batch)?;
                let (mut ids, mut reporters) = (Vec::new(), BTreeMap::new());
                for record in &batch.records {
                    match *record {
                        Record::Seen(flow) => {
                            let (flow, place) = attribution.attribute(flow)?;
                            if place == ids.len() {
                                ids.push(db.put_parties(&attribution.parties[place])?);
                            }
                            db.put_flow(&flow, ids[place])?;
                            let is_to_reporter = match reporters.entry(flow.server.0) {
                                Entry::Occupied(known) => *known.get(),
                                Entry::Vacant(it) => {
                                    *it.insert(db.reporter(flow.server.0)?.is_some())
                                }
                            };
                            if is_to_reporter {
                                db.note_ends(&flow)?;
                                parts::join(db, &flow)?;
                            }
                        }
                        Record::Swept(at) => db.end_sweep(Time::from_millis(at))?,
                        Record::Lost(loss) => note_loss(db, &mut attribution, loss)?,
                    }
                }
                db.set_progress(batch.run, batch.skipped + batch.records.len() as u64)
            })
        })
    }
}

/// If the batch does not follow on from what is stored.
fn note_break(db: &FlowDb<'_>, batch: &Batch) -> Result<()> {
    // Records were confirmed that this file lacks, as after a power cut or its removal.
    let lacks_some = |stored| batch.skipped > stored;
    let (listening_since, now) = (Time::from_millis(batch.listening_since), Time::now());
    match db.progress()?.zip(db.swept_at()?) {
        None => db.begin(if lacks_some(0) { now } else { listening_since }),
        Some(((run, stored), _)) if run == batch.run && !lacks_some(stored) => Ok(()),
        Some(((run, _), swept_at)) if run == batch.run || lacks_some(0) => {
            db.add_gap(GapCause::NotStored, None, swept_at, now)
        }
        Some((_, swept_at)) => db.add_gap(GapCause::NotRecording, None, swept_at, listening_since),
    }
}

fn note_loss(db: &FlowDb<'_>, attribution: &mut Attribution<'_>, loss: Loss) -> Result<()> {
    let (since, until) = (Time::from_millis(loss.since), Time::from_millis(loss.until));
    let (cause, source) = match loss.cause {
        LossCause::Overflow => (GapCause::Overflow, None),
        LossCause::Flush => (GapCause::Flushed, None),
        LossCause::Settings => (GapCause::KernelSettings, None),
        // If the address changed hands meanwhile, the gap is nobody's alone.
        LossCause::Backlog(address) => {
            let last = attribution.name(address, until)?;
            (
                GapCause::NotStored,
                attribution.name(address, since)?.filter(|it| Some(it) == last.as_ref()),
            )
        }
    };
    db.add_gap(cause, source.as_ref(), since, until)
}
