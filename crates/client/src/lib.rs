//! A client for the control API. Paths are given from the root, such as [`CONTROL`] and `/links`.

pub mod proxy;
pub mod terminal;
pub mod tls;

mod answer;
mod credentials;
mod error;
mod hubs;
mod lines;
mod route;

pub use answer::Answer;
pub use credentials::{Credentials, TlsKey};
pub use error::Error;
pub use hubs::FAILOVER_PATIENCE;
pub use lines::Lines;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{HeaderMap, LINK};
use reqwest::{RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Place;
use crate::hubs::{Hubs, Repeat};
use crate::proxy::Proxy;
use crate::route::{CONNECT_TIMEOUT, Route};

/// What the operators' routes start with.
pub const CONTROL: &str = "/api/v1/control";

const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A change may wait for the helper call in flight, and then for its own.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(90);

/// Unless it was made for one hub alone, it follows the active hub of a mesh that has several.
#[derive(Clone, Debug)]
pub struct Client {
    hubs: Arc<Hubs>,
    caller: Option<String>,
    is_told_to_renew: Arc<AtomicBool>,
}

impl Client {
    /// Talks to control on this machine. Nothing is connected until the first request.
    pub fn unix(socket: &Path) -> Result<Self, Error> {
        Ok(Self::new(Hubs::only(Route::unix(socket)?)))
    }

    /// Gives the caller a name, for messages. It proves nothing to the hub.
    pub fn acting_as(self, caller: String) -> Self {
        Self { caller: Some(caller), ..self }
    }

    /// Which hub this speaks to and as whom, such as "the hub at https://hub:7443, as alice".
    pub fn whereabouts(&self) -> String {
        let hub = match self.hubs.route().place {
            Place::Socket(path) => format!("this machine's hub at {}", path.display()),
            Place::Url(url, None) => format!("the hub at {url}"),
            Place::Url(url, Some(proxy)) => format!("the hub at {url} through the proxy {proxy}"),
        };
        self.caller.iter().fold(hub, |hub, caller| format!("{hub}, as {caller}"))
    }

    /// Of the hub that it takes for active. It is empty on a socket.
    pub fn url(&self) -> String {
        self.hubs.route().hub_url().unwrap_or_default().into()
    }

    /// Of the mesh's other hubs, as far as it has heard of them.
    pub fn other_urls(&self) -> Vec<String> {
        self.hubs.others()
    }

    pub fn proxy(&self) -> Option<Proxy> {
        self.hubs.route().place.proxy().cloned()
    }

    pub fn has_proxy_of(&self, other: &Self) -> bool {
        let of = |client: &Self| (client.proxy(), client.hubs.route().proxy_fault);
        of(self) == of(other)
    }

    /// Whether an answer has said that its certificate is from a CA that is being replaced.
    pub fn is_told_to_renew(&self) -> bool {
        self.is_told_to_renew.load(Ordering::Relaxed)
    }

    /// A `get` that the hub may hold for `wait` before it answers.
    pub async fn poll<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        wait: Duration,
    ) -> Result<T, Error> {
        self.call(Repeat::Safe, wait + CONNECT_TIMEOUT, |route| Ok(route.get(path)?.query(query)))
            .await
    }

    /// `query` is a struct of parameters, or `&()` for none.
    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
    ) -> Result<T, Error> {
        self.call(Repeat::Safe, READ_TIMEOUT, |route| Ok(route.get(path)?.query(query))).await
    }

    /// One that may have reached a hub goes to the next only if it has an idempotency key.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let is_keyed = self.hubs.follows()
            && serde_json::to_value(body)?.get("idempotencyKey").is_some_and(|key| key.is_string());
        let repeat = if is_keyed { Repeat::Safe } else { Repeat::Never };
        self.call(repeat, CHANGE_TIMEOUT, |route| Ok(route.post(path)?.json(body))).await
    }

    pub async fn post_empty<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.call(Repeat::Never, CHANGE_TIMEOUT, |route| route.post(path)).await
    }

    /// Follows a list from page to page, to its end or until it has `most` rows.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        most: Option<usize>,
    ) -> Result<Vec<T>, Error> {
        let most = most.unwrap_or(usize::MAX);
        let pages = move |route: Route| async move {
            let mut rows = Vec::new();
            let mut request = route.get(path)?.query(query);
            loop {
                let response = self.send(&route, request.timeout(READ_TIMEOUT)).await?;
                let next = next_page(response.headers()).map(|path| route.url(path)).transpose()?;
                let goes_on = next.filter(|next| next != response.url());
                rows.extend(route.read::<Vec<T>>(response).await?);
                match goes_on {
                    Some(next) if rows.len() < most => request = route.get(next.as_str())?,
                    _ => break,
                }
            }
            rows.truncate(most);
            Ok(rows)
        };
        self.hubs.ask(Repeat::Safe, pages).await
    }

    /// Opens an NDJSON stream. Only its start has a deadline, since a stream may be quiet for days.
    pub async fn stream(&self, path: &str, query: &impl Serialize) -> Result<Lines, Error> {
        self.lines(Repeat::Safe, |route| Ok(route.get(path)?.query(query))).await
    }

    pub async fn post_for_stream(&self, path: &str, body: &impl Serialize) -> Result<Lines, Error> {
        self.lines(Repeat::Never, |route| Ok(route.post(path)?.json(body))).await
    }

    fn new(hubs: Hubs) -> Self {
        Self { hubs: Arc::new(hubs), caller: None, is_told_to_renew: Arc::default() }
    }

    async fn call<T: DeserializeOwned>(
        &self,
        repeat: Repeat,
        patience: Duration,
        build: impl Fn(&Route) -> Result<RequestBuilder, Error>,
    ) -> Result<T, Error> {
        let attempt = |route: Route| {
            let request = build(&route);
            async move { route.read(self.send(&route, request?.timeout(patience)).await?).await }
        };
        self.hubs.ask(repeat, attempt).await
    }

    async fn lines(
        &self,
        repeat: Repeat,
        build: impl Fn(&Route) -> Result<RequestBuilder, Error>,
    ) -> Result<Lines, Error> {
        let attempt = |route: Route| {
            let request = build(&route);
            async move {
                let response =
                    tokio::time::timeout(READ_TIMEOUT, self.send(&route, request?)).await;
                Ok(Lines::new(
                    response.map_err(|_| Error::TimedOut)??,
                    route.place,
                    self.hubs.clone(),
                ))
            }
        };
        self.hubs.ask(repeat, attempt).await
    }

    async fn send(&self, route: &Route, request: RequestBuilder) -> Result<Response, Error> {
        let response = route.send(request).await?;
        let headers = response.headers();
        self.is_told_to_renew
            .fetch_or(headers.contains_key(smm_api::RENEW_HEADER), Ordering::Relaxed);
        if let Some(urls) = headers.get(smm_api::STANDBYS_HEADER).and_then(|it| it.to_str().ok()) {
            self.hubs.set_others(urls.split_whitespace().map(String::from).collect());
        }
        route.require_success(response).await
    }
}

fn next_page(headers: &HeaderMap) -> Option<&str> {
    headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok()).find_map(|value| {
        value.strip_suffix("; rel=\"next\"")?.strip_prefix('<')?.strip_suffix('>')
    })
}
