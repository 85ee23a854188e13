//! Finds out who calls, before the body is read.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use smm_api::{ACTIVE_HUB_PATH, RENEW_HEADER};

use super::connection::Connection;
use crate::commands::{Ask, ca_rotation, presence};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::identity::access::Access;
use crate::identity::caller::{Caller, Proof};
use crate::identity::standing::Standing;

pub async fn guard(
    State((hub, access)): State<(Hub, Access)>,
    connection: Connection,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let Connection { proof, origin, urgent } = connection;
    if !is_served_by_standby(&request, &proof) {
        hub.failover.require_active()?;
    }
    let hub = if urgent { hub } else { hub.in_background() };
    let signed_by = match &proof {
        Proof::Certificate(presented) => Some(presented.signed_by.clone()),
        _ => None,
    };
    if access == Access::KnownAgent {
        let known = match hub.remembered.fresh(&proof) {
            Some(known) => known,
            None => hub.run(move |hub| hub.remembered.check(&proof, &hub.store)).await?,
        };
        access.admit(&known.caller)?;
        request.extensions_mut().insert(known);
    } else if access != Access::Public {
        let caller =
            hub.run(move |hub| proof.check_in(&hub.store, access == Access::Renewal)).await?;
        presence::note_use(&hub, &caller, origin);
        ca_rotation::note_certificate(&hub, &caller);
        access.admit(&caller)?;
        request.extensions_mut().insert(Ask::by_caller(&caller, origin, access));
        request.extensions_mut().insert(caller);
    }
    request.extensions_mut().insert(hub);
    let mut response = next.run(request).await;
    if signed_by.is_some_and(|ca| ca.standing() == Standing::Outgoing) {
        response.headers_mut().insert(RENEW_HEADER, HeaderValue::from_static("true"));
    }
    Ok(response)
}

/// None of these needs the database.
pub fn is_served_by_standby(request: &Request, proof: &Proof) -> bool {
    match request.uri().path() {
        ACTIVE_HUB_PATH | "/healthz" | "/api/v1/openapi.json" => true,
        "/api/v1/control/hubs" => matches!(proof, Proof::Local(_)) && request.method().is_safe(),
        _ => false,
    }
}

/// Lets a handler take these as arguments.
macro_rules! from_request {
    ($($type:ty),*) => {$(
        impl<S: Sync> FromRequestParts<S> for $type {
            type Rejection = Error;

            async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
                parts.extensions.get().cloned().ok_or_else(|| Error::internal("the route has no guard"))
            }
        }
    )*};
}

from_request!(Hub, Ask, Caller, Connection);
