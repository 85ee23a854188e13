//! Gives each route that makes a change a twin, which only says what the change would do.

use std::sync::{Arc, OnceLock};

use axum::Json;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use utoipa::openapi::{Content, Paths, Ref, ResponseBuilder, Responses};
use utoipa_axum::router::UtoipaMethodRouter;

use crate::commands::Ask;

/// The route's handler must make its change through its [`Ask`].
pub fn twin((schemas, paths, handler): &UtoipaMethodRouter) -> UtoipaMethodRouter {
    let content = Content::new(Some(Ref::from_schema_name("Preview")));
    let answer = ResponseBuilder::new()
        .description("Its effects")
        .content("application/json", content)
        .build();
    let mut twins = Paths::new();
    for (path, mut item) in paths.paths.clone() {
        if let Some(operation) = &mut item.post {
            operation.operation_id =
                operation.operation_id.as_ref().map(|id| format!("{id}Preview"));
            operation.summary =
                Some(format!("Say what `POST {path}` would do, and change nothing"));
            operation.responses = Responses::from_iter([("200", answer.clone())]);
        }
        twins.paths.insert(format!("{path}/preview"), item);
    }
    (schemas.clone(), twins, handler.clone().route_layer(from_fn(only_preview)))
}

async fn only_preview(mut ask: Ask, mut request: Request, next: Next) -> Response {
    let effects = Arc::new(OnceLock::new());
    ask.preview = Some(effects.clone());
    request.extensions_mut().insert(ask);
    let refusal = next.run(request).await;
    effects.get().map_or(refusal, |preview| Json(preview).into_response())
}
