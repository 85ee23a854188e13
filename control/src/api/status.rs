use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use smm_model::api::{PassReport, Status};

use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::reconcile::Work;

/// Say that the service answers
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = Object)))]
pub async fn health() -> Json<Value> {
    Json(json!({"status": "ok"}))
}

/// Summarise the hub, with no call to the helper
#[utoipa::path(get, path = "/api/v1/control/status", responses((status = 200, body = Status)))]
pub async fn status(State(hub): State<Hub>) -> Result<Json<Status>> {
    hub.status().await.map(Json)
}

/// Run one pass now; the report says whether it failed
#[utoipa::path(post, path = "/api/v1/control/reconcile", responses((status = 200, body = PassReport)))]
pub async fn reconcile(State(hub): State<Hub>) -> Result<Json<PassReport>> {
    let done = hub.reconciler.submit(Work { full_pass: true, ..Work::default() }).await;
    Ok(Json(done.map_err(|_| Error::internal("control is stopping"))?.report.clone()))
}
