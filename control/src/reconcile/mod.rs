//! The one task that owns the converge. Requests queue for it, so there are no locks to order.

mod barrier_watch;
mod converge;
mod cuts;
mod engine;
mod folder;
mod helper;
mod record;
mod request;

pub use cuts::{Cuts, Stage};
pub use engine::{Engine, Health};
pub use folder::MeshFolder;
pub use helper::{Helper, HelperError, HelperProcess};
pub use request::{Done, Message, Request, Seen, Work};

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use anyhow::Result;
use tokio::sync::{oneshot, watch};

/// The way to ask the task for work.
#[derive(Clone)]
pub struct Reconciler {
    inbox: Sender<Message>,
    health: watch::Receiver<Health>,
    pub cuts: Arc<Cuts>,
}

impl Reconciler {
    pub fn start(
        store: Arc<crate::store::Store>,
        folder: MeshFolder,
        helper: HelperProcess,
        settings: &crate::settings::Settings,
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

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    /// The task ends after the converge in flight.
    pub fn stop(&self) {
        let _ = self.inbox.send(Message::Stop);
    }
}
