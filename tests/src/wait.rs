use std::env;
use std::panic::Location;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long anything that should happen may take: ample for a busy machine, yet shorter than the
/// shortest reconciliation interval, so that the timer cannot make a test pass.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Stretches a time that the machine has to keep up with by `SMM_LAB_SLOWNESS`, which is for
/// emulated machines. The kernel's deadlines get no such allowance.
pub fn slowed(time: Duration) -> Duration {
    let Some(factor) = env::var_os("SMM_LAB_SLOWNESS") else { return time };
    // Beyond 10, `PATIENCE` would come near the default reconciliation interval.
    match factor.to_str().and_then(|factor| factor.parse().ok()) {
        Some(factor @ 1..=10) => time * factor,
        _ => panic!("SMM_LAB_SLOWNESS is {factor:?}; set it to a whole number from 1 to 10"),
    }
}

/// Polls until `reached` says yes, and returns how long that took.
#[track_caller]
pub fn eventually(what: &str, mut reached: impl FnMut() -> Result<bool>) -> Result<Duration> {
    let (start, patience) = (Instant::now(), slowed(PATIENCE));
    while !reached()? {
        if start.elapsed() > patience {
            bail!("{}: waited {patience:?} in vain until {what}", Location::caller());
        }
        sleep(slowed(Duration::from_millis(25)));
    }
    Ok(start.elapsed())
}

pub fn sleep_until(moment: Instant) {
    sleep(moment.saturating_duration_since(Instant::now()));
}
