use axum::http::Uri;
use axum::response::Response;
use axum::{Extension, Json};
use smm_api::{
    AddNode, MetricPoint, Mutation, NamePage, Node, NodeAdded, NodeChanged, NodeRemoved, PageQuery,
    Quarantine, Reenroll,
};
use smm_model::NodeId;

use super::wire::{Body, Page, Path, Query};
use crate::closing::Command;
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::Caller;
use crate::identity::enrolment::Ticket;
use crate::nodes::{self, standing};

/// List nodes, by name
#[utoipa::path(get, path = "/api/v1/control/agents", operation_id = "listNodes", params(NamePage), responses((status = 200, body = [Node])))]
pub async fn list(
    Extension(hub): Extension<Hub>,
    uri: Uri,
    Query(query): Query<NamePage>,
) -> Result<Response> {
    let page = Page::new(query.limit)?;
    let mut nodes = hub.nodes().await?;
    nodes.retain(|node| Some(&node.node_id) > query.cursor.as_ref());
    let nodes = standing::assess(&hub, nodes).await?.into_iter();
    page.answer(&uri, nodes.map(|node| (node.node_id.clone(), node)))
}

/// Show one node
#[utoipa::path(get, path = "/api/v1/control/agents/{id}", operation_id = "showNode", params(("id" = String, Path)), responses((status = 200, body = Node)))]
pub async fn show(Extension(hub): Extension<Hub>, Path(id): Path<NodeId>) -> Result<Json<Node>> {
    let node = hub.node(id).await?;
    Ok(Json(standing::assess(&hub, vec![node]).await?.remove(0)))
}

/// List a node's samples, newest first
#[utoipa::path(get, path = "/api/v1/control/agents/{id}/metrics", operation_id = "listNodeMetrics", params(("id" = String, Path), PageQuery), responses((status = 200, body = [MetricPoint])))]
pub async fn metrics(
    Extension(hub): Extension<Hub>,
    uri: Uri,
    Path(id): Path<NodeId>,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    let page = Page::new(query.limit)?;
    hub.run(move |hub| {
        hub.store.read(|db| nodes::require(db, &id))?;
        page.answer(&uri, hub.metrics.history(&id, query.cursor, page.probe())?)
    })
    .await
}

/// Reserve a node and make its join code, or with a public key activate a plain WireGuard peer
#[utoipa::path(post, path = "/api/v1/control/agents", operation_id = "addNode", request_body = AddNode, responses((status = 200, body = NodeAdded)))]
pub async fn add(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<AddNode>,
) -> Result<Json<NodeAdded>> {
    let id = body.node_id.clone();
    let change = hub.change_node(id.clone(), false, move |hub, db| {
        let (key, registrar, id) = (body.idempotency_key, hub.registrar(), &body.node_id);
        caller.once(db, key, &("node.add", &body), None, |by| {
            let changed = nodes::add(db, by, &registrar.mesh, id, body.public_key)?;
            Ok((changed, nodes::invite(db, by, &registrar, id, key, body.code_seconds)?))
        })
    });
    added(&hub, id, change.await?).await
}

/// Revoke a node's keys and make a new join code; its address and permanent Links stay
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/replace", operation_id = "replaceNode", params(("id" = String, Path)), request_body = Reenroll, responses((status = 200, body = NodeAdded)))]
pub async fn replace(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<NodeId>,
    Body(body): Body<Reenroll>,
) -> Result<Json<NodeAdded>> {
    let change = hub.close_node(caller, Command::Replace(id.clone(), body));
    added(&hub, id, change.await?).await
}

/// Revoke a node, disable its Links, drop its peer and free its address
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/remove", operation_id = "removeNode", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = NodeRemoved)))]
pub async fn remove(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<NodeRemoved>> {
    hub.close_node(caller, Command::Remove(id, body)).await.map(Json)
}

/// Suspend a node's Links and refuse new ones
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/quarantine", operation_id = "quarantineNode", params(("id" = String, Path)), request_body = Quarantine, responses((status = 200, body = NodeChanged)))]
pub async fn quarantine(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<NodeId>,
    Body(body): Body<Quarantine>,
) -> Result<Json<NodeChanged>> {
    let change = hub.close_node(caller, Command::Quarantine(id.clone(), body));
    changed(&hub, id, change.await?).await
}

/// End a quarantine, and bring back the Links that have not expired
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/release", operation_id = "releaseNode", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = NodeChanged)))]
pub async fn release(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<NodeChanged>> {
    let node = id.clone();
    let change = hub.change_node(id.clone(), false, move |_, db| {
        caller.once(
            db,
            body.idempotency_key,
            &("node.release", &node, &body),
            body.reason.as_deref(),
            |by| nodes::quarantine::release(db, by, &node),
        )
    });
    changed(&hub, id, change.await?).await
}

async fn added(
    hub: &Hub,
    id: NodeId,
    (changed, ticket): (bool, Option<Ticket>),
) -> Result<Json<NodeAdded>> {
    let invitation = ticket.map(|ticket| hub.registrar().invitation(ticket));
    Ok(Json(NodeAdded { node: hub.node(id).await?, changed, mesh: hub.mesh(), invitation }))
}

async fn changed(
    hub: &Hub,
    id: NodeId,
    (changed, links): (bool, usize),
) -> Result<Json<NodeChanged>> {
    Ok(Json(NodeChanged { node: hub.node(id).await?, changed, links }))
}
