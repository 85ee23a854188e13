//! Finds out who calls, before the body is read.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use smm_api::{ACTIVE_HUB_PATH, HEARTBEAT_PATH, HubAddress, RENEW_HEADER, STANDBYS_HEADER};
use smm_model::access::Right;

use super::connection::{Connection, LOCAL_USER_HEADER};
use crate::commands::{Ask, ca_rotation, presence};
use crate::error::{Error, Result};
use crate::failover::{Failover, Role};
use crate::hub::Hub;
use crate::identity::access::Access;
use crate::identity::caller::{Caller, Proof};
use crate::identity::standing::Standing;

pub async fn guard(
    State((hub, access)): State<(Hub, Access)>,
    mut connection: Connection,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    if let Some(user) = user_on_standby(&hub, request.headers())? {
        (connection.proof, connection.urgent) = (Proof::Local(user), true);
        request.extensions_mut().insert(connection.clone());
    }
    let Connection { proof, origin, urgent } = connection;
    if !is_served_here(&hub, access, &request, &proof) {
        hub.failover.require_active()?;
    }
    if request.uri().path() == HEARTBEAT_PATH {
        hub.gathering.wait_for_other_reports().await;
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
    // An agent has the hubs in its view.
    let is_agents = matches!(access, Access::Agent | Access::KnownAgent);
    let failover = (!is_agents).then(|| hub.failover.clone());
    request.extensions_mut().insert(hub);
    let mut response = next.run(request).await;
    // Not the roster's standbys: in the answer to a promotion, those lack the hub that matters.
    let standbys = failover.map(|failover| {
        failover.look(|it, _| Vec::from_iter(it.membership.others().map(HubAddress::url)).join(" "))
    });
    if let Some(Ok(urls)) = standbys.filter(|urls| !urls.is_empty()).map(HeaderValue::try_from) {
        response.headers_mut().insert(STANDBYS_HEADER, urls);
    }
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

pub fn has_hubs_secret(failover: &Failover, headers: &HeaderMap) -> bool {
    let secret =
        headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    secret.is_some_and(|secret| failover.is_a_hub(secret))
}

/// Whether this hub serves it even if it is not the active one.
fn is_served_here(hub: &Hub, access: Access, request: &Request, proof: &Proof) -> bool {
    // A hub whose lease has lapsed may get it back, so its off switch must work meanwhile.
    let is_own_cut = matches!(proof, Proof::Local(_))
        && matches!(access, Access::Change(rights) if rights.contains(&Right::Cut))
        && hub.failover.look(|election, _| election.role == Role::Serving);
    is_own_cut || is_served_by_standby(request, proof)
}

/// Whoever may open a standby's socket is an operator, as on the active hub's.
fn user_on_standby(hub: &Hub, headers: &HeaderMap) -> Result<Option<String>> {
    let Some(user) = headers.get(LOCAL_USER_HEADER) else { return Ok(None) };
    let is_from_a_hub = has_hubs_secret(&hub.failover, headers)
        && !hub.failover.look(|election, _| election.membership.is_alone());
    let user = hex::decode(user).ok().and_then(|user| String::from_utf8(user).ok());
    let refusal = || Error::forbidden("only a hub of this mesh may speak for a user on its socket");
    user.filter(|_| is_from_a_hub).map(Some).ok_or_else(refusal)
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
