use axum::Json;
use smm_api::{AccessPage, AccessQuery};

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
