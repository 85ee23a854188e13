//! Takes one report.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use smm_api::{DirectReport, MAX_REFUSALS, MAX_REPORTED_RECORDS, MAX_REPORTED_TALLIES};
use smm_model::Time;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use uuid::Uuid;

use super::allowance::Allowance;
use super::calls::Calls;
use super::records::Records;
use super::refusals::Refusals;
use super::{gaps, usage};
use crate::error::{Error, Kind, Result};
use crate::flows::Collector;
use crate::flows::attribution::Attribution;
use crate::lock::lock;
use crate::store::{Db, FlowDb, Reporter, Store};

/// A node that has been silent for so long since its last direct Link is no longer called.
const GIVEN_UP: Duration = Duration::from_hours(1);

pub struct DirectReports {
    pub calls: Calls,
    pub refusals: Refusals,
    /// Each node's own turn, so that it has one place in the queue for the common one.
    nodes: Mutex<BTreeMap<Ipv4Addr, (Arc<Semaphore>, Allowance)>>,
    turn: Arc<Semaphore>,
}

/// What storing reports needs.
pub struct Intake<'a> {
    pub reports: &'a DirectReports,
    pub flows: &'a Collector,
    pub store: &'a Store,
    pub hub: Ipv4Addr,
    pub keeps_flows: bool,
    /// For so long after its Link has closed, a node may still take connections.
    pub lease: Duration,
}

impl Default for DirectReports {
    fn default() -> Self {
        let (calls, refusals, nodes) = Default::default();
        Self { calls, refusals, nodes, turn: Arc::new(Semaphore::new(1)) }
    }
}

impl DirectReports {
    /// Waits for the report's turn. Reports are stored one at a time, so they take no thread that
    /// the confirmation of a disable needs.
    pub async fn admit(
        &self,
        node: Ipv4Addr,
        report: &DirectReport,
    ) -> Result<[OwnedSemaphorePermit; 2]> {
        let records = report.flows.as_ref().map_or(0, |it| it.records.len());
        let parts = [
            (records, MAX_REPORTED_RECORDS, "records"),
            (report.usage.len(), MAX_REPORTED_TALLIES, "tallies"),
            (report.refused.len(), MAX_REFUSALS, "refusals"),
        ];
        if let Some((_, most, what)) = parts.iter().find(|(count, most, _)| count > most) {
            return Err(Error::invalid(format!("a report has at most {most} {what}")));
        }
        let own = {
            let mut nodes = lock(&self.nodes);
            let new = || (Arc::new(Semaphore::new(1)), Allowance::default());
            let (own, allowance) = nodes.entry(node).or_insert_with(new);
            let size = parts.iter().map(|(count, ..)| count).sum();
            own.clone().try_acquire_owned().ok().filter(|_| allowance.spend(size, Instant::now()))
        };
        let own = own.ok_or_else(|| {
            Error::new(Kind::TooManyRequests, "this node reports faster than the hub takes")
                .hint("send the report again in a moment")
        })?;
        Ok([own, self.turn.clone().acquire_owned().await.map_err(Error::internal)?])
    }
}

impl Intake<'_> {
    pub fn take(&self, node: Ipv4Addr, report: &DirectReport, came_at: Time) -> Result<()> {
        let skew = came_at.millis().saturating_sub(report.sent_at);
        self.flows.database.open_again()?;
        self.store.read(|history| {
            if !report.refused.is_empty() {
                self.reports.refusals.take(history, node, &report.refused, skew, self.lease)?;
            }
            self.flows.database.write(|db| self.put(db, history, node, report, skew))
        })?;
        self.reports.calls.heard(node, report.answers);
        self.flows.keep_size()
    }

    /// Forgets the usage of Links that have closed, and gives up on nodes that are gone.
    pub fn tidy(&self) -> Result<()> {
        let (counted, due) =
            self.flows.database.read(|db| Ok((db.direct_usage()?, db.due_reporters()?)))?;
        self.store.read(|history| {
            let mut open: Vec<Uuid> = history.open_links_as(|link| link.id)?;
            open.sort();
            let closed = counted.into_keys().filter(|id| open.binary_search(id).is_err());
            self.flows.database.write(|db| {
                db.forget_direct_usage(&Vec::from_iter(closed))?;
                due.iter().try_for_each(|it| self.give_up_if_gone(db, history, it.address))
            })
        })
    }

    fn put(
        &self,
        db: &FlowDb<'_>,
        history: &Db<'_>,
        node: Ipv4Addr,
        report: &DirectReport,
        skew: i64,
    ) -> Result<()> {
        let mut reporter = db.reporter_or_new(node)?;
        if let Some(batch) = report.flows.as_ref().filter(|_| self.keeps_flows) {
            let has_missed = report.is_resumed || (reporter.is_due && reporter.run.is_some());
            let attribution = Attribution::new(history, self.hub);
            Records::new(db, history, attribution, &mut reporter, self.lease)
                .take(batch, skew, has_missed)?;
        }
        if !self.keeps_flows {
            // The hub's own gap covers this time.
            reporter.whole_until = history.now;
        }
        for tally in report.usage.iter().filter(|it| it.lane.to == node) {
            usage::take(db, history, tally, self.lease)?;
        }
        if report.is_last {
            db.lose_reported(node, Time::MAX)?;
        }
        db.put_reporter(&Reporter { is_due: !report.is_last, ..reporter })
    }

    fn give_up_if_gone(&self, db: &FlowDb<'_>, history: &Db<'_>, node: Ipv4Addr) -> Result<()> {
        let (reporter, long_ago) = (db.reporter_or_new(node)?, history.now - GIVEN_UP);
        let gap = gaps::silence(history, &reporter, self.lease)?;
        let last = gap.as_ref().map_or(reporter.whole_until, |gap| gap.until);
        if last < long_ago {
            gap.iter().try_for_each(|gap| db.put_gap(gap))?;
            db.lose_reported(node, Time::MAX)?;
            db.put_reporter(&Reporter { is_due: false, ..reporter })?;
        }
        Ok(())
    }
}
