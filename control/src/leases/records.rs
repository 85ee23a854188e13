//! What of the ledger outlives control: its lanes in the database, and the file that root reads.

use std::time::Duration;

use smm_model::barrier::CutScope;
use smm_model::direct::{Lane, LeaseFile, Lifted};

use super::entry::{Entry, Row, SOURCE, TARGET};
use super::ledger::Ledger;
use crate::store::LaneRow;

/// With no row for a lane that is forgotten.
pub type Unsaved = Vec<(Lane, Option<LaneRow>)>;

impl Ledger {
    pub(super) fn load(&mut self, rows: Vec<(Lane, LaneRow)>) {
        // The database may have come from another machine, whose leases are still running.
        if !rows.is_empty() {
            self.earlier_end = self.earlier_end.max(self.started_at + self.lease);
        }
        for (lane, row) in rows {
            self.add(lane, Entry::resumed(row, self.now.uptime, self.earlier_end));
        }
        self.is_loaded = true;
    }

    /// Gives what root has lifted since the last call, in this run or an earlier one.
    pub fn follow(&mut self, lifted: &Lifted) -> Vec<CutScope> {
        if self.is_loaded {
            lifted.since(std::mem::replace(&mut self.followed, lifted.count))
        } else {
            Vec::new()
        }
    }

    pub(super) fn take_unsaved(&mut self) -> Unsaved {
        let row = |lane: Lane| match self.entries.get(&lane) {
            Some(entry) if entry.row == Row::Unneeded => None,
            entry => Some((lane, entry.map(Entry::to_row))),
        };
        std::mem::take(&mut self.unsaved).into_iter().filter_map(row).collect()
    }

    pub(super) fn note_saved(&mut self, rows: Unsaved, is_saved: bool) {
        for (lane, row) in rows {
            if !is_saved {
                self.unsaved.insert(lane);
            } else if let Some(entry) =
                self.entries.get_mut(&lane).filter(|it| it.row == Row::Needed && row.is_some())
            {
                entry.row = Row::Stored;
                self.touch(lane);
            }
        }
    }

    /// If it says that none is given, none is until [`Self::note_announced`].
    pub(super) fn announcement(&mut self, before: &LeaseFile) -> LeaseFile {
        let now = self.now.uptime;
        let is_live = |(lane, entry): (&Lane, &Entry)| {
            !entry.wish.direct_until.is_zero()
                || [SOURCE, TARGET]
                    .into_iter()
                    .any(|end| self.passes_until(*lane, entry, end) > now)
        };
        let is_giving = self.entries.iter().any(is_live);
        self.is_announced &= is_giving;
        let seconds = if is_giving { self.lease } else { Duration::ZERO }.as_secs();
        let earlier_end = match before.seconds > seconds && self.earlier_end > now {
            true => Some(self.on_wall(self.earlier_end)),
            false => before.earlier_end,
        };
        // After a start the nodes are not heard yet, and the hub must not lose their sessions.
        let is_all_heard = self.earlier_end <= now;
        let earlier_keys = self.earlier_keys.iter().copied().filter(|_| !is_all_heard);
        LeaseFile {
            followed: if self.is_empty() { before.followed } else { self.followed },
            seconds,
            earlier_end,
            keys: self.tenants.values().filter_map(|it| it.key()).chain(earlier_keys).collect(),
        }
    }

    pub(super) fn note_announced(&mut self) {
        if !std::mem::replace(&mut self.is_announced, true) {
            Vec::from_iter(self.tenants.keys().copied())
                .into_iter()
                .for_each(|address| self.ring(address));
        }
    }
}
