//! The way to ask the reconciler's task for work.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use anyhow::Result;
use tokio::sync::{oneshot, watch};
use uuid::Uuid;

use super::barrier_watch::cut_as_root_did;
use super::cuts::Cuts;
use super::engine::Engine;
use super::folder::MeshFolder;
use super::health::Health;
use super::helper::HelperProcess;
use super::inbox::{Done, Message, Request, Work};
use crate::leases::Leases;
use crate::settings::Settings;
use crate::store::Store;

#[derive(Clone)]
pub struct Reconciler {
    inbox: Sender<Message>,
    health: watch::Receiver<Health>,
    pub cuts: Arc<Cuts>,
    pub leases: Arc<Leases>,
}

impl Reconciler {
    /// Requests wait until the engine is given to [`Self::start`].
    pub fn new(
        store: Arc<Store>,
        folder: MeshFolder,
        helper: HelperProcess,
        settings: &Settings,
    ) -> Result<(Self, Engine<HelperProcess>)> {
        let (inbox, messages) = mpsc::channel();
        let engine = Engine::new(store, folder, helper, settings, messages)?;
        let (health, cuts, leases) = (engine.health(), engine.cuts(), engine.leases());
        Ok((Self { inbox, health, cuts, leases }, engine))
    }

    pub fn start(
        &self,
        mut engine: Engine<HelperProcess>,
        folder: &MeshFolder,
        settings: &Settings,
    ) -> Result<JoinHandle<()>> {
        engine.resume();
        self.leases.begin_afresh(settings);
        // The first pass tries again.
        let _ = self.leases.load();
        // The reconciler may be busy, and no lease is to be renewed once root has spoken.
        let (watched, own, network) = (folder.clone(), self.clone(), folder.mesh()?.network);
        folder.watch(move || {
            own.leases.with(|ledger| {
                (!ledger.is_empty()).then(|| cut_as_root_did(ledger, &watched, network))
            });
            own.inbox.send(Message::Wake).is_ok()
        })?;
        Ok(std::thread::Builder::new().name("reconciler".into()).spawn(|| engine.run())?)
    }

    /// The answer comes from a converge that starts after this call.
    pub fn submit(&self, work: Work) -> oneshot::Receiver<Arc<Done>> {
        let (reply, answer) = oneshot::channel();
        // If the task has stopped, dropping `reply` tells the caller.
        let _ = self.inbox.send(Message::Request(Request { work, reply }));
        answer
    }

    /// For a change that no request stands behind.
    pub fn ask_for_pass(&self) {
        drop(self.submit(Work { full_pass: true, ..Work::default() }));
    }

    /// If the cut still stands, a pass opens again whatever it closed that is still wanted.
    pub fn drop_cut(&self, id: Uuid) {
        if self.cuts.remove(id) {
            self.ask_for_pass();
        }
    }

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    /// The task ends after the converge in flight.
    pub fn stop(&self) {
        let _ = self.inbox.send(Message::Stop);
    }
}
