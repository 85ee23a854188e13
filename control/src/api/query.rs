//! A query that would be misread is refused, since the answer could pass for an all-clear.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use smm_model::access::Selector;
use smm_model::text::quoted;
use utoipa::openapi::RefOr;
use utoipa::openapi::path::{Operation, ParameterIn};

use crate::commands::nodes::lookup;
use crate::error::{Error, Result};
use crate::hub::Hub;

const NODE_FILTERS: [&str; 3] = ["nodeId", "sourceNodeId", "targetNodeId"];

/// The query parameters that the OpenAPI document gives a route.
#[derive(Clone)]
pub struct Parameters(Arc<[String]>);

impl Parameters {
    pub fn of(operation: &Operation) -> Self {
        let all = operation.parameters.iter().flatten();
        let names = all.filter_map(|parameter| match parameter {
            RefOr::T(it) if it.parameter_in == ParameterIn::Query => Some(it.name.clone()),
            _ => None,
        });
        Self(names.collect())
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|known| known == name)
    }
}

pub async fn check(
    State(known): State<Parameters>,
    hub: Hub,
    request: Request,
    next: Next,
) -> Result<Response> {
    let given: Vec<(String, String)> =
        serde_urlencoded::from_str(request.uri().query().unwrap_or_default())
            .map_err(Error::invalid)?;
    if let Some((name, _)) = given.iter().find(|(name, _)| !known.has(name)) {
        let taken = if known.0.is_empty() { "none".into() } else { known.0.join(", ") };
        return Err(Error::invalid(format!("unknown query parameter {}", quoted(name)))
            .hint(format!("this route takes {taken}")));
    }
    // Only a list answers with nothing. `why` has a cause for an unknown node.
    let is_list = known.has("limit");
    let filters = given.iter().filter(|(name, _)| is_list && NODE_FILTERS.contains(&name.as_str()));
    for node in filters.filter_map(|(_, value)| value.parse::<Selector>().ok()) {
        // A node that was removed still has a history.
        hub.read(move |db| match node.node() {
            Some(id) if db.node_was_removed(id)? => Ok(()),
            _ => lookup::require_selector(db, &node),
        })
        .await?;
    }
    Ok(next.run(request).await)
}
