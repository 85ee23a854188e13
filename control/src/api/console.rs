use axum::Json;
use axum::http::Uri;
use axum::response::Response;
use smm_api::{ConsoleLink, PageQuery, Pair};
use smm_model::Time;

use super::wire::{Page, Query};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::identity::caller::Caller;
use crate::lock::lock;

/// Make a one-time link that signs a browser in to the console, as this operator
#[utoipa::path(post, path = "/api/v1/control/console", operation_id = "consoleLink", responses((status = 200, body = ConsoleLink)))]
pub async fn link(hub: Hub, caller: Caller) -> Result<Json<ConsoleLink>> {
    hub.run(move |hub| sign_in_link(hub, &caller)).await.map(Json)
}

/// Count the active or drifted Links, by source and target
#[utoipa::path(get, path = "/api/v1/control/pairs", operation_id = "listPairs", params(PageQuery), responses((status = 200, body = [Pair])))]
pub async fn pairs(
    hub: Hub,
    caller: Caller,
    uri: Uri,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    let (page, skipped) = (Page::new(query.limit)?, query.cursor.unwrap_or(0));
    let skipped = skipped.min(u32::MAX.into());
    let mut pairs =
        hub.read(move |db| db.pairs(skipped, page.probe(), &db.sight(&caller.rights)?)).await?;
    if hub.folder.is_disabled() {
        pairs.iter_mut().for_each(|pair| (pair.open, pair.draining) = (0, 0));
    }
    page.answer(&uri, (skipped + 1..).zip(pairs))
}

/// Refused unless control holds the port, since whoever does would be handed the token.
fn sign_in_link(hub: &Hub, caller: &Caller) -> Result<ConsoleLink> {
    let Some(settings) = &hub.settings.console else {
        return Err(Error::new(Kind::ConsoleOff, "the console is switched off")
            .hint("set Control__Console=true in /etc/smm/control.env, and restart smm-control"));
    };
    if let Some(cause) = &*lock(&hub.console_failure) {
        return Err(Error::new(
            Kind::ConsoleUnavailable,
            format!("the console is not being served: {cause}"),
        )
        .hint("see the Control__Console settings in /etc/smm/control.env"));
    }
    let (token, expires_at) = hub.sessions.invite(caller, Time::now())?;
    let url = format!("{}/#token={token}", settings.origin(hub.mesh().endpoint.host()));
    Ok(ConsoleLink { url, expires_at, tunnel: settings.tunnel() })
}
