//! Checks a provider's settings, and reads where its endpoints are.

use anyhow::ensure;
use serde::Deserialize;
use smm_api::SsoProvider;
use smm_model::text::{printable, quoted};

use crate::error::{Error, Kind, Result};
use crate::identity::issuers::{self, checked_url};
use crate::store::Endpoints;

const MAX_TEXT: usize = 500;
const MAX_SECRET: usize = 4096;
const MAX_SCOPES: usize = 32;
const USUAL_SCOPES: [&str; 5] = ["openid", "profile", "email", "groups", "offline_access"];

#[derive(Deserialize)]
struct Document {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    userinfo_endpoint: Option<String>,
    #[serde(default)]
    scopes_supported: Vec<String>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

pub fn check_settings(settings: &SsoProvider, secret: Option<&str>) -> Result<()> {
    let SsoProvider {
        issuer, client_id, scopes, groups_claim, name_claim, recheck_seconds, ..
    } = settings;
    checked_url(issuer).map_err(|cause| Error::invalid(format!("invalid issuer: {cause:#}")))?;
    let is_plain = |text: &str, most| (1..=most).contains(&text.len()) && printable(text) == text;
    let mut texts = scopes.iter().chain([issuer, client_id, groups_claim, name_claim]);
    Err(Error::invalid(if !texts.all(|text| is_plain(text, MAX_TEXT)) {
        format!(
            "an issuer, a client id, a scope and a claim each have 1 to {MAX_TEXT} printable characters"
        )
    } else if secret.is_some_and(|secret| !is_plain(secret, MAX_SECRET)) {
        format!("a client secret is one line of 1 to {MAX_SECRET} characters")
    } else if scopes.len() > MAX_SCOPES
        || !(scopes.is_empty() || scopes.iter().any(|it| it == "openid"))
    {
        format!("give at most {MAX_SCOPES} scopes, with openid among them")
    } else if !(5..=24 * 60 * 60).contains(recheck_seconds) {
        "the time within which a person is checked again is from 5 seconds to 1 day".into()
    } else {
        return Ok(());
    }))
}

/// Fills in the scopes, if none are given.
pub async fn discover(settings: &mut SsoProvider) -> Result<Endpoints> {
    let issuer = &settings.issuer;
    issuers::read_keys(issuer).await?;
    let found = read(issuer).await.map_err(|cause| {
        let detail = format!("{issuer} cannot be used to sign in: {cause:#}");
        Error::new(Kind::IssuerUnreachable, printable(&detail))
    })?;
    if settings.scopes.is_empty() {
        let is_listed = |scope: &&str| {
            *scope == "openid" || found.scopes_supported.iter().any(|it| it == scope)
        };
        settings.scopes.extend(USUAL_SCOPES.into_iter().filter(is_listed).map(String::from));
    }
    let takes =
        |method: &str| found.token_endpoint_auth_methods_supported.iter().any(|it| it == method);
    Ok(Endpoints {
        posts_secret: takes("client_secret_post") && !takes("client_secret_basic"),
        authorization: found.authorization_endpoint,
        token: found.token_endpoint,
        userinfo: found.userinfo_endpoint,
    })
}

async fn read(issuer: &str) -> anyhow::Result<Document> {
    let found: Document =
        issuers::get(&issuers::client()?, issuers::discovery_url(issuer)?).await?;
    ensure!(found.issuer == issuer, "it calls itself {}", quoted(&found.issuer));
    for place in
        found.userinfo_endpoint.iter().chain([&found.authorization_endpoint, &found.token_endpoint])
    {
        let is_safe = checked_url(place)?.scheme() == "https" || issuer.starts_with("http:");
        ensure!(is_safe, "{} is not served over https", quoted(place));
    }
    Ok(found)
}
