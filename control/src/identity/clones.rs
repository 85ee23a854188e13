//! Tells when two machines report as one node, as when an image of it is booted twice.
//!
//! Each start of an agent is a *run*, which numbers its reports. A restart or a reboot begins a new
//! run and ends the old; a roaming node keeps its run. Only with a copy does an older run report
//! after a newer one, or, if a running machine was copied, one run use a number twice.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use smm_model::NodeId;
use uuid::Uuid;

use crate::lock::lock;

/// Once may be the last report of an agent that was restarted, or a snapshot that was rolled back.
const OVERLAPS: u32 = 2;
const MAX_RUNS: usize = 8;

#[derive(Default)]
pub struct Clones(Mutex<BTreeMap<NodeId, Reporters>>);

/// Who sent a report.
#[derive(Clone, Copy)]
pub struct Sender {
    pub enrolment: Uuid,
    pub run: Uuid,
    pub number: u64,
    pub address: Option<IpAddr>,
}

#[derive(Default)]
struct Reporters {
    /// In the order in which they began.
    runs: Vec<Run>,
    latest: Uuid,
    /// While the node counts as cloned: the last overlap, and where the machines are.
    conflict: Option<(Instant, BTreeSet<IpAddr>)>,
}

struct Run {
    last: Sender,
    heard: Instant,
    overlaps: u32,
    overlapped: Instant,
}

impl Clones {
    /// True if this report is the one that shows the node to be cloned.
    pub fn heard(&self, node: &NodeId, sender: Sender, now: Instant) -> bool {
        let mut all = lock(&self.0);
        let Reporters { runs, latest, conflict } = all.entry(node.clone()).or_default();
        runs.retain(|run| run.last.enrolment == sender.enrolment);
        let place = |id| runs.iter().position(|run| run.last.run == id);
        let (own, previous) = (place(sender.run), place(std::mem::replace(latest, sender.run)));
        let Some(own) = own else {
            if runs.len() == MAX_RUNS {
                runs.remove(0);
            }
            runs.push(Run { last: sender, heard: now, overlaps: 0, overlapped: now });
            return false;
        };
        let rival = previous.and_then(|previous| runs[previous].last.address);
        let run = &mut runs[own];
        let overlaps = previous > Some(own) || sender.number <= run.last.number;
        (run.last, run.heard) = (sender, now);
        if !overlaps {
            return false;
        }
        (run.overlaps, run.overlapped) = (run.overlaps.saturating_add(1), now);
        let addresses = rival.into_iter().chain(sender.address).collect();
        (conflict.is_some() || run.overlaps >= OVERLAPS)
            && conflict.replace((now, addresses)).is_none()
    }

    /// Forgets what is older than `patience`, and gives the nodes that are no longer cloned.
    pub fn sweep(&self, patience: Duration, now: Instant) -> Vec<NodeId> {
        let is_recent = |at: Instant| now - at < patience;
        let mut ended = Vec::new();
        lock(&self.0).retain(|node, Reporters { runs, conflict, .. }| {
            runs.retain(|run| is_recent(run.heard));
            runs.iter_mut().filter(|run| !is_recent(run.overlapped)).for_each(|it| it.overlaps = 0);
            ended.extend(conflict.take_if(|(at, _)| !is_recent(*at)).map(|_| node.clone()));
            !runs.is_empty() || conflict.is_some()
        });
        ended
    }

    /// Those that are cloned, or were until they were replaced.
    pub fn suspects(&self) -> Vec<NodeId> {
        let all = lock(&self.0);
        all.iter().filter(|(_, it)| it.conflict.is_some()).map(|(node, _)| node.clone()).collect()
    }

    /// Where the machines report from, while the node is cloned under this enrolment.
    pub fn addresses(&self, node: &NodeId, enrolment: Option<Uuid>) -> Option<Vec<IpAddr>> {
        let all = lock(&self.0);
        let Reporters { runs, conflict, .. } = all.get(node)?;
        let stands =
            runs.iter().any(|run| Some(run.last.enrolment) == enrolment && run.overlaps > 0);
        Some(conflict.as_ref().filter(|_| stands)?.1.iter().copied().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(90);

    /// Whether reports like `a1 b1`, by run and number and 15 s apart, leave the node cloned.
    fn is_cloned_after(reports: &str) -> bool {
        let (clones, node, mut now) = (Clones::default(), "a".parse().unwrap(), Instant::now());
        for report in reports.split(' ') {
            let (run, number) = (report.as_bytes()[0], report[1..].parse().unwrap());
            let (enrolment, run) = (Uuid::nil(), Uuid::from_u128(run.into()));
            now += Duration::from_secs(15);
            clones.sweep(PATIENCE, now);
            clones.heard(&node, Sender { enrolment, run, number, address: None }, now);
        }
        clones.addresses(&node, Some(Uuid::nil())).is_some()
    }

    #[test]
    fn two_runs_that_take_turns_are_a_clone() {
        assert!(is_cloned_after("a1 b1 a2 b2 a3"));
    }

    #[test]
    fn a_copy_of_a_running_machine_is_a_clone() {
        assert!(is_cloned_after("a1 a2 a2 a3 a3"));
    }

    #[test]
    fn restarts_are_no_clone_even_if_each_last_report_comes_late() {
        assert!(!is_cloned_after("a1 b1 a2 b2 c1 b3 c2 d1 e1 e2"));
    }

    #[test]
    fn a_snapshot_that_is_rolled_back_is_no_clone() {
        assert!(!is_cloned_after("a7 a8 a9 a3 a4 a5"));
    }

    #[test]
    fn it_is_over_whichever_machine_stays() {
        assert!(!is_cloned_after("a1 b1 a2 b2 a3 a4 a5 a6 a7 a8 a9"));
        assert!(!is_cloned_after("a1 b1 a2 b2 a3 b3 b4 b5 b6 b7 b8"));
    }
}
