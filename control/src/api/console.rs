use axum::http::Uri;
use axum::response::Response;
use axum::{Extension, Json};
use smm_api::{ConsoleLink, PageQuery, Pair};

use super::wire::{Page, Query};
use crate::console;
use crate::error::Result;
use crate::hub::Hub;
use crate::identity::Caller;

/// Make a one-time link that signs a browser in to the console, as this operator
#[utoipa::path(post, path = "/api/v1/control/console", operation_id = "consoleLink", responses((status = 200, body = ConsoleLink)))]
pub async fn link(
    Extension(hub): Extension<Hub>,
    Extension(caller): Extension<Caller>,
) -> Result<Json<ConsoleLink>> {
    hub.run(move |hub| console::link(hub, &caller)).await.map(Json)
}

/// Count the active or drifted Links, by source and target
#[utoipa::path(get, path = "/api/v1/control/pairs", operation_id = "listPairs", params(PageQuery), responses((status = 200, body = [Pair])))]
pub async fn pairs(
    Extension(hub): Extension<Hub>,
    uri: Uri,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    let (page, skipped) = (Page::new(query.limit)?, query.cursor.unwrap_or(0));
    let skipped = skipped.min(u32::MAX.into());
    hub.read(move |db| page.answer(&uri, (skipped + 1..).zip(db.pairs(skipped, page.probe())?)))
        .await
}
