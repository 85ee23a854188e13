use axum::Json;
use axum::http::Uri;
use axum::response::Response;
use smm_api::{Denied, DeniedFilter, DeniedGaps, Why, WhyQuery};
use smm_model::Service;
use smm_model::access::Pattern;

use super::wire::{Page, Query};
use crate::diagnostics;
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::caller::Caller;

/// Walk one path, up to the first thing in the way
#[utoipa::path(get, path = "/api/v1/control/why", params(WhyQuery), responses((status = 200, body = Why)))]
pub async fn why(hub: Hub, caller: Caller, Query(query): Query<WhyQuery>) -> Result<Json<Why>> {
    let key = Pattern::new(
        query.source_node_id,
        query.target_node_id,
        Service::new(query.protocol, query.port)?,
    )?;
    caller
        .require_seen(hub.sight(&caller).await?.has_all_between(&key.source, &key.target), &key)?;
    diagnostics::why::why(&hub, key).await.map(Json)
}

/// List the attempts that were refused in the last hour, the most recent first
#[utoipa::path(get, path = "/api/v1/control/denied", params(DeniedFilter), responses((status = 200, body = [Denied])))]
pub async fn denied(hub: Hub, uri: Uri, Query(filter): Query<DeniedFilter>) -> Result<Response> {
    Page::new(filter.limit)?.answer_from(
        &uri,
        filter.cursor,
        diagnostics::denied::denied(&hub, filter.node_id).await?,
    )
}

/// Say what the list of refused attempts cannot know
#[utoipa::path(get, path = "/api/v1/control/denied/gaps", operation_id = "deniedGaps", responses((status = 200, body = DeniedGaps)))]
pub async fn denied_gaps(hub: Hub) -> Result<Json<DeniedGaps>> {
    Ok(Json(DeniedGaps { gaps: diagnostics::denied::gaps(&hub).await? }))
}
