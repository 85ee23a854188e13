//! The machine's two clocks, read together.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use smm_model::Time;

/// A reading that took longer was interrupted, and would look like a step of the wall clock.
const BRIEF: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub time: Time,
    /// Since boot, with any suspend. Nobody can set it.
    pub uptime: Duration,
}

impl Reading {
    pub fn now() -> Self {
        let (mut took, mut best) = (Duration::MAX, None);
        for _ in 0..8 {
            let (before, time) = (uptime(), Time::now());
            let span = uptime() - before;
            if span < took {
                (took, best) = (span, Some(Self { time, uptime: before }));
            }
            if took <= BRIEF {
                break;
            }
        }
        best.expect("the loop ran")
    }

    /// It moves only when the wall clock is stepped.
    pub fn booted_at(self) -> Time {
        self.time - self.uptime
    }
}

/// The time on a wall clock that had the boot at `booted_at`, and has not been stepped since.
pub fn time_from(booted_at: Time) -> Time {
    booted_at + uptime()
}

/// Since boot, with any suspend.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has this clock").into()
}
