//! Runs the command of `smm-agent with`, so that signals act as if it had been started directly.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::Arc;

use nix::libc::SI_KERNEL;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use tokio::process::Command;
use tokio::task::spawn_blocking;

use crate::process_tree;

const RELAYED: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Signals are blocked and read, not handled: a handler would undo `nohup` for the command.
/// Gives `None` if `stop_time` came first, and the command was ended.
pub async fn run(
    command: &mut Command,
    stop_time: impl Future<Output = ()>,
) -> io::Result<Option<ExitStatus>> {
    let mut stop_time = pin!(stop_time);
    let relayed = SigSet::from_iter(RELAYED);
    start_with_mask(command, relayed.thread_swap_mask(SigmaskHow::SIG_BLOCK)?);
    let signals = Arc::new(SignalFd::with_flags(&relayed, SfdFlags::SFD_CLOEXEC)?);
    let mut child = command.spawn()?;
    loop {
        let signals = signals.clone();
        let caught = tokio::select! {
            biased;
            status = child.wait() => return status.map(Some),
            () = &mut stop_time => break,
            caught = spawn_blocking(move || signals.read_signal()) => caught?,
        };
        let Ok(Some(caught)) = caught else { continue };
        let signal = Signal::try_from(caught.ssi_signo.cast_signed())?;
        // A terminal has sent these to the command as well.
        let was_typed =
            caught.ssi_code == SI_KERNEL && matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
        if let Some(id) = child.id().filter(|_| !was_typed) {
            let _ = kill(Pid::from_raw(id.cast_signed()), signal);
        }
    }
    if let Some(id) = child.id() {
        process_tree::end(id.cast_signed()).await;
    }
    // It has gone by now, unless /proc hides it.
    let _ = child.kill().await;
    Ok(None)
}

/// The status as a shell shows it. If SIGINT ended the command, this dies of it too, since only
/// that makes a calling script stop at Ctrl-C.
pub fn end_like(status: ExitStatus) -> u8 {
    if status.signal() == Some(Signal::SIGINT as i32) {
        let _ = raise(Signal::SIGINT).and_then(|()| SigSet::from(Signal::SIGINT).thread_unblock());
    }
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()) as u8
}

#[allow(unsafe_code, reason = "std has no other way to set a child's signal mask")]
fn start_with_mask(command: &mut Command, mask: SigSet) {
    // SAFETY: the closure makes one async-signal-safe call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(mask.thread_set_mask()?)) };
}
