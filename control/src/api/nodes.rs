use axum::Json;
use axum::http::Uri;
use axum::response::Response;
use serde::de::DeserializeOwned;
use smm_api::{
    AddNode, ChangeTags, MetricPoint, Mutation, Node, NodeAdded, NodeChanged, NodePage,
    NodeRemoved, NodeRenamed, PageQuery, Quarantine, Reenroll, Rename, Resource, ResourceInquiry,
};
use smm_model::NodeId;
use smm_model::access::{Deed, Right, Selector};
use smm_model::check::Verdict;

use super::wire::{Body, Page, Path, Query};
use crate::commands::Ask;
use crate::commands::claims::{self, Claim};
use crate::commands::closing::Command;
use crate::commands::nodes::{self, NodesChanged, lookup};
use crate::commands::off_switch::{self, Closed};
use crate::diagnostics::nodes::{all, one};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::hub::inquiries::Question;
use crate::identity::caller::Caller;
use crate::identity::codes::Ticket;

/// List nodes, by name
#[utoipa::path(get, path = "/api/v1/control/agents", operation_id = "listNodes", params(NodePage), responses((status = 200, body = [Node])))]
pub async fn list(
    hub: Hub,
    caller: Caller,
    uri: Uri,
    Query(query): Query<NodePage>,
) -> Result<Response> {
    let page = Page::new(query.limit)?;
    let nodes =
        hub.run(all).await?.into_iter().filter(|node| Some(&node.node_id) > query.cursor.as_ref());
    let sight = hub.sight(&caller).await?;
    let nodes =
        nodes.filter(|node| sight.has_node(&node.node_id)).filter(|node| match &query.node_id {
            None | Some(Selector::Any) => true,
            Some(Selector::Tag(tag)) => node.tags.contains(tag),
            Some(Selector::Node(id)) => node.node_id == *id,
        });
    page.answer(&uri, nodes.map(|node| (node.node_id.clone(), node)))
}

/// Show one node
#[utoipa::path(get, path = "/api/v1/control/agents/{id}", operation_id = "showNode", params(("id" = String, Path)), responses((status = 200, body = Node)))]
pub async fn show(hub: Hub, caller: Caller, Path(id): Path<NodeId>) -> Result<Json<Node>> {
    caller.require_seen(hub.sight(&caller).await?.has_node(&id), &id)?;
    hub.run(move |hub| one(hub, &id)).await.map(Json)
}

/// List a node's samples, newest first
#[utoipa::path(get, path = "/api/v1/control/agents/{id}/metrics", operation_id = "listNodeMetrics", params(("id" = String, Path), PageQuery), responses((status = 200, body = [MetricPoint])))]
pub async fn metrics(
    hub: Hub,
    caller: Caller,
    uri: Uri,
    Path(id): Path<NodeId>,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    caller.require_seen(hub.sight(&caller).await?.has_node(&id), &id)?;
    let page = Page::new(query.limit)?;
    hub.run(move |hub| {
        hub.store.read(|db| lookup::require(db, &id))?;
        page.answer(&uri, hub.metrics.history(&id, query.cursor, page.probe())?)
    })
    .await
}

/// Reserve a node and make its join code, or add a plain WireGuard peer or a resource
#[utoipa::path(post, path = "/api/v1/control/agents", operation_id = "addNode", request_body = AddNode, responses((status = 200, body = NodeAdded)))]
pub async fn add(hub: Hub, ask: Ask, Body(mut body): Body<AddNode>) -> Result<Json<NodeAdded>> {
    let (id, ask) = (body.node_id.clone(), ask.once("node.add", (), &body)?);
    if let Some(resource) = &mut body.resource {
        if body.public_key.is_some() {
            return Err(Error::invalid("a resource has no public key"));
        }
        resource.host = resource.host.trim().trim_end_matches('.').to_ascii_lowercase();
        let (own, via) = (ask.clone(), Deed::Manage((&resource.via).into()));
        hub.run(move |hub| {
            own.check_claims(&hub.store, |_, _| Ok(vec![Claim(&[Right::Enrol], via)]))
        })
        .await?;
        require_served(&hub, id.clone(), resource.clone()).await?;
    }
    let outcome = ask.run(&hub, move |hub, change| {
        change.claim(|db, _| claims::nodes::add(db, &body))?;
        let (registrar, id) = (hub.registrar(), &body.node_id);
        let mut changed = match &body.resource {
            Some(resource) => nodes::add_resource(change, &registrar.mesh, id, resource)?,
            None => nodes::add(change, &registrar.mesh, id, body.public_key)?,
        };
        changed |= nodes::give_tags(change, vec![lookup::require(change, id)?], &body.tags)?;
        change.require_room(0)?;
        Ok((
            changed,
            nodes::invite(change, &registrar, id, body.idempotency_key, body.code_seconds)?,
        ))
    });
    added(&hub, id, outcome.await?.value).await
}

/// Revoke a node's keys and make a new join code; its address and permanent Links stay
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/replace", operation_id = "replaceNode", params(("id" = String, Path)), request_body = Reenroll, responses((status = 200, body = NodeAdded)))]
pub async fn replace(
    hub: Hub,
    ask: Ask,
    Path(id): Path<NodeId>,
    Body(body): Body<Reenroll>,
) -> Result<Json<NodeAdded>> {
    added(&hub, id.clone(), close(&hub, ask, Command::Replace(id, body)).await?).await
}

/// Revoke a node, disable its Links, drop its peer and free its address
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/remove", operation_id = "removeNode", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = NodeRemoved)))]
pub async fn remove(
    hub: Hub,
    ask: Ask,
    Path(id): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<NodeRemoved>> {
    close(&hub, ask, Command::Remove(id, body)).await.map(Json)
}

/// Give nodes tags, and open the Links that follow
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/tag", operation_id = "tagNodes", params(("id" = String, Path)), request_body = ChangeTags, responses((status = 200, body = NodeChanged)))]
pub async fn tag(
    hub: Hub,
    ask: Ask,
    Path(id): Path<Selector>,
    Body(body): Body<ChangeTags>,
) -> Result<Json<NodeChanged>> {
    let (own, ask) = (id.clone(), ask.once("node.tag", &id, &body)?);
    changed(
        &hub,
        id,
        ask.run(&hub, move |_, change| {
            change.claim(|db, _| claims::nodes::tag(db, &own, &body.tags))?;
            nodes::tag(change, &own, &body.tags)
        })
        .await?
        .value,
    )
    .await
}

/// Take tags from nodes, and cut the Links that followed from them
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/untag", operation_id = "untagNodes", params(("id" = String, Path)), request_body = ChangeTags, responses((status = 200, body = NodeChanged)))]
pub async fn untag(
    hub: Hub,
    ask: Ask,
    Path(id): Path<Selector>,
    Body(body): Body<ChangeTags>,
) -> Result<Json<NodeChanged>> {
    let tags = body.tags.clone();
    let mut answer =
        changed(&hub, id.clone(), close(&hub, ask, Command::Untag(id, body)).await?).await?;
    if !answer.changed {
        let had = answer.node.iter().flat_map(|it| &it.tags).map(|tag| tag.as_str());
        let near = tags.iter().find_map(|tag| smm_model::text::nearest(tag.as_str(), had.clone()));
        let guess = near.map(|near| format!("; did you mean \"{near}\"?")).unwrap_or_default();
        answer.warnings.push(format!("no such tag was there, so nothing was cut{guess}"));
    }
    Ok(answer)
}

/// Suspend a node's Links and refuse new ones
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/quarantine", operation_id = "quarantineNode", params(("id" = String, Path)), request_body = Quarantine, responses((status = 200, body = NodeChanged)))]
pub async fn quarantine(
    hub: Hub,
    ask: Ask,
    Path(id): Path<Selector>,
    Body(body): Body<Quarantine>,
) -> Result<Json<NodeChanged>> {
    changed(&hub, id.clone(), close(&hub, ask, Command::Quarantine(id, body)).await?).await
}

/// End a quarantine, and bring back the Links that have not expired
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/release", operation_id = "releaseNode", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = NodeChanged)))]
pub async fn release(
    hub: Hub,
    ask: Ask,
    Path(id): Path<Selector>,
    Body(body): Body<Mutation>,
) -> Result<Json<NodeChanged>> {
    let (node, ask) = (id.clone(), ask.once("node.release", &id, &body)?);
    changed(
        &hub,
        id,
        ask.run(&hub, move |_, change| {
            change.claim(|db, _| claims::nodes::release(db, &node))?;
            nodes::release(change, &node)
        })
        .await?
        .value,
    )
    .await
}

/// Give a node another name; its address, permits, history and live connections stay
#[utoipa::path(post, path = "/api/v1/control/agents/{id}/rename", operation_id = "renameNode", params(("id" = String, Path)), request_body = Rename, responses((status = 200, body = NodeRenamed)))]
pub async fn rename(
    hub: Hub,
    ask: Ask,
    Path(from): Path<NodeId>,
    Body(body): Body<Rename>,
) -> Result<Json<NodeRenamed>> {
    let (ask, to) = (ask.once("node.rename", &from, &body)?, body.new_node_id);
    let blocks = hub.folder.barriers().blocks;
    if let Some(block) = blocks.iter().find(|it| it.subject.names(&from) || it.subject.names(&to)) {
        return Err(Error::blocked_by_root(block));
    }
    let names = (from.clone(), to.clone());
    let changed = ask
        .run(&hub, move |_, change| {
            change.claim(|db, _| claims::nodes::rename(db, &names.0, &names.1))?;
            nodes::rename(change, &names.0, &names.1)
        })
        .await?
        .value;
    hub.run(move |hub| {
        let mut warnings = Vec::new();
        if changed && let Err(cause) = hub.metrics.rename(&from, &to) {
            warnings.push(format!("its health history is lost: {cause}"));
        }
        if changed && hub.store.read(|db| db.file_names(&from))? {
            warnings.push(format!(
                "change {from} to {to} in the policy file; until then, plans read it so and warn"
            ));
        }
        let node = one(hub, &to)?;
        if changed && node.public_key.is_none() && node.resource.is_none() {
            warnings.push(format!("its join codes are void; `smm node add {to}` prints a new one"));
        }
        Ok(Json(NodeRenamed { node, changed, warnings }))
    })
    .await
}

/// It fails while it is not stored, as more than the cut was asked for.
pub(super) async fn close<T: DeserializeOwned>(hub: &Hub, ask: Ask, command: Command) -> Result<T> {
    match off_switch::close(hub, ask, command).await? {
        Closed::Stored(outcome) => Ok(outcome.typed()?.value),
        Closed::Waiting(cause, _) => Err(Error::new(
            Kind::Unrecorded,
            format!("the node's Links are cut and stay so, but {cause}"),
        )
        .hint("the rest of the command is carried out once the database works")),
    }
}

async fn added(
    hub: &Hub,
    id: NodeId,
    (changed, ticket): (bool, Option<Ticket>),
) -> Result<Json<NodeAdded>> {
    hub.run(move |hub| {
        let invitation = ticket.map(|ticket| hub.registrar().invitation(ticket));
        let suspended_grants = hub
            .store
            .read(|db| db.blocks(Some(&id)))?
            .iter()
            .filter(|it| it.grant.is_some())
            .count();
        Ok(Json(NodeAdded {
            node: one(hub, &id)?,
            changed,
            mesh: hub.mesh(),
            invitation,
            suspended_grants,
        }))
    })
    .await
}

async fn changed(hub: &Hub, id: Selector, done: NodesChanged) -> Result<Json<NodeChanged>> {
    let NodesChanged { changed, links, opened_links, closed_links, logins, nodes, keys } = done;
    let node = hub.run(move |hub| id.node().map(|id| one(hub, id)).transpose()).await?;
    Ok(Json(NodeChanged {
        node,
        nodes,
        changed,
        links,
        opened_links,
        closed_links,
        logins,
        keys: keys.into_iter().collect(),
        warnings: Vec::new(),
    }))
}

/// Root on that node decides which networks it serves, so its agent is asked before anything is stored.
async fn require_served(hub: &Hub, id: NodeId, resource: Resource) -> Result<()> {
    let Resource { host, via } = resource.clone();
    if !hub.read(move |db| nodes::check_resource(db, &id, &resource)).await? {
        return Ok(());
    }
    let inquiry = ResourceInquiry { id: uuid::Uuid::new_v4(), host: host.clone(), port: None };
    let findings =
        hub.inquiries.ask(&hub.store, &via, Question::Resource(inquiry)).await.ok_or_else(
            || {
                Error::new(
                    Kind::NoAgent,
                    format!("the agent of {via} does not say whether it would serve {host}"),
                )
                .hint("it must be running, and of this release; `smm-agent status` there tells")
            },
        )?;
    match findings.firewall {
        check if check.verdict == Verdict::Fault => {
            let error = Error::new(
                Kind::ResourceRefused,
                format!("{via} will not serve {host}: {}", check.detail),
            );
            Err(Error { hint: check.fix.map(|fix| format!("on {via}: {fix}")), ..error })
        }
        _ => Ok(()),
    }
}
