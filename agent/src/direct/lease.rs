//! What passes between the conversation with the hub and the keeper of the kernel.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use smm_api::{DirectStanding, LeaseTerms};
use smm_daemon::service::FailureLog;
use tokio::sync::Notify;

/// Times are since boot, on a clock that cannot step.
#[derive(Default)]
pub struct Lease {
    pub terms: RefCell<Option<Rc<Terms>>>,
    /// The end of the newest lease that the hub has given.
    pub offered_end: Cell<Duration>,
    /// That of the newest for which it has since answered through the tunnel.
    pub vouched_end: Cell<Duration>,
    pub is_tunnel_down: Cell<bool>,
    /// The version of the terms that the kernel holds.
    pub installed: Cell<Option<u64>>,
    pub standing: RefCell<DirectStanding>,
    pub failure: RefCell<FailureLog>,
    pub ask_due: Notify,
    pub knock_due: Notify,
}

pub struct Terms {
    pub version: u64,
    pub asked_at: Duration,
    pub content: LeaseTerms,
}

impl Lease {
    pub fn end(&self) -> Duration {
        self.offered_end.get().min(self.vouched_end.get())
    }
}
