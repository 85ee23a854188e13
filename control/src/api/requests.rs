//! Requests for access: the node's side, and the operator's.

use axum::http::Uri;
use axum::response::Response;
use axum::{Extension, Json};
use smm_api::{
    AccessRequest, Approve, AskAccess, Mutation, RenewRequests, Renewed, RequestChanged,
    RequestFilter, RequestState,
};
use uuid::Uuid;

use super::wire::{Body, Page, Path, Query};
use crate::access::requests;
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::Caller;

/// Ask for a timed Link from this node; it opens nothing unless a grant approves it
#[utoipa::path(post, path = "/api/v1/agent/requests", operation_id = "askAccess", request_body = AskAccess, responses((status = 200, body = AccessRequest)))]
pub async fn ask(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<AskAccess>,
) -> Result<Json<AccessRequest>> {
    let (id, patience) = (body.id, hub.settings.request_patience);
    let asked = hub.try_change_links(move |db| {
        Ok(((), requests::ask(db, &caller.proof.check(db)?.own_node()?, &body, patience)?))
    });
    asked.await?;
    current(&hub, id).await.map(Json)
}

/// Keep this node's leases alive, and show its requests
#[utoipa::path(post, path = "/api/v1/agent/requests/renew", operation_id = "renewRequests", request_body = RenewRequests, responses((status = 200, body = Renewed)))]
pub async fn renew(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<RenewRequests>,
) -> Result<Json<Renewed>> {
    let renewed = hub.write(move |hub, db| {
        let requests = requests::renew(db, &caller.own_node()?, &body.ids)?;
        let requests = requests.into_iter().map(|request| addressed(hub, request)).collect();
        Ok(Renewed { requests, lease_seconds: hub.settings.lease_life.as_secs() })
    });
    renewed.await.map(Json)
}

/// Give up one of this node's requests; its Link closes unless another holds it
#[utoipa::path(post, path = "/api/v1/agent/requests/{id}/release", operation_id = "releaseRequest", params(("id" = Uuid, Path)), responses((status = 200, body = AccessRequest)))]
pub async fn release(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<Uuid>,
) -> Result<Json<AccessRequest>> {
    hub.try_change_links(move |db| Ok(((), requests::release(db, &caller.own_node()?, id)?)))
        .await?;
    current(&hub, id).await.map(Json)
}

/// List requests, newest first
#[utoipa::path(get, path = "/api/v1/control/requests", operation_id = "listRequests", params(RequestFilter), responses((status = 200, body = [AccessRequest])))]
pub async fn list(
    Extension(hub): Extension<Hub>,
    uri: Uri,
    Query(filter): Query<RequestFilter>,
) -> Result<Response> {
    let page = Page::new(filter.limit)?;
    hub.read(move |db| {
        page.answer(&uri, db.request_page(&RequestFilter { limit: Some(page.probe()), ..filter })?)
    })
    .await
}

/// Approve a request, for the time asked or less
#[utoipa::path(post, path = "/api/v1/control/requests/{id}/approve", operation_id = "approveRequest", params(("id" = Uuid, Path)), request_body = Approve, responses((status = 200, body = RequestChanged)))]
pub async fn approve(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<Uuid>,
    Body(body): Body<Approve>,
) -> Result<Json<RequestChanged>> {
    let approved = hub.change_links_with(move |db| {
        caller.once(
            db,
            body.idempotency_key,
            &("request.approve", id, &body),
            body.reason.as_deref(),
            |by| requests::approve(db, by, id, body.ttl_seconds),
        )
    });
    let (changed, _) = approved.await?;
    Ok(Json(RequestChanged { request: current(&hub, id).await?, changed }))
}

/// Deny a request; the node is told the reason
#[utoipa::path(post, path = "/api/v1/control/requests/{id}/deny", operation_id = "denyRequest", params(("id" = Uuid, Path)), request_body = Mutation, responses((status = 200, body = RequestChanged)))]
pub async fn deny(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<Uuid>,
    Body(body): Body<Mutation>,
) -> Result<Json<RequestChanged>> {
    let denied = hub.write(move |_, db| {
        let changed = caller.once(
            db,
            body.idempotency_key,
            &("request.deny", id, &body),
            body.reason.as_deref(),
            |by| requests::deny(db, by, id),
        )?;
        Ok(RequestChanged { request: db.request(id)?, changed })
    });
    denied.await.map(Json)
}

async fn current(hub: &Hub, id: Uuid) -> Result<AccessRequest> {
    hub.run(move |hub| Ok(addressed(hub, hub.store.read(|db| db.request(id))?))).await
}

/// The hub is no node, so the database does not have its address.
fn addressed(hub: &Hub, request: AccessRequest) -> AccessRequest {
    let own = (request.target_node_id.is_hub() && request.state == RequestState::Approved)
        .then(|| hub.mesh().network.hub());
    AccessRequest { target_address: own.or(request.target_address), ..request }
}
