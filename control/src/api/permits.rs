use std::collections::BTreeMap;

use axum::Json;
use axum::http::Uri;
use axum::response::Response;
use smm_api::{LinkChanges, ListedBlock, ListedPermit, Mutation, NodeFilter};
use smm_model::access::{Block, Fleet, Paths, Permit, Selector, Stops, evaluate};

use super::answers;
use super::wire::{Body, Page, Path, Query};
use crate::commands::{Ask, claims, permits};
use crate::diagnostics::links::{outside_blocks, rules};
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::caller::Caller;

/// List the live permits, by source, target and port
#[utoipa::path(get, path = "/api/v1/control/permits", operation_id = "listPermits", params(NodeFilter), responses((status = 200, body = [ListedPermit])))]
pub async fn list(
    hub: Hub,
    caller: Caller,
    uri: Uri,
    Query(filter): Query<NodeFilter>,
) -> Result<Response> {
    let page = Page::new(filter.limit)?;
    hub.run(move |hub| {
        hub.store.read(|db| {
            let (mut all, fleet) = (db.written_permits()?, db.fleet()?);
            let sight = db.sight(&caller.rights)?;
            all.retain(|it| {
                sight.has_paths(&it.paths) && bears_on(&fleet, &it.paths, filter.node_id.as_ref())
            });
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
            let is_broad = |permit: &Permit| permit.paths.pattern().is_some_and(|it| it.is_broad());
            let disables = if shown.iter().any(|(_, it)| is_broad(it)) {
                db.blocks(None)?
            } else {
                Vec::new()
            };
            let listed = |permit: Permit| {
                let (own, blocks) = (
                    permit.paths.pattern(),
                    permit.paths.link().map(|key| evaluate(&rules, &key, db.now).blocks),
                );
                let stopping = disables
                    .iter()
                    .filter(|it| is_broad(&permit) && it.stops == Stops::File && it.stops(&permit));
                let met = stopping
                    .filter_map(|it| it.paths.pattern())
                    .filter(|it| own.as_ref().is_some_and(|own| fleet.meet(it, own)));
                let (whole, except): (Vec<_>, _) =
                    met.partition(|it| own.as_ref().is_some_and(|own| fleet.holds(it, own)));
                ListedPermit {
                    stopped: !whole.is_empty()
                        || blocks.iter().flatten().any(|block| block.stops(&permit)),
                    except,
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
    let outcome = ask
        .run(&hub, move |_, change| {
            change.claim(|db, actor| claims::links::end_permit(db, actor, &id))?;
            permits::end_one(change, &id)
        })
        .await?;
    Ok(Json(LinkChanges { changed: outcome.value, ..answers::changes(outcome) }))
}

/// List the standing blocks, oldest first
#[utoipa::path(get, path = "/api/v1/control/blocks", operation_id = "listBlocks", params(NodeFilter), responses((status = 200, body = [ListedBlock])))]
pub async fn blocks(
    hub: Hub,
    caller: Caller,
    uri: Uri,
    Query(filter): Query<NodeFilter>,
) -> Result<Response> {
    let sight = hub.sight(&caller).await?;
    let page = Page::new(filter.limit)?;
    hub.run(move |hub| {
        let outside = outside_blocks(hub);
        let (mut blocks, fleet): (Vec<Block>, _) =
            hub.store.read(|db| Ok((db.blocks(None)?, db.fleet()?)))?;
        blocks.extend(outside);
        blocks.retain(|it| {
            sight.has_paths(&it.paths) && bears_on(&fleet, &it.paths, filter.node_id.as_ref())
        });
        blocks.sort_by_key(|block| block.created_at);
        let grants = BTreeMap::from_iter(
            hub.store.read(|db| db.grants())?.into_iter().map(|it| (it.id, it.pattern)),
        );
        // A block may stop a part of a grant, which is resumed as a whole.
        let listed = |block: Block| match block.grant.and_then(|id| grants.get(&id)) {
            Some(whole) => {
                ListedBlock { undo: Block { paths: whole.into(), ..block.clone() }.undo(), block }
            }
            None => block.into(),
        };
        page.answer_from(&uri, filter.cursor, blocks.into_iter().map(listed))
    })
    .await
}

/// The `*` of a quarantine or a drain stands for no node in particular.
fn bears_on(fleet: &Fleet, paths: &Paths, nodes: Option<&Selector>) -> bool {
    let ends = [&paths.source, &paths.target]
        .into_iter()
        .filter(|end| **end != Selector::Any || paths.protocol.is_some());
    nodes.is_none_or(|nodes| {
        *nodes == Selector::Any || ends.into_iter().any(|end| !fleet.common(end, nodes).is_empty())
    })
}
