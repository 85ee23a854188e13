use axum::extract::State;
use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use smm_model::LinkKey;
use smm_model::api::{
    ChangeLinks, CreateLink, DisableLinks, Link, LinkChanges, LinkFilter, Mutation, Selection,
};
use uuid::Uuid;

use super::Caller;
use super::wire::{Body, Page, Path, Query};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::links::{self, Author};

/// List policies, newest first
#[utoipa::path(get, path = "/api/v1/control/links", operation_id = "listLinks", params(LinkFilter), responses((status = 200, body = [Link])))]
pub async fn list(
    State(hub): State<Hub>,
    uri: Uri,
    Query(filter): Query<LinkFilter>,
) -> Result<Response> {
    let page = Page::new(filter.limit)?;
    hub.read(move |db| {
        page.answer(&uri, db.link_page(&LinkFilter { limit: Some(page.probe()), ..filter })?)
    })
    .await
}

/// Show one policy
#[utoipa::path(get, path = "/api/v1/control/links/{id}", operation_id = "showLink", params(("id" = Uuid, Path)), responses((status = 200, body = Link)))]
pub async fn show(State(hub): State<Hub>, Path(id): Path<Uuid>) -> Result<Json<Link>> {
    hub.read(move |db| db.link(id)).await.map(Json)
}

/// Open one Link; 409 if it is already active
#[utoipa::path(post, path = "/api/v1/control/links", operation_id = "createLink", request_body = CreateLink, responses((status = 201, body = Link)))]
pub async fn create(
    State(hub): State<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<CreateLink>,
) -> Result<Response> {
    let key = LinkKey::new(
        body.source_node_id.clone(),
        body.target_node_id.clone(),
        body.protocol,
        body.port,
    )?;
    let ttl = links::lifetime(match (body.ttl_minutes, body.ttl_seconds) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid("give ttlMinutes or ttlSeconds, not both"));
        }
        (minutes, seconds) => seconds.or(minutes.map(|minutes| minutes.saturating_mul(60))),
    })?;
    let changes = hub.change_links(move |db| {
        db.once(body.idempotency_key, &(&caller.actor, "link.create", &body), || {
            let by = Author::new(&caller.actor, body.reason.as_deref())?;
            let touched = links::open(db, by, std::slice::from_ref(&key), ttl)?;
            if touched.changed.is_empty() {
                let error = Error::conflict("link-active", format!("{key} is already active"));
                return Err(error.policy(db.link(touched.ids[0])?));
            }
            Ok(touched)
        })
    });
    let link = only(changes.await?)?;
    Ok((
        StatusCode::CREATED,
        [(LOCATION, format!("/api/v1/control/links/{}", link.id))],
        Json(link),
    )
        .into_response())
}

/// Disable one Link, live connections included
#[utoipa::path(post, path = "/api/v1/control/links/{id}/disable", operation_id = "disableLink", params(("id" = Uuid, Path)), request_body = Mutation, responses((status = 200, body = Link)))]
pub async fn disable_one(
    hub: State<Hub>,
    caller: Extension<Caller>,
    Path(id): Path<Uuid>,
    Body(body): Body<Mutation>,
) -> Result<Json<Link>> {
    let Mutation { reason, idempotency_key } = body;
    let body = DisableLinks { select: Selection::Id(id), reason, idempotency_key };
    only(disable(hub, caller, Body(body)).await?.0).map(Json)
}

/// Open a Link for each port; those already active stay as they are
#[utoipa::path(post, path = "/api/v1/control/links/open", operation_id = "openLinks", request_body = ChangeLinks, responses((status = 200, body = LinkChanges)))]
pub async fn open(
    State(hub): State<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<ChangeLinks>,
) -> Result<Json<LinkChanges>> {
    let (keys, ttl) = (body.links.keys()?, links::lifetime(body.ttl_seconds)?);
    let changes = hub.change_links(move |db| {
        db.once(body.idempotency_key, &(&caller.actor, "link.open", &body), || {
            links::open(db, Author::new(&caller.actor, body.reason.as_deref())?, &keys, ttl)
        })
    });
    changes.await.map(Json)
}

/// Make open Links end `ttlSeconds` from now
#[utoipa::path(post, path = "/api/v1/control/links/extend", operation_id = "extendLinks", request_body = ChangeLinks, responses((status = 200, body = LinkChanges)))]
pub async fn extend(
    State(hub): State<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<ChangeLinks>,
) -> Result<Json<LinkChanges>> {
    let keys = body.links.keys()?;
    let ttl = links::lifetime(body.ttl_seconds)?
        .ok_or_else(|| Error::invalid("ttlSeconds must be 1 or more"))?;
    let changes = hub.change_links(move |db| {
        db.once(body.idempotency_key, &(&caller.actor, "link.extend", &body), || {
            links::extend(db, Author::new(&caller.actor, body.reason.as_deref())?, &keys, ttl)
        })
    });
    changes.await.map(Json)
}

/// Disable the selected Links, live connections included
#[utoipa::path(post, path = "/api/v1/control/links/disable", operation_id = "disableLinks", request_body = DisableLinks, responses((status = 200, body = LinkChanges)))]
pub async fn disable(
    State(hub): State<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<DisableLinks>,
) -> Result<Json<LinkChanges>> {
    let changes = hub.change_links(move |db| {
        db.once(body.idempotency_key, &(&caller.actor, "link.disable", &body), || {
            links::disable(db, Author::new(&caller.actor, body.reason.as_deref())?, &body.select)
        })
    });
    changes.await.map(Json)
}

fn only(changes: LinkChanges) -> Result<Link> {
    changes.links.into_iter().next().ok_or_else(|| Error::internal("the policy has vanished"))
}
