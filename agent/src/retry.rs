//! Asks the hub again after a failure that may pass.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use smm_client::Error;
use smm_client::terminal::note;
use tokio::time::{Instant, sleep};

const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(Duration::from_secs(20))
    .without_max_times();

/// No try begins after `end`. Each cause is told once.
pub async fn until<T>(end: Instant, ask: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    let (mut pauses, mut told) = (PAUSES.build(), String::new());
    loop {
        let error = match ask().await {
            Err(error) if may_pass(&error) && Instant::now() < end => error.to_string(),
            last => return last,
        };
        if error != told {
            note(&format!("warning: {error}; trying again"));
            told = error;
        }
        // Spreads out machines that booted together.
        let pause = pauses.next().unwrap_or_default().mul_f32(0.5 + fastrand::f32());
        sleep(pause.min(end.saturating_duration_since(Instant::now()))).await;
    }
}

pub fn may_pass(error: &Error) -> bool {
    match error {
        // A machine that has just booted may have yet to set its clock.
        Error::Unreachable { .. } | Error::TimedOut | Error::Broken(_) | Error::Clock(_) => true,
        Error::Proxy { .. } => true,
        // From a proxy in front of the hub.
        Error::Unreadable(what) => what.starts_with("HTTP 5"),
        // An ephemeral node gives up its name when it falls silent.
        _ if error.is("name-in-use") || error.is("clock-skew") => true,
        _ => {
            error.problem().is_some_and(|problem| matches!(problem.status, 408 | 421 | 429 | 500..))
        }
    }
}
