//! `smm flows`: what is stored, brought up to this moment, and whatever is known to be missing.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use smm_api::{Flow, FlowPage, FlowQuery, Gap, GapCause};
use smm_model::flows::FlowState;
use smm_model::{PortRange, Protocol, Service, Time};

use super::question::{self, Ends, Paging};
use crate::error::{Error, Result};
use crate::flows::Depth;
use crate::hub::Hub;
use crate::store::{FlowDb, FlowRow, Parties};

/// More gaps of one cause than this are shown as one.
const MOST_GAPS: usize = 50;

pub fn who_did(hub: &Hub, query: &FlowQuery) -> Result<FlowPage> {
    let ports = question::ports(query.port.as_deref())?
        .filter(|it| it.protocol(false) != Ok(Protocol::All));
    let mut page = Paging::new(query.limit, query.cursor.as_deref())?;
    let ends = hub.store.read(|db| Ends::read(db, [&query.from, &query.to, &query.node]))?;
    let now = Time::now();
    let depth = if query.cursor.is_none() { Depth::All } else { Depth::Ended };
    let stall = match hub.flows.collect(depth, hub.mesh().network.hub()) {
        _ if !hub.settings.flows.is_on => Some("Control__Flows is false".into()),
        collected => collected.err().map(|error| error.detail),
    };
    let answer = hub.flows.database.read(|db| {
        let known = db.known_since()?.unwrap_or((now, GapCause::NotBegun));
        let (since, until) = question::period([query.since, query.until], known.0, now)?;
        let wanted = db.parties_where(|source, target| ends.admit(source, target))?;
        let mut parties = BTreeMap::new();
        db.scan_flows((since, until), &wanted, page.cursor, |row| {
            let port = PortRange::new(row.port, row.port).unwrap_or_default();
            let service = Vec::from_iter(Service::new(row.protocol, port));
            if ports.as_ref().is_some_and(|it| !it.admits(&service)) {
                return Ok(true);
            }
            let own = match parties.entry(row.parties) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(db.parties(row.parties)?),
            };
            let flow = own.as_ref().map(|own| shown(&row, port, own, &ends, stall.is_some()));
            Ok(flow.is_none_or(|flow| page.push((row.began_at, row.id), flow)))
        })?;
        let mut gaps = Vec::from_iter((since < known.0).then(|| Gap::new(known.1, since, known.0)));
        gaps.extend(stored_gaps(db, &ends, since, until)?);
        let whole_until = db.swept_at()?.unwrap_or(since);
        gaps.extend(stall.as_ref().filter(|_| whole_until <= until).map(|cause| {
            let gap = Gap::new(GapCause::NotRecording, whole_until, now);
            Gap { detail: format!("connections are not being recorded now ({cause})"), ..gap }
        }));
        let (flows, next) = page.finish();
        Ok(FlowPage { since, until, flows, gaps, next })
    });
    answer.map_err(|error: Error| match error.is_store_failure() {
        true => error.hint("this is flows.db, which no Link depends on; if it is damaged, stop smm-control and remove it"),
        false => error,
    })
}

/// Without those of sources that the question leaves out.
fn stored_gaps(db: &FlowDb<'_>, ends: &Ends, since: Time, until: Time) -> Result<Vec<Gap>> {
    let ([sources, ..], mut by_cause) = (ends.names(), BTreeMap::<GapCause, Vec<Gap>>::new());
    for gap in db.gaps(since, until)? {
        if sources.as_ref().zip(gap.source.as_ref()).is_none_or(|(all, own)| all.contains(own)) {
            by_cause.entry(gap.cause).or_default().push(gap);
        }
    }
    let few = |(cause, all): (GapCause, Vec<Gap>)| match all.iter().map(|it| it.until).max() {
        Some(last) if all.len() > MOST_GAPS => vec![Gap::new(cause, all[0].since, last)],
        _ => all,
    };
    let mut gaps = Vec::from_iter(by_cause.into_iter().flat_map(few));
    gaps.sort_by_key(|it| it.since);
    Ok(gaps)
}

/// While nothing is recorded, nothing is known to be open.
fn shown(row: &FlowRow, port: PortRange, parties: &Parties, ends: &Ends, is_stalled: bool) -> Flow {
    let state =
        if row.state == FlowState::Open && is_stalled { FlowState::Lost } else { row.state };
    Flow {
        source: ends.shown(&parties.source),
        target: ends.shown(&parties.target),
        protocol: row.protocol,
        port,
        source_port: row.protocol.has_ports().then_some(row.source_port),
        since: (row.began_at > 0).then(|| Time::from_millis(row.began_at)),
        until: (state != FlowState::Open).then_some(row.last_at),
        state,
        bytes_sent: row.bytes[0],
        bytes_received: row.bytes[1],
        permits: parties.permits.clone(),
    }
}
