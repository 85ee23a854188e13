//! The records that control has yet to store. It is bounded, and no source can take another's room.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;

use smm_model::flows::{Connection, Loss, LossCause, Millis, Record};

pub struct Backlog {
    room: usize,
    /// The most records that it offers at once.
    batch: usize,
    records: VecDeque<Record>,
    /// How many came before them.
    stored: u64,
    held: BTreeMap<Ipv4Addr, usize>,
    /// They become records when control is seen to store again, so they need little room till then.
    losses: BTreeMap<LossCause, (Millis, Millis)>,
}

impl Backlog {
    /// A record takes some 60 bytes, from when it is added.
    pub fn new(room: usize, batch: usize) -> Self {
        let (records, stored, held, losses) = Default::default();
        Self { room, batch, records, stored, held, losses }
    }

    /// How many records and losses wait.
    pub fn waiting(&self) -> usize {
        self.records.len() + self.losses.len()
    }

    /// A source may hold only as many as there is room left, so one alone gets half.
    pub fn add(&mut self, connection: Connection) -> bool {
        let (source, free) = (connection.client.0, self.room.saturating_sub(self.records.len()));
        let held = self.held.entry(source).or_default();
        let has_room = *held < free;
        if has_room {
            *held += 1;
            self.records.push_back(Record::Seen(connection));
        } else {
            self.lose(LossCause::Backlog(source), connection.known_since(), connection.last_at);
        }
        has_room
    }

    pub fn lose(&mut self, cause: LossCause, since: Millis, until: Millis) {
        let known = self.losses.entry(cause).or_insert((since, until));
        *known = (known.0.min(since), known.1.max(until));
    }

    pub fn end_sweep(&mut self, began_at: Millis) {
        self.tell_losses();
        self.records.push_back(Record::Swept(began_at));
    }

    /// Control has stored so many, counted from the first.
    pub fn confirm(&mut self, stored: u64) {
        let more = usize::try_from(stored.saturating_sub(self.stored)).unwrap_or(usize::MAX);
        for record in self.records.drain(..more.min(self.records.len())) {
            self.stored += 1;
            if let Record::Seen(Connection { client: (source, _), .. }) = record {
                self.held.entry(source).and_modify(|held| *held -= 1);
            }
        }
        if self.records.is_empty() {
            self.records.shrink_to(self.batch);
        }
        if more > 0 || self.records.is_empty() {
            self.tell_losses();
        }
    }

    /// How many came before, the next batch, and whether more follow.
    pub fn next(&self) -> (u64, Vec<Record>, bool) {
        let records = self.records.iter().take(self.batch).copied().collect();
        (self.stored, records, self.records.len() > self.batch)
    }

    fn tell_losses(&mut self) {
        let losses = std::mem::take(&mut self.losses).into_iter();
        self.records.extend(
            losses.map(|(cause, (since, until))| Record::Lost(Loss { cause, since, until })),
        );
    }
}

#[cfg(test)]
mod tests {
    use smm_model::Protocol;
    use smm_model::flows::FlowState;

    use super::*;

    const ROOM: usize = 1000;

    fn from(host: u8, at: usize) -> Connection {
        Connection {
            id: 0,
            began_at: at as i64,
            last_at: at as i64,
            client: (Ipv4Addr::new(10, 77, 0, host), 1),
            server: (Ipv4Addr::new(10, 77, 0, 9), 1),
            protocol: Protocol::Tcp,
            bytes: None,
            state: FlowState::Closed,
            is_picked_up: false,
        }
    }

    #[test]
    fn a_source_that_floods_loses_only_its_own_records_and_is_named() {
        let (mut backlog, half) = (Backlog::new(ROOM, 10), ROOM / 2);
        let kept = (1..=ROOM).filter(|at| backlog.add(from(2, *at))).count();
        assert_eq!((kept, backlog.add(from(3, 1))), (half, true));
        backlog.confirm(half as u64 + 1);
        let cause = LossCause::Backlog(from(2, 0).client.0);
        let loss = Loss { cause, since: half as i64 + 1, until: ROOM as i64 };
        assert_eq!(backlog.next(), (half as u64 + 1, vec![Record::Lost(loss)], false));
    }

    #[test]
    fn a_record_is_offered_until_it_is_stored() {
        let mut backlog = Backlog::new(ROOM, 10);
        (1..=2).for_each(|at| assert!(backlog.add(from(2, at))));
        backlog.confirm(1);
        backlog.confirm(1);
        assert_eq!(backlog.next(), (1, vec![Record::Seen(from(2, 2))], false));
    }
}
