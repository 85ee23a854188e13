use std::panic::Location;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long anything that should happen may take: ample for a busy machine, yet shorter than the
/// shortest reconciliation interval, so that the timer cannot make a test pass.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Polls until `reached` says yes, and returns how long that took.
#[track_caller]
pub fn eventually(what: &str, mut reached: impl FnMut() -> Result<bool>) -> Result<Duration> {
    let start = Instant::now();
    while !reached()? {
        if start.elapsed() > PATIENCE {
            bail!("{}: waited {PATIENCE:?} in vain until {what}", Location::caller());
        }
        sleep(Duration::from_millis(25));
    }
    Ok(start.elapsed())
}

pub fn sleep_until(moment: Instant) {
    sleep(moment.saturating_duration_since(Instant::now()));
}
