//! Logs, notices and units. Each works the same with or without systemd.

use std::fs::File;
use std::io::IsTerminal;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sd_notify::NotifyState;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;

/// Logs to the journal, with fields, where systemd has connected stderr to it; else to stderr.
pub fn start_logging() {
    let under_systemd =
        std::env::var_os("JOURNAL_STREAM").is_some() && !std::io::stderr().is_terminal();
    let journal = under_systemd.then(|| tracing_journald::layer().ok()).flatten();
    let journal = journal.map(|layer| layer.with_field_prefix(Some("SMM".into())));
    let stderr = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let stderr = journal.is_none().then_some(stderr);
    tracing_subscriber::registry().with(LevelFilter::INFO).with(journal).with(stderr).init();
}

/// Makes a panic in any thread end the process, so that systemd starts it afresh.
pub fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// Prints a command's error with its causes, and gives the status to exit with.
pub fn exit_status(result: anyhow::Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Takes the lock that keeps a daemon single. Others hold it for a moment too: a command that
/// looks, and a child that a killed daemon had just forked.
pub fn take_lock(file: &File) -> bool {
    (0..25).any(|attempt| {
        std::thread::sleep(Duration::from_millis(if attempt == 0 { 0 } else { 20 }));
        file.try_lock().is_ok()
    })
}

pub fn ready() {
    notify(&[NotifyState::Ready]);
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Feeds the watchdog. Call it from the loop that does the work, so that a stuck one is restarted.
pub fn alive(status: &str) {
    notify(&[NotifyState::Watchdog, NotifyState::Status(status)]);
}

/// Enables and starts units, and waits until they are ready.
/// Like its kin, it gives false where systemd is not running or the units are not installed.
pub fn start_units(units: &[&str]) -> Result<bool> {
    manage(&["enable", "--now"], "start", units)
}

/// Stops units, which stay enabled.
pub fn stop_units(units: &[&str]) -> Result<bool> {
    manage(&["stop"], "stop", units)
}

/// Stops units, also across reboots.
pub fn disable_units(units: &[&str]) -> Result<bool> {
    manage(&["disable", "--now"], "disable", units)
}

/// Logs a failure that repeats once, not each time, and its end too.
#[derive(Debug, Default)]
pub struct FailureLog(Option<String>);

impl FailureLog {
    pub fn note<T>(&mut self, job: &str, result: anyhow::Result<T>) -> Option<T> {
        let error = result.as_ref().err().map(|error| format!("{error:#}"));
        match &error {
            _ if error == self.0 => {}
            Some(error) => tracing::warn!(job, "cannot {job}: {error}"),
            None => tracing::info!(job, "able to {job} again"),
        }
        self.0 = error;
        result.ok()
    }

    pub fn current(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

fn manage(verb: &[&str], job: &str, units: &[&str]) -> Result<bool> {
    let systemctl = |verb: &[&str]| {
        Command::new("systemctl").args(verb).args(units).output().context("cannot run systemctl")
    };
    if !sd_notify::booted()? {
        return Ok(false);
    }
    let states = systemctl(&["show", "--property=LoadState", "--value"])?;
    if String::from_utf8_lossy(&states.stdout).contains("not-found") {
        return Ok(false);
    }
    let done = systemctl(&[&["--quiet"], verb].concat())?;
    let said = String::from_utf8_lossy(&done.stderr);
    ensure!(
        done.status.success(),
        "cannot {job} {}: {}\n  `journalctl -e -u 'smm-*'` says why",
        units.join(", "),
        said.lines().next().unwrap_or("systemctl failed")
    );
    Ok(true)
}

fn notify(states: &[NotifyState<'_>]) {
    // A notice that is lost shows as a start or watchdog timeout, which systemd reports itself.
    let _ = sd_notify::notify(states);
}
