//! The HTTP API. Handlers only translate: the operations are in `links`, `nodes` and `hub`.

mod journal;
mod links;
mod nodes;
mod status;
mod wire;

use axum::Router;
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::Error;
use crate::hub::Hub;

/// Who is on the connection.
#[derive(Clone, Debug)]
pub struct Caller {
    pub actor: String,
}

pub fn router(hub: Hub) -> Router {
    let routes = OpenApiRouter::new()
        .routes(routes!(status::health))
        .routes(routes!(status::status))
        .routes(routes!(status::reconcile))
        .routes(routes!(links::list, links::create))
        .routes(routes!(links::show))
        .routes(routes!(links::disable_one))
        .routes(routes!(links::open))
        .routes(routes!(links::extend))
        .routes(routes!(links::disable))
        .routes(routes!(nodes::list, nodes::add))
        .routes(routes!(nodes::show))
        .routes(routes!(nodes::remove))
        .routes(routes!(journal::events))
        .routes(routes!(journal::audit));
    Router::from(routes)
        .fallback(async || Error::not_found("unknown-route", "there is no such route"))
        .method_not_allowed_fallback(async || {
            Error::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "wrong-method",
                "this route does not take that method",
            )
        })
        .with_state(hub)
}
