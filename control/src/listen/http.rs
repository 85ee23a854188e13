//! Serves one connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use axum::body::HttpBody;
use axum::response::Response;
use futures_util::TryFutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::api::Connection;

/// How long a handshake or a request's head may take, and a connection may be idle.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// For an agent, whose reports then need no handshake.
const AGENTS_HEAD_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_HEAD: usize = 16 * 1024;
/// TLS takes an answer of this length at once, so that hyper keeps none of it back.
const SHORT_ANSWER: u64 = 1024;
/// Accepting fails while descriptors or memory are short; trying again at once would spin.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    connection: Connection,
) {
    let service = service_fn(|request| call(&router, &connection, request));
    // A client that breaks off or talks nonsense is its own affair.
    let _ = http(HEAD_TIMEOUT).serve_connection(TokioIo::new(stream), service).await;
}

/// As [`serve`], over TLS. Each agent has a connection that is idle between its reports, and hyper's
/// buffers would be most of its memory. So hyper is dropped after a short answer, and begun anew.
pub async fn serve_agent(
    mut stream: impl AsyncBufRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    connection: Connection,
) {
    while timeout(AGENTS_HEAD_TIMEOUT, stream.fill_buf())
        .await
        .is_ok_and(|read| read.is_ok_and(|it| !it.is_empty()))
    {
        if !Box::pin(until_idle(&mut stream, &router, &connection)).await {
            return;
        }
    }
    let _ = timeout(HEAD_TIMEOUT, stream.shutdown()).await;
}

/// False if the connection has ended.
async fn until_idle(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    router: &Router,
    connection: &Connection,
) -> bool {
    let is_idle = Arc::new(AtomicBool::new(false));
    let service = service_fn(|request| {
        let is_idle = is_idle.clone();
        is_idle.store(false, Ordering::Relaxed);
        call(router, connection, request).inspect_ok(move |answer| {
            let is_short = answer.body().size_hint().exact().is_some_and(|it| it <= SHORT_ANSWER);
            is_idle.store(is_short && answer.status().is_success(), Ordering::Relaxed);
        })
    });
    let mut serving =
        http(AGENTS_HEAD_TIMEOUT).serve_connection(TokioIo::new(&mut *stream), service);
    let goes_on = poll_fn(|context| match Pin::new(&mut serving).poll(context) {
        Poll::Pending if !is_idle.load(Ordering::Relaxed) => Poll::Pending,
        state => Poll::Ready(state.is_pending()),
    });
    // A part of the next request would be lost with the buffer.
    goes_on.await
        && serving.into_parts().read_buf.is_empty()
        && timeout(HEAD_TIMEOUT, stream.flush()).await.is_ok_and(|flushed| flushed.is_ok())
}

fn http(head_timeout: Duration) -> http1::Builder {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(head_timeout).max_buf_size(MAX_HEAD);
    http
}

fn call(
    router: &Router,
    connection: &Connection,
    mut request: hyper::Request<Incoming>,
) -> impl Future<Output = Result<Response, Infallible>> + use<> {
    request.extensions_mut().insert(connection.clone());
    TowerToHyperService::new(router.clone()).call(request)
}
