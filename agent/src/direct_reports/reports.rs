//! What waits to be reported, and when a report is due.

use std::cell::{Cell, RefCell, RefMut};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::Result;
use smm_api::MAX_REPORTED_RECORDS;
use smm_daemon::service::FailureLog;
use tokio::sync::Notify;

use super::clock::now;
use super::counters;
use super::recorder::Recorder;
use super::tallies::Tallies;

/// Records gather for about so long, which is less than an idle connection to the hub lasts.
const GATHERING: Duration = Duration::from_millis(2500);

#[derive(Default)]
pub struct Reports {
    /// From when the table is found until the hub knows that it has gone.
    pending: RefCell<Option<Box<Pending>>>,
    has_looked: Cell<bool>,
    failures: RefCell<[FailureLog; 2]>,
    pub(super) due: Notify,
    pub(super) recorder_changed: Notify,
}

pub(super) struct Pending {
    pub tallies: Tallies,
    pub recorder: Option<Recorder>,
    pub keeps_flows: bool,
    /// The table was there before this agent, and the hub has yet to hear so.
    pub is_resumed: bool,
    pub is_table_gone: bool,
    pub sent_at: Instant,
    own: Ipv4Addr,
}

impl Reports {
    /// Reads the table's counters. Call it as the agent starts, and just before and after anything
    /// that may remove some.
    pub fn look(&self, own: Ipv4Addr) {
        let is_first = !self.has_looked.replace(true);
        let read = self.failures.borrow_mut()[0].note("count direct traffic", counters::read(own));
        let Some(counters) = read else { return };
        if counters.is_some() {
            self.pending.borrow_mut().get_or_insert_with(|| {
                self.due.notify_one();
                let tallies = counters.iter().filter(|_| is_first).map(Tallies::finding).next();
                Box::new(Pending {
                    tallies: tallies.unwrap_or_default(),
                    recorder: None,
                    keeps_flows: true,
                    is_resumed: is_first,
                    is_table_gone: false,
                    sent_at: Instant::now(),
                    own,
                })
            });
        }
        let Some(mut pending) = self.pending() else { return };
        pending.is_table_gone = counters.is_none();
        let have_links_changed = pending.tallies.count(counters.unwrap_or_default(), now());
        let has_records = pending.recorder.as_ref().is_some_and(|it| it.backlog.waiting() > 0);
        let has_gathered = has_records && pending.sent_at.elapsed() >= GATHERING;
        if have_links_changed || has_gathered || pending.is_table_gone {
            self.due.notify_one();
        }
        self.mend_recorder(&mut pending);
    }

    /// Whether it has found a table, and the hub has yet to hear that it has gone.
    pub fn is_active(&self) -> bool {
        self.pending.borrow().is_some()
    }

    pub(super) fn look_again(&self) {
        let own = self.pending().map(|it| it.own);
        own.into_iter().for_each(|own| self.look(own));
    }

    pub(super) fn pending(&self) -> Option<RefMut<'_, Pending>> {
        RefMut::filter_map(self.pending.borrow_mut(), |it| it.as_deref_mut()).ok()
    }

    /// For when the hub has the last report.
    pub(super) fn end(&self) {
        let mut pending = self.pending.borrow_mut();
        pending.take_if(|it| it.is_table_gone);
        self.recorder_changed.notify_one();
    }

    /// `None` if there is no recorder. One that fails is made anew, and the hub takes that for a gap.
    pub(super) fn record<T>(&self, work: impl FnOnce(&mut Recorder) -> Result<T>) -> Option<T> {
        let mut pending = self.pending()?;
        let recorder = pending.recorder.as_mut()?;
        let done = work(recorder);
        if recorder.backlog.waiting() >= MAX_REPORTED_RECORDS {
            self.due.notify_one();
        }
        if done.is_err() {
            pending.recorder = None;
            self.recorder_changed.notify_one();
        }
        self.failures.borrow_mut()[1].note("record direct connections", done)
    }

    fn mend_recorder(&self, pending: &mut Pending) {
        if pending.keeps_flows != pending.recorder.is_some() {
            let opened = pending.keeps_flows.then(|| Recorder::open(pending.own)).transpose();
            let opened = self.failures.borrow_mut()[1].note("record direct connections", opened);
            pending.recorder = opened.flatten();
            self.recorder_changed.notify_one();
        }
    }
}
