use std::sync::{Arc, LazyLock};

use axum::Extension;
use axum::Json;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use smm_api::{PassReport, Role, Status, WhoAmI};
use smm_model::Time;
use smm_model::access::Block;
use smm_model::check::Check;

use crate::diagnostics;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::caller::Caller;
use crate::reconcile::Work;

/// The OpenAPI document, as JSON. It is written when it is first asked for.
pub type Document = Arc<LazyLock<Result<Bytes>>>;

/// Describe the API
#[utoipa::path(get, path = "/api/v1/openapi.json", responses((status = 200, body = Object)))]
pub async fn openapi(Extension(document): Extension<Document>) -> Result<impl IntoResponse> {
    Ok(([(CONTENT_TYPE, "application/json")], LazyLock::force(&document).clone()?))
}

/// Say who the caller is taken for
#[utoipa::path(get, path = "/api/v1/whoami", responses((status = 200, body = WhoAmI)))]
pub async fn whoami(hub: Hub, caller: Caller) -> Json<WhoAmI> {
    let Caller { actor, role, rights, .. } = caller;
    Json(WhoAmI {
        actor,
        role,
        read_only: role != Role::Agent && rights.is_read_only(),
        rights,
        server_time: Time::now(),
        hub: hub.mesh().endpoint.to_string(),
    })
}

/// Say that the service answers
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = Object)))]
pub async fn health() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

/// Summarise the hub, with no call to the helper
#[utoipa::path(get, path = "/api/v1/control/status", responses((status = 200, body = Status)))]
pub async fn status(hub: Hub, caller: Caller) -> Result<Json<Status>> {
    let mut status = hub.run(diagnostics::status::status).await?;
    let sight = hub.sight(&caller).await?;
    status.blocks.retain(|block| sight.has_paths(&Block::from(block).paths));
    Ok(Json(status))
}

/// Check the hub, and give the fix for each fault
#[utoipa::path(get, path = "/api/v1/control/doctor", responses((status = 200, body = [Check])))]
pub async fn doctor(hub: Hub) -> Result<Json<Vec<Check>>> {
    diagnostics::doctor::checks(&hub).await.map(Json)
}

/// Run one pass now; the report says whether it failed
#[utoipa::path(post, path = "/api/v1/control/reconcile", responses((status = 200, body = PassReport)))]
pub async fn reconcile(hub: Hub) -> Result<Json<PassReport>> {
    let done = hub.reconciler.submit(Work { full_pass: true, ..Work::default() }).await;
    Ok(Json(done.map_err(|_| Error::internal("control is stopping"))?.report.clone()))
}
