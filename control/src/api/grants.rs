use axum::Json;
use axum::http::Uri;
use axum::response::Response;
use smm_api::{AddGrant, Grant, GrantChanged, Mutation, PageQuery};
use smm_model::access::hub_only_warnings;
use uuid::Uuid;

use super::wire::{Body, Page, Path, Query};
use crate::commands::{Ask, claims, grants};
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::caller::Caller;

/// List grants, by source, target and port
#[utoipa::path(get, path = "/api/v1/control/grants", operation_id = "listGrants", params(PageQuery), responses((status = 200, body = [Grant])))]
pub async fn list(
    hub: Hub,
    caller: Caller,
    uri: Uri,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    let (page, sight) = (Page::new(query.limit)?, hub.sight(&caller).await?);
    page.answer_from(
        &uri,
        query.cursor,
        hub.read(|db| db.grants())
            .await?
            .into_iter()
            .filter(|it| sight.has_paths(&(&it.pattern).into()))
            .map(Grant::from),
    )
}

/// Let a node's requests for one Link be approved by themselves
#[utoipa::path(post, path = "/api/v1/control/grants", operation_id = "addGrant", request_body = AddGrant, responses((status = 200, body = GrantChanged)))]
pub async fn add(hub: Hub, ask: Ask, Body(body): Body<AddGrant>) -> Result<Json<GrantChanged>> {
    let added = ask.once("grant.add", (), &body)?.run(&hub, move |_, change| {
        change.claim(|_, _| claims::links::open(&[body.pattern()?], None))?;
        grants::add(change, &body)
    });
    let grants::Added(id, changed, replaced) = added.await?.value;
    answer(&hub, id, changed, replaced).await
}

/// Resume a grant that is suspended
#[utoipa::path(post, path = "/api/v1/control/grants/{id}/resume", operation_id = "resumeGrant", params(("id" = Uuid, Path)), request_body = Mutation, responses((status = 200, body = GrantChanged)))]
pub async fn resume(
    hub: Hub,
    ask: Ask,
    Path(id): Path<Uuid>,
    Body(body): Body<Mutation>,
) -> Result<Json<GrantChanged>> {
    let resumed = ask.once("grant.resume", id, &body)?.run(&hub, move |_, change| {
        change.claim(|db, _| claims::links::resume_grant(db, id))?;
        grants::resume(change, id)
    });
    answer(&hub, id, resumed.await?.value, None).await
}

/// Remove a grant, and end the access that it gave
#[utoipa::path(post, path = "/api/v1/control/grants/{id}/remove", operation_id = "removeGrant", params(("id" = Uuid, Path)), request_body = Mutation, responses((status = 200, body = GrantChanged)))]
pub async fn remove(
    hub: Hub,
    ask: Ask,
    Path(id): Path<Uuid>,
    Body(body): Body<Mutation>,
) -> Result<Json<GrantChanged>> {
    let removed = ask.once("grant.remove", id, &body)?.run(&hub, move |_, change| {
        change.claim(|db, actor| claims::links::remove_grant(db, actor, id))?;
        grants::remove_by_hand(change, id)
    });
    answer(&hub, id, removed.await?.value, None).await
}

async fn answer(
    hub: &Hub,
    id: Uuid,
    changed: bool,
    replaced: Option<Grant>,
) -> Result<Json<GrantChanged>> {
    hub.read(move |db| {
        let grant = db.grant(id)?;
        let warnings = match grant.is_direct && !grant.is_removed {
            true => hub_only_warnings(&db.fleet()?, [grant.pattern.clone()]),
            false => Vec::new(),
        };
        Ok(Json(GrantChanged { grant: grant.into(), changed, replaced, warnings }))
    })
    .await
}
