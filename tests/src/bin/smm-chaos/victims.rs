//! Kills those of a lab's processes that the lab did not start itself. Each is found from within its
//! host, so no process outside the lab can be hit.

use std::fs;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;
use smm_lab::{HELPER, Host, PATIENCE};

/// False where the kernel has WireGuard.
pub fn has_wireguard_go(host: &Host) -> bool {
    host.enter(|| UnixStream::connect("/run/wireguard/smm0.sock")).is_ok()
}

/// Kills the process that holds the host's `smm0`.
pub fn kill_wireguard_go(host: &Host) -> Result<()> {
    host.sh("kill -9 $(grep -ls '^iff:.smm0$' /proc/[0-9]*/fdinfo/* | cut -d/ -f3 | sort -u)")
        .map(drop)
}

/// Kills the helper some way into a call: one for the operator's change, or failing that a pass.
pub fn kill_helper(hub: &Host, rng: &mut Rng) -> Result<String> {
    let (control, began) = (listener(hub, "/run/smm/control.sock")?, Instant::now());
    let mut delay = Duration::from_micros(rng.u64(..30_000));
    let mut passes = Vec::new();
    while began.elapsed() < PATIENCE {
        if let Some((helper, action)) = helper_below(control) {
            sleep(delay);
            if action_of(helper).is_some() && kill(helper, Signal::SIGKILL).is_ok() {
                passes.iter_mut().try_for_each(|pass| std::process::Child::wait(pass).map(drop))?;
                return Ok(format!("kill -9 the helper {delay:?} into {action}"));
            }
            delay /= 2;
        } else if began.elapsed() > Duration::from_millis(400) * (passes.len() as u32 + 1) {
            let mut pass = Host::command("smm");
            pass.arg("reconcile").stdout(Stdio::null()).stderr(Stdio::null());
            passes.push(hub.spawn(&mut pass)?);
        }
        sleep(Duration::from_millis(2));
    }
    bail!("no call of the helper was caught in {PATIENCE:?}")
}

fn listener(host: &Host, socket: &str) -> Result<Pid> {
    let stream = host.enter(|| UnixStream::connect(socket))?;
    let id = getsockopt(&stream, PeerCredentials)?.pid();
    ensure!(id > 1, "the owner of {socket} is unknown");
    Ok(Pid::from_raw(id))
}

fn helper_below(parent: Pid) -> Option<(Pid, String)> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).ok()?.flatten();
    let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    let children = lists.collect::<Vec<_>>().join(" ");
    let mut children = children.split_whitespace().flat_map(str::parse).map(Pid::from_raw);
    children.find_map(|id| action_of(id).map(|action| (id, action)).or_else(|| helper_below(id)))
}

/// `None` unless this is a helper that is still running.
fn action_of(process: Pid) -> Option<String> {
    let line = fs::read_to_string(format!("/proc/{process}/cmdline")).ok()?;
    line.strip_prefix(HELPER)?.split('\0').nth(1).map(Into::into)
}
