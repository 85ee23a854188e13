use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use smm_api::{AuditFilter, AuditRecord, Event, EventQuery};
use smm_model::access::{Paths, Right, Selector};
use tokio::sync::watch;

use super::audit_filter;
use super::wire::{Page, Query, with_total};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::identity::caller::Caller;
use crate::store::{Db, Sight};

const EVENTS_PER_READ: u32 = 100;

/// Stream events as NDJSON; 410 if some after `after` are no longer kept
#[utoipa::path(get, path = "/api/v1/control/events", params(EventQuery), responses((status = 200, body = Event, content_type = "application/x-ndjson")))]
pub async fn events(hub: Hub, caller: Caller, Query(query): Query<EventQuery>) -> Result<Response> {
    let (news, follow) = (hub.store.events(), query.follow.unwrap_or(query.limit.is_none()));
    let start = hub.read(move |db| {
        let kept = db.resumable()?;
        let recent = kept.end().saturating_sub(query.last.unwrap_or(u64::MAX)).max(*kept.start());
        query.after.map_or(Ok(recent), |after| require_no_gap(db, after).map(|()| after))
    });
    let feed = Feed { after: start.await?, hub, caller, news, follow, left: query.limit };
    let body = axum::body::Body::from_stream(futures_util::stream::try_unfold(feed, Feed::next));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}

/// List who did what, newest first
#[utoipa::path(get, path = "/api/v1/control/audit", params(AuditFilter), responses((status = 200, body = [AuditRecord])))]
pub async fn audit(hub: Hub, uri: Uri, Query(filter): Query<AuditFilter>) -> Result<Response> {
    let page = Page::new(filter.limit)?;
    let filter = AuditFilter { limit: Some(page.probe()), ..filter };
    hub.read(move |db| {
        let rows = db.audit_page(&filter)?;
        if rows.is_empty() {
            audit_filter::require_understood(db, &filter)?;
        }
        let total = (filter.count == Some(true)).then(|| db.count_audit(&filter)).transpose()?;
        Ok(with_total(total, page.answer(&uri, rows.into_iter().map(|row| (row.sequence, row)))?))
    })
    .await
}

/// Reads from the database as the client takes it, so that a slow client costs no memory.
struct Feed {
    hub: Hub,
    caller: Caller,
    news: watch::Receiver<()>,
    after: u64,
    follow: bool,
    left: Option<u32>,
}

impl Feed {
    async fn next(mut self) -> Result<Option<(String, Self)>> {
        let most = self.left.unwrap_or(u32::MAX).min(EVENTS_PER_READ);
        loop {
            self.news.mark_unchanged();
            // A revocation is an event too, so it wakes the stream that it ends.
            let (after, proof) = (self.after, self.caller.proof.clone());
            let read = move |db: &Db<'_>| {
                let rights = proof.check(db)?.rights;
                let mut events = require_no_gap(db, after).and(db.events_after(after, most))?;
                let last = events.last().map(|event| event.sequence);
                if last.is_some() && !rights.has(Right::Read) {
                    let sight = db.sight(&rights)?;
                    events.retain(|event| is_in_sight(event, &sight));
                }
                Ok((last, events))
            };
            let (last, events) = self.hub.read(read).await?;
            if let Some(last) = last {
                self.after = last;
                if events.is_empty() {
                    continue;
                }
                self.left = self.left.map(|left| left - events.len() as u32);
                let lines = events.iter().map(|event| Ok(serde_json::to_string(event)? + "\n"));
                return Ok(Some((lines.collect::<Result<String>>()?, self)));
            }
            if most == 0 || !self.follow || self.news.changed().await.is_err() {
                return Ok(None);
            }
        }
    }
}

/// Those about operators, keys and settings are for readers alone.
fn is_in_sight(event: &Event, sight: &Sight) -> bool {
    let end = |name: &str| event.payload[name].as_str()?.parse::<Selector>().ok();
    match (end("sourceNodeId").zip(end("targetNodeId")), event.kind.split('.').next()) {
        (Some((source, target)), _) => sight.has_paths(&Paths { source, ..Paths::to(target) }),
        (_, Some("node")) => event.subject.parse().is_ok_and(|node| sight.has_node(&node)),
        (_, kind) => matches!(kind, Some("mesh" | "change" | "policy")),
    }
}

fn require_no_gap(db: &Db<'_>, after: u64) -> Result<()> {
    let kept = db.resumable()?;
    if kept.contains(&after) {
        return Ok(());
    }
    let detail =
        format!("cannot resume after event {after}: only after {} to {}", kept.start(), kept.end());
    Err(Error::new(Kind::EventsGone, detail)
        .hint("read the current state again, then follow without `after`"))
}
