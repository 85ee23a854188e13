use axum::Json;
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde_json::{Value, json};
use smm_api::{
    Assignment, LogLine, Order, OrderHead, OrderSteered, PageQuery, RollRestart, SteerOrder,
    TaskClaim, TaskReport,
};

use smm_model::access::{Deed, Right};

use super::wire::{Body, Page, Path, Query};
use crate::commands::claims::Claim;
use crate::commands::orders::{agents, start, steer};
use crate::commands::{Ask, Patience};
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::caller::Caller;

/// List change orders, newest first
#[utoipa::path(get, path = "/api/v1/control/changes", operation_id = "listChanges", params(PageQuery), responses((status = 200, body = [OrderHead])))]
pub async fn list(hub: Hub, uri: Uri, Query(query): Query<PageQuery>) -> Result<Response> {
    let page = Page::new(query.limit)?;
    let heads = hub.read(move |db| db.order_heads(query.cursor, page.probe())).await?;
    page.answer(&uri, heads.into_iter().map(|head| (head.id, head)))
}

/// Show a change order, with its stages and tasks
#[utoipa::path(get, path = "/api/v1/control/changes/{id}", operation_id = "showChange", params(("id" = u64, Path)), responses((status = 200, body = Order)))]
pub async fn show(hub: Hub, Path(id): Path<u64>) -> Result<Json<Order>> {
    hub.read(move |db| db.order(id)).await.map(Json)
}

/// List a change order's transitions, oldest first
#[utoipa::path(get, path = "/api/v1/control/changes/{id}/log", operation_id = "changeLog", params(("id" = u64, Path), PageQuery), responses((status = 200, body = [LogLine])))]
pub async fn log(
    hub: Hub,
    uri: Uri,
    Path(id): Path<u64>,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    let page = Page::new(query.limit)?;
    let lines =
        hub.read(move |db| db.order_lines(id, query.cursor.unwrap_or(0), page.probe())).await?;
    page.answer(&uri, lines.into_iter().map(|line| (line.sequence, line)))
}

/// Start a rolling restart of a unit
#[utoipa::path(post, path = "/api/v1/control/changes/restart", operation_id = "rollRestart", request_body = RollRestart, responses((status = 201, body = OrderHead)))]
pub async fn restart(
    hub: Hub,
    ask: Ask,
    Body(body): Body<RollRestart>,
) -> Result<(StatusCode, Json<OrderHead>)> {
    let ask = ask.once("change.restart", (), &body)?;
    let id = ask
        .run(&hub, move |_, change| {
            change.claim(|_, _| Ok(vec![Claim(&[Right::Apply], Deed::Anything)]))?;
            start::restart(change, &body)
        })
        .await?
        .value;
    Ok((StatusCode::CREATED, Json(hub.read(move |db| db.order_head(id)).await?)))
}

/// Continue, retry, skip, abort or roll back
#[utoipa::path(post, path = "/api/v1/control/changes/{id}/steer", operation_id = "steerChange", params(("id" = u64, Path)), request_body = SteerOrder, responses((status = 200, body = OrderSteered)))]
pub async fn steer(
    hub: Hub,
    ask: Ask,
    Path(id): Path<u64>,
    Body(body): Body<SteerOrder>,
) -> Result<Json<OrderSteered>> {
    let ask = ask.once("change.steer", id, &body)?.waiting(Patience::UntilTried);
    let changed = ask
        .run(&hub, move |_, change| {
            change.claim(|db, actor| {
                let is_anothers = db.order_head(id)?.created_by != actor;
                Ok(Vec::from_iter(is_anothers.then_some(Claim(&[Right::Apply], Deed::Anything))))
            })?;
            steer::steer(change, id, &body)
        })
        .await?
        .value;
    Ok(Json(OrderSteered { head: hub.read(move |db| db.order_head(id)).await?, changed }))
}

/// Take the node's next task, if one is ready
#[utoipa::path(post, path = "/api/v1/agent/tasks/claim", operation_id = "claimTask", responses((status = 200, body = Option<Assignment>)))]
pub async fn claim(hub: Hub, caller: Caller, ask: Ask) -> Result<Json<Option<Assignment>>> {
    let claimed = ask
        .waiting(Patience::None)
        .run(&hub, move |_, change| agents::claim(change, &caller.own_node()?));
    Ok(Json(claimed.await?.value))
}

/// Renew the lease on a task; 409 if it is lost
#[utoipa::path(post, path = "/api/v1/agent/tasks/renew", operation_id = "renewTask", request_body = TaskClaim, responses((status = 200, body = Object)))]
pub async fn renew(hub: Hub, caller: Caller, Body(claim): Body<TaskClaim>) -> Result<Json<Value>> {
    let node = caller.own_node()?;
    // The board's leases are on the clock of the stored deadlines.
    let renewed = hub
        .run(move |hub| agents::renew(&hub.orders, &node, claim, hub.store.read(|db| Ok(db.now))?));
    renewed.await.map(|()| Json(json!({})))
}

/// Say how a task went; 409 if the claim is lost
#[utoipa::path(post, path = "/api/v1/agent/tasks/report", operation_id = "reportTask", request_body = TaskReport, responses((status = 200, body = Object)))]
pub async fn report(
    hub: Hub,
    caller: Caller,
    ask: Ask,
    Body(report): Body<TaskReport>,
) -> Result<Json<Value>> {
    let (node, ask) = (caller.own_node()?, ask.waiting(Patience::None));
    ask.run(&hub, move |_, change| agents::report(change, &node, report))
        .await
        .map(|_| Json(json!({})))
}
