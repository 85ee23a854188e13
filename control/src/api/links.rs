use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use smm_api::{
    ChangeLinks, CreateLink, DisableLinks, Link, LinkChanges, LinkFilter, Mutation, Reach,
    Selection,
};
use smm_model::LinkKey;
use uuid::Uuid;

use super::wire::{Body, Page, Path, Query};
use crate::doctor::firewalls;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::Caller;
use crate::nodes::view;
use crate::{links, sight};

/// List policies, newest first
#[utoipa::path(get, path = "/api/v1/control/links", operation_id = "listLinks", params(LinkFilter), responses((status = 200, body = [Link])))]
pub async fn list(
    Extension(hub): Extension<Hub>,
    uri: Uri,
    Query(filter): Query<LinkFilter>,
) -> Result<Response> {
    let page = Page::new(filter.limit)?;
    let with_usage = filter.usage == Some(true);
    let mut rows = hub
        .read(move |db| db.link_page(&LinkFilter { limit: Some(page.probe()), ..filter }))
        .await?;
    hub.show_barriers(rows.iter_mut().map(|(_, link)| link));
    if with_usage {
        sight::add_usage(&hub, rows.iter_mut().map(|(_, link)| link).collect()).await;
    }
    hub.run(move |_| page.answer(&uri, rows)).await
}

/// Show one policy
#[utoipa::path(get, path = "/api/v1/control/links/{id}", operation_id = "showLink", params(("id" = Uuid, Path)), responses((status = 200, body = Link)))]
pub async fn show(Extension(hub): Extension<Hub>, Path(id): Path<Uuid>) -> Result<Json<Link>> {
    let mut link = hub.read(move |db| db.link(id)).await?;
    hub.show_barriers([&mut link]);
    sight::add_usage(&hub, vec![&mut link]).await;
    Ok(Json(link))
}

/// Open one Link; 409 if it is already active
#[utoipa::path(post, path = "/api/v1/control/links", operation_id = "createLink", request_body = CreateLink, responses((status = 201, body = Link)))]
pub async fn create(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<CreateLink>,
) -> Result<Response> {
    let key = LinkKey::new(
        body.source_node_id.clone(),
        body.target_node_id.clone(),
        body.protocol,
        body.port,
    )?;
    let ttl = links::lifetime(match (body.ttl_minutes, body.ttl_seconds) {
        (Some(_), Some(_)) => {
            return Err(Error::invalid("give ttlMinutes or ttlSeconds, not both"));
        }
        (minutes, seconds) => seconds
            .or(minutes.filter(|minutes| *minutes > 0).map(|minutes| minutes.saturating_mul(60))),
    })?;
    refuse_blocked(&hub, std::slice::from_ref(&key))?;
    let changes = hub.change_links(move |db| {
        caller.once(
            db,
            body.idempotency_key,
            &("link.create", &body),
            body.reason.as_deref(),
            |by| {
                if let Some(link) = links::live(db, &key)? {
                    let error = Error::conflict("link-active", format!("{key} is already active"));
                    return Err(error.policy(link));
                }
                links::open(db, by, std::slice::from_ref(&key), ttl)
            },
        )
    });
    let link = only(changes.await?)?;
    Ok((
        StatusCode::CREATED,
        [(LOCATION, format!("/api/v1/control/links/{}", link.id))],
        Json(link),
    )
        .into_response())
}

/// Disable one Link, live connections included
#[utoipa::path(post, path = "/api/v1/control/links/{id}/disable", operation_id = "disableLink", params(("id" = Uuid, Path)), request_body = Mutation, responses((status = 200, body = Link)))]
pub async fn disable_one(
    hub: Extension<Hub>,
    caller: Extension<Caller>,
    Path(id): Path<Uuid>,
    Body(body): Body<Mutation>,
) -> Result<Json<Link>> {
    let Mutation { reason, idempotency_key } = body;
    let body = DisableLinks { select: Selection::Id(id), reason, idempotency_key };
    only(disable(hub, caller, Body(body)).await?.0).map(Json)
}

/// Open a Link for each port; those already active stay as they are
#[utoipa::path(post, path = "/api/v1/control/links/open", operation_id = "openLinks", request_body = ChangeLinks, responses((status = 200, body = LinkChanges)))]
pub async fn open(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<ChangeLinks>,
) -> Result<Json<LinkChanges>> {
    let (keys, ttl) = (body.links.keys()?, links::lifetime(body.ttl_seconds)?);
    refuse_blocked(&hub, &keys)?;
    let changes = hub.change_links(move |db| {
        caller.once(db, body.idempotency_key, &("link.open", &body), body.reason.as_deref(), |by| {
            links::open(db, by, &keys, ttl)
        })
    });
    let mut changes = changes.await?;
    changes.warnings.extend(firewalls::warnings_for(&hub, changes.links.clone()).await);
    Ok(Json(changes))
}

/// Make open Links end `ttlSeconds` from now
#[utoipa::path(post, path = "/api/v1/control/links/extend", operation_id = "extendLinks", request_body = ChangeLinks, responses((status = 200, body = LinkChanges)))]
pub async fn extend(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<ChangeLinks>,
) -> Result<Json<LinkChanges>> {
    let keys = body.links.keys()?;
    let ttl = links::lifetime(body.ttl_seconds)?
        .ok_or_else(|| Error::invalid("ttlSeconds is missing"))?;
    let changes = hub.change_links(move |db| {
        caller.once(
            db,
            body.idempotency_key,
            &("link.extend", &body),
            body.reason.as_deref(),
            |by| links::extend(db, by, &keys, ttl),
        )
    });
    changes.await.map(Json)
}

/// Disable the selected Links, live connections included
#[utoipa::path(post, path = "/api/v1/control/links/disable", operation_id = "disableLinks", request_body = DisableLinks, responses((status = 200, body = LinkChanges)))]
pub async fn disable(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<DisableLinks>,
) -> Result<Json<LinkChanges>> {
    hub.disable(caller, body).await.map(Json)
}

/// List the wanted Links from this automation's node, without reasons
#[utoipa::path(get, path = "/api/v1/automation/links", operation_id = "automationLinks", responses((status = 200, body = [Reach])))]
pub async fn of_automation(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<Vec<Reach>>> {
    let mesh = hub.mesh();
    hub.read(move |db| view::outbound(db, &mesh, &caller.own_node()?)).await.map(Json)
}

fn refuse_blocked(hub: &Hub, keys: &[LinkKey]) -> Result<()> {
    let barriers = hub.folder.barriers();
    match keys.iter().find_map(|key| barriers.block_on(key)) {
        Some(block) => Err(Error::conflict("blocked-by-root", block)
            .hint(format!("on the hub, `{}` lifts that", block.undo()))),
        None => Ok(()),
    }
}

fn only(changes: LinkChanges) -> Result<Link> {
    changes.links.into_iter().next().ok_or_else(|| Error::internal("the policy has vanished"))
}
