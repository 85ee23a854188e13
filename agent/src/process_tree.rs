//! Ends a process and what it has started.
//!
//! A job's command shares its process group with its caller, so a signal to the group will not do.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};
use tokio::time::{Instant, sleep};

const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

/// Sends TERM, and KILL to whatever outlasts the grace time.
pub async fn end(root: i32) {
    let mut family = with_descendants([root].into());
    signal(&family, Signal::SIGTERM);
    let deadline = Instant::now() + GRACE;
    while !family.is_empty() && Instant::now() < deadline {
        sleep(POLL).await;
        // A `Process` holds its folder in /proc open, so a reused id is not taken for it.
        family.retain(Process::is_alive);
    }
    signal(&with_descendants(family.iter().map(Process::pid).collect()), Signal::SIGKILL);
}

fn with_descendants(mut ids: BTreeSet<i32>) -> Vec<Process> {
    let stats = all_processes().into_iter().flatten().filter_map(|it| it.ok()?.stat().ok());
    let parents = Vec::from_iter(stats.map(|stat| (stat.pid, stat.ppid)));
    let mut unvisited = Vec::from_iter(ids.clone());
    while let Some(id) = unvisited.pop() {
        let children = parents.iter().filter(|(_, parent)| *parent == id).map(|(child, _)| *child);
        unvisited.extend(children.filter(|child| ids.insert(*child)));
    }
    ids.into_iter().filter_map(|id| Process::new(id).ok()).collect()
}

fn signal(processes: &[Process], signal: Signal) {
    for process in processes {
        // It may have ended, or be another user's by way of sudo.
        let _ = kill(Pid::from_raw(process.pid()), signal);
    }
}
