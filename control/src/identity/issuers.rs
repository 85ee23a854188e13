//! The signing keys of OpenID Connect providers.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use jsonwebtoken::jwk::Jwk;
use reqwest::{Client, Response, Url, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use smm_model::text::{printable, quoted};

use crate::error::{Error, Kind, Result};
use crate::lock::lock;

/// A key that its provider has withdrawn is believed for this long at most.
const FRESH: Duration = Duration::from_mins(5);
/// A stranger can ask for any key, and must not make the hub flood the provider.
const BETWEEN_READINGS: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_DOCUMENT: usize = 1 << 20;

#[derive(Default)]
pub struct Issuers(Mutex<BTreeMap<String, Arc<Issuer>>>);

type Reading = Option<(Instant, Result<Vec<Jwk>>)>;

#[derive(Default)]
struct Issuer {
    /// The last that succeeded. Reading it waits for no provider.
    known: Mutex<Option<(Instant, Vec<Jwk>)>>,
    last: tokio::sync::Mutex<Reading>,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<serde_json::Value>,
}

impl Issuers {
    /// With no id, all of the issuer's. They are read again if none is known.
    pub async fn keys(&self, issuer: &str, id: Option<&str>) -> Result<Vec<Jwk>> {
        let (own, asked_at) =
            (lock(&self.0).entry(issuer.into()).or_default().clone(), Instant::now());
        let pick = |keys: &[Jwk]| {
            Vec::from_iter(
                keys.iter().filter(|it| id.is_none() || it.common.key_id.as_deref() == id).cloned(),
            )
        };
        let known = lock(&own.known)
            .as_ref()
            .filter(|(at, _)| at.elapsed() < FRESH)
            .map(|(_, keys)| pick(keys));
        if let Some(keys) = known.filter(|keys| !keys.is_empty()) {
            return Ok(keys);
        }
        let mut last = own.last.lock().await;
        if let Some((_, read)) = last.as_ref().filter(|(at, _)| *at >= asked_at) {
            return read.clone().map(|keys| pick(&keys));
        }
        let pause = last.as_ref().map(|(at, _)| BETWEEN_READINGS.saturating_sub(at.elapsed()));
        tokio::time::sleep(pause.unwrap_or_default()).await;
        let (at, read) = (Instant::now(), read_keys(issuer).await);
        if let Ok(keys) = &read {
            *lock(&own.known) = Some((at, keys.clone()));
        }
        last.insert((at, read)).1.clone().map(|keys| pick(&keys))
    }
}

/// Plain HTTP would let anyone on the way hand out keys, so it is taken on loopback alone.
pub fn checked_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).with_context(|| format!("{} is no URL", quoted(text)))?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    ensure!(
        url.scheme() == "https" || (url.scheme() == "http" && is_local),
        "{} does not begin with https://",
        quoted(text)
    );
    Ok(url)
}

pub async fn read_keys(issuer: &str) -> Result<Vec<Jwk>> {
    let read = async {
        let client = client()?;
        let found: Discovery = get(&client, discovery_url(issuer)?).await?;
        ensure!(found.issuer == issuer, "it calls itself {}", quoted(&found.issuer));
        let keys_at = checked_url(&found.jwks_uri)?;
        ensure!(
            keys_at.scheme() == "https" || issuer.starts_with("http:"),
            "its keys are not served over https"
        );
        // A key of a kind that is not known here must not hide the others.
        let keys = get::<KeySet>(&client, keys_at).await?.keys.into_iter();
        Ok(keys.filter_map(|key| serde_json::from_value(key).ok()).collect())
    };
    read.await.map_err(|cause: anyhow::Error| {
        let detail = format!("cannot read the signing keys of {issuer}: {cause:#}");
        Error::new(Kind::IssuerUnreachable, printable(&detail))
            .hint("the hub must reach the issuer, whose URL must be exactly as in its tokens")
    })
}

pub(super) fn discovery_url(issuer: &str) -> anyhow::Result<Url> {
    checked_url(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')))
}

pub(super) fn client() -> anyhow::Result<Client> {
    // It fails only if there is one already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(Client::builder()
        .timeout(PATIENCE)
        .redirect(redirect::Policy::none())
        .user_agent("smm")
        .build()?)
}

pub(super) async fn get<T: DeserializeOwned>(client: &Client, url: Url) -> anyhow::Result<T> {
    let answer = client.get(url.clone()).send().await?;
    ensure!(answer.status().is_success(), "{url} answers {}", answer.status());
    serde_json::from_slice(&body(answer).await?)
        .with_context(|| format!("{url} is not what OpenID Connect describes"))
}

pub(super) async fn body(mut answer: Response) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = answer.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_DOCUMENT, "{} is over 1 MiB", answer.url());
    }
    Ok(body)
}
