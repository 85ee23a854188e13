//! Runs the command of `smm-agent with`, so that signals act as if it had been started directly.

use std::ffi::CString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::ExitStatus;

use nix::libc::SI_KERNEL;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{Pid, User, getgrouplist, setgid, setgroups, setuid};
use procfs::process::Process;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::process::Command;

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
pub struct Signals {
    mask_before: SigSet,
    caught: AsyncFd<SignalFd>,
}

impl Signals {
    /// Call it before a second thread starts, which would otherwise take the signals.
    #[allow(unsafe_code, reason = "tokio has no safe way to wait on a signalfd")]
    pub fn block() -> io::Result<Self> {
        let relayed = SigSet::from_iter(RELAYED);
        let mask_before = relayed.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let caught =
            SignalFd::with_flags(&relayed, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        // SAFETY: a `SignalFd` owns its descriptor, and keeps it open until it is dropped.
        Ok(Self { mask_before, caught: unsafe { AsyncFd::register(caught) }? })
    }

    /// The next that would have ended this process.
    pub async fn fatal(&self) -> io::Result<Signal> {
        let ignored = Process::myself().and_then(|own| own.status()).map_or(0, |own| own.sigign);
        loop {
            let (signal, caught) = self.next().await?;
            if ignored >> (caught.ssi_signo - 1) & 1 == 0 {
                return Ok(signal);
            }
        }
    }

    async fn next(&self) -> io::Result<(Signal, siginfo)> {
        let read =
            |caught: &SignalFd| caught.read_signal()?.ok_or(io::ErrorKind::WouldBlock.into());
        let caught = self.caught.async_io(Interest::READABLE, read).await?;
        Ok((Signal::try_from(caught.ssi_signo.cast_signed())?, caught))
    }
}

/// Gives `None` if `stop_time` came first, and the command was ended.
pub async fn run(
    command: &mut Command,
    signals: &Signals,
    stop_time: impl Future<Output = ()>,
) -> io::Result<Option<ExitStatus>> {
    let mut stop_time = pin!(stop_time);
    start_with_mask(command, signals.mask_before);
    let mut child = command.spawn()?;
    loop {
        let (signal, caught) = tokio::select! {
            biased;
            status = child.wait() => return status.map(Some),
            () = &mut stop_time => break,
            caught = signals.next() => caught?,
        };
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

/// With the groups and the home of that account, as after a login.
#[allow(unsafe_code, reason = "std has no other way to give a child its groups")]
pub fn start_as(command: &mut Command, user: &User) -> io::Result<()> {
    let (uid, gid) = (user.uid, user.gid);
    let groups = getgrouplist(&CString::new(&*user.name)?, gid)?;
    command.env("USER", &user.name).env("LOGNAME", &user.name).env("HOME", &user.dir);
    let take_ids =
        move || Ok(setgroups(&groups).and_then(|()| setgid(gid)).and_then(|()| setuid(uid))?);
    // SAFETY: the closure makes three system calls, and allocates nothing.
    unsafe { command.pre_exec(take_ids) };
    Ok(())
}
