use axum::Json;
use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use smm_api::{
    ChangeLinks, CreateLink, DisableLinks, Link, LinkChanges, LinkFilter, LinksReleased,
    LinksUndone, Mutation, Reach, Selection, lifetime,
};
use smm_model::LinkKey;
use smm_model::access::Pattern;
use smm_model::text::count;
use uuid::Uuid;

use super::answers;
use super::wire::{Body, Page, Path, Query, with_total};
use crate::commands::closing::Command;
use crate::commands::off_switch::{self, Closed};
use crate::commands::waiting_cuts;
use crate::commands::{Ask, Change, claims, links};
use crate::diagnostics::doctor::firewalls;
use crate::diagnostics::links::{show_barriers, usage, with_grounds};
use crate::diagnostics::paths::with_path;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::caller::Caller;
use crate::views;

/// List Links' records, newest first
#[utoipa::path(get, path = "/api/v1/control/links", operation_id = "listLinks", params(LinkFilter), responses((status = 200, body = [Link])))]
pub async fn list(
    hub: Hub,
    caller: Caller,
    uri: Uri,
    Query(filter): Query<LinkFilter>,
) -> Result<Response> {
    let (page, with_usage) = (Page::new(filter.limit)?, filter.usage == Some(true));
    let cuts = waiting_cuts::all(&hub);
    let read = hub.read(move |db| {
        let sight = db.sight(&caller.rights)?;
        let total =
            (filter.count == Some(true)).then(|| db.count_links(&filter, &sight)).transpose()?;
        Ok((total, db.link_page(&LinkFilter { limit: Some(page.probe()), ..filter }, &sight)?))
    });
    let (total, rows) = read.await?;
    let (cursors, mut rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    show_barriers(&hub, &cuts, &mut rows);
    let usage = if with_usage { usage(&hub, &rows).await } else { vec![None; rows.len()] };
    let answer = hub.run(move |hub| {
        let links =
            rows.into_iter().zip(usage).map(|(row, usage)| Link { usage, ..with_path(hub, row) });
        page.answer(&uri, cursors.into_iter().zip(links))
    });
    Ok(with_total(total, answer.await?))
}

/// Show one record
#[utoipa::path(get, path = "/api/v1/control/links/{id}", operation_id = "showLink", params(("id" = Uuid, Path)), responses((status = 200, body = Link)))]
pub async fn show(hub: Hub, caller: Caller, Path(id): Path<Uuid>) -> Result<Json<Link>> {
    let cuts = waiting_cuts::all(&hub);
    let mut rows = [hub.read(move |db| db.link(id)).await?];
    caller.require_seen(hub.sight(&caller).await?.has_link(&rows[0].key), "this Link")?;
    show_barriers(&hub, &cuts, &mut rows);
    let usage = usage(&hub, &rows).await[0];
    let mut links = hub.run(move |hub| hub.store.read(|db| with_grounds(hub, db, &rows))).await?;
    Ok(Json(Link { usage, ..links.remove(0) }))
}

/// Open one Link; 409 if it is already active
#[utoipa::path(post, path = "/api/v1/control/links", operation_id = "createLink", request_body = CreateLink, responses((status = 201, body = Link)))]
pub async fn create(hub: Hub, ask: Ask, Body(body): Body<CreateLink>) -> Result<Response> {
    let ask = ask.once("link.create", (), &body)?;
    let key = LinkKey::new(body.source_node_id, body.target_node_id, body.protocol, body.port)?;
    if body.ttl_minutes.is_some() && body.ttl_seconds.is_some() {
        return Err(Error::invalid("give ttlMinutes or ttlSeconds, not both"));
    }
    let minutes = body.ttl_minutes.filter(|minutes| *minutes > 0);
    let ttl = lifetime(body.ttl_seconds.or(minutes.map(|minutes| minutes.saturating_mul(60))))?;
    let patterns = vec![Pattern::from(&key)];
    refuse_blocked(&hub, &patterns)?;
    let service = key.service();
    let made = permit(&hub, ask, patterns, body.direct, move |change, all| {
        change.claim(|_, _| claims::links::open(all, ttl))?;
        links::create(change, &key, ttl, body.direct)
    })
    .await?;
    let link = only(
        made.links
            .into_iter()
            .find(|it| (it.protocol, it.port) == (service.protocol(), service.port())),
    )?;
    let place = format!("/api/v1/control/links/{}", link.id);
    Ok((StatusCode::CREATED, [(LOCATION, place)], Json(link)).into_response())
}

/// Disable one Link, live connections included
#[utoipa::path(post, path = "/api/v1/control/links/{id}/disable", operation_id = "disableLink", params(("id" = Uuid, Path)), request_body = Mutation, responses((status = 200, body = Link)))]
pub async fn disable_one(
    hub: Hub,
    ask: Ask,
    Path(id): Path<Uuid>,
    Body(body): Body<Mutation>,
) -> Result<Json<Link>> {
    let Mutation { reason, idempotency_key } = body;
    let body = DisableLinks { select: Selection::Id(id), reason, idempotency_key };
    let links = disable(hub, ask, Body(body)).await?.0.links;
    only(links.iter().find(|it| it.id == id).or(links.first()).cloned()).map(Json)
}

/// Open a Link for each port; each gets the caller's permit, with this end
#[utoipa::path(post, path = "/api/v1/control/links/open", operation_id = "openLinks", request_body = ChangeLinks, responses((status = 200, body = LinkChanges)))]
pub async fn open(hub: Hub, ask: Ask, Body(body): Body<ChangeLinks>) -> Result<Json<LinkChanges>> {
    let (keys, ttl) = (body.links.patterns()?, lifetime(body.ttl_seconds)?);
    refuse_blocked(&hub, &keys)?;
    let ask = ask.once("link.open", (), &body)?;
    let others = firewalls::begin_reading(&hub);
    let mut changes = permit(&hub, ask, keys, body.direct, move |change, all| {
        change.claim(|_, _| claims::links::open(all, ttl))?;
        links::open(change, all, ttl, body.direct)
    })
    .await?;
    let opened = changes.links.iter().filter_map(|it| it.key().ok()).collect();
    changes.warnings.extend(firewalls::warnings_for(&hub, others, opened).await);
    Ok(Json(changes))
}

/// Make open Links end `ttlSeconds` from now
#[utoipa::path(post, path = "/api/v1/control/links/extend", operation_id = "extendLinks", request_body = ChangeLinks, responses((status = 200, body = LinkChanges)))]
pub async fn extend(
    hub: Hub,
    ask: Ask,
    Body(body): Body<ChangeLinks>,
) -> Result<Json<LinkChanges>> {
    let (keys, ask) = (body.links.patterns()?, ask.once("link.extend", (), &body)?);
    let ttl = lifetime(body.ttl_seconds)?.ok_or_else(|| Error::invalid("ttlSeconds is missing"))?;
    if body.direct {
        return Err(Error::invalid("an extend keeps a permit direct or not, as it is")
            .hint("`smm link add --direct` makes it direct"));
    }
    permit(&hub, ask, keys, false, move |change, all| {
        change.claim(|db, actor| claims::links::extend(db, actor, all, ttl))?;
        links::extend(change, all, ttl)
    })
    .await
    .map(Json)
}

/// Disable the selected Links, live connections included
#[utoipa::path(post, path = "/api/v1/control/links/disable", operation_id = "disableLinks", request_body = DisableLinks, responses((status = 200, body = LinkChanges)))]
pub async fn disable(
    hub: Hub,
    ask: Ask,
    Body(body): Body<DisableLinks>,
) -> Result<Json<LinkChanges>> {
    let selection = body.select.clone();
    let closed = off_switch::close(&hub, ask, Command::Disable(body)).await?;
    let answer = hub.run(move |hub| match closed {
        Closed::Stored(outcome) => Ok(answers::disabled(hub, &selection, outcome.typed()?)),
        Closed::Waiting(cause, keys) => Ok(answers::unrecorded(hub, &cause, &keys)),
    });
    answer.await.map(Json)
}

/// Lift the blocks that disables have put on the file's Links, and open those that it wants
#[utoipa::path(post, path = "/api/v1/control/links/release", operation_id = "releaseLinks", request_body = DisableLinks, responses((status = 200, body = LinksReleased)))]
pub async fn release(
    hub: Hub,
    ask: Ask,
    Body(body): Body<DisableLinks>,
) -> Result<Json<LinksReleased>> {
    let ask = ask.once("link.release", (), &body)?;
    let selection = body.select.clone();
    let mut outcome = ask
        .run(&hub, move |_, change| {
            change.claim(|db, _| claims::links::reopen(db, &body.select))?;
            links::release(change, &body.select)
        })
        .await?;
    let released = std::mem::take(&mut outcome.value);
    let (mut opened, first) = (answers::changes(outcome), released.first().and_then(Pattern::link));
    opened.changed |= !released.is_empty();
    opened.warnings.extend(
        hub.read(move |db| {
            Ok([
                Vec::from_iter(answers::left_by_release(db, &selection, first.as_ref())?),
                answers::wider_disables(db, &selection)?,
            ]
            .concat())
        })
        .await?,
    );
    Ok(Json(LinksReleased { released, opened }))
}

/// Undo a disable: bring back the permits that have time left, resume the grants and release the file's Links
#[utoipa::path(post, path = "/api/v1/control/links/undo", operation_id = "undoDisable", request_body = DisableLinks, responses((status = 200, body = LinksUndone)))]
pub async fn undo(hub: Hub, ask: Ask, Body(body): Body<DisableLinks>) -> Result<Json<LinksUndone>> {
    let ask = ask.once("link.undo", (), &body)?;
    let selection = body.select.clone();
    let outcome = ask
        .run(&hub, move |_, change| {
            change.claim(|db, _| claims::links::reopen(db, &body.select))?;
            links::undo(change, &body.select)
        })
        .await?;
    let (restored_permits, resumed_grants, released_links) =
        (outcome.value.permits, outcome.value.grants, outcome.value.released);
    let (changed, kept) = (outcome.value.changed, outcome.value.kept.clone());
    let mut opened = LinkChanges { changed, ..answers::changes(outcome) };
    opened.warnings.extend(kept.iter().take(5).map(|(operands, links)| {
        format!("`smm link disable {operands}` still stands for {}", count(*links, "Link"))
    }));
    opened.warnings.extend(hub.read(move |db| answers::wider_disables(db, &selection)).await?);
    Ok(Json(LinksUndone { opened, restored_permits, resumed_grants, released_links }))
}

/// List the wanted Links from this automation's node, without reasons
#[utoipa::path(get, path = "/api/v1/automation/links", operation_id = "automationLinks", responses((status = 200, body = [Reach])))]
pub async fn of_automation(hub: Hub, caller: Caller) -> Result<Json<Vec<Reach>>> {
    let mesh = hub.mesh();
    hub.read(move |db| views::outbound(db, &mesh, &caller.own_node()?)).await.map(Json)
}

/// For a change of the caller's own permits.
async fn permit(
    hub: &Hub,
    ask: Ask,
    patterns: Vec<Pattern>,
    is_direct: bool,
    work: impl FnOnce(&mut Change<'_>, &[Pattern]) -> Result<links::Opened> + Send + 'static,
) -> Result<LinkChanges> {
    let (actor, own) = (ask.by.actor.clone(), patterns.clone());
    let outcome = ask.run(hub, move |_, change| work(change, &own)).await?;
    hub.run(move |hub| answers::opened(hub, &actor, &patterns, is_direct, outcome)).await
}

fn refuse_blocked(hub: &Hub, patterns: &[Pattern]) -> Result<()> {
    let barriers = hub.folder.barriers();
    match patterns.iter().find_map(|it| barriers.block_on(&it.link()?, &Default::default())) {
        Some(block) => Err(Error::blocked_by_root(block)),
        None => Ok(()),
    }
}

fn only(link: Option<Link>) -> Result<Link> {
    link.ok_or_else(|| Error::internal("the record has vanished"))
}
