//! The way to one hub, and one request on it.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use reqwest::{ClientBuilder, RequestBuilder, Response, Url};
use rustls::ClientConfig;
use serde::de::DeserializeOwned;

use crate::error::{Error, Place, unusable};
use crate::proxy::{self, BadSetting};
use crate::tls;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// These are shorter than the hub's, so that no request goes out on a connection that it is closing.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the time between two reports, so that they need no handshake.
pub const AGENTS_IDLE_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone, Debug)]
pub struct Route {
    http: reqwest::Client,
    base: Url,
    pub place: Place,
    /// Why the proxy that is set cannot be used. Each request then fails, but a daemon still starts.
    pub proxy_fault: Option<BadSetting>,
}

impl Route {
    pub fn unix(socket: &Path) -> Result<Self, Error> {
        let base = Url::parse("http://localhost").expect("this URL is valid");
        let builder = reqwest::Client::builder()
            .unix_socket(socket)
            .tls_certs_only([])
            .pool_idle_timeout(IDLE_TIMEOUT);
        Self::new(builder, base, Place::Socket(socket.into()))
    }

    /// Given any addresses, it connects to those and makes no name lookup. A proxy makes its own.
    pub fn tls(
        addresses: &[IpAddr],
        url: &str,
        config: ClientConfig,
        idle: Duration,
    ) -> Result<Self, Error> {
        let mut builder = reqwest::Client::builder()
            .https_only(true)
            .tls_backend_preconfigured(config)
            .pool_idle_timeout(idle);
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

    /// As it was given. A socket has none.
    pub fn hub_url(&self) -> Option<&str> {
        match &self.place {
            Place::Socket(_) => None,
            Place::Url(url, _) => Some(url),
        }
    }

    pub fn get(&self, path: &str) -> Result<RequestBuilder, Error> {
        Ok(self.http.get(self.url(path)?))
    }

    pub fn post(&self, path: &str) -> Result<RequestBuilder, Error> {
        Ok(self.http.post(self.url(path)?))
    }

    /// A path may come from an answer, and must not lead to another server.
    pub fn url(&self, path: &str) -> Result<Url, Error> {
        let url = self.base.join(path).ok().filter(|url| url.origin() == self.base.origin());
        url.ok_or_else(|| Error::Unreadable(format!("{path} is not a path on this server")))
    }

    /// Gives a refusal too as a response.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        if let Some(fault) = &self.proxy_fault {
            return Err(fault.clone().into());
        }
        request.send().await.map_err(|cause| Error::from_transport(&cause, &self.place))
    }

    pub async fn require_success(&self, response: Response) -> Result<Response, Error> {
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

    pub async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T, Error> {
        let body = response.bytes().await;
        let body = body.map_err(|cause| Error::from_transport(&cause, &self.place))?;
        Ok(serde_json::from_slice(&body)?)
    }

    fn new(builder: ClientBuilder, base: Url, place: Place) -> Result<Self, Error> {
        // This fails only when a provider is installed already.
        let _ = tls::provider().install_default();
        let http = proxy::route(builder, place.proxy())?
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("smm/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|cause| Error::from_transport(&cause, &place))?;
        Ok(Self { http, base, place, proxy_fault: None })
    }
}
