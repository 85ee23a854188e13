//! Time as a dependency, so that the reconciler's tests need no sleep.

use std::time::Instant;

use smm_model::Time;

pub trait Clock: Send + Sync {
    /// For deadlines and records.
    fn now(&self) -> Time;
    /// For waits, which a step of the wall clock must not move.
    fn instant(&self) -> Instant;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Time::now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }
}
