use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use axum::{Extension, Json};
use smm_model::NodeId;
use smm_model::api::{AddNode, Mutation, NamePage, Node, NodeAdded, NodeRemoved};

use super::Caller;
use super::wire::{Body, Page, Path, Query};
use crate::error::Result;
use crate::hub::Hub;
use crate::links::Author;
use crate::nodes;

/// List nodes, by name
#[utoipa::path(get, path = "/api/v1/control/agents", operation_id = "listNodes", params(NamePage), responses((status = 200, body = [Node])))]
pub async fn list(
    State(hub): State<Hub>,
    uri: Uri,
    Query(query): Query<NamePage>,
) -> Result<Response> {
    let page = Page::new(query.limit)?;
    let rows = hub
        .read(|db| db.nodes())
        .await?
        .into_iter()
        .filter(|row| Some(&row.id) > query.cursor.as_ref());
    page.answer(&uri, rows.map(|row| (row.id.clone(), nodes::view(row))))
}

/// Show one node
#[utoipa::path(get, path = "/api/v1/control/agents/{id}", operation_id = "showNode", params(("id" = String, Path)), responses((status = 200, body = Node)))]
pub async fn show(State(hub): State<Hub>, Path(id): Path<NodeId>) -> Result<Json<Node>> {
    hub.read(move |db| nodes::require(db, &id)).await.map(nodes::view).map(Json)
}

/// Reserve a node, or with a public key activate it as a plain WireGuard peer
#[utoipa::path(post, path = "/api/v1/control/agents", operation_id = "addNode", request_body = AddNode, responses((status = 200, body = NodeAdded)))]
pub async fn add(
    State(hub): State<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<AddNode>,
) -> Result<Json<NodeAdded>> {
    let mesh = hub.folder.mesh()?;
    let added = hub.change_node(body.node_id.clone(), false, move |db| {
        let changed = db.once(body.idempotency_key, &(&caller.actor, "node.add", &body), || {
            nodes::add(db, Author::new(&caller.actor, None)?, &mesh, &body.node_id, body.public_key)
        })?;
        Ok(NodeAdded { node: nodes::view(nodes::require(db, &body.node_id)?), changed, mesh })
    });
    added.await.map(Json)
}

/// Disable a node's Links, drop its peer and free its address
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/remove", operation_id = "removeNode", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = NodeRemoved)))]
pub async fn remove(
    State(hub): State<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<NodeRemoved>> {
    let removed = hub.change_node(id.clone(), true, move |db| {
        db.once(body.idempotency_key, &(&caller.actor, "node.remove", &id, &body), || {
            nodes::remove(db, Author::new(&caller.actor, body.reason.as_deref())?, &id)
        })
    });
    removed.await.map(Json)
}
