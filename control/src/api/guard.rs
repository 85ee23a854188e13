//! Finds out who calls, before the body is read.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::HeaderValue;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use smm_api::{ACTIVE_HUB_PATH, RENEW_HEADER};
use smm_model::access::Right;

use super::connection::Connection;
use crate::commands::{Ask, ca_rotation, presence};
use crate::error::{Error, Result};
use crate::failover::Role;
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
    if !is_served_here(&hub, access, &request, &proof) {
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

/// Whether this hub serves it even if it is not the active one.
fn is_served_here(hub: &Hub, access: Access, request: &Request, proof: &Proof) -> bool {
    let is_local = matches!(proof, Proof::Local(_));
    match request.uri().path() {
        ACTIVE_HUB_PATH | "/healthz" | "/api/v1/openapi.json" => true,
        "/api/v1/control/hubs" => is_local && request.method().is_safe(),
        // A hub whose lease has lapsed may get it back, so its off switch must work meanwhile.
        _ => {
            is_local
                && matches!(access, Access::Change(rights) if rights.contains(&Right::Cut))
                && hub.failover.look(|election, _| election.role == Role::Serving)
        }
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
