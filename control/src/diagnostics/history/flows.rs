//! `smm flows`: what is stored, brought up to this moment, and whatever is known to be missing.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use smm_api::{Flow, FlowPage, FlowQuery, Gap, GapCause};
use smm_model::flows::FlowState;
use smm_model::{NodeId, PortRange, Protocol, Service, Time};

use super::question::{self, Ends, Paging};
use crate::diagnostics::direct_targets;
use crate::error::{Error, Result};
use crate::flows::Depth;
use crate::flows::direct::{self, Want, parts};
use crate::hub::Hub;
use crate::store::{FlowDb, FlowRow, Parties, Reporter};

/// More gaps of one cause than this are shown as one.
const MOST_GAPS: usize = 50;
/// The later pages of an answer make do with reports of this age.
const WHILE_PAGING: Duration = Duration::from_mins(2);

/// Has the targets of direct Links report. Gives those that do not.
pub async fn call_targets(hub: &Hub, query: &FlowQuery) -> Result<Vec<Reporter>> {
    if !hub.settings.flows.is_on {
        return Ok(Vec::new());
    }
    let to = query.to.clone();
    let [_, names, _] =
        hub.read(move |db| Ok(Ends::read(db, [&None, &to, &None])?.names())).await?;
    let age = if query.cursor.is_none() { Duration::ZERO } else { WHILE_PAGING };
    direct_targets::call(hub, names, Want::Listing, age).await.map_err(of_flows_db)
}

pub fn who_did(hub: &Hub, query: &FlowQuery, silent: &[Reporter]) -> Result<FlowPage> {
    let ports = question::ports(query.port.as_deref())?
        .filter(|it| it.protocol(false) != Ok(Protocol::All));
    let mut page = Paging::new(query.limit, query.cursor.as_deref())?;
    let ends = hub.store.read(|db| Ends::read(db, [&query.from, &query.to, &query.node]))?;
    let lease = hub.settings.direct_lease;
    let silences: Vec<Option<Gap>> =
        hub.store.read(|db| silent.iter().map(|it| direct::silence(db, it, lease)).collect())?;
    let now = Time::now();
    let depth = if query.cursor.is_none() { Depth::All } else { Depth::Ended };
    let stall = match hub.flows.collect(depth, hub.mesh().network.hub(), &hub.reconciler.cuts) {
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
            let is_unheard = |it: &FlowRow| match it.is_reported() {
                true => {
                    !hub.settings.flows.is_on
                        || silent.iter().any(|node| it.target == Some(node.address))
                }
                false => stall.is_some(),
            };
            let Some((row, is_direct)) = whole(db, row, since, is_unheard)? else {
                return Ok(true);
            };
            let own = match parties.entry(row.parties) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(db.parties(row.parties)?),
            };
            let flow = own.as_ref().map(|own| shown(&row, port, own, &ends, is_direct));
            Ok(flow.is_none_or(|flow| page.push((row.began_at, row.id), flow)))
        })?;
        let mut gaps = Vec::from_iter((since < known.0).then(|| Gap::new(known.1, since, known.0)));
        gaps.extend(stored_gaps(db, &ends, since, until)?);
        let is_meant = |gap: &Gap| gap.since <= until && since <= gap.until;
        gaps.extend(few(silences.into_iter().flatten().filter(is_meant).collect()));
        let whole_until = db.swept_at()?.unwrap_or(since);
        gaps.extend(stall.as_ref().filter(|_| whole_until <= until).map(|cause| {
            let gap = Gap::new(GapCause::NotRecording, whole_until, now);
            Gap { detail: format!("connections are not being recorded now ({cause})"), ..gap }
        }));
        let (flows, next) = page.finish();
        Ok(FlowPage { since, until, flows, gaps, next })
    });
    answer.map_err(of_flows_db)
}

fn of_flows_db(error: Error) -> Error {
    match error.is_store_failure() {
        true => error.hint("this is flows.db, which no Link depends on; if it is damaged, stop smm-control and remove it"),
        false => error,
    }
}

/// The row's whole connection, and whether any of it went directly. `None` if it had ended by then,
/// or if it shows in the place of an earlier part.
fn whole(
    db: &FlowDb<'_>,
    row: FlowRow,
    since: Time,
    is_unheard: impl Fn(&FlowRow) -> bool,
) -> Result<Option<(FlowRow, bool)>> {
    let mut all = row.whole.map(|id| db.parts_of(id)).transpose()?.unwrap_or_default();
    if !all.iter().any(FlowRow::is_reported) {
        all = vec![row];
    }
    let may_be_open = parts::merge(&all).is_some_and(|it| it.state == FlowState::Open);
    // Nothing is known to be open while its recorder is not heard from.
    for part in all.iter_mut().filter(|it| it.state == FlowState::Open && is_unheard(it)) {
        part.state = FlowState::Lost;
    }
    let is_meant = |it: &FlowRow| {
        (it.began_at, it.id) == (row.began_at, row.id) && (may_be_open || it.last_at >= since)
    };
    Ok(parts::merge(&all).filter(is_meant).map(|it| (it, all.iter().any(FlowRow::is_reported))))
}

/// Without those of nodes that the question leaves out.
fn stored_gaps(db: &FlowDb<'_>, ends: &Ends, since: Time, until: Time) -> Result<Vec<Gap>> {
    let ([sources, targets, _], mut kinds) = (ends.names(), BTreeMap::<_, Vec<Gap>>::new());
    let is_among = |all: &Option<BTreeSet<NodeId>>, own: &Option<NodeId>| {
        all.as_ref().zip(own.as_ref()).is_none_or(|(all, own)| all.contains(own))
    };
    for gap in db.gaps(since, until)? {
        if is_among(&sources, &gap.source) && is_among(&targets, &gap.target) {
            kinds.entry((gap.cause, gap.target.is_some())).or_default().push(gap);
        }
    }
    let mut gaps = Vec::from_iter(kinds.into_values().flat_map(few));
    gaps.sort_by_key(|it| it.since);
    Ok(gaps)
}

/// They are all of one kind.
fn few(all: Vec<Gap>) -> Vec<Gap> {
    match all.iter().map(|it| it.since).min().zip(all.iter().map(|it| it.until).max()) {
        Some((since, until)) if all.len() > MOST_GAPS => {
            vec![Gap { since, until, source: None, target: None, ..all[0].clone() }]
        }
        _ => all,
    }
}

fn shown(row: &FlowRow, port: PortRange, parties: &Parties, ends: &Ends, direct: bool) -> Flow {
    let (state, has_start) = (row.state, row.began_at > 0 && (row.saw_start || !row.is_reported()));
    Flow {
        source: ends.shown(&parties.source),
        target: ends.shown(&parties.target),
        protocol: row.protocol,
        port,
        source_port: row.protocol.has_ports().then_some(row.source_port),
        since: has_start.then(|| Time::from_millis(row.began_at)),
        until: (state != FlowState::Open).then_some(row.last_at),
        state,
        bytes_sent: row.bytes[0],
        bytes_received: row.bytes[1],
        permits: parties.permits.clone(),
        direct,
    }
}
