use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use prometheus_client::encoding::prometheus_text;

use crate::diagnostics::gauges;
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;

/// Give the hub's figures in Prometheus's text format, with no call to the helper
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "text/plain")))]
pub async fn scrape(hub: Hub) -> Result<impl IntoResponse> {
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], hub.run(gauges::scrape).await?))
}

/// For the plain listener, which asks for no identity.
pub fn alone(hub: &Hub) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .fallback(async || Error::new(Kind::UnknownRoute, "this port serves /metrics alone"))
        .layer(Extension(hub.in_background()))
}
