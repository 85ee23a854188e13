use axum::Json;
use smm_api::{
    DeviceChanged, FinishSso, MapGroup, Mutation, SSO_REDIRECT, SetSso, Sso, SsoBegun, SsoFinished,
    UnmapGroup,
};
use smm_model::NodeId;
use smm_model::code::CodeKind;

use super::connection::Connection;
use super::wire::{Body, Path, SMALL_BODY};
use crate::commands::claims::operators::single_sign_on;
use crate::commands::sso::{people, settings, sign_in};
use crate::commands::{Ask, Change, devices};
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::authority::RequestedKey;
use crate::identity::sso::{check_settings, discover};
use crate::store::{Author, ProviderRow};
use crate::views;

/// Begin a single sign-on, and get the provider's link
#[utoipa::path(post, path = "/api/v1/sso/begin", operation_id = "beginSso", responses((status = 200, body = SsoBegun)))]
pub async fn begin(hub: Hub) -> Result<Json<SsoBegun>> {
    sign_in::begin(&hub, SSO_REDIRECT).await.map(Json)
}

/// Trade the provider's response for a certificate
#[utoipa::path(post, path = "/api/v1/sso/finish", operation_id = "finishSso", request_body = FinishSso, responses((status = 200, body = SsoFinished)))]
pub async fn finish(
    hub: Hub,
    connection: Connection,
    Body(body): Body<FinishSso, SMALL_BODY>,
) -> Result<Json<SsoFinished>> {
    let key = RequestedKey::from_request(&body.certificate_signing_request_pem)?;
    let arrival = sign_in::receive(&hub, SSO_REDIRECT, &body.attempt, &body.response).await?;
    let ask = Ask::by(Author { origin: connection.origin, ..Author::named("") });
    let finished = ask.run(&hub, move |hub, change| {
        let (principal, enrolment) =
            arrival.log_in(change, "cli", hub.settings.certificate_life)?;
        let certificate = hub.registrar().certify(&principal, enrolment, &key, change.now)?;
        if hub.authority.file().outgoing.is_some() {
            change.note_move(enrolment, true)?;
        }
        Ok(SsoFinished {
            device_id: principal.name,
            rights: principal.rights,
            ends_at: arrival.fixed_end(),
            certificate,
        })
    });
    Ok(Json(finished.await?.value))
}

/// Show the provider of single sign-on, and the roles of its groups
#[utoipa::path(get, path = "/api/v1/control/sso", operation_id = "showSso", responses((status = 200, body = Sso)))]
pub async fn show(hub: Hub) -> Result<Json<Sso>> {
    answer(&hub, None).await
}

/// Set the provider of single sign-on; the caller must have no scope
#[utoipa::path(post, path = "/api/v1/control/sso", operation_id = "setSso", request_body = SetSso, responses((status = 200, body = Sso)))]
pub async fn set(hub: Hub, ask: Ask, Body(body): Body<SetSso>) -> Result<Json<Sso>> {
    let ask = ask.once("sso.set", (), &body)?;
    // Before the hub calls any address for this caller.
    let early = ask.clone();
    hub.run(move |hub| early.check_claims(&hub.store, single_sign_on)).await?;
    let SetSso { mut provider, client_secret, .. } = body;
    check_settings(&provider, client_secret.as_deref())?;
    let (endpoints, created_by) = (discover(&mut provider).await?, ask.by.actor.clone());
    let row = ProviderRow { settings: provider, endpoints, client_secret, created_by };
    change(&hub, ask, move |change| settings::set(change, row)).await
}

/// Turn single sign-on off, end its logins, and forget the roles; the caller must have no scope
#[utoipa::path(post, path = "/api/v1/control/sso/remove", operation_id = "removeSso", request_body = Mutation, responses((status = 200, body = Sso)))]
pub async fn remove(hub: Hub, ask: Ask, Body(body): Body<Mutation>) -> Result<Json<Sso>> {
    change(&hub, ask.once("sso.off", (), &body)?, settings::turn_off).await
}

/// Give a group of the provider a role; the caller must have no scope
#[utoipa::path(post, path = "/api/v1/control/sso/roles", operation_id = "mapGroup", request_body = MapGroup, responses((status = 200, body = Sso)))]
pub async fn map(hub: Hub, ask: Ask, Body(body): Body<MapGroup>) -> Result<Json<Sso>> {
    change(&hub, ask.once("sso.map", (), &body)?, move |change| settings::map(change, &body)).await
}

/// Take a group's role away; the caller must have no scope
#[utoipa::path(post, path = "/api/v1/control/sso/roles/remove", operation_id = "unmapGroup", request_body = UnmapGroup, responses((status = 200, body = Sso)))]
pub async fn unmap(hub: Hub, ask: Ask, Body(body): Body<UnmapGroup>) -> Result<Json<Sso>> {
    let ask = ask.once("sso.unmap", (), &body)?;
    change(&hub, ask, move |change| settings::unmap(change, &body.group).map(|()| true)).await
}

/// Let a person who was revoked sign in again; the caller must have no scope
#[utoipa::path(post, path = "/api/v1/control/devices/{id}/admit", operation_id = "admitPerson", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = DeviceChanged)))]
pub async fn admit(
    hub: Hub,
    ask: Ask,
    Path(id): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<DeviceChanged>> {
    let (name, ask) = (id.clone(), ask.once("sso.admit", &id, &body)?);
    let admitted = ask.run(&hub, move |_, change| {
        change.claim(single_sign_on)?;
        people::admit(change, &name)
    });
    let changed = admitted.await?.value;
    let device = hub.read(move |db| Ok(views::device(devices::require(db, &id)?, db.now))).await?;
    let (paused_orders, voided_codes) = Default::default();
    Ok(Json(DeviceChanged { device, changed, invitation: None, paused_orders, voided_codes }))
}

async fn change(
    hub: &Hub,
    ask: Ask,
    work: impl FnOnce(&mut Change<'_>) -> Result<bool> + Send + 'static,
) -> Result<Json<Sso>> {
    let changed =
        ask.run(hub, |_, change| change.claim(single_sign_on).and_then(|()| work(change)));
    answer(hub, Some(changed.await?.value)).await
}

async fn answer(hub: &Hub, changed: Option<bool>) -> Result<Json<Sso>> {
    let (provider, roles) = hub.read(|db| Ok((db.sso_provider()?, db.sso_roles()?))).await?;
    let console = hub
        .settings
        .console
        .as_ref()
        .map(|it| format!("{}/", it.origin(hub.mesh().endpoint.host())));
    Ok(Json(Sso {
        has_client_secret: provider.as_ref().is_some_and(|it| it.client_secret.is_some()),
        created_by: provider.as_ref().map(|it| it.created_by.clone()),
        provider: provider.map(|it| it.settings),
        roles,
        redirect_uris: [SSO_REDIRECT.into()].into_iter().chain(console).collect(),
        hub_code: hub.registrar().code(CodeKind::Hub, NodeId::hub(), String::new()).encode(),
        changed,
    }))
}
