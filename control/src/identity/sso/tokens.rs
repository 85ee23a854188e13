//! Calls the provider's token and userinfo endpoints, and checks what they give.

use anyhow::ensure;
use serde::Deserialize;
use serde_json::{Map, Value};
use smm_api::SsoProvider;
use smm_model::text::{printable, quoted};

use super::attempt::{Authorized, refuse};
use super::person::{Vouched, claim};
use crate::error::{Error, Kind, Result};
use crate::identity::issuers::{self, Issuers, checked_url};
use crate::identity::job_tokens::verified_claims;
use crate::store::ProviderRow;

const MAX_REFRESH_TOKEN: usize = 16 * 1024;

type Claims = Map<String, Value>;

/// It has no `Debug`, and no error repeats any of it.
#[derive(Default, Deserialize)]
pub struct Tokens {
    pub refresh_token: Option<String>,
    id_token: Option<String>,
    access_token: Option<String>,
    error: Option<String>,
    /// The nonce that the ID token must have. A refresh has none.
    #[serde(skip)]
    nonce: Option<String>,
}

pub async fn redeem(provider: &ProviderRow, authorized: Authorized) -> Result<Tokens> {
    let Authorized { code, verifier, nonce, redirect } = authorized;
    let grant = vec![
        ("grant_type", "authorization_code"),
        ("code", &code),
        ("code_verifier", &verifier),
        ("redirect_uri", &redirect),
    ];
    let tokens = ask(provider, grant).await?;
    let tokens = tokens.ok_or_else(|| {
        refuse("the provider does not take this code: it is used, too old or not its own")
    })?;
    Ok(Tokens { nonce: Some(nonce), ..tokens })
}

/// `None` if the provider says that the grant is over.
pub async fn refresh(provider: &ProviderRow, token: &str) -> Result<Option<Tokens>> {
    ask(provider, vec![("grant_type", "refresh_token"), ("refresh_token", token)]).await
}

/// What the ID token leaves out comes from the userinfo endpoint.
pub async fn vouch(issuers: &Issuers, provider: &ProviderRow, tokens: &Tokens) -> Result<Vouched> {
    let (settings, is_first) = (&provider.settings, tokens.nonce.is_some());
    let mut claims = match &tokens.id_token {
        Some(token) => id_claims(issuers, settings, token, tokens.nonce.as_deref()).await?,
        None if is_first => return Err(refuse("the provider gave no ID token")),
        None => Claims::new(),
    };
    let lacks = |name| claim(&claims, name).is_none();
    if (lacks(&settings.groups_claim) || (is_first && lacks(&settings.name_claim)))
        && let Some((place, token)) =
            provider.endpoints.userinfo.as_ref().zip(tokens.access_token.as_ref())
    {
        let mut more =
            userinfo(place, token).await.map_err(|cause| unreachable(settings, &cause))?;
        if claims.get("sub").is_some_and(|own| more.get("sub") != Some(own)) {
            return Err(refuse("the provider's userinfo is about somebody else"));
        }
        more.append(&mut claims);
        claims = more;
    }
    Vouched::read(settings, &claims).ok_or_else(|| refuse("the provider names no usable subject"))
}

async fn id_claims(
    issuers: &Issuers,
    settings: &SsoProvider,
    token: &str,
    nonce: Option<&str>,
) -> Result<Claims> {
    let SsoProvider { issuer, client_id, algorithm, .. } = settings;
    let claims =
        verified_claims(issuers, issuer, client_id, *algorithm, token).await.map_err(|error| {
            match error.kind {
                Kind::InvalidToken => {
                    refuse(format!("the provider's ID token is refused: {error}"))
                        .hint("`smm sso show` on the hub shows what a token must have")
                }
                _ => error,
            }
        })?;
    if claims.get("azp").is_some_and(|party| party != client_id) {
        Err(refuse("the provider's ID token is for another client"))
    } else if nonce.is_some() && claims.get("nonce").and_then(Value::as_str) != nonce {
        Err(refuse("the provider's ID token has the nonce of another sign-in"))
    } else {
        Ok(claims)
    }
}

async fn ask<'a>(
    provider: &'a ProviderRow,
    mut form: Vec<(&'a str, &'a str)>,
) -> Result<Option<Tokens>> {
    let ProviderRow { settings, endpoints, client_secret, .. } = provider;
    let asked = async {
        let mut request = issuers::client()?.post(checked_url(&endpoints.token)?);
        match client_secret.as_deref().filter(|_| !endpoints.posts_secret) {
            Some(secret) => {
                request = request.basic_auth(encoded(&settings.client_id)?, Some(encoded(secret)?))
            }
            None => {
                form.push(("client_id", &settings.client_id));
                form.extend(client_secret.as_deref().map(|secret| ("client_secret", secret)));
            }
        }
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let answer = request.body(serde_urlencoded::to_string(&form)?).send().await?;
        let status = answer.status();
        // The parser's complaint may quote a token.
        let tokens = serde_json::from_slice::<Tokens>(&issuers::body(answer).await?).ok();
        let error = tokens.as_ref().and_then(|it| it.error.as_deref());
        if status.is_client_error() && error == Some("invalid_grant") {
            return Ok(None);
        }
        let cause = error.map(|error| format!(", {}", quoted(error))).unwrap_or_default();
        ensure!(
            status.is_success() && error.is_none(),
            "its token endpoint answers {status}{cause}"
        );
        let fits =
            |it: &Tokens| it.refresh_token.as_ref().is_none_or(|it| it.len() <= MAX_REFRESH_TOKEN);
        ensure!(
            tokens.as_ref().is_some_and(fits),
            "its tokens are not what OpenID Connect describes"
        );
        Ok(tokens)
    };
    asked.await.map_err(|cause| unreachable(settings, &cause))
}

async fn userinfo(place: &str, token: &str) -> anyhow::Result<Claims> {
    let answer = issuers::client()?.get(checked_url(place)?).bearer_auth(token).send().await?;
    ensure!(answer.status().is_success(), "its userinfo endpoint answers {}", answer.status());
    let claims = serde_json::from_slice(&issuers::body(answer).await?);
    claims.map_err(|_| anyhow::anyhow!("its userinfo is no JSON object"))
}

/// OAuth has the id and the secret form-encoded before they go in the header.
fn encoded(text: &str) -> anyhow::Result<String> {
    Ok(serde_urlencoded::to_string([("", text)])?.split_off(1))
}

fn unreachable(settings: &SsoProvider, cause: &anyhow::Error) -> Error {
    Error::new(Kind::IssuerUnreachable, printable(&format!("cannot ask {}: {cause:#}", settings.issuer)))
        .hint("the hub must reach the provider, with the right client id and secret; the hub's socket works without it")
}
