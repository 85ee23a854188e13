use axum::Json;
use axum::http::Uri;
use axum::response::Response;
use smm_api::{AddKey, AddTrust, Key, KeyChanged, KeyKind, KeyName, Mutation, NamePage, RevokeKey};
use smm_model::NodeId;
use smm_model::code::{Code, CodeKind};

use super::nodes::close;
use super::wire::{Body, Page, Path, Query};
use crate::commands::closing::Command;
use crate::commands::{Ask, claims, keys};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::{issuers, job_tokens};
use crate::views;

/// Make a key that enrols many machines
#[utoipa::path(post, path = "/api/v1/control/keys", operation_id = "addKey", request_body = AddKey, responses((status = 200, body = KeyChanged)))]
pub async fn add_key(hub: Hub, ask: Ask, Body(body): Body<AddKey>) -> Result<Json<KeyChanged>> {
    let (name, request, ask) =
        (body.name.clone(), body.idempotency_key, ask.once("key.add", (), &body)?);
    let made_at = ask
        .run(&hub, move |hub, change| {
            change.claim(|db, _| claims::nodes::new_machines(db, &body.tags))?;
            keys::add_key(change, &hub.registrar(), &body)
        })
        .await?
        .value;
    let code =
        hub.registrar().code(CodeKind::Key, name.clone(), hub.authority.token(request, made_at));
    answer(&hub, KeyName { kind: KeyKind::Key, name }, true, Some(code)).await.map(Json)
}

/// Let CI jobs join by their OIDC tokens
#[utoipa::path(post, path = "/api/v1/control/trusts", operation_id = "addTrust", request_body = AddTrust, responses((status = 200, body = KeyChanged)))]
pub async fn add_trust(hub: Hub, ask: Ask, Body(body): Body<AddTrust>) -> Result<Json<KeyChanged>> {
    let (name, ask) = (body.name.clone(), ask.once("trust.add", (), &body)?);
    job_tokens::check_trust(&body.trust)?;
    issuers::read_keys(&body.trust.issuer).await?;
    let changed = ask
        .run(&hub, move |_, change| {
            change.claim(|db, _| claims::nodes::new_machines(db, &body.tags))?;
            keys::add_trust(change, &body)
        })
        .await?
        .value;
    let code = hub.registrar().code(CodeKind::Hub, NodeId::hub(), String::new());
    answer(&hub, KeyName { kind: KeyKind::Trust, name }, changed, Some(code)).await.map(Json)
}

/// List keys, by name
#[utoipa::path(get, path = "/api/v1/control/keys", operation_id = "listKeys", params(NamePage), responses((status = 200, body = [Key])))]
pub async fn list_keys(hub: Hub, uri: Uri, Query(query): Query<NamePage>) -> Result<Response> {
    list(&hub, &uri, query, KeyKind::Key).await
}

/// Revoke a key, and if asked remove the nodes that it enrolled
#[utoipa::path(post, path = "/api/v1/control/keys/{id}/revoke", operation_id = "revokeKey", params(("id" = String, Path)), request_body = RevokeKey, responses((status = 200, body = KeyChanged)))]
pub async fn revoke_key(
    hub: Hub,
    ask: Ask,
    Path(name): Path<NodeId>,
    Body(body): Body<RevokeKey>,
) -> Result<Json<KeyChanged>> {
    revoke(&hub, ask, KeyName { kind: KeyKind::Key, name }, body).await
}

/// Resume a key that a quarantine has suspended
#[utoipa::path(post, path = "/api/v1/control/keys/{id}/resume", operation_id = "resumeKey", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = KeyChanged)))]
pub async fn resume_key(
    hub: Hub,
    ask: Ask,
    Path(name): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<KeyChanged>> {
    resume(&hub, ask, KeyName { kind: KeyKind::Key, name }, body).await
}

/// List trusts, by name
#[utoipa::path(get, path = "/api/v1/control/trusts", operation_id = "listTrusts", params(NamePage), responses((status = 200, body = [Key])))]
pub async fn list_trusts(hub: Hub, uri: Uri, Query(query): Query<NamePage>) -> Result<Response> {
    list(&hub, &uri, query, KeyKind::Trust).await
}

/// Revoke a trust, and if asked remove the nodes that it enrolled
#[utoipa::path(post, path = "/api/v1/control/trusts/{id}/revoke", operation_id = "revokeTrust", params(("id" = String, Path)), request_body = RevokeKey, responses((status = 200, body = KeyChanged)))]
pub async fn revoke_trust(
    hub: Hub,
    ask: Ask,
    Path(name): Path<NodeId>,
    Body(body): Body<RevokeKey>,
) -> Result<Json<KeyChanged>> {
    revoke(&hub, ask, KeyName { kind: KeyKind::Trust, name }, body).await
}

/// Resume a trust that a quarantine has suspended
#[utoipa::path(post, path = "/api/v1/control/trusts/{id}/resume", operation_id = "resumeTrust", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = KeyChanged)))]
pub async fn resume_trust(
    hub: Hub,
    ask: Ask,
    Path(name): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<KeyChanged>> {
    resume(&hub, ask, KeyName { kind: KeyKind::Trust, name }, body).await
}

async fn list(hub: &Hub, uri: &Uri, query: NamePage, kind: KeyKind) -> Result<Response> {
    let (page, (all, nodes, now)) =
        (Page::new(query.limit)?, hub.read(|db| Ok((db.keys()?, db.nodes()?, db.now))).await?);
    let own = all
        .into_iter()
        .filter(|key| key.id.kind == kind && Some(&key.id.name) > query.cursor.as_ref());
    page.answer(uri, own.map(|key| (key.id.name.clone(), views::key(key, &nodes, now))))
}

async fn revoke(hub: &Hub, ask: Ask, id: KeyName, body: RevokeKey) -> Result<Json<KeyChanged>> {
    let keys::Revoked { changed, removed_nodes } =
        close(hub, ask, Command::RevokeKey(id.clone(), body)).await?;
    Ok(Json(KeyChanged { removed_nodes, ..answer(hub, id, changed, None).await? }))
}

async fn resume(hub: &Hub, ask: Ask, id: KeyName, body: Mutation) -> Result<Json<KeyChanged>> {
    let (own, ask) = (id.clone(), ask.once("key.resume", &id, &body)?);
    let resumed = ask.run(hub, move |_, change| {
        change.claim(|db, _| claims::nodes::resume_key(db, &own))?;
        let changed = keys::resume(change, &own, None)?;
        keys::require_usable(change, keys::require(change, &own)?)
            .map(|_| changed)
            .map_err(|error| Error::invalid(error.detail))
    });
    answer(hub, id, resumed.await?.value, None).await.map(Json)
}

async fn answer(hub: &Hub, id: KeyName, changed: bool, code: Option<Code>) -> Result<KeyChanged> {
    let key =
        hub.read(move |db| Ok(views::key(keys::require(db, &id)?, &db.nodes()?, db.now))).await?;
    Ok(KeyChanged { key, changed, code: code.map(|code| code.encode()), removed_nodes: Vec::new() })
}
