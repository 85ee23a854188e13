//! A standby passes the requests on its socket to the active hub, in the name of the local user.

use std::pin::Pin;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE, TRANSFER_ENCODING};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use serde_json::Value;
use smm_api::HubAddress;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::connection::{Connection, LOCAL_USER_HEADER};
use super::guard::is_served_by_standby;
use super::policy;
use crate::error::{Error, Kind, Result};
use crate::failover::{self, Election, Role};
use crate::hub::Hub;
use crate::identity::caller::Proof;

/// Time for a standby to take over from a hub that has just failed.
const PATIENCE: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(100);
/// A hub that has handed over may still answer the request that made it do so.
const LAST_WORD: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq, Eq)]
enum Active {
    Here,
    There(HubAddress),
}

enum Failure {
    NothingDone,
    OutcomeUnknown,
}

type Replaced = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The API, for the socket.
pub fn around(api: Router, hub: &Hub) -> Router {
    api.layer(from_fn_with_state(hub.clone(), pass_on))
}

async fn pass_on(
    State(hub): State<Hub>,
    Connection { proof, .. }: Connection,
    request: Request,
    next: Next,
) -> Result<Response> {
    let is_for_here =
        hub.failover.look(|it, _| it.role == Role::Serving || it.membership.is_alone());
    let user = match &proof {
        Proof::Local(user) if !is_for_here && !is_served_by_standby(&request, &proof) => user,
        _ => return Ok(next.run(request).await),
    };
    let (head, body) = request.into_parts();
    let body = to_bytes(body, policy::MAX_BODY).await;
    let body = body
        .map_err(|_| Error::new(Kind::BodyTooLarge, "the body is too large, or was cut short"))?;
    let (end, mut may_be_stored) = (Instant::now() + PATIENCE, false);
    while Instant::now() < end {
        let there = match timeout_at(end, hub.failover.until(active)).await {
            Ok(Active::Here) => return Ok(next.run(Request::from_parts(head, body.into())).await),
            Ok(Active::There(there)) => there,
            Err(_) => break,
        };
        let mut replaced: Replaced = Box::pin(until_replaced(hub.clone(), there.clone()));
        let request = request_to(&hub, &there, &head, body.clone(), user)?;
        let sent = tokio::select! {
            sent = send(request) => sent,
            () = &mut replaced => Err(Failure::OutcomeUnknown),
        };
        match sent {
            Ok(answer) => return Ok(hand_back(answer, replaced)),
            Err(Failure::OutcomeUnknown) if head.method != Method::GET => {
                may_be_stored = true;
                if !has_idempotency_key(&body) {
                    break;
                }
            }
            Err(_) => {}
        }
        sleep(PAUSE).await;
    }
    let doubt = if may_be_stored { ", and the change may have been stored" } else { "" };
    Err(Error::new(
        Kind::NoActiveHub,
        format!("this hub is a standby, no active hub answers it{doubt}"),
    )
    .hint("`sudo smm hub list` shows the state of each hub; `sudo smm-firewall block` still works"))
}

fn active(election: &Election, now: Duration) -> Option<Active> {
    if election.is_forwarding(now) {
        return Some(Active::Here);
    }
    election.active_elsewhere(now).cloned().map(Active::There)
}

/// Returns once another hub is active, or none has been for a while. A dead hub closes no connection.
async fn until_replaced(hub: Hub, there: HubAddress) {
    let there = Some(Active::There(there));
    loop {
        hub.failover.until(|it, now| (active(it, now) != there).then_some(())).await;
        if timeout(PATIENCE, hub.failover.until(active)).await.ok() != there {
            return sleep(LAST_WORD).await;
        }
    }
}

fn request_to(
    hub: &Hub,
    there: &HubAddress,
    head: &Parts,
    body: Bytes,
    user: &str,
) -> Result<reqwest::RequestBuilder> {
    let client =
        failover::client(hub.authority.file().current.der.clone()).map_err(Error::internal)?;
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    if !path.starts_with('/') {
        return Err(Error::new(Kind::UnknownRoute, "there is no such route"));
    }
    let request = client.request(head.method.clone(), format!("{}{path}", there.url()));
    let request = head
        .headers
        .get(CONTENT_TYPE)
        .into_iter()
        .fold(request, |it, kind| it.header(CONTENT_TYPE, kind));
    let secret = hub.failover.look(|election, _| election.membership.secret.clone());
    Ok(request.bearer_auth(secret).header(LOCAL_USER_HEADER, hex::encode(user)).body(body))
}

async fn send(request: reqwest::RequestBuilder) -> std::result::Result<reqwest::Response, Failure> {
    match request.send().await {
        Ok(answer) if answer.status() == StatusCode::MISDIRECTED_REQUEST => {
            Err(Failure::NothingDone)
        }
        Ok(answer) => Ok(answer),
        Err(error) if error.is_connect() => Err(Failure::NothingDone),
        Err(_) => Err(Failure::OutcomeUnknown),
    }
}

/// The body may be a stream, which then breaks off when its hub is replaced.
fn hand_back(answer: reqwest::Response, replaced: Replaced) -> Response {
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    for name in [CONNECTION, TRANSFER_ENCODING] {
        headers.remove(name);
    }
    let next = |(mut answer, mut replaced): (reqwest::Response, Replaced)| async move {
        let chunk = tokio::select! {
            chunk = answer.chunk() => chunk.map_err(std::io::Error::other)?,
            () = &mut replaced => return Err(std::io::Error::other("another hub has taken over")),
        };
        Ok(chunk.map(|chunk| (chunk, (answer, replaced))))
    };
    let chunks = futures_util::stream::try_unfold((answer, replaced), next);
    let mut response = Response::new(Body::from_stream(chunks));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

fn has_idempotency_key(body: &[u8]) -> bool {
    serde_json::from_slice::<Value>(body).is_ok_and(|body| body["idempotencyKey"].is_string())
}
