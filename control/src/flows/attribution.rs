//! Who held a connection's addresses when it began, and which permits held its Link open.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::Ipv4Addr;
use std::time::Duration;

use smm_api::{PastNode, PastPermit};
use smm_model::flows::{Batch, Connection, FlowState, Record};
use smm_model::{LinkKey, NodeId, PortRange, Service, Time};

use crate::error::Result;
use crate::reconcile::Cuts;
use crate::store::{Db, NodeSpan, Parties, SpanRow};

/// The kernel keeps a deadline to the second, and follows a change a moment after its commit.
const SLACK: Duration = Duration::from_secs(2);
/// Connections that begin within so many milliseconds share one look at the spans.
const SLICE: i64 = 10_000;

/// A cut deletes UDP flows before it is stored, and only the history tells that from a loss.
pub fn await_cuts(batch: &Batch, cuts: &Cuts) {
    let is_lost = |it: &Record| matches!(it, Record::Seen(flow) if flow.state == FlowState::Lost);
    if batch.records.iter().any(is_lost) {
        cuts.wait_for_commands(SLACK);
    }
}

/// For one batch. It keeps what it has read, as most connections are like the one before.
pub struct Attribution<'a> {
    db: &'a Db<'a>,
    hub: Ipv4Addr,
    holders: BTreeMap<Ipv4Addr, NodeSpan>,
    spans: BTreeMap<(LinkKey, i64), Vec<SpanRow>>,
    /// The place in `parties`, by the addresses and the numbers of the spans that they follow from.
    places: BTreeMap<([Ipv4Addr; 2], Vec<i64>), usize>,
    pub parties: Vec<Parties>,
}

impl<'a> Attribution<'a> {
    pub fn new(db: &'a Db<'a>, hub: Ipv4Addr) -> Self {
        let (holders, spans, places, parties) = Default::default();
        Self { db, hub, holders, spans, places, parties }
    }

    /// The connection as it is to be stored, and the place of its parties.
    pub fn attribute(&mut self, mut flow: Connection) -> Result<(Connection, usize)> {
        let at = Time::from_millis(flow.known_since());
        let mut held = self.holding(&flow, at)?;
        if held.is_empty() && flow.is_picked_up {
            held = self.holding(&flow.swapped(), at)?;
            flow = if held.is_empty() { flow } else { flow.swapped() };
        }
        if matches!(flow.state, FlowState::Cut | FlowState::Lost) {
            self.date_cut(&mut flow)?;
        }
        let addresses = [flow.client.0, flow.server.0];
        let ends =
            [self.holder(addresses[0], at)?.sequence, self.holder(addresses[1], at)?.sequence];
        let numbers = ends.into_iter().chain(held.iter().map(|it| it.sequence)).collect();
        let next = self.parties.len();
        let place = *self.places.entry((addresses, numbers)).or_insert(next);
        if place == next {
            let mut permits = Vec::<PastPermit>::new();
            for span in held {
                permits.extend(Some(span.permit).filter(|it| !permits.contains(it)));
            }
            let source = self.holder(addresses[0], at)?.node.clone();
            let target = self.holder(addresses[1], at)?.node.clone();
            self.parties.push(Parties { source, target, permits });
        }
        Ok((flow, place))
    }

    pub fn name(&mut self, address: Ipv4Addr, at: Time) -> Result<Option<NodeId>> {
        Ok(self.holder(address, at)?.node.name.clone())
    }

    /// Conntrack does not say when a connection was cut, nor why an entry was deleted. The history does.
    pub fn date_cut(&mut self, flow: &mut Connection) -> Result<()> {
        let (began, seen) =
            (Time::from_millis(flow.known_since()), Time::from_millis(flow.last_at));
        let Some(key) = self.link(flow, began)? else { return Ok(()) };
        let mut spans = self.db.spans_carrying(&key, began - SLACK, seen + SLACK)?;
        spans.sort_by_key(|it| it.began_at);
        let lengthen = |end: Time, span: &SpanRow| {
            if span.began_at <= end { end.max(span.ends_at) } else { end }
        };
        let end = spans.iter().fold(began, lengthen);
        if began < end && end <= seen + SLACK {
            (flow.state, flow.last_at) = (FlowState::Cut, end.min(seen).millis());
        }
        Ok(())
    }

    /// Whether a direct permit held its Link open at any moment of this time.
    pub fn was_direct(&mut self, flow: &Connection, since: Time, until: Time) -> Result<bool> {
        if self.holding(flow, until)?.iter().any(|it| it.permit.direct) {
            return Ok(true);
        }
        // Its source may have been removed meanwhile.
        let Some(key) = self.link(flow, until)?.or(self.link(flow, since)?) else {
            return Ok(false);
        };
        let spans = self.db.spans_carrying(&key, since - SLACK, until + SLACK)?;
        Ok(spans.iter().any(|it| it.permit.direct))
    }

    /// The spans that let it begin.
    fn holding(&mut self, flow: &Connection, at: Time) -> Result<Vec<SpanRow>> {
        let Some(key) = self.link(flow, at)? else { return Ok(Vec::new()) };
        let near = match self.spans.entry((key, at.millis() / SLICE)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let [since, until] =
                    [0, 1].map(|more| Time::from_millis((place.key().1 + more) * SLICE));
                let spans = self.db.spans_carrying(&place.key().0, since - SLACK, until + SLACK)?;
                place.insert(spans)
            }
        };
        let within = |slack| {
            let is_held = |it: &&SpanRow| it.began_at - slack <= at && at - slack < it.ends_at;
            Vec::from_iter(near.iter().filter(is_held).cloned())
        };
        Ok(Some(within(Duration::ZERO))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| within(SLACK)))
    }

    /// The Link of just its port.
    fn link(&mut self, flow: &Connection, at: Time) -> Result<Option<LinkKey>> {
        let ends = self.name(flow.client.0, at)?.zip(self.name(flow.server.0, at)?);
        let port = PortRange::new(flow.server.1, flow.server.1).unwrap_or_default();
        let service = Service::new(flow.protocol, port).ok();
        Ok(ends.zip(service).and_then(|((from, to), service)| LinkKey::of(from, to, service).ok()))
    }

    fn holder(&mut self, address: Ipv4Addr, at: Time) -> Result<&NodeSpan> {
        let known =
            self.holders.remove(&address).filter(|it| (it.began_at..it.ends_at).contains(&at));
        let found = if known.is_some() { known } else { self.db.holder_of(address, at)? };
        let found = found.unwrap_or_else(|| {
            let name = (address == self.hub).then(NodeId::hub);
            let (began_at, ends_at) =
                if name.is_some() { (Time::from_millis(0), Time::MAX) } else { (at, at) };
            let node = PastNode { name, address: Some(address), ..PastNode::default() };
            NodeSpan { sequence: 0, began_at, ends_at, node }
        });
        Ok(self.holders.entry(address).or_insert(found))
    }
}
