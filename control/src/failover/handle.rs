//! What the rest of control knows of the other hubs.

use smm_api::ActiveHub;
use tokio::sync::watch;

pub struct Failover {
    known: watch::Sender<ActiveHub>,
}

impl Failover {
    pub fn alone() -> Self {
        Self { known: watch::Sender::new(ActiveHub { is_here: true, ..ActiveHub::default() }) }
    }

    /// Changes with the epoch and the list of hubs, and when this hub begins or ceases to forward.
    pub fn active_hub(&self) -> watch::Receiver<ActiveHub> {
        self.known.subscribe()
    }
}
