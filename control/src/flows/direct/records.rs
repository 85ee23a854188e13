//! Stores a target's records. An agent remembers nothing of a connection, so each record is matched
//! to its row here.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use smm_api::GapCause;
use smm_model::flows::{Batch, Connection, FlowState, Loss, LossCause, Millis, Record};
use smm_model::{Protocol, Time};

use super::{gaps, parts};
use crate::error::Result;
use crate::flows::attribution::Attribution;
use crate::store::{Db, FlowDb, FlowRow, Reporter};

/// A connection whose first packet was missed is found by the next listing, or as it leaves conntrack.
pub const FOUND_WITHIN: Duration = Duration::from_mins(3);
/// A report may be so many milliseconds on its way. A larger difference is a step of the hub's clock.
const DELAY: Millis = 5000;
/// An end is known to so much.
const ROUNDING: Duration = Duration::from_secs(2);

pub struct Records<'a> {
    db: &'a FlowDb<'a>,
    history: &'a Db<'a>,
    attribution: Attribution<'a>,
    /// The stored parties, by their place in the attribution.
    parties: BTreeMap<usize, i64>,
    reporter: &'a mut Reporter,
    lease: Duration,
}

impl<'a> Records<'a> {
    pub fn new(
        db: &'a FlowDb<'a>,
        history: &'a Db<'a>,
        attribution: Attribution<'a>,
        reporter: &'a mut Reporter,
        lease: Duration,
    ) -> Self {
        Self { db, history, attribution, parties: BTreeMap::new(), reporter, lease }
    }

    /// `skew` is as this report shows it. With `has_missed`, connections may have come before its run.
    pub fn take(&mut self, batch: &Batch, skew: Millis, has_missed: bool) -> Result<()> {
        self.reporter.whole_until = self.reporter.whole_until.min(self.history.now);
        let is_same_run = self.reporter.run == Some(batch.run);
        // The least delay is the truest. A listing is safe from a skew that falls, as its start is
        // reckoned last.
        let is_late = is_same_run && (0..DELAY).contains(&skew.saturating_sub(self.reporter.skew));
        self.reporter.skew = if is_late { self.reporter.skew } else { skew };
        if !is_same_run {
            let since = self.time(batch.listening_since);
            if has_missed {
                self.add_gap(GapCause::NotRecording, self.reporter.whole_until, since)?;
            }
            (self.reporter.run, self.reporter.stored) = (Some(batch.run), 0);
            self.reporter.whole_until = self.reporter.whole_until.max(since);
        }
        if batch.skipped > self.reporter.stored {
            self.add_gap(GapCause::NotStored, self.reporter.whole_until, self.history.now)?;
        }
        let known = self.reporter.stored.saturating_sub(batch.skipped);
        for record in batch.records.iter().skip(known.try_into().unwrap_or(usize::MAX)) {
            match *record {
                Record::Seen(seen) => self.put(seen)?,
                Record::Lost(loss) => self.note_loss(loss)?,
                Record::Swept(at) => {
                    let at = self.time(at);
                    self.db.lose_reported(self.reporter.address, at)?;
                    self.reporter.whole_until = self.reporter.whole_until.max(at);
                    self.reporter.skew = skew;
                }
            }
        }
        let stored = batch.skipped.saturating_add(batch.records.len() as u64);
        self.reporter.stored = self.reporter.stored.max(stored);
        Ok(())
    }

    fn put(&mut self, seen: Connection) -> Result<()> {
        if seen.server.0 != self.reporter.address || !seen.protocol.has_ports() {
            return Ok(());
        }
        let (saw_start, at) = (seen.began_at > 0, self.time(seen.last_at));
        let seen =
            Connection { began_at: at.millis(), last_at: at.millis(), is_picked_up: false, ..seen };
        let mut rows = if saw_start { Vec::new() } else { self.db.rows_like(&seen, true)? };
        rows.retain(|it| it.id as u32 == seen.id);
        let (row, before) = (rows.pop(), rows.pop());
        match row.map(|row| (row, without_cut(seen, before))) {
            Some((row, seen)) if goes_on(&row, &seen) => self.update(row, seen)?,
            _ => self.add(without_cut(seen, row), saw_start)?,
        }
        parts::join(self.db, &seen)
    }

    fn add(&mut self, seen: Connection, saw_start: bool) -> Result<()> {
        let at = Time::from_millis(seen.began_at);
        let earliest = at - self.lease - if saw_start { Duration::ZERO } else { FOUND_WITHIN };
        let is_backdated = at + FOUND_WITHIN < self.reporter.whole_until;
        if is_backdated || !self.attribution.was_direct(&seen, earliest, at)? {
            return Ok(());
        }
        let (seen, place) = self.attribution.attribute(seen)?;
        let parties = match self.parties.entry(place) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(it) => *it.insert(self.db.put_parties(&self.attribution.parties[place])?),
        };
        self.db.add_reported(&seen, saw_start, parties)
    }

    fn update(&mut self, mut row: FlowRow, seen: Connection) -> Result<()> {
        if !matches!(row.state, FlowState::Closed | FlowState::Cut) {
            let mut dated = Connection { began_at: row.began_at, ..seen };
            if matches!(seen.state, FlowState::Cut | FlowState::Lost) {
                self.attribution.date_cut(&mut dated)?;
                dated.last_at = self.carried_until(dated.last_at)?.min(seen.last_at);
            }
            (row.state, row.last_at) =
                (dated.state, Time::from_millis(dated.last_at.max(row.began_at)));
        }
        row.bytes = [0, 1].map(|way| row.bytes[way].max(seen.bytes.map(|it| it[way])));
        self.db.update_reported(&row)
    }

    /// A target that had not confirmed a closing may have gone on under its lease.
    fn carried_until(&self, closed_at: Millis) -> Result<Millis> {
        let at = Time::from_millis(closed_at);
        let gaps = self.history.access_gaps(at, at + ROUNDING)?;
        let ends = gaps.iter().filter(|it| it.cause == GapCause::Unconfirmed).map(|it| it.until);
        Ok(ends.fold(at, Time::max).min(at + self.lease).millis())
    }

    fn note_loss(&mut self, Loss { cause, since, until }: Loss) -> Result<()> {
        let cause = match cause {
            LossCause::Overflow => GapCause::Overflow,
            LossCause::Backlog(_) => GapCause::NotStored,
            LossCause::Flush => GapCause::Flushed,
            LossCause::Settings => GapCause::KernelSettings,
        };
        let since = self.time(since).max(self.reporter.whole_until - FOUND_WITHIN);
        self.add_gap(cause, since, self.time(until))
    }

    fn add_gap(&self, cause: GapCause, since: Time, until: Time) -> Result<()> {
        let node = self.reporter.address;
        let gap = gaps::while_target(self.history, node, cause, (since, until), self.lease)?;
        gap.map_or(Ok(()), |gap| self.db.put_gap(&gap))
    }

    /// On the hub's clock.
    fn time(&self, at: Millis) -> Time {
        Time::from_millis(at.saturating_add(self.reporter.skew)).min(self.history.now)
    }
}

/// Conntrack may give a later connection between the same ports the same id.
fn goes_on(row: &FlowRow, seen: &Connection) -> bool {
    let has_shrunk = |way: usize| seen.bytes.is_some_and(|it| Some(it[way]) < row.bytes[way]);
    let is_same = match row.state {
        FlowState::Closed => {
            let lingers = if row.protocol == Protocol::Tcp { FOUND_WITHIN } else { ROUNDING };
            seen.state != FlowState::Open && seen.last_at <= (row.last_at + lingers).millis()
        }
        FlowState::Cut => seen.state == FlowState::Cut,
        _ => true,
    };
    is_same && !has_shrunk(0) && !has_shrunk(1)
}

/// A connection that takes the ports of a cut one takes its entry too, with the bytes in it.
fn without_cut(seen: Connection, before: Option<FlowRow>) -> Connection {
    let cut = before.filter(|it| it.state == FlowState::Cut && it.protocol == Protocol::Tcp);
    let own = |way: usize| seen.bytes?[way].checked_sub(cut?.bytes[way]?);
    Connection { bytes: own(0).zip(own(1)).map(Into::into).or(seen.bytes), ..seen }
}
