//! Every route, with who may use it.

use std::sync::{Arc, LazyLock};

use axum::middleware::from_fn_with_state;
use axum::{Extension, Router};
use smm_api::{Preview, Problem};
use smm_model::access::Right;
use utoipa::OpenApi;
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use super::{
    agent, ca, cascade, console, devices, diagnostics, enrol, grants, guard, journal, keys, leases,
    links, logins, memory, metrics, nodes, notifications, orders, permits, policy, preview, query,
    requests, sso, status,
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
    use Access::{
        Agent, AnyIdentity, Automation, Change, InScope, Invite, KnownAgent, Look, Public, Renewal,
        SignIn,
    };
    use Right::{Admin, Apply, Approve, Cut, Enrol, Link, Read};
    vec![
        (Public, routes!(status::health)),
        (Public, routes!(status::openapi)),
        (Public, routes!(super::hubs::active)),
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
        (Agent, routes!(super::direct_reports::call)),
        (Agent, routes!(super::direct_reports::report)),
        (KnownAgent, routes!(leases::ask)),
        (Agent, routes!(requests::ask)),
        (Agent, routes!(requests::renew)),
        (Agent, routes!(requests::release)),
        (Agent, routes!(orders::claim)),
        (Agent, routes!(orders::renew)),
        (Agent, routes!(orders::report)),
        (Automation, routes!(links::of_automation)),
        (Look(&[Read]), routes!(metrics::scrape)),
        (InScope, routes!(status::status)),
        (Look(&[Read]), routes!(status::doctor)),
        (InScope, routes!(links::list)),
        (InScope, routes!(links::show)),
        (Change(&[Link]), routes!(links::create)),
        (Change(&[Cut]), routes!(links::disable_one)),
        (Change(&[Link]), routes!(links::open)),
        (Change(&[Link]), routes!(links::extend)),
        (Change(&[Cut]), routes!(links::disable)),
        (Change(&[Link]), routes!(links::release)),
        (Change(&[Link]), routes!(links::undo)),
        (InScope, routes!(permits::list)),
        (Change(&[Cut, Link, Approve]), routes!(permits::end)),
        (InScope, routes!(permits::blocks)),
        (Look(&[Read, Apply]), routes!(policy::plan)),
        (Change(&[Apply]), routes!(policy::apply)),
        (Look(&[Read, Apply]), routes!(policy::revisions)),
        (Look(&[Read, Apply]), routes!(policy::revision)),
        (Look(&[Read, Apply]), routes!(orders::list)),
        (Look(&[Read, Apply]), routes!(orders::show)),
        (Look(&[Read, Apply]), routes!(orders::log)),
        (Change(&[Apply]), routes!(orders::restart)),
        (Change(&[Apply]), routes!(orders::steer)),
        (InScope, routes!(nodes::list)),
        (InScope, routes!(nodes::show)),
        (InScope, routes!(nodes::metrics)),
        (Change(&[Enrol]), routes!(nodes::add)),
        (Change(&[Enrol]), routes!(nodes::remove)),
        (Change(&[Enrol]), routes!(nodes::replace)),
        (Change(&[Enrol]), routes!(nodes::rename)),
        (Change(&[Cut]), routes!(nodes::quarantine)),
        (Change(&[Admin]), routes!(nodes::release)),
        (Change(&[Enrol]), routes!(nodes::tag)),
        (Change(&[Enrol]), routes!(nodes::untag)),
        (Look(&[Read, Enrol, Cut]), routes!(keys::list_keys)),
        (Invite(&[Enrol]), routes!(keys::add_key)),
        (Change(&[Enrol, Cut]), routes!(keys::revoke_key)),
        (Change(&[Enrol]), routes!(keys::resume_key)),
        (Look(&[Read, Enrol, Cut]), routes!(keys::list_trusts)),
        (Invite(&[Enrol]), routes!(keys::add_trust)),
        (Change(&[Enrol, Cut]), routes!(keys::revoke_trust)),
        (Change(&[Enrol]), routes!(keys::resume_trust)),
        (InScope, routes!(diagnostics::why)),
        (Look(&[Read]), routes!(diagnostics::denied)),
        (Look(&[Read]), routes!(diagnostics::denied_gaps)),
        (InScope, routes!(requests::list)),
        (InScope, routes!(requests::show)),
        (Change(&[Approve]), routes!(requests::approve)),
        (Change(&[Approve, Cut]), routes!(requests::deny)),
        (Look(&[Read]), routes!(notifications::list)),
        (Change(&[Admin]), routes!(notifications::add)),
        (Change(&[Admin]), routes!(notifications::test)),
        (Change(&[Admin]), routes!(notifications::remove)),
        (Look(&[Read]), routes!(ca::show)),
        (Change(&[Admin]), routes!(ca::rotate)),
        (Change(&[Admin]), routes!(ca::finish)),
        (Look(&[Read]), routes!(super::hubs::list)),
        (Invite(&[Admin]), routes!(super::hubs::add)),
        (Change(&[Admin]), routes!(super::hubs::promote)),
        (Change(&[Admin]), routes!(super::hubs::remove)),
        (InScope, routes!(grants::list)),
        (Change(&[Link]), routes!(grants::add)),
        (Change(&[Link]), routes!(grants::resume)),
        (Change(&[Cut, Link]), routes!(grants::remove)),
        (Look(&[Read]), routes!(devices::list)),
        (Invite(&[Admin]), routes!(devices::add)),
        (Change(&[Admin]), routes!(devices::revoke)),
        (Change(&[Admin]), routes!(cascade::revoke)),
        (Invite(&[Admin]), routes!(devices::reenroll)),
        (InScope, routes!(logins::list)),
        (Invite(&[]), routes!(logins::add)),
        (Invite(&[]), routes!(logins::rotate)),
        (Change(&[]), routes!(logins::revoke)),
        (Public, routes!(sso::begin)),
        (Public, routes!(sso::finish)),
        (Look(&[Read]), routes!(sso::show)),
        (Invite(&[Admin]), routes!(sso::set)),
        (Change(&[Admin]), routes!(sso::remove)),
        (Invite(&[Admin]), routes!(sso::map)),
        (Change(&[Admin]), routes!(sso::unmap)),
        (Change(&[Admin]), routes!(sso::admit)),
        (SignIn, routes!(console::link)),
        (InScope, routes!(console::pairs)),
        (InScope, routes!(journal::events)),
        (Look(&[Read]), routes!(journal::audit)),
        (Look(&[Read]), routes!(super::history::access)),
        (Look(&[Read]), routes!(super::history::flows)),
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
    let changes =
        all.iter().filter(|(access, _)| matches!(access, Access::Change(_) | Access::Invite(_)));
    all.extend(Vec::from_iter(changes.map(|(access, route)| (*access, preview::twin(route)))));
    // A pass changes the kernel, and has no preview.
    all.push((Access::Change(&[Right::Admin]), routes!(status::reconcile)));
    for (access, (_, paths, _)) in &mut all {
        for operation in
            paths.paths.values_mut().flat_map(|it| [&mut it.get, &mut it.post]).flatten()
        {
            operation.tags = Some(vec![access.heading()]);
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
        .layer(Extension(status::Document::new(LazyLock::new(|| Ok(document()?.into())))))
        .layer(Extension(agent::TunnelCreated::watch(hub)?))
        .layer(Extension(Arc::new(enrol::BadCodes::default())))
        .with_state(()))
}
