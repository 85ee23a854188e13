//! The attempts that nodes have refused on direct paths. They are kept in memory, as each agent
//! tells of them again whenever it is called.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Mutex;
use std::time::Duration;

use smm_api::{MAX_REFUSALS, MAX_REFUSALS_OF_SOURCE, Refusal};
use smm_model::flows::Millis;
use smm_model::helper::{Attempt, Path};
use smm_model::{NodeId, Time};

use crate::error::Result;
use crate::lock::lock;
use crate::store::Db;

const KEPT: Duration = Duration::from_hours(1);

/// By the node that refused them.
#[derive(Default)]
pub struct Refusals(Mutex<BTreeMap<Ipv4Addr, Vec<Attempt>>>);

impl Refusals {
    /// Only a node's direct peers can reach it that way, so it is not believed about any other.
    pub fn take(
        &self,
        history: &Db<'_>,
        node: Ipv4Addr,
        refused: &[Refusal],
        skew: Millis,
        lease: Duration,
    ) -> Result<()> {
        let now = history.now;
        let names = |address| -> Result<BTreeSet<NodeId>> {
            let holder = history.holder_of(address, now)?;
            Ok(holder.map(|it| history.names_of_node(&it.node)).transpose()?.unwrap_or_default())
        };
        let (own, mut peers) = (names(node)?, BTreeSet::new());
        for source in BTreeSet::from_iter(refused.iter().map(|it| it.lane.from)) {
            if history.were_direct_peers([&own, &names(source)?], now - KEPT - lease)? {
                peers.insert(source);
            }
        }
        let time = |at: Millis| Time::from_millis(at.saturating_add(skew)).min(now);
        let attempt = |&Refusal { lane, count, first_at, last_at }: &Refusal| {
            let is_believed = lane.to == node && peers.contains(&lane.from);
            (is_believed && lane.protocol.has_ports()).then(|| Attempt {
                path: Path { from: lane.from, to: node },
                protocol: lane.protocol,
                port: lane.port,
                count: count.max(1),
                first_at: time(first_at.min(last_at)),
                last_at: time(last_at),
            })
        };
        let mut all = lock(&self.0);
        let known = all.entry(node).or_default();
        known.retain(|it| now < it.last_at + KEPT);
        refused.iter().filter_map(attempt).for_each(|attempt| add(known, attempt));
        Ok(())
    }

    /// Those of the last hour.
    pub fn recent(&self, now: Time) -> Vec<Attempt> {
        let mut all = lock(&self.0);
        all.retain(|_, known| {
            known.retain(|it| now < it.last_at + KEPT);
            !known.is_empty()
        });
        all.values().flatten().copied().collect()
    }
}

fn add(known: &mut Vec<Attempt>, new: Attempt) {
    let of_source = known.iter().filter(|it| it.path == new.path).count();
    let has_room = of_source < MAX_REFUSALS_OF_SOURCE && known.len() < MAX_REFUSALS;
    let path = |it: &Attempt| (it.path, it.protocol, it.port);
    match known.iter_mut().find(|it| path(it) == path(&new)) {
        // An agent that has started again may have forgotten some.
        Some(it) => {
            (it.count, it.last_at) = (it.count.max(new.count), it.last_at.max(new.last_at));
            it.first_at = it.first_at.min(new.first_at);
        }
        None => known.extend(has_room.then_some(new)),
    }
}
