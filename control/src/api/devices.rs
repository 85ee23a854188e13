use axum::http::Uri;
use axum::response::Response;
use axum::{Extension, Json};
use smm_api::{AddDevice, Device, DeviceChanged, Invitation, Mutation, NamePage, Reenroll};
use smm_model::NodeId;

use super::wire::{Body, Page, Path, Query};
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::{Caller, devices, enrolment};

/// List operators and automations, by name
#[utoipa::path(get, path = "/api/v1/control/devices", operation_id = "listDevices", params(NamePage), responses((status = 200, body = [Device])))]
pub async fn list(
    Extension(hub): Extension<Hub>,
    uri: Uri,
    Query(query): Query<NamePage>,
) -> Result<Response> {
    let page = Page::new(query.limit)?;
    hub.read(move |db| {
        let rows =
            db.devices()?.into_iter().filter(|row| Some(&row.rights.name) > query.cursor.as_ref());
        page.answer(&uri, rows.map(|row| (row.rights.name.clone(), devices::view(row, db.now))))
    })
    .await
}

/// Add an operator or an automation, and make its code
#[utoipa::path(post, path = "/api/v1/control/devices", operation_id = "addDevice", request_body = AddDevice, responses((status = 200, body = DeviceChanged)))]
pub async fn add(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<AddDevice>,
) -> Result<Json<DeviceChanged>> {
    let added = hub.write(move |hub, db| {
        let (key, registrar) = (body.idempotency_key, hub.registrar());
        let (changed, ticket) = caller.once(db, key, &("device.add", &body), None, |by| {
            let (changed, rights) = devices::add(db, by, &body)?;
            Ok((
                changed,
                rights
                    .map(|rights| registrar.issue(db, by, &rights, key, body.code_seconds))
                    .transpose()?,
            ))
        })?;
        let device = devices::view(devices::require(db, &body.device_id)?, db.now);
        Ok(DeviceChanged {
            device,
            changed,
            invitation: ticket.map(|ticket| registrar.invitation(ticket)),
        })
    });
    added.await.map(Json)
}

/// Revoke its certificates and codes, and end its streams
#[utoipa::path(post, path = "/api/v1/control/devices/{id}/revoke", operation_id = "revokeDevice", params(("id" = String, Path)), request_body = Mutation, responses((status = 200, body = DeviceChanged)))]
pub async fn revoke(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<NodeId>,
    Body(body): Body<Mutation>,
) -> Result<Json<DeviceChanged>> {
    let revoked = hub.write(move |_, db| {
        let request = ("device.revoke", &id, &body);
        let changed =
            caller.once(db, body.idempotency_key, &request, body.reason.as_deref(), |by| {
                enrolment::revoke(db, by, false, &id)
            })?;
        Ok(DeviceChanged {
            device: devices::view(devices::require(db, &id)?, db.now),
            changed,
            invitation: None,
        })
    });
    revoked.await.map(Json)
}

/// Revoke it, and make a code for the same rights
#[utoipa::path(post, path = "/api/v1/control/devices/{id}/reenroll", operation_id = "reenrollDevice", params(("id" = String, Path)), request_body = Reenroll, responses((status = 200, body = Invitation)))]
pub async fn reenroll(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<NodeId>,
    Body(body): Body<Reenroll>,
) -> Result<Json<Invitation>> {
    let invited = hub.write(move |hub, db| {
        let (key, registrar) = (body.idempotency_key, hub.registrar());
        let ticket = caller.once(
            db,
            key,
            &("device.reenroll", &id, &body),
            body.reason.as_deref(),
            |by| registrar.issue(db, by, &devices::reenroll(db, by, &id)?, key, body.code_seconds),
        )?;
        Ok(registrar.invitation(ticket))
    });
    invited.await.map(Json)
}
