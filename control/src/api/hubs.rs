//! The hubs. They concern the whole mesh, so only an admin with no scope changes them.

use std::time::Duration;

use axum::Json;
use smm_api::{ActiveHub, ActiveHubQuery, AddHub, HubChanged, HubInfo, HubInvited, Mutation};
use smm_model::NodeId;

use super::wire::{Body, Path, Query};
use crate::commands::{Ask, hubs};
use crate::error::{Error, Result};
use crate::hub::Hub;

const LONGEST_WAIT: u64 = 300;

/// Say which hub is active; a standby answers too
#[utoipa::path(get, path = "/api/v1/active-hub", operation_id = "showActiveHub", params(ActiveHubQuery), responses((status = 200, body = ActiveHub)))]
pub async fn active(hub: Hub, Query(query): Query<ActiveHubQuery>) -> Json<ActiveHub> {
    let (mut known, wait) = (hub.failover.active_hub(), query.wait.unwrap_or(0).min(LONGEST_WAIT));
    let begun = known.wait_for(|it| it.is_here && Some(it.roster.epoch) > query.after);
    drop(tokio::time::timeout(Duration::from_secs(wait), begun).await);
    Json(known.borrow().clone())
}

/// List the hubs, and say whether each standby could take over now
#[utoipa::path(get, path = "/api/v1/control/hubs", operation_id = "listHubs", responses((status = 200, body = [HubInfo])))]
pub async fn list(hub: Hub) -> Json<Vec<HubInfo>> {
    Json(hub.failover.hubs())
}

/// Make the code with which a machine becomes a standby
#[utoipa::path(post, path = "/api/v1/control/hubs", operation_id = "addHub", request_body = AddHub, responses((status = 200, body = HubInvited)))]
pub async fn add(hub: Hub, ask: Ask, Body(body): Body<AddHub>) -> Result<Json<HubInvited>> {
    whole(async move { hubs::invite(&hub, ask, body).await }).await
}

/// Make a standby the active hub, and answer once it forwards; 409 unless it is ready
#[utoipa::path(post, path = "/api/v1/control/hubs/{id}/promote", operation_id = "promoteHub", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = HubChanged)))]
pub async fn promote(
    hub: Hub,
    ask: Ask,
    Path(name): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<HubChanged>> {
    let ask = ask.once("hub.promote", &name, &body)?;
    whole(async move {
        hubs::promote(&hub, ask, name.clone()).await.map(|changed| HubChanged { name, changed })
    })
    .await
}

/// Remove a standby, or withdraw its code
#[utoipa::path(post, path = "/api/v1/control/hubs/{id}/remove", operation_id = "removeHub", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = HubChanged)))]
pub async fn remove(
    hub: Hub,
    ask: Ask,
    Path(name): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<HubChanged>> {
    let ask = ask.once("hub.remove", &name, &body)?;
    whole(async move {
        hubs::remove(&hub, ask, name.clone()).await.map(|()| HubChanged { name, changed: true })
    })
    .await
}

/// In a task of its own, so that a caller that hangs up leaves nothing half done.
pub async fn whole<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<Json<T>> {
    tokio::spawn(work).await.map_err(Error::internal)?.map(Json)
}
