//! A client for the control API. Paths are given from the root, such as [`CONTROL`] and `/links`.

pub mod proxy;
pub mod terminal;
pub mod tls;

mod answer;
mod credentials;
mod error;
mod lines;

pub use answer::Answer;
pub use credentials::{Credentials, TlsKey};
pub use error::Error;
pub use lines::Lines;

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{HeaderMap, LINK};
use reqwest::{ClientBuilder, RequestBuilder, Response, Url};
use rustls::ClientConfig;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Place, unusable};
use crate::proxy::{BadSetting, Proxy};

/// What the operators' routes start with.
pub const CONTROL: &str = "/api/v1/control";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the hub's, so that no request goes out on a connection that it is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A change may wait for the helper call in flight, and then for its own.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    place: Place,
    /// Why the proxy that is set cannot be used. Each request then fails, but a daemon still starts.
    proxy_fault: Option<BadSetting>,
    caller: Option<String>,
    is_told_to_renew: Arc<AtomicBool>,
}

impl Client {
    /// Talks to control on this machine. Nothing is connected until the first request.
    pub fn unix(socket: &Path) -> Result<Self, Error> {
        let base = Url::parse("http://localhost").expect("this URL is valid");
        let builder = reqwest::Client::builder().unix_socket(socket).tls_certs_only([]);
        Self::new(builder, base, Place::Socket(socket.into()))
    }

    /// Gives the caller a name, for messages. It proves nothing to the hub.
    pub fn acting_as(self, caller: String) -> Self {
        Self { caller: Some(caller), ..self }
    }

    /// Which hub this speaks to and as whom, such as "the hub at https://hub:7443, as alice".
    pub fn whereabouts(&self) -> String {
        let hub = match &self.place {
            Place::Socket(path) => format!("this machine's hub at {}", path.display()),
            Place::Url(url, None) => format!("the hub at {url}"),
            Place::Url(url, Some(proxy)) => format!("the hub at {url} through the proxy {proxy}"),
        };
        self.caller.iter().fold(hub, |hub, caller| format!("{hub}, as {caller}"))
    }

    pub fn proxy(&self) -> Option<&Proxy> {
        self.place.proxy()
    }

    pub fn has_proxy_of(&self, other: &Self) -> bool {
        (self.proxy(), &self.proxy_fault) == (other.proxy(), &other.proxy_fault)
    }

    /// Whether an answer has said that its certificate is from a CA that is being replaced.
    pub fn is_told_to_renew(&self) -> bool {
        self.is_told_to_renew.load(Ordering::Relaxed)
    }

    /// Given any addresses, it connects to those and makes no name lookup. A proxy makes its own.
    fn tls(addresses: &[IpAddr], url: &str, config: ClientConfig) -> Result<Self, Error> {
        let mut builder =
            reqwest::Client::builder().https_only(true).tls_backend_preconfigured(config);
        let base = Url::parse(url).map_err(unusable)?;
        if let Some(name) = base.domain().filter(|_| !addresses.is_empty()) {
            let addresses: Vec<SocketAddr> =
                addresses.iter().map(|address| (*address, 0).into()).collect();
            builder = builder.resolve_to_addrs(name, &addresses);
        }
        let (proxy, proxy_fault) = match proxy::for_url(&base) {
            Ok(proxy) => (proxy, None),
            Err(fault) => (None, Some(fault)),
        };
        Ok(Self { proxy_fault, ..Self::new(builder, base, Place::Url(url.into(), proxy))? })
    }

    /// A `get` that the hub may hold for `wait` before it answers.
    pub async fn poll<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        wait: Duration,
    ) -> Result<T, Error> {
        let request = self.http.get(self.url(path)?).query(query).timeout(wait + CONNECT_TIMEOUT);
        self.read(self.send(request).await?).await
    }

    /// `query` is a struct of parameters, or `&()` for none.
    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
    ) -> Result<T, Error> {
        let request = self.http.get(self.url(path)?).query(query).timeout(READ_TIMEOUT);
        self.read(self.send(request).await?).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.change(self.http.post(self.url(path)?).json(body)).await
    }

    pub async fn post_empty<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.change(self.http.post(self.url(path)?)).await
    }

    /// Follows a list from page to page, to its end or until it has `most` rows.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
        most: Option<usize>,
    ) -> Result<Vec<T>, Error> {
        let most = most.unwrap_or(usize::MAX);
        let mut rows = Vec::new();
        let mut request = self.http.get(self.url(path)?).query(query);
        loop {
            let response = self.send(request.timeout(READ_TIMEOUT)).await?;
            let next = next_page(response.headers()).map(|path| self.url(path)).transpose()?;
            let goes_on = next.filter(|next| next != response.url());
            rows.extend(self.read::<Vec<T>>(response).await?);
            match goes_on {
                Some(next) if rows.len() < most => request = self.http.get(next),
                _ => break,
            }
        }
        rows.truncate(most);
        Ok(rows)
    }

    /// Opens an NDJSON stream. Only its start has a deadline, since a stream may be quiet for days.
    pub async fn stream(&self, path: &str, query: &impl Serialize) -> Result<Lines, Error> {
        self.lines(self.http.get(self.url(path)?).query(query)).await
    }

    pub async fn post_for_stream(&self, path: &str, body: &impl Serialize) -> Result<Lines, Error> {
        self.lines(self.http.post(self.url(path)?).json(body)).await
    }

    async fn lines(&self, request: RequestBuilder) -> Result<Lines, Error> {
        let response = tokio::time::timeout(READ_TIMEOUT, self.send(request)).await;
        Ok(Lines::new(response.map_err(|_| Error::TimedOut)??, self.place.clone()))
    }

    fn new(builder: ClientBuilder, base: Url, place: Place) -> Result<Self, Error> {
        // This fails only when a provider is installed already.
        let _ = tls::provider().install_default();
        let http = proxy::route(builder, place.proxy())?
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .user_agent(concat!("smm/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|cause| Error::from_transport(&cause, &place))?;
        Ok(Self {
            http,
            base,
            place,
            proxy_fault: None,
            caller: None,
            is_told_to_renew: Arc::default(),
        })
    }

    /// A path may come from an answer, and must not lead to another server.
    fn url(&self, path: &str) -> Result<Url, Error> {
        let url = self.base.join(path).ok().filter(|url| url.origin() == self.base.origin());
        url.ok_or_else(|| Error::Unreadable(format!("{path} is not a path on this server")))
    }

    async fn change<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        self.read(self.send(request.timeout(CHANGE_TIMEOUT)).await?).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        if let Some(fault) = &self.proxy_fault {
            return Err(fault.clone().into());
        }
        let response = request.send().await.map_err(|cause| self.failed(&cause))?;
        let is_told = response.headers().contains_key(smm_api::RENEW_HEADER);
        self.is_told_to_renew.fetch_or(is_told, Ordering::Relaxed);
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(match self.read(response).await {
            Ok(problem) => Error::Problem(Box::new(problem)),
            Err(Error::Unreadable(_)) => Error::Unreadable(format!("HTTP {status}")),
            Err(other) => other,
        })
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T, Error> {
        let body = response.bytes().await.map_err(|cause| self.failed(&cause))?;
        Ok(serde_json::from_slice(&body)?)
    }

    fn failed(&self, cause: &reqwest::Error) -> Error {
        Error::from_transport(cause, &self.place)
    }
}

fn next_page(headers: &HeaderMap) -> Option<&str> {
    headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok()).find_map(|value| {
        value.strip_suffix("; rel=\"next\"")?.strip_prefix('<')?.strip_suffix('>')
    })
}
