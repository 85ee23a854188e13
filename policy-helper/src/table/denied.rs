//! The attempts that the gate has refused, as the sets of `base.nft` collect them.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use smm_model::helper::{Attempt, Attempts, Version};

use super::commit::{clear, room};
use super::parts::removable_in;
use super::read::{Entry, FLOW_TYPE, SET_HAS_TIMEOUTS, Shape};
use super::{LINKS_PER_COMMIT, Session, Slot};

const LIFE: Duration = Duration::from_hours(1);
const ADDRESS_TYPE: u32 = 7;
const SET_IS_DYNAMIC: u32 = 0x20;

pub const SETS: [(&str, Shape); 3] = [
    ("denied", shape(FLOW_TYPE, 131_072)),
    ("denied_last", shape(FLOW_TYPE, 262_144)),
    ("denied_quota", shape(ADDRESS_TYPE, 65_536)),
];

pub fn read(session: &mut Session) -> Result<Attempts> {
    let (counted, last) = (session.entries(SETS[0].0)?, session.entries(SETS[1].0)?);
    let attempt = |(slot, entry): (Slot, Entry)| {
        let Slot::Flow(flow) = slot else { return None };
        let (last_at, count) = (entry.deadline? - LIFE, counted.get(&slot));
        let (protocol, port) = flow.service()?;
        Some(Attempt {
            path: flow.path,
            protocol,
            port,
            // A count is dropped an hour after it began, and then only the last attempt is known.
            count: count.map_or(1, |count| count.packets.max(1)),
            first_at: count
                .and_then(|count| count.deadline)
                .map_or(last_at, |end| last_at.min(end - LIFE)),
            last_at,
        })
    };
    let mut attempts: Vec<Attempt> = last.into_iter().filter_map(attempt).collect();
    attempts.sort_by_key(|attempt| std::cmp::Reverse(attempt.last_at));
    Ok(Attempts { version: Version, attempts })
}

/// Drops the attempts from and to addresses that are passing to other machines.
pub fn forget(session: &mut Session, addresses: &[Ipv4Addr]) -> Result<()> {
    for (set, _) in &SETS[..2] {
        let mut slots: Vec<Slot> = session.entries(set)?.into_keys().collect();
        let has = |address| addresses.contains(&address);
        slots.retain(|slot| slot.path().is_some_and(|path| has(path.from) || has(path.to)));
        for slots in slots.chunks(LINKS_PER_COMMIT.min(removable_in(room()?))) {
            session.commit_stamped(|it| clear(it, set, slots.iter().copied()))?;
        }
    }
    Ok(())
}

/// Of a set that packets fill, and whose elements last an hour.
pub(super) const fn shape(key_type: u32, size: u32) -> Shape {
    let (flags, timeout_ms) = (SET_HAS_TIMEOUTS | SET_IS_DYNAMIC, Some(LIFE.as_millis() as u64));
    Shape { key_type, flags, timeout_ms, size: Some(size) }
}
