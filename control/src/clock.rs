//! Time as a dependency, so that the reconciler's tests need no sleep.

use std::time::Instant;

pub use smm_daemon::clock::Reading;
use smm_model::Time;

pub trait Clock: Send + Sync {
    fn read(&self) -> Reading;
    /// For waits, which a step of the wall clock must not move.
    fn instant(&self) -> Instant;

    fn now(&self) -> Time {
        self.read().time
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn read(&self) -> Reading {
        Reading::now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }
}
