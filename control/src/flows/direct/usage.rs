//! Adds up what has gone directly under each Link's record.

use std::time::Duration;

use smm_api::{Count, LinkUsage, Tally};
use smm_model::LinkKey;
use uuid::Uuid;

use super::records::FOUND_WITHIN;
use crate::error::Result;
use crate::store::{Db, DirectUsage, FlowDb};

/// Leaves out a tally that no direct Link accounts for.
pub fn take(db: &FlowDb<'_>, history: &Db<'_>, tally: &Tally, lease: Duration) -> Result<()> {
    let (lane, now) = (tally.lane, history.now);
    let name = |address| history.holder_of(address, now).map(|it| it?.node.name);
    let ends = name(lane.from)?.zip(name(lane.to)?);
    let key = ends.and_then(|(from, to)| LinkKey::new(from, to, lane.protocol, lane.port).ok());
    let Some(key) = key else { return Ok(()) };
    let spans = history.spans_carrying(&key, now - lease - FOUND_WITHIN, now)?;
    match history.live_link(&key)?.filter(|_| spans.iter().any(|it| it.permit.direct)) {
        Some(link) => db.put_direct_usage(&counted(db.direct_usage_of(lane)?, link.id, *tally)),
        None => Ok(()),
    }
}

fn counted(known: Option<DirectUsage>, link: Uuid, tally: Tally) -> DirectUsage {
    let sum = |of: fn(&Tally) -> Count, so_far: fn(&LinkUsage) -> u64| {
        let now = of(&tally);
        let Some(known) = known else { return now.total.saturating_sub(now.found) };
        let (last, is_same) = (of(&known.tally), known.tally.id == tally.id);
        if known.link != link {
            // The counters before this one were those of the Link's last record.
            let before = if is_same { last.total } else { now.found };
            return now.total.saturating_sub(before).min(now.standing);
        }
        let counted_before = match is_same {
            true => last.total,
            // The agent has begun to count anew, and found the counter that it last reported.
            false if now.found >= last.standing => last.standing,
            false => 0,
        };
        so_far(&known.usage).saturating_add(now.total.saturating_sub(counted_before))
    };
    let connections = sum(|it| it.connections, |it| it.connections);
    let usage = LinkUsage { connections, bytes: sum(|it| it.bytes, |it| it.bytes) };
    DirectUsage { link, usage, tally }
}

#[cfg(test)]
mod tests {
    use smm_model::direct::Lane;
    use smm_model::{Port, Protocol};

    use super::*;

    /// Each step is a record, a tally's id, and its bytes: found, standing and in all.
    fn bytes_after(steps: &[(u128, u32, [u64; 3])]) -> u64 {
        let (from, to) = ([10, 77, 0, 2].into(), [10, 77, 0, 3].into());
        let lane = Lane { from, to, protocol: Protocol::Tcp, port: Port::SSH };
        let step = |known, &(link, id, [found, standing, total]): &(u128, u32, [u64; 3])| {
            let bytes = Count { found, standing, total };
            let tally = Tally { lane, id, connections: Count::default(), bytes };
            Some(counted(known, Uuid::from_u128(link), tally))
        };
        steps.iter().fold(None, step).unwrap().usage.bytes
    }

    #[test]
    fn a_tally_that_is_sent_twice_counts_once() {
        assert_eq!(bytes_after(&[(1, 7, [0, 5, 5]), (1, 7, [0, 3, 12]), (1, 7, [0, 3, 12])]), 12);
    }

    #[test]
    fn a_restarted_agent_adds_only_what_was_not_yet_reported() {
        assert_eq!(bytes_after(&[(1, 7, [0, 50, 50]), (1, 8, [60, 5, 65])]), 65);
    }

    #[test]
    fn a_rebooted_node_adds_all_that_it_has() {
        assert_eq!(bytes_after(&[(1, 7, [0, 50, 50]), (1, 8, [0, 70, 70])]), 120);
    }

    #[test]
    fn a_link_that_is_opened_anew_gets_nothing_of_its_last_record() {
        assert_eq!(bytes_after(&[(1, 7, [0, 50, 50]), (2, 7, [0, 5, 95])]), 5);
    }
}
