//! Requests for access: the node's side, and the operator's.

use axum::Json;
use axum::http::Uri;
use axum::response::Response;
use smm_api::{
    AccessRequest, Approve, AskAccess, Mutation, RenewRequests, Renewed, RequestChanged,
    RequestFilter, RequestState,
};
use uuid::Uuid;

use super::wire::{Body, Page, Path, Query};
use crate::commands::{Ask, Patience, claims, requests};
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::caller::Caller;

/// Ask for a timed Link from this node; it opens nothing unless a grant approves it
#[utoipa::path(post, path = "/api/v1/agent/requests", operation_id = "askAccess", request_body = AskAccess, responses((status = 200, body = AccessRequest)))]
pub async fn ask(
    hub: Hub,
    caller: Caller,
    ask: Ask,
    Body(body): Body<AskAccess>,
) -> Result<Json<AccessRequest>> {
    let (id, node, ask) = (body.id, caller.own_node()?, ask.because(body.reason.as_deref())?);
    let ask = ask.waiting(Patience::UntilTried);
    ask.run(&hub, move |hub, change| {
        requests::ask(change, &node, &body, hub.settings.request_patience)
    })
    .await?;
    current(&hub, id).await.map(Json)
}

/// Keep this node's leases alive, and show its requests
#[utoipa::path(post, path = "/api/v1/agent/requests/renew", operation_id = "renewRequests", request_body = RenewRequests, responses((status = 200, body = Renewed)))]
pub async fn renew(
    hub: Hub,
    caller: Caller,
    ask: Ask,
    Body(body): Body<RenewRequests>,
) -> Result<Json<Renewed>> {
    let renewed = ask.run(&hub, move |hub, change| {
        let requests = requests::renew(change, &caller.own_node()?, &body.ids)?;
        Ok(requests.into_iter().map(|request| addressed(hub, request.into())).collect())
    });
    Ok(Json(Renewed {
        requests: renewed.await?.value,
        lease_seconds: hub.settings.lease_life.as_secs(),
    }))
}

/// Give up one of this node's requests; its Link closes unless another holds it
#[utoipa::path(post, path = "/api/v1/agent/requests/{id}/release", operation_id = "releaseRequest", params(("id" = Uuid, Path)), responses((status = 200, body = AccessRequest)))]
pub async fn release(
    hub: Hub,
    caller: Caller,
    ask: Ask,
    Path(id): Path<Uuid>,
) -> Result<Json<AccessRequest>> {
    let ask = ask.waiting(Patience::UntilTried);
    ask.run(&hub, move |_, change| requests::release(change, &caller.own_node()?, id)).await?;
    current(&hub, id).await.map(Json)
}

/// List requests, newest first
#[utoipa::path(get, path = "/api/v1/control/requests", operation_id = "listRequests", params(RequestFilter), responses((status = 200, body = [AccessRequest])))]
pub async fn list(
    hub: Hub,
    caller: Caller,
    uri: Uri,
    Query(filter): Query<RequestFilter>,
) -> Result<Response> {
    let page = Page::new(filter.limit)?;
    let rows = hub.read(move |db| {
        db.request_page(
            &RequestFilter { limit: Some(page.probe()), ..filter },
            &db.sight(&caller.rights)?,
        )
    });
    page.answer(
        &uri,
        rows.await?.into_iter().map(|(cursor, row)| (cursor, AccessRequest::from(row))),
    )
}

/// Show one request
#[utoipa::path(get, path = "/api/v1/control/requests/{id}", operation_id = "showRequest", params(("id" = Uuid, Path)), responses((status = 200, body = AccessRequest)))]
pub async fn show(hub: Hub, caller: Caller, Path(id): Path<Uuid>) -> Result<Json<AccessRequest>> {
    let request = hub.read(move |db| db.request(id)).await?;
    caller.require_seen(hub.sight(&caller).await?.has_link(&request.key), "this request")?;
    Ok(Json(addressed(&hub, request.into())))
}

/// Approve a request, for the time asked or less
#[utoipa::path(post, path = "/api/v1/control/requests/{id}/approve", operation_id = "approveRequest", params(("id" = Uuid, Path)), request_body = Approve, responses((status = 200, body = RequestChanged)))]
pub async fn approve(
    hub: Hub,
    ask: Ask,
    Path(id): Path<Uuid>,
    Body(body): Body<Approve>,
) -> Result<Json<RequestChanged>> {
    let ask = ask.once("request.approve", id, &body)?;
    let changed = ask
        .run(&hub, move |_, change| {
            change.claim(|db, _| claims::links::approve(db, id, body.ttl_seconds))?;
            requests::approve(change, id, body.ttl_seconds)
        })
        .await?
        .value;
    Ok(Json(RequestChanged { request: current(&hub, id).await?, changed }))
}

/// Deny a request; the node is told the reason
#[utoipa::path(post, path = "/api/v1/control/requests/{id}/deny", operation_id = "denyRequest", params(("id" = Uuid, Path)), request_body = Mutation, responses((status = 200, body = RequestChanged)))]
pub async fn deny(
    hub: Hub,
    ask: Ask,
    Path(id): Path<Uuid>,
    Body(body): Body<Mutation>,
) -> Result<Json<RequestChanged>> {
    let ask = ask.once("request.deny", id, &body)?;
    let changed = ask
        .run(&hub, move |_, change| {
            change.claim(|db, _| claims::links::deny(db, id))?;
            requests::deny(change, id)
        })
        .await?
        .value;
    Ok(Json(RequestChanged { request: current(&hub, id).await?, changed }))
}

async fn current(hub: &Hub, id: Uuid) -> Result<AccessRequest> {
    hub.run(move |hub| Ok(addressed(hub, hub.store.read(|db| db.request(id))?.into()))).await
}

/// The hub is no node, so the database does not have its address.
fn addressed(hub: &Hub, request: AccessRequest) -> AccessRequest {
    let own = (request.target_node_id.is_hub() && request.state == RequestState::Approved)
        .then(|| hub.mesh().network.hub());
    AccessRequest { target_address: own.or(request.target_address), ..request }
}
