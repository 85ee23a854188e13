//! The CA. It concerns the whole hub, so only an admin with no scope changes it.

use axum::Json;
use smm_api::{CaChanged, CaStatus, CertificateHolder, FinishRotation, Mutation};

use super::wire::Body;
use crate::commands::{Ask, ca_rotation, claims, hubs};
use crate::diagnostics::ca;
use crate::error::Result;
use crate::hub::Hub;

/// Show the CA and, during a rotation, who has yet to move
#[utoipa::path(get, path = "/api/v1/control/ca", operation_id = "showCa", responses((status = 200, body = CaStatus)))]
pub async fn show(hub: Hub) -> Result<Json<CaStatus>> {
    hub.run(ca::status).await.map(Json)
}

/// Make a new CA; the old one's certificates are accepted until the rotation is finished
#[utoipa::path(post, path = "/api/v1/control/ca/rotate", operation_id = "rotateCa", request_body = Mutation, responses((status = 200, body = CaChanged)))]
pub async fn rotate(hub: Hub, ask: Ask, Body(body): Body<Mutation>) -> Result<Json<CaChanged>> {
    let ask = ask.once("ca.rotate", (), &body)?;
    let started = ask.run(&hub, |hub, change| {
        change.claim(|_, _| claims::whole_hub())?;
        // One that took over without the new CA would make another.
        hubs::require_all_in_reach(hub)?;
        ca_rotation::start(change, &hub.authority.file())
    });
    answer(&hub, started.await?.value, Vec::new()).await
}

/// Refuse the old CA's certificates from now on; 409 while some have yet to move
#[utoipa::path(post, path = "/api/v1/control/ca/finish", operation_id = "finishCaRotation", request_body = FinishRotation, responses((status = 200, body = CaChanged)))]
pub async fn finish(
    hub: Hub,
    ask: Ask,
    Body(body): Body<FinishRotation>,
) -> Result<Json<CaChanged>> {
    let finished = ask.once("ca.finish", (), &body)?.run(&hub, move |hub, change| {
        // Before the refusal that names every node and login.
        change.claim(|_, _| claims::whole_hub())?;
        ca_rotation::finish(change, &hub.authority.file(), body.force)
    });
    let locked_out = finished.await?.value;
    answer(&hub, locked_out.is_some(), locked_out.unwrap_or_default()).await
}

async fn answer(
    hub: &Hub,
    changed: bool,
    locked_out: Vec<CertificateHolder>,
) -> Result<Json<CaChanged>> {
    let ca = hub.run(|hub| ca_rotation::catch_up(hub).and_then(|()| ca::status(hub))).await?;
    Ok(Json(CaChanged { ca, changed, locked_out }))
}
