//! The attempts that the gate has refused, as the sets of `base.nft` collect them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use smm_model::helper::{Attempt, Attempts, Version};
use smm_model::{Port, Protocol};

use super::read::{Entry, FLOW_TYPE, SET_HAS_TIMEOUTS, Shape};
use super::{Reader, Slot, Unavailable};

const LIFE: Duration = Duration::from_hours(1);
const ADDRESS_TYPE: u32 = 7;
const SET_IS_DYNAMIC: u32 = 0x20;

pub const SETS: [(&str, Shape); 3] = [
    ("denied", shape(FLOW_TYPE, 131_072)),
    ("denied_last", shape(FLOW_TYPE, 262_144)),
    ("denied_quota", shape(ADDRESS_TYPE, 65_536)),
];

pub fn read(reader: &mut Reader) -> Result<Attempts> {
    let mut dump = |set: &str| {
        let mut entries = BTreeMap::new();
        ensure!(reader.dump(set, |slot, entry| drop(entries.insert(slot, entry)))?, Unavailable);
        Ok(entries)
    };
    let (counted, last) = (dump(SETS[0].0)?, dump(SETS[1].0)?);
    let attempt = |(slot, entry): (Slot, Entry)| {
        let Slot::Flow(flow) = slot else { return None };
        let (last_at, count) = (entry.deadline? - LIFE, counted.get(&slot));
        Some(Attempt {
            path: flow.path,
            protocol: [Protocol::Tcp, Protocol::Udp]
                .into_iter()
                .find(|p| p.number() == flow.protocol)?,
            port: Port::try_from(i64::from(flow.port)).ok()?,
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

const fn shape(key_type: u32, size: u32) -> Shape {
    let (flags, timeout_ms) = (SET_HAS_TIMEOUTS | SET_IS_DYNAMIC, Some(LIFE.as_millis() as u64));
    Shape { key_type, flags, timeout_ms, size: Some(size) }
}
