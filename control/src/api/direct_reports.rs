//! The routes on which an agent tells of the traffic that came to its node directly.

use std::net::Ipv4Addr;

use axum::Json;
use serde_json::{Value, json};
use smm_api::{DirectCall, DirectCallQuery, DirectReport};
use smm_model::Time;

use super::wire::{Body, Query};
use crate::error::{Error, Result};
use crate::flows::await_cuts;
use crate::flows::direct::Want;
use crate::hub::Hub;
use crate::identity::caller::Caller;

/// Wait until the hub wants the node's reports of direct traffic, which is at least once a minute
#[utoipa::path(get, path = "/api/v1/agent/direct-call", operation_id = "awaitDirectCall", params(DirectCallQuery), responses((status = 200, body = DirectCall)))]
pub async fn call(
    hub: Hub,
    caller: Caller,
    Query(query): Query<DirectCallQuery>,
) -> Result<Json<DirectCall>> {
    let node = address_of(&hub, &caller).await?;
    let (number, want) = hub.direct_reports.calls.next(node, query.after).await;
    let keeps_flows = hub.settings.flows.is_on;
    Ok(Json(DirectCall { number, keeps_flows, wants_listing: want == Want::Listing }))
}

/// Report the connections, the usage and the refused attempts that came to the node directly
#[utoipa::path(post, path = "/api/v1/agent/direct-reports", operation_id = "reportDirectTraffic", request_body = DirectReport, responses((status = 200, body = Object)))]
pub async fn report(
    hub: Hub,
    caller: Caller,
    Body(body): Body<DirectReport>,
) -> Result<Json<Value>> {
    let (came_at, node) = (Time::now(), address_of(&hub, &caller).await?);
    let turn = hub.direct_reports.admit(node, &body).await?;
    let take = move || {
        let _turn = turn;
        body.flows.iter().for_each(|batch| await_cuts(batch, &hub.reconciler.cuts));
        hub.direct_intake().take(node, &body, came_at)
    };
    tokio::task::spawn_blocking(take).await.map_err(Error::internal)?.map(|()| Json(json!({})))
}

async fn address_of(hub: &Hub, caller: &Caller) -> Result<Ipv4Addr> {
    let node = caller.own_node()?;
    let row = hub.read(move |db| db.node(&node)).await?;
    row.map(|it| it.address).ok_or_else(|| Error::forbidden("this node has been removed"))
}
