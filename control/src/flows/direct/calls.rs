//! Has agents bring their reports up to now, when somebody asks. Each waits for the next call.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Mutex;
use std::time::Duration;

use smm_api::MAX_WAIT_SECONDS;
use smm_model::Time;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use crate::lock::lock;

/// For an agent's next word. One that has let this pass is not waited for again until it speaks.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// For each so many nodes that a question is about, answers may be a second older.
const NODES_A_SECOND: usize = 100;

#[derive(Default)]
pub struct Calls(Mutex<BTreeMap<Ipv4Addr, watch::Sender<Line>>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    /// Usage, refused attempts, and the records that wait.
    Counts,
    /// Also the connections that are open, which costs a listing of the node's table.
    Listing,
}

/// The calls to one node, by their numbers.
#[derive(Clone, Copy)]
struct Line {
    called: u64,
    /// The last that wanted a listing.
    called_for_listing: u64,
    answered: u64,
    /// Its agent has asked for a first call, and no report is stored since.
    is_starting: bool,
    waiting_since: Option<Instant>,
    /// By [`Want`].
    answered_at: [Option<Instant>; 2],
}

impl Calls {
    /// The number of the call after that one, and what it wants. If nobody asks, one comes anyway.
    pub async fn next(&self, node: Ipv4Addr, after: Option<u64>) -> (u64, Want) {
        let line = self.line(node);
        line.send_modify(|it| it.is_starting |= after.is_none());
        let mut changes = line.subscribe();
        let called = changes.wait_for(|it| Some(it.called) != after);
        if timeout(Duration::from_secs(MAX_WAIT_SECONDS), called).await.is_err() {
            line.send_modify(|it| it.call(Want::Listing));
        }
        let Line { called, called_for_listing, answered, .. } = *line.borrow();
        let wants_listing = called_for_listing > answered || after != Some(answered);
        (called, if wants_listing { Want::Listing } else { Want::Counts })
    }

    /// The nodes that are about to report, which the database may not know yet.
    pub fn starting(&self) -> BTreeSet<Ipv4Addr> {
        let lines = lock(&self.0);
        lines.iter().filter(|(_, line)| line.borrow().is_starting).map(|(node, _)| *node).collect()
    }

    /// For a report that is stored.
    pub fn heard(&self, node: Ipv4Addr, answers: Option<u64>) {
        self.line(node).send_modify(|line| {
            let now = Some(Instant::now());
            if let Some(number) = answers.filter(|it| (line.answered..=line.called).contains(it)) {
                if (line.answered + 1..=number).contains(&line.called_for_listing) {
                    line.answered_at[Want::Listing as usize] = now;
                }
                (line.answered, line.answered_at[Want::Counts as usize]) = (number, now);
            }
            line.is_starting = false;
            line.waiting_since = now.filter(|_| line.answered < line.called);
        });
    }

    /// Calls those whose last answer is older than `age`, and gives the ones that do not answer.
    pub async fn ask(&self, nodes: &[Ipv4Addr], want: Want, age: Duration) -> BTreeSet<Ipv4Addr> {
        let spread = Duration::from_secs((nodes.len() / NODES_A_SECOND) as u64);
        let (age, end) = (age + spread, Instant::now() + LONGEST_WAIT);
        let mut called = Vec::new();
        for node in nodes {
            let line = self.line(*node);
            if line.borrow().answered_at[want as usize].is_none_or(|at| at.elapsed() >= age) {
                line.send_modify(|it| it.call(want));
                called.push((*node, line.borrow().called, line.subscribe()));
            }
        }
        let mut silent = BTreeSet::new();
        for (node, number, mut changes) in called {
            loop {
                let Line { answered, waiting_since, .. } = *changes.borrow_and_update();
                let deadline =
                    waiting_since.map_or(end, |since| end.min(since + PATIENCE + spread));
                if answered >= number {
                    break;
                }
                if timeout_at(deadline, changes.changed()).await.is_err() {
                    silent.insert(node);
                    break;
                }
            }
        }
        silent
    }

    fn line(&self, node: Ipv4Addr) -> watch::Sender<Line> {
        let new = || {
            // So no number is one that an agent has from before control started.
            let first = Time::now().millis().cast_unsigned() * 1000;
            let (answered, is_starting, waiting_since, answered_at) = Default::default();
            let (called, called_for_listing) = (first, first);
            Line { called, called_for_listing, answered, is_starting, waiting_since, answered_at }
        };
        lock(&self.0).entry(node).or_insert_with(|| watch::Sender::new(new())).clone()
    }
}

impl Line {
    fn call(&mut self, want: Want) {
        self.called += 1;
        self.waiting_since.get_or_insert_with(Instant::now);
        if want == Want::Listing {
            self.called_for_listing = self.called;
        }
    }
}
