use axum::Json;
use smm_api::{Cascade, Cascaded};
use smm_model::NodeId;

use super::wire::{Body, Path};
use crate::commands::{Ask, cascade};
use crate::error::Result;
use crate::hub::Hub;

/// Revoke an operator, and end all that it has opened or handed out
#[utoipa::path(post, path = "/api/v1/control/devices/{id}/cascade", operation_id = "revokeWithCascade", params(("id" = String, Path)), request_body = Cascade, responses((status = 200, body = Cascaded)))]
pub async fn revoke(
    hub: Hub,
    ask: Ask,
    Path(id): Path<NodeId>,
    Body(body): Body<Cascade>,
) -> Result<Json<Cascaded>> {
    let ask = ask.once("device.cascade", &id, &body)?;
    Ok(Json(
        ask.run(&hub, move |_, change| cascade::revoke(change, &id, body.keep_nodes)).await?.value,
    ))
}
