use axum::Json;
use axum::http::Uri;
use axum::response::Response;
use smm_api::{LinkChanges, ListedBlock, ListedPermit, Mutation, NodeFilter};
use smm_model::access::{Block, Permit, evaluate};

use super::answers;
use super::wire::{Body, Page, Path, Query};
use crate::commands::{Ask, permits};
use crate::diagnostics::links::{outside_blocks, rules};
use crate::error::Result;
use crate::hub::Hub;

/// List the live permits, by source, target and port
#[utoipa::path(get, path = "/api/v1/control/permits", operation_id = "listPermits", params(NodeFilter), responses((status = 200, body = [ListedPermit])))]
pub async fn list(hub: Hub, uri: Uri, Query(filter): Query<NodeFilter>) -> Result<Response> {
    let page = Page::new(filter.limit)?;
    hub.run(move |hub| {
        hub.store.read(|db| {
            let mut all = db.permits(filter.node_id.as_ref())?;
            all.sort_by(|a, b| {
                (&a.paths, a.created_at, &a.id).cmp(&(&b.paths, b.created_at, &b.id))
            });
            let rest = (1..).zip(all).skip_while(|(number, _)| Some(*number) <= filter.cursor);
            let shown = Vec::from_iter(rest.take(page.probe() as usize));
            let rules = rules(
                hub,
                db,
                &Vec::from_iter(shown.iter().filter_map(|(_, it)| it.paths.link())),
            )?;
            let listed = |permit: Permit| {
                let blocks = permit.paths.link().map(|key| evaluate(&rules, &key, db.now).blocks);
                ListedPermit {
                    stopped: blocks.iter().flatten().any(|block| block.stops(&permit)),
                    permit,
                }
            };
            page.answer(&uri, shown.into_iter().map(|(cursor, permit)| (cursor, listed(permit))))
        })
    })
    .await
}

/// End one permit; its Link closes unless it has another
#[utoipa::path(post, path = "/api/v1/control/permits/{id}/end", operation_id = "endPermit", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = LinkChanges)))]
pub async fn end(
    hub: Hub,
    ask: Ask,
    Path(id): Path<String>,
    Body(body): Body<Mutation>,
) -> Result<Json<LinkChanges>> {
    let ask = ask.once("permit.end", &id, &body)?;
    Ok(Json(answers::changes(ask.run(&hub, move |_, change| permits::end_one(change, &id)).await?)))
}

/// List the standing blocks, oldest first
#[utoipa::path(get, path = "/api/v1/control/blocks", operation_id = "listBlocks", params(NodeFilter), responses((status = 200, body = [ListedBlock])))]
pub async fn blocks(hub: Hub, uri: Uri, Query(filter): Query<NodeFilter>) -> Result<Response> {
    let page = Page::new(filter.limit)?;
    hub.run(move |hub| {
        let node = filter.node_id.as_ref();
        let names = |it: &Block| {
            node.is_none() || [it.paths.source.node(), it.paths.target.node()].contains(&node)
        };
        let mut blocks = hub.store.read(|db| db.blocks(node))?;
        blocks.extend(outside_blocks(hub).into_iter().filter(names));
        blocks.sort_by_key(|block| block.created_at);
        page.answer_from(&uri, filter.cursor, blocks.into_iter().map(ListedBlock::from))
    })
    .await
}
