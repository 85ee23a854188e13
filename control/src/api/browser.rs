//! What stands between a browser and the API: where a call comes from, and whose session it has.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::{Next, from_fn_with_state, map_response_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;
use smm_api::SsoBegun;

use super::connection::Connection;
use super::wire::{Body, SMALL_BODY};
use super::{assets, other_consoles};
use crate::commands::{Ask, sso};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::identity::access::Access;
use crate::identity::caller::{Proof, Session};
use crate::identity::sessions::{Keys, Sessions};
use crate::settings::ConsoleSettings;
use crate::store::Author;

const SESSION_HEADER: &str = "x-smm-session";
const HARDENING: [(&str, &str); 6] = [
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

#[derive(Clone)]
struct Site {
    hub: Hub,
    settings: Arc<ConsoleSettings>,
}

#[derive(Deserialize)]
struct SignIn {
    token: String,
}

#[derive(Deserialize)]
struct SsoResponse {
    attempt: String,
    response: String,
}

pub fn router(hub: Hub, settings: ConsoleSettings, api: Router) -> Router {
    let site = Site { hub, settings: Arc::new(settings) };
    Router::new()
        .route("/sign-in", post(sign_in))
        .route("/sign-out", post(sign_out))
        .route("/sso", get(offers_sso))
        .route("/sso/begin", post(begin_sso))
        .route("/sso/finish", post(finish_sso))
        .route_layer(from_fn_with_state(site.clone(), require_active))
        .route(other_consoles::PATH, get(show_active_hub))
        .with_state(site.clone())
        .merge(assets::router())
        .fallback_service(api.layer(from_fn_with_state(site.clone(), lend_proof)))
        .layer(from_fn_with_state(site.clone(), check_origin))
        .layer(map_response_with_state(site, harden))
}

async fn harden(State(site): State<Site>, mut response: Response) -> Response {
    let others = other_consoles::origins(&site.hub);
    let others =
        String::from_iter(others.iter().map(|it| format!(" {it}{}", other_consoles::PATH)));
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'{others}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let policy = policy.try_into().unwrap_or(HeaderValue::from_static("default-src 'none'"));
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, policy);
    for (name, value) in HARDENING {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn check_origin(State(site): State<Site>, request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    let origins = site.settings.origins_for(text(headers, HOST), site.hub.mesh().endpoint.host());
    if origins.is_empty() {
        let detail = "the console is not served under this name";
        return Err(Error::new(Kind::WrongHost, detail)
            .hint("use the address that `smm console` prints, or set Control__ConsoleUrl"));
    }
    let may_have_none = request.method().is_safe() && !headers.contains_key(ORIGIN);
    let is_for_any = request.uri().path() == other_consoles::PATH;
    if !may_have_none && !is_for_any && !origins.iter().any(|own| own == text(headers, ORIGIN)) {
        let detail = "this call does not come from the console's own pages";
        return Err(Error::new(Kind::WrongOrigin, detail));
    }
    Ok(next.run(request).await)
}

async fn require_active(
    State(site): State<Site>,
    request: Request,
    next: Next,
) -> Result<Response> {
    site.hub.failover.require_active()?;
    Ok(next.run(request).await)
}

async fn show_active_hub(State(site): State<Site>, headers: HeaderMap) -> Response {
    other_consoles::answer(&site.hub, &headers)
}

/// The API's own guard then judges the session, as it does any proof.
async fn lend_proof(
    State(site): State<Site>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    // A hub that has stepped down has no sessions, and this says why.
    site.hub.failover.require_active()?;
    let proof = Proof::Console(site.session(request.headers())?);
    let origin = request.extensions().get::<Connection>().and_then(|peer| peer.origin);
    request.extensions_mut().insert(Connection { proof, origin, urgent: true });
    Ok(next.run(request).await)
}

async fn sign_in(
    State(site): State<Site>,
    connection: Connection,
    headers: HeaderMap,
    Body(body): Body<SignIn, 1024>,
) -> Result<Response> {
    open_session(&site, site.hub.sessions.spend(&body.token)?, &connection, &headers).await
}

async fn offers_sso(State(site): State<Site>) -> Result<Json<bool>> {
    site.hub.in_background().read(|db| Ok(Json(db.sso_provider()?.is_some()))).await
}

async fn begin_sso(State(site): State<Site>, headers: HeaderMap) -> Result<Json<SsoBegun>> {
    sso::sign_in::begin(&site.hub.in_background(), &redirect_uri(&headers)).await.map(Json)
}

async fn finish_sso(
    State(site): State<Site>,
    connection: Connection,
    headers: HeaderMap,
    Body(SsoResponse { attempt, response }): Body<SsoResponse, SMALL_BODY>,
) -> Result<Response> {
    let (hub, life) = (site.hub.in_background(), site.settings.session_life);
    let arrival = sso::sign_in::receive(&hub, &redirect_uri(&headers), &attempt, &response).await?;
    let ask = Ask::by(Author { origin: connection.origin, ..Author::named("") });
    let stored = ask.run(&hub, move |_, change| {
        let (_, enrolment) = arrival.log_in(change, "console", life)?;
        change.note_in_browser(enrolment).map(|()| enrolment)
    });
    let enrolment = stored.await?.value;
    let link = site.hub.read(move |db| Sessions::link_of(db, enrolment)).await?;
    open_session(&site, link.into(), &connection, &headers).await
}

/// The console's own first page. The origin has been checked, and a tunnel may give it any port.
fn redirect_uri(headers: &HeaderMap) -> String {
    format!("{}/", text(headers, ORIGIN))
}

async fn open_session(
    site: &Site,
    link: Arc<Session>,
    connection: &Connection,
    headers: &HeaderMap,
) -> Result<Response> {
    let life = site.settings.session_life;
    let (caller, keys) =
        site.hub.run(move |hub| hub.store.read(|db| hub.sessions.open(db, &link, life))).await?;
    let ask = Ask::by_caller(&caller, connection.origin, Access::InScope);
    ask.run(&site.hub, |_, change| change.did("console.sign-in", "console", json!({}))).await?;
    // The new cookie replaces the old, so nobody could sign that session out any more.
    if let Ok(replaced) = site.session(headers) {
        replaced.end();
        site.hub.store.wake_streams();
    }
    let cookie = set_cookie(headers, &keys.cookie, life.as_secs());
    Ok(([(SET_COOKIE, cookie)], Json(json!({"secret": keys.header}))).into_response())
}

async fn sign_out(State(site): State<Site>, headers: HeaderMap) -> Result<impl IntoResponse> {
    site.session(&headers)?.end();
    site.hub.store.wake_streams();
    Ok(([(SET_COOKIE, set_cookie(&headers, "", 0))], Json(json!({}))))
}

impl Site {
    fn session(&self, headers: &HeaderMap) -> Result<Arc<Session>> {
        let (name, header) = (cookie_name(headers), text(headers, SESSION_HEADER));
        // Other programs' cookies on this host need not be ASCII.
        let jar = headers.get(COOKIE).map(|jar| String::from_utf8_lossy(jar.as_bytes()));
        let jar = jar.unwrap_or_default();
        jar.split(';')
            .filter_map(|cookie| cookie.trim().strip_prefix(&name)?.strip_prefix('='))
            .map(|cookie| Keys { cookie: cookie.into(), header: header.into() })
            .find_map(|keys| self.hub.sessions.find(&keys))
            .ok_or_else(Session::missing)
    }
}

/// It has the port in it, so that tunnels to two hubs do not sign each other out.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = text(headers, HOST).rsplit(':').next().and_then(|port| port.parse::<u16>().ok());
    port.map_or("smm-console".into(), |port| format!("smm-console-{port}"))
}

fn set_cookie(headers: &HeaderMap, value: &str, seconds: u64) -> String {
    let secure = if text(headers, ORIGIN).starts_with("https:") { "; Secure" } else { "" };
    let name = cookie_name(headers);
    format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}")
}

fn text(headers: &HeaderMap, name: impl axum::http::header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
