//! An agent's routes. None names a node: the certificate does.

use std::time::Duration;

use axum::{Extension, Json};
use serde_json::{Value, json};
use smm_model::Time;
use smm_model::api::{Findings, Heartbeat, HeartbeatTaken, MAX_WAIT_SECONDS, View, ViewQuery};
use tokio::time::{Instant, timeout_at};

use super::wire::{Body, Query};
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::Caller;
use crate::links::Author;
use crate::nodes::{self, presence};

/// Show the node its address and Links, waiting for a change if asked
#[utoipa::path(get, path = "/api/v1/agent/view", params(ViewQuery), responses((status = 200, body = View)))]
pub async fn view(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<ViewQuery>,
) -> Result<Json<View>> {
    let node = caller.own_node()?;
    let mut news = hub.store.news_of(&node);
    let end = Instant::now() + Duration::from_secs(query.wait.unwrap_or(0).min(MAX_WAIT_SECONDS));
    loop {
        let (proof, node, mesh) = (caller.proof.clone(), node.clone(), hub.mesh());
        let (inquiries, task) = (hub.sight.inquiries.for_node(&node), hub.orders.offer_for(&node));
        let view = hub
            .read(move |db| {
                proof
                    .check(db)
                    .and_then(|_| nodes::view::for_agent(db, &mesh, &node, inquiries, task))
            })
            .await?;
        if query.version.as_ref() != Some(&view.version) || end <= Instant::now() {
            return Ok(Json(view));
        }
        drop(view);
        let _ = timeout_at(end, news.changed()).await;
    }
}

/// Report that the node is alive, with its samples
#[utoipa::path(post, path = "/api/v1/agent/heartbeat", request_body = Heartbeat, responses((status = 200, body = HeartbeatTaken)))]
pub async fn heartbeat(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<Heartbeat>,
) -> Result<Json<HeartbeatTaken>> {
    hub.run(move |hub| presence::heard(&hub.store, &hub.metrics, &caller.own_node()?, body))
        .await?;
    let tunnel_age_ms = hub.folder.tunnel_age().and_then(|age| age.as_millis().try_into().ok());
    Ok(Json(HeartbeatTaken { server_time: Time::now(), tunnel_age_ms }))
}

/// Give up the node's keys; it is reserved again
#[utoipa::path(post, path = "/api/v1/agent/leave", responses((status = 200, body = Object)))]
pub async fn leave(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Value>> {
    let node = caller.own_node()?;
    let left = hub.try_change_node(node.clone(), true, move |_, db| {
        caller.proof.check(db)?;
        nodes::reset(db, Author::new(&caller.actor, None)?, &node, "node.left")
    });
    left.await.map(|_| Json(json!({})))
}

/// Answer an inquiry from the node's view
#[utoipa::path(post, path = "/api/v1/agent/findings", request_body = Findings, responses((status = 200, body = Object)))]
pub async fn findings(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<Findings>,
) -> Result<Json<Value>> {
    hub.sight.inquiries.answer(&caller.own_node()?, body);
    Ok(Json(json!({})))
}
