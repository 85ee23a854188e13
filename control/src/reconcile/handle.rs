//! The way to ask the reconciler's task for work.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use anyhow::Result;
use tokio::sync::{oneshot, watch};
use uuid::Uuid;

use super::cuts::Cuts;
use super::engine::Engine;
use super::folder::MeshFolder;
use super::health::Health;
use super::helper::HelperProcess;
use super::inbox::{Done, Message, Request, Work};
use crate::settings::Settings;
use crate::store::Store;

#[derive(Clone)]
pub struct Reconciler {
    inbox: Sender<Message>,
    health: watch::Receiver<Health>,
    pub cuts: Arc<Cuts>,
}

impl Reconciler {
    pub fn start(
        store: Arc<Store>,
        folder: MeshFolder,
        helper: HelperProcess,
        settings: &Settings,
    ) -> Result<(Self, JoinHandle<()>)> {
        let (inbox, messages) = mpsc::channel();
        let wake = inbox.clone();
        folder.watch(move || wake.send(Message::Wake).is_ok())?;
        let engine = Engine::new(store, folder, helper, settings, messages)?;
        let (health, cuts) = (engine.health(), engine.cuts());
        let thread =
            std::thread::Builder::new().name("reconciler".into()).spawn(|| engine.run())?;
        Ok((Self { inbox, health, cuts }, thread))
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
