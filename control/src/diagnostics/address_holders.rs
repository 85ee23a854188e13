//! Who held an address when. The kernel counts by address, and an address can change hands.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use smm_model::helper::Attempt;
use smm_model::mesh::Mesh;
use smm_model::{NodeId, Time};

use crate::error::Result;
use crate::store::{Db, NodeState};

/// A count began up to an hour before its last attempt, which is kept for another.
const OLDEST_ATTEMPT: Duration = Duration::from_hours(2);

pub struct Holders(BTreeMap<Ipv4Addr, Holder>);

struct Holder {
    node: NodeId,
    /// When the address was reserved for the present machine.
    since: Time,
    /// When it got its key. Without one it can send nothing.
    sends_since: Option<Time>,
}

impl Holders {
    pub fn read(db: &Db<'_>, mesh: &Mesh) -> Result<Self> {
        let latest = |kind| db.latest_events(kind, db.now - OLDEST_ATTEMPT);
        let arrivals = [latest("node.added")?, latest("node.replaced")?, latest("node.left")?];
        let activations = latest("node.activated")?;
        let ever = Time::from_millis(0);
        let hub = Holder { node: NodeId::hub(), since: ever, sends_since: Some(ever) };
        let mut holders = BTreeMap::from([(mesh.network.hub(), hub)]);
        for row in db.nodes()? {
            let since = arrivals.iter().filter_map(|times| times.get(&row.id).copied()).max();
            let sends_since = (row.state != NodeState::Reserved)
                .then(|| activations.get(&row.id).copied().unwrap_or(ever));
            let holder = Holder { node: row.id, since: since.unwrap_or(ever), sends_since };
            holders.insert(row.address, holder);
        }
        Ok(Self(holders))
    }

    /// The nodes that were its source and target, where they still hold those addresses, and as
    /// much of the count as is surely theirs.
    pub fn attribute(&self, mut attempt: Attempt) -> ([Option<NodeId>; 2], Attempt) {
        let source = self.0.get(&attempt.path.from).and_then(|it| Some((it, it.sends_since?)));
        let target = self.0.get(&attempt.path.to).map(|it| (it, it.since));
        let ends = [source, target].map(|end| end.filter(|(_, since)| *since <= attempt.last_at));
        if ends.iter().flatten().any(|(_, since)| attempt.first_at < *since) {
            (attempt.count, attempt.first_at) = (1, attempt.last_at);
        }
        (ends.map(|end| end.map(|(holder, _)| holder.node.clone())), attempt)
    }
}
