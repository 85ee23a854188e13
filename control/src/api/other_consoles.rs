//! What a page needs in order to find the active hub's console.

use axum::Json;
use axum::http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, ORIGIN};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::hub::Hub;

/// The one path that the pages of another hub's console may read.
pub const PATH: &str = "/active-hub";

/// The origins of the other hubs' consoles. Hubs that are reached by a tunnel may all have one,
/// and then a browser has nowhere to go.
pub fn origins(hub: &Hub) -> Vec<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".:/-_[]".contains(c);
    hub.failover.look(|election, _| {
        let others = election.membership.others().filter_map(|other| other.console.clone());
        let others = others.filter(|origin| Some(origin) != election.address.console.as_ref());
        others.filter(|origin| origin.chars().all(is_plain)).collect()
    })
}

/// Anybody may read it. The API's own route tells as much.
pub fn answer(hub: &Hub, headers: &HeaderMap) -> Response {
    let others = origins(hub);
    let (is_here, active) = hub.failover.look(|election, now| {
        (election.is_forwarding(now), election.active_elsewhere(now).cloned())
    });
    let console =
        active.as_ref().and_then(|it| it.console.as_ref()).filter(|it| others.contains(it));
    let body = json!({"isHere": is_here, "activeConsole": console, "otherConsoles": others});
    let mut response = Json(body).into_response();
    let is_of_a_hub = |origin: &&HeaderValue| others.iter().any(|other| *origin == other);
    if let Some(origin) = headers.get(ORIGIN).filter(is_of_a_hub) {
        response.headers_mut().insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    }
    response
}
