use axum::http::Uri;
use axum::response::Response;
use axum::{Extension, Json};
use smm_api::{AddGrant, Grant, GrantChanged, Mutation, PageQuery};
use uuid::Uuid;

use super::wire::{Body, Page, Path, Query};
use crate::access::grants;
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::Caller;

/// List grants, by source, target and port
#[utoipa::path(get, path = "/api/v1/control/grants", operation_id = "listGrants", params(PageQuery), responses((status = 200, body = [Grant])))]
pub async fn list(
    Extension(hub): Extension<Hub>,
    uri: Uri,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    let page = Page::new(query.limit)?;
    page.answer_from(&uri, query.cursor, hub.read(|db| db.grants()).await?)
}

/// Let a node's requests for one Link be approved by themselves
#[utoipa::path(post, path = "/api/v1/control/grants", operation_id = "addGrant", request_body = AddGrant, responses((status = 200, body = GrantChanged)))]
pub async fn add(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<AddGrant>,
) -> Result<Json<GrantChanged>> {
    let added = hub.write(move |_, db| {
        let (id, changed) = caller.once(
            db,
            body.idempotency_key,
            &("grant.add", &body),
            body.reason.as_deref(),
            |by| grants::add(db, by, &body),
        )?;
        Ok(GrantChanged { grant: db.grant(id)?, changed })
    });
    added.await.map(Json)
}

/// Resume a grant that a disable suspended
#[utoipa::path(post, path = "/api/v1/control/grants/{id}/resume", operation_id = "resumeGrant", params(("id" = Uuid, Path)), request_body = Mutation, responses((status = 200, body = GrantChanged)))]
pub async fn resume(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<Uuid>,
    Body(body): Body<Mutation>,
) -> Result<Json<GrantChanged>> {
    let resumed = hub.write(move |_, db| {
        let changed = caller.once(
            db,
            body.idempotency_key,
            &("grant.resume", id, &body),
            body.reason.as_deref(),
            |by| grants::resume(db, by, id),
        )?;
        Ok(GrantChanged { grant: db.grant(id)?, changed })
    });
    resumed.await.map(Json)
}

/// Remove a grant, and end the access that it gave
#[utoipa::path(post, path = "/api/v1/control/grants/{id}/remove", operation_id = "removeGrant", params(("id" = Uuid, Path)), request_body = Mutation, responses((status = 200, body = GrantChanged)))]
pub async fn remove(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<Uuid>,
    Body(body): Body<Mutation>,
) -> Result<Json<GrantChanged>> {
    let removed = hub.change_links_with(move |db| {
        caller.once(
            db,
            body.idempotency_key,
            &("grant.remove", id, &body),
            body.reason.as_deref(),
            |by| grants::remove(db, by, id),
        )
    });
    let (changed, _) = removed.await?;
    Ok(Json(GrantChanged { grant: hub.read(move |db| db.grant(id)).await?, changed }))
}
