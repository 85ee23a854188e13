use axum::Json;
use smm_api::{AccessPage, AccessQuery, FlowPage, FlowQuery};

use super::wire::Query;
use crate::diagnostics::history;
use crate::error::Result;
use crate::hub::Hub;

/// List who could reach a node at a past moment, and under which permit
#[utoipa::path(get, path = "/api/v1/control/access", params(AccessQuery), responses((status = 200, body = AccessPage)))]
pub async fn access(hub: Hub, Query(query): Query<AccessQuery>) -> Result<Json<AccessPage>> {
    let address = hub.mesh().network.hub();
    hub.read(move |db| history::access::who_could(db, address, &query)).await.map(Json)
}

/// List the connections that Links passed, the latest to begin first
#[utoipa::path(get, path = "/api/v1/control/flows", params(FlowQuery), responses((status = 200, body = FlowPage)))]
pub async fn flows(hub: Hub, Query(query): Query<FlowQuery>) -> Result<Json<FlowPage>> {
    let silent = history::flows::call_targets(&hub, &query).await?;
    hub.run(move |hub| history::flows::who_did(hub, &query, &silent)).await.map(Json)
}
