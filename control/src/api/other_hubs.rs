//! The routes that only hubs call. They are no part of the public API.

use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::routing::post;
use axum::{Extension, Json, Router};

use super::connection::Connection;
use super::enrol::BadCodes;
use super::guard::has_hubs_secret;
use super::hubs::whole;
use super::wire::{Body, SMALL_BODY};
use crate::commands::hubs;
use crate::error::{Error, Result};
use crate::failover::{Exchange, GREETING_PATH, Greeting, JOIN_PATH, Join, MAX_GREETING, Welcome};
use crate::hub::Hub;

/// A caller that has shown the hubs' secret, before its body is read.
struct OtherHub;

pub fn router(hub: &Hub, exchange: Arc<Exchange>) -> Router {
    Router::new()
        .route(GREETING_PATH, post(greet))
        .route(JOIN_PATH, post(join))
        .layer(Extension(hub.clone()))
        .layer(Extension(Arc::new(BadCodes::default())))
        .with_state(exchange)
}

async fn greet(
    _: OtherHub,
    State(exchange): State<Arc<Exchange>>,
    Body(greeting): Body<Greeting, MAX_GREETING>,
) -> Json<Greeting> {
    Json(exchange.answer(greeting).await)
}

async fn join(
    hub: Hub,
    connection: Connection,
    Extension(bad): Extension<Arc<BadCodes>>,
    Body(join): Body<Join, SMALL_BODY>,
) -> Result<Json<Welcome>> {
    hub.failover.require_active()?;
    let invitation = bad.screen(&connection, hubs::check_code(&hub, &join))?;
    whole(async move { hubs::admit(&hub, join, invitation, connection.origin).await }).await
}

impl FromRequestParts<Arc<Exchange>> for OtherHub {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, exchange: &Arc<Exchange>) -> Result<Self> {
        let refusal = || Error::forbidden("this route is for the hubs of this mesh");
        has_hubs_secret(&exchange.failover, &parts.headers).then_some(Self).ok_or_else(refusal)
    }
}
