//! One connection may have a row from its target, and others for the parts that the hub saw.
//! This tells which rows belong together, and what they say together.

use std::time::Duration;

use smm_model::Protocol;
use smm_model::flows::{Connection, FlowState, Millis};

use crate::error::Result;
use crate::store::{FlowDb, FlowRow};

/// How far the hub's time of a packet may be from the target's.
const SLACK: Millis = 1000;
/// A SYN that is repeated within this may take another way than the first.
const REPEATS: Millis = 4000;
/// A target may first see a connection this long after the hub last did, and the other way round.
const UNSEEN: Millis = 5 * 60_000;
/// The last packets of a connection that has ended may come this late.
const STRAGGLERS: Duration = Duration::from_secs(2);

/// Ties up the rows between the same ports. Call it whenever one of them has changed.
pub fn join(db: &FlowDb<'_>, like: &Connection) -> Result<()> {
    let of_hub = db.rows_like(like, false)?;
    let reported = if of_hub.is_empty() { Vec::new() } else { db.rows_like(like, true)? };
    let wholes = wholes(&reported, &of_hub);
    for (row, whole) in of_hub.iter().zip(&wholes) {
        // Its reported row may be too old to be among these.
        let is_judged = row.whole.is_none_or(|id| reported.iter().any(|it| it.id == id));
        if is_judged && row.whole != *whole {
            db.set_whole(row, *whole)?;
        }
    }
    let is_new = |row: &&FlowRow| row.whole.is_none() && wholes.contains(&Some(row.id));
    reported.iter().filter(is_new).try_for_each(|row| db.set_whole(row, Some(row.id)))
}

/// The parts, the earliest first, as one row in the place of the first.
///
/// The target's word cannot take away bytes that the hub counted, nor end a connection whose
/// packets the hub saw later.
pub fn merge(parts: &[FlowRow]) -> Option<FlowRow> {
    let (first, of_hub) = (*parts.first()?, parts.iter().filter(|it| !it.is_reported()));
    let (Some(reported), Some(last)) =
        (parts.iter().find(|it| it.is_reported()), of_hub.clone().next_back())
    else {
        return Some(first);
    };
    let counted =
        |way: usize| of_hub.clone().filter_map(|it| it.bytes[way]).reduce(u64::saturating_add);
    let bytes = [0, 1].map(|way| reported.bytes[way].max(counted(way)));
    let is_busy_after = |slack| last.busy_after > reported.last_at + slack;
    let has_closed = last.state == FlowState::Cut;
    let last_word = match reported.state {
        FlowState::Open if has_closed => last,
        FlowState::Open => reported,
        FlowState::Lost if has_closed || is_busy_after(Duration::ZERO) => last,
        FlowState::Closed | FlowState::Unanswered if is_busy_after(STRAGGLERS) => last,
        FlowState::Cut if !has_closed && is_busy_after(STRAGGLERS) => last,
        _ => reported,
    };
    let last_at = last_word.last_at.max(reported.last_at);
    Some(FlowRow { state: last_word.state, last_at, bytes, ..first })
}

/// For each of the hub's rows, the reported one that it is a part of. Both lists have the earliest first.
fn wholes(reported: &[FlowRow], of_hub: &[FlowRow]) -> Vec<Option<i64>> {
    let during = |part: &FlowRow| {
        let whole = reported.iter().rfind(|it| it.began_at - SLACK <= part.began_at)?;
        let (is_tcp, last_at) = (part.protocol == Protocol::Tcp, whole.last_at.millis());
        let latest = match whole.state {
            _ if is_tcp && part.saw_start && whole.saw_start => whole.began_at + REPEATS,
            _ if is_tcp && part.saw_start => whole.began_at + SLACK,
            FlowState::Open | FlowState::Lost if is_tcp => Millis::MAX,
            FlowState::Open | FlowState::Lost => last_at + UNSEEN,
            _ => last_at + SLACK,
        };
        (part.began_at <= latest).then_some((whole.id, part.began_at <= whole.began_at + SLACK))
    };
    let mut wholes = Vec::from_iter(of_hub.iter().map(during));
    // One whose first packet did not come directly began on the hub.
    for whole in reported.iter().filter(|it| !it.saw_start) {
        let has_start = |(part, found): (&FlowRow, &Option<_>)| {
            part.saw_start && *found == Some((whole.id, true))
        };
        let before = of_hub.iter().rposition(|it| it.began_at < whole.began_at - SLACK);
        let before = before.filter(|at| of_hub[*at].last_at.millis() + UNSEEN >= whole.began_at);
        if let Some(at) = before.filter(|_| !of_hub.iter().zip(&wholes).any(has_start)) {
            wholes[at].get_or_insert((whole.id, true));
        }
    }
    wholes.into_iter().map(|it| it.map(|(id, _)| id)).collect()
}

#[cfg(test)]
mod tests {
    use FlowState::{Closed, Cut, Lost, Open};
    use smm_model::Time;

    use super::*;

    const REPORTED: i64 = 1 << 32;

    /// Its times are in seconds.
    fn row(id: i64, saw_start: bool, (began, last): (i64, i64), state: FlowState) -> FlowRow {
        FlowRow {
            began_at: began * 1000,
            id,
            parties: 1,
            protocol: Protocol::Tcp,
            port: 22,
            source_port: 4000,
            state,
            last_at: Time::from_millis(last * 1000),
            bytes: [Some(if id < REPORTED { 100 } else { 5000 }); 2],
            target: None,
            saw_start,
            busy_after: Time::from_millis(began * 1000),
            whole: None,
        }
    }

    fn told(parts: &[FlowRow]) -> (FlowState, i64, Option<u64>) {
        let whole = merge(parts).unwrap();
        (whole.state, whole.last_at.millis() / 1000, whole.bytes[0])
    }

    #[test]
    fn a_connection_that_left_the_hub_keeps_the_hubs_row_as_its_start() {
        let of_hub = [row(1, true, (10, 20), Closed), row(2, true, (100, 900), Open)];
        let reported = [row(REPORTED, false, (150, 200), Closed)];
        assert_eq!(wholes(&reported, &of_hub), [None, Some(REPORTED)]);
    }

    #[test]
    fn the_hubs_stale_row_belongs_to_no_later_connection_on_its_ports() {
        let reported = [(0, false, 150), (1, true, 300), (2, false, 400)]
            .map(|(id, saw_start, at)| row(REPORTED + id, saw_start, (at, at + 9), Closed));
        assert_eq!(wholes(&reported, &[row(1, true, (100, 900), Open)]), [Some(REPORTED)]);
    }

    #[test]
    fn a_long_report_takes_in_what_the_hub_picked_up_and_nothing_that_it_saw_begin() {
        let of_hub = [row(1, false, (200, 210), Closed), row(2, true, (300, 310), Closed)];
        let reported = [row(REPORTED, true, (100, 900), Open)];
        assert_eq!(wholes(&reported, &of_hub), [Some(REPORTED), None]);
    }

    #[test]
    fn the_target_says_how_it_stands_whatever_became_of_the_hubs_entry() {
        for of_hub in [Open, Closed, Lost, Cut] {
            let parts =
                [row(1, true, (100, 900), of_hub), row(REPORTED, false, (150, 200), Closed)];
            assert_eq!(told(&parts), (Closed, 200, Some(5000)));
        }
        for of_hub in [Closed, Lost] {
            let parts = [row(1, true, (100, 120), of_hub), row(REPORTED, false, (150, 900), Open)];
            assert_eq!(told(&parts), (Open, 900, Some(5000)));
        }
    }

    #[test]
    fn a_target_cannot_deny_what_the_hub_saw() {
        let busy_after = Time::from_millis(800_000);
        let of_hub = FlowRow { busy_after, ..row(1, true, (100, 900), Open) };
        for claim in [Closed, Cut, Lost] {
            let lie = FlowRow { bytes: [Some(1); 2], ..row(REPORTED, false, (150, 200), claim) };
            assert_eq!(told(&[of_hub, lie]), (Open, 900, Some(100)));
        }
    }
}
