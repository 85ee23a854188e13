//! `smm access`: the spans of the history, less what root and lapsed certificates kept closed.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use smm_api::{AccessPage, AccessQuery, AccessSpan, PastNode};
use smm_model::access::{Fleet, Member};
use smm_model::barrier::Blocked;
use smm_model::{NodeId, Service, Time};

use super::question::{self, Ends, Paging};
use crate::error::{Error, Result};
use crate::store::{Closure, ClosureSpan, Db, NodeSpan, SpanRow};

/// A part of a span, in which the same ports passed.
#[derive(Debug, PartialEq)]
struct Stretch {
    since: Time,
    until: Time,
    holes: Vec<Service>,
}

/// Who had each name in the time that is asked about.
struct Names<'a> {
    db: &'a Db<'a>,
    period: (Time, Time),
    hub: Ipv4Addr,
    known: BTreeMap<NodeId, Vec<NodeSpan>>,
}

pub fn who_could(db: &Db<'_>, hub: Ipv4Addr, query: &AccessQuery) -> Result<AccessPage> {
    let asked = match (query.at, query.since, query.until) {
        (at, None, None) => [at.or(Some(db.now)); 2],
        (None, since, until) => [since, until],
        _ => return Err(Error::invalid("give either `at`, or `since` and `until`")),
    };
    let (since, until) = question::period(asked, db.access_known_since()?, db.now)?;
    let ports = question::ports(query.port.as_deref())?;
    let mut page = Paging::new(query.limit, query.cursor.as_deref())?;
    let ends = Ends::read(db, [&query.from, &query.to, &query.node])?;
    // A row is cut where a tag was given or taken, even outside the time that is asked about.
    let period = if ends.name_a_tag() { (Time::from_millis(0), Time::MAX) } else { (since, until) };
    let mut names = Names { db, period, hub, known: BTreeMap::new() };
    let (closures, newest) = (db.closure_spans()?, page.cursor.0);

    let found = db.spans_within(since, until, &ends.names())?;
    'spans: for sequence in found.into_iter().filter(|it| *it <= newest) {
        let Some(span) = db.span(sequence)? else { continue };
        let via = names.during(span.key.target(), span.began_at, span.ends_at)?[0].via.clone();
        let mut parts = stretches(&span, via, &closures);
        if ends.name_a_tag() {
            parts = names.while_admitted(&span, &parts, &ends)?;
        }
        for Stretch { since: first, until: end, holes } in parts {
            let passing = span.key.service().without(holes.iter().copied());
            if end <= since
                || first > until
                || ports.as_ref().is_some_and(|it| !it.admits(&passing))
            {
                continue;
            }
            let sources = names.during(span.key.source(), first, end)?;
            let targets = names.during(span.key.target(), first, end)?;
            let mut pairs = sources.iter().flat_map(|it| targets.iter().map(move |to| (it, to)));
            let Some((source, target)) = pairs.find(|(from, to)| ends.admit(from, to)) else {
                continue;
            };
            let row = AccessSpan {
                source: ends.shown(source),
                target: ends.shown(target),
                protocol: span.key.protocol(),
                port: span.key.port(),
                except: holes,
                is_draining: span.is_draining,
                since: first,
                until: Some(end).filter(|end| *end < Time::MAX),
                permit: span.permit.clone(),
            };
            if !page.push((sequence, first.millis()), row) {
                break 'spans;
            }
        }
    }
    let (access, next) = page.finish();
    Ok(AccessPage { since, until, access, gaps: db.access_gaps(since, until)?, next })
}

/// The latest first. `via` serves the target, if that is a resource.
fn stretches(span: &SpanRow, via: Option<NodeId>, closures: &[ClosureSpan]) -> Vec<Stretch> {
    let (key, service) = (&span.key, span.key.service());
    let fleet = Fleet([(key.target().clone(), Member { via, ..Member::default() })].into());
    let within =
        closures.iter().filter(|it| it.began_at < span.ends_at && span.began_at < it.ends_at);
    let closed = Vec::from_iter(within.filter_map(|it| {
        let hole = match &it.closure {
            Closure::Root(block) => block.subject.hole(key, &fleet),
            Closure::Mesh(_) => Some(service),
            Closure::Lapsed(node) => Blocked::Node(node.clone()).hole(key, &fleet),
        };
        Some((it.began_at.max(span.began_at), it.ends_at.min(span.ends_at), hole?))
    }));
    let edges = closed.iter().flat_map(|(since, until, _)| [*since, *until]);
    let edges = Vec::from_iter(BTreeSet::from_iter(edges.chain([span.began_at, span.ends_at])));
    let mut all = Vec::<Stretch>::new();
    for edge in edges.windows(2).rev() {
        let standing =
            closed.iter().filter(|(since, until, _)| (*since..*until).contains(&edge[0]));
        let passing = service.without(standing.map(|it| it.2).chain(span.holes.iter().copied()));
        if passing.is_empty() {
            continue;
        }
        join(&mut all, Stretch { since: edge[0], until: edge[1], holes: service.without(passing) });
    }
    all
}

/// Adds an earlier stretch, as a part of the last one if nothing lies or differs between them.
fn join(all: &mut Vec<Stretch>, earlier: Stretch) {
    match all.last_mut().filter(|next| next.since == earlier.until && next.holes == earlier.holes) {
        Some(next) => next.since = earlier.since,
        None => all.push(earlier),
    }
}

impl Names<'_> {
    /// The parts of these stretches in which the span's nodes were those asked about.
    fn while_admitted(
        &mut self,
        span: &SpanRow,
        whole: &[Stretch],
        ends: &Ends,
    ) -> Result<Vec<Stretch>> {
        let (source, target, mut parts) = (span.key.source(), span.key.target(), Vec::new());
        for Stretch { since, until, holes } in whole {
            let mut edges = BTreeSet::from([*since, *until]);
            for name in [source, target] {
                let changes = self.spans(name)?.iter().flat_map(|it| [it.began_at, it.ends_at]);
                edges.extend(changes.filter(|at| (*since..*until).contains(at)));
            }
            for edge in Vec::from_iter(edges).windows(2).rev() {
                let (since, until) = (edge[0], edge[1]);
                if ends.admit(
                    &self.during(source, since, until)?[0],
                    &self.during(target, since, until)?[0],
                ) {
                    join(&mut parts, Stretch { since, until, holes: holes.clone() });
                }
            }
        }
        Ok(parts)
    }

    fn spans(&mut self, name: &NodeId) -> Result<&[NodeSpan]> {
        Ok(match self.known.entry(name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                place.insert(self.db.nodes_named(name, self.period.0, self.period.1)?)
            }
        })
    }

    /// There is at least one.
    fn during(&mut self, name: &NodeId, since: Time, end: Time) -> Result<Vec<PastNode>> {
        let within = self.spans(name)?.iter().filter(|it| it.began_at < end && since < it.ends_at);
        let mut nodes = Vec::from_iter(within.map(|it| it.node.clone()));
        if nodes.is_empty() {
            let address = name.is_hub().then_some(self.hub);
            nodes.push(PastNode { name: Some(name.clone()), address, ..PastNode::default() });
        }
        Ok(nodes)
    }
}
