//! One lane in the ledger. Times are since boot, on a clock that cannot step.

use std::time::Duration;

use smm_model::LinkKey;
use uuid::Uuid;

use crate::store::LaneRow;

pub const SOURCE: usize = 0;
pub const TARGET: usize = 1;

/// It stays for as long as a node may pass its traffic, or have connections that went by it.
pub struct Entry {
    pub key: LinkKey,
    pub wish: Wish,
    /// The hub's kernel has the lane open, or is about to.
    pub is_opening: bool,
    pub ends: [End; 2],
    /// Of each end, whether the node itself has been cut off since the lane was last open.
    pub is_cut_off: [bool; 2],
    /// It was cut, and no judge has said that it has cut the connections.
    pub is_unsettled: bool,
    /// When it was last given less.
    pub narrowed_at: Duration,
    pub row: Row,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Wish {
    /// Of its own Link. With none, only a wide Link can hold it open.
    pub record: Option<Uuid>,
    pub open_until: Duration,
    pub direct_until: Duration,
    pub is_draining: bool,
}

#[derive(Clone, Copy, Default)]
pub struct End {
    /// The deadline in the terms that it was last given, or zero if they lack the lane.
    pub given_until: Duration,
    /// How long terms before those let it pass traffic, until it confirms that it has left them.
    pub earlier_until: Duration,
    /// The deadline that it has confirmed.
    pub installed_until: Duration,
    pub has_connections: bool,
    /// It must cut them. Terms of this version or later have it do so.
    pub owes_cut: Option<u64>,
}

/// A lane goes directly only once the database has it, so that a restart forgets no connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Row {
    Unneeded,
    Needed,
    Stored,
}

impl Entry {
    pub fn new(key: LinkKey) -> Self {
        Self {
            key,
            wish: Wish::default(),
            is_opening: false,
            ends: Default::default(),
            is_cut_off: [false; 2],
            is_unsettled: false,
            narrowed_at: Duration::ZERO,
            row: Row::Unneeded,
        }
    }

    /// Each end may have whatever an earlier run gave it. The first pass says what is wanted of that.
    pub fn resumed(row: LaneRow, now: Duration, earlier_end: Duration) -> Self {
        let end = |owes_cut: bool| End {
            earlier_until: earlier_end,
            installed_until: if owes_cut { Duration::ZERO } else { Duration::MAX },
            has_connections: true,
            owes_cut: owes_cut.then_some(0),
            ..End::default()
        };
        Self {
            wish: Wish {
                record: row.record,
                open_until: Duration::MAX,
                direct_until: Duration::MAX,
                is_draining: false,
            },
            ends: row.owes_cut.map(end),
            is_cut_off: row.is_cut_off,
            is_unsettled: row.is_unsettled,
            narrowed_at: now,
            row: Row::Stored,
            ..Self::new(row.key)
        }
    }

    /// Whether a closing needs the word of this end. A target that is being cut off may lie.
    pub fn is_judge(&self, end: usize) -> bool {
        match end {
            SOURCE => self.is_cut_off[TARGET],
            _ => !self.is_cut_off[TARGET] || self.is_cut_off[SOURCE],
        }
    }

    pub fn to_row(&self) -> LaneRow {
        LaneRow {
            key: self.key.clone(),
            record: self.wish.record,
            owes_cut: self.ends.map(|end| end.owes_cut.is_some()),
            is_cut_off: self.is_cut_off,
            is_unsettled: self.is_unsettled,
        }
    }
}

impl End {
    pub fn passes_until(&self, lease_end: Duration) -> Duration {
        self.earlier_until.max(self.given_until.min(lease_end))
    }
}
