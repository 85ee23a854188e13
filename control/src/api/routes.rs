//! Every route, with who may use it.

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::{Extension, Router};
use smm_api::{Preview, Problem};
use utoipa::OpenApi;
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use super::{
    agent, console, devices, diagnostics, enrol, grants, guard, journal, keys, links, memory,
    metrics, nodes, orders, permits, policy, preview, query, requests, status,
};
use crate::error::{Error, Kind};
use crate::hub::Hub;
use crate::identity::access::Access;

#[derive(OpenApi)]
#[openapi(
    info(title = "smm", description = "The control API, on the Unix socket and over mutual TLS."),
    components(schemas(Preview, Problem))
)]
struct Document;

fn table() -> Vec<(Access, UtoipaMethodRouter)> {
    use Access::{Agent, AnyIdentity, Automation, Invite, Public, Read, Renewal, SignIn, Write};
    vec![
        (Public, routes!(status::health)),
        (Public, routes!(status::openapi)),
        (Public, routes!(enrol::device)),
        (Public, routes!(enrol::agent)),
        (Public, routes!(enrol::job)),
        (Public, routes!(enrol::audience)),
        (Renewal, routes!(enrol::renew)),
        (AnyIdentity, routes!(status::whoami)),
        (Agent, routes!(agent::view)),
        (Agent, routes!(agent::heartbeat)),
        (Agent, routes!(agent::leave)),
        (Agent, routes!(agent::findings)),
        (Agent, routes!(requests::ask)),
        (Agent, routes!(requests::renew)),
        (Agent, routes!(requests::release)),
        (Agent, routes!(orders::claim)),
        (Agent, routes!(orders::renew)),
        (Agent, routes!(orders::report)),
        (Automation, routes!(links::of_automation)),
        (Read, routes!(metrics::scrape)),
        (Read, routes!(status::status)),
        (Read, routes!(status::doctor)),
        (Read, routes!(links::list)),
        (Read, routes!(links::show)),
        (Write, routes!(links::create)),
        (Write, routes!(links::disable_one)),
        (Write, routes!(links::open)),
        (Write, routes!(links::extend)),
        (Write, routes!(links::disable)),
        (Write, routes!(links::release)),
        (Write, routes!(links::undo)),
        (Read, routes!(permits::list)),
        (Write, routes!(permits::end)),
        (Read, routes!(permits::blocks)),
        (Read, routes!(policy::plan)),
        (Write, routes!(policy::apply)),
        (Read, routes!(policy::revisions)),
        (Read, routes!(policy::revision)),
        (Read, routes!(orders::list)),
        (Read, routes!(orders::show)),
        (Read, routes!(orders::log)),
        (Write, routes!(orders::restart)),
        (Write, routes!(orders::steer)),
        (Read, routes!(nodes::list)),
        (Read, routes!(nodes::show)),
        (Read, routes!(nodes::metrics)),
        (Write, routes!(nodes::add)),
        (Write, routes!(nodes::remove)),
        (Write, routes!(nodes::replace)),
        (Write, routes!(nodes::rename)),
        (Write, routes!(nodes::quarantine)),
        (Write, routes!(nodes::release)),
        (Write, routes!(nodes::tag)),
        (Write, routes!(nodes::untag)),
        (Read, routes!(keys::list_keys)),
        (Invite, routes!(keys::add_key)),
        (Write, routes!(keys::revoke_key)),
        (Write, routes!(keys::resume_key)),
        (Read, routes!(keys::list_trusts)),
        (Invite, routes!(keys::add_trust)),
        (Write, routes!(keys::revoke_trust)),
        (Write, routes!(keys::resume_trust)),
        (Read, routes!(diagnostics::why)),
        (Read, routes!(diagnostics::denied)),
        (Read, routes!(diagnostics::denied_gaps)),
        (Read, routes!(requests::list)),
        (Write, routes!(requests::approve)),
        (Write, routes!(requests::deny)),
        (Read, routes!(grants::list)),
        (Write, routes!(grants::add)),
        (Write, routes!(grants::resume)),
        (Write, routes!(grants::remove)),
        (Read, routes!(devices::list)),
        (Invite, routes!(devices::add)),
        (Write, routes!(devices::revoke)),
        (Invite, routes!(devices::reenroll)),
        (SignIn, routes!(console::link)),
        (Read, routes!(console::pairs)),
        (Read, routes!(journal::events)),
        (Read, routes!(journal::audit)),
    ]
}

/// Each with its preview, its tag and its problems.
fn described() -> Vec<(Access, UtoipaMethodRouter)> {
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = ResponseBuilder::new()
        .description("A problem")
        .content("application/problem+json", problem)
        .build();
    let mut all = table();
    let changes = all.iter().filter(|(access, _)| matches!(access, Access::Write | Access::Invite));
    all.extend(Vec::from_iter(changes.map(|(access, route)| (*access, preview::twin(route)))));
    // A pass changes the kernel, and has no preview.
    all.push((Access::Write, routes!(status::reconcile)));
    for (access, (_, paths, _)) in &mut all {
        for operation in
            paths.paths.values_mut().flat_map(|it| [&mut it.get, &mut it.post]).flatten()
        {
            operation.tags = Some(vec![access.heading().into()]);
            operation.responses.responses.insert("default".into(), problem.clone().into());
        }
    }
    all
}

/// The OpenAPI document, as JSON.
pub fn document() -> anyhow::Result<String> {
    let routes = described().into_iter().map(|(_, route)| route);
    Ok(routes
        .fold(OpenApiRouter::with_openapi(Document::openapi()), OpenApiRouter::routes)
        .into_openapi()
        .to_json()?)
}

pub fn router(hub: &Hub) -> anyhow::Result<Router> {
    let (mut routes, queues) = (OpenApiRouter::new(), memory::Queues::new());
    for (access, (schemas, paths, mut handler)) in described() {
        for (path, item) in &paths.paths {
            let queue = queues.of(access, path, item.get.is_some());
            handler = handler.route_layer(from_fn_with_state(queue, memory::admit));
            for operation in [&item.get, &item.post].into_iter().flatten() {
                // Agents of other releases, and scrapers, may send what this one does not know.
                if path.starts_with("/api/v1/control/") || access == Access::Automation {
                    let known = query::Parameters::of(operation);
                    handler = handler.route_layer(from_fn_with_state(known, query::check));
                }
            }
        }
        let guard = from_fn_with_state((hub.clone(), access), guard::guard);
        routes = routes.routes((schemas, paths, handler.route_layer(guard)));
    }
    Ok(Router::from(routes)
        .fallback(async || Error::new(Kind::UnknownRoute, "there is no such route"))
        .method_not_allowed_fallback(async || {
            Error::new(Kind::WrongMethod, "this route does not take that method")
        })
        .layer(Extension(status::Document(document()?.into())))
        .layer(Extension(agent::TunnelCreated::watch(hub)?))
        .layer(Extension(Arc::new(enrol::BadCodes::default())))
        .with_state(()))
}
