//! Holds a CI job's OIDC token against a trust.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Validation};
use ring::digest::Digest;
use serde_json::{Map, Value};
use smm_api::{Algorithm, Job, Trust};
use smm_model::Time;
use smm_model::text::{printable, quoted};

use super::codes::hash;
use super::issuers::{Issuers, checked_url};
use crate::error::{Error, Kind, Result};

const MAX_CLAIMS: usize = 32;
const MAX_TEXT: usize = 500;
const MAX_JOB_SECONDS: u64 = 7 * 24 * 60 * 60;
/// Anyone can get a token from these, so a trust must pin one of the claims that are never reused.
const PUBLIC_ISSUERS: [(&str, [&str; 2]); 2] = [
    ("token.actions.githubusercontent.com", ["repository_id", "repository_owner_id"]),
    ("gitlab.com", ["project_id", "namespace_id"]),
];

type Claims = Map<String, Value>;

/// A token that this trust accepts.
pub struct Proven {
    pub trust: Trust,
    pub job: Job,
    /// Of what is signed, as a signature can be changed and still hold.
    pub hash: Digest,
    pub issued_at: Time,
    pub expires_at: Time,
}

/// Refuses a trust that would let strangers in.
pub fn check_trust(Trust { issuer, audience, claims, max_seconds, .. }: &Trust) -> Result<()> {
    let url = checked_url(issuer)
        .map_err(|cause| Error::invalid(format!("invalid issuer: {cause:#}")))?;
    let values = claims.values().flatten();
    let is_plain = |text: &String| (1..=MAX_TEXT).contains(&text.len()) && printable(text) == *text;
    let is_pinned =
        |name: &str| claims.get(name).is_some_and(|all| all.iter().all(|it| !it.ends_with('*')));
    let ids =
        PUBLIC_ISSUERS.iter().find(|(host, _)| url.host_str() == Some(host)).map(|(_, ids)| ids);
    Err(Error::invalid(match ids {
        _ if !values.clone().chain(claims.keys()).chain([issuer, audience]).all(is_plain) => {
            format!(
                "an issuer, an audience, a claim and its value each have 1 to {MAX_TEXT} printable characters"
            )
        }
        _ if !(1..=MAX_CLAIMS).contains(&values.count())
            || claims.values().any(|all| all.is_empty()) =>
        {
            format!(
                "give 1 to {MAX_CLAIMS} claims, such as repository_id=123; with none, every job of the issuer could join"
            )
        }
        _ if claims
            .values()
            .flatten()
            .any(|it| it == "*" || it.trim_end_matches('*').contains('*')) =>
        {
            "a claim's value may end in *, after some text, and has no other".into()
        }
        Some([one, other]) if !is_pinned(one) && !is_pinned(other) => {
            format!(
                "anyone can get a token from {issuer}, and names there are reused; pin the claim {one} or {other}"
            )
        }
        _ if !(1..=MAX_JOB_SECONDS).contains(max_seconds) => {
            "a job lasts from 1 second to 7 days".into()
        }
        _ => return Ok(()),
    }))
}

pub async fn prove(issuers: &Issuers, trust: Trust, token: &str) -> Result<Proven> {
    let claims =
        verified_claims(issuers, &trust.issuer, &trust.audience, trust.algorithm, token).await?;
    for (name, allowed) in &trust.claims {
        let found = text(&claims, name).ok_or_else(|| refuse(format!("lacks the claim {name}")))?;
        if !allowed
            .iter()
            .any(|it| it.strip_suffix('*').map_or(found == *it, |start| found.starts_with(start)))
        {
            return Err(refuse(format!(
                "has {} for the claim {name}, which the trust does not allow",
                quoted(&found)
            )));
        }
    }
    let time = |name| {
        claims.get(name).and_then(Value::as_f64).map(|it| Time::from_millis((it * 1000.0) as i64))
    };
    let (issued_at, expires_at) =
        time("iat").zip(time("exp")).ok_or_else(|| refuse("lacks the claim iat"))?;
    let signed = token.rsplit_once('.').map_or(token, |(signed, _)| signed);
    Ok(Proven { job: job(&claims), trust, hash: hash(signed), issued_at, expires_at })
}

/// Of a token that the issuer has signed for this audience, and that has not expired.
pub(super) async fn verified_claims(
    issuers: &Issuers,
    issuer: &str,
    audience: &str,
    pinned: Algorithm,
    token: &str,
) -> Result<Claims> {
    let algorithm = match pinned {
        Algorithm::RS256 => jsonwebtoken::Algorithm::RS256,
        Algorithm::PS256 => jsonwebtoken::Algorithm::PS256,
        Algorithm::ES256 => jsonwebtoken::Algorithm::ES256,
    };
    let wrong_algorithm =
        || refuse(format!("is no JWT that is signed with the algorithm {pinned}"));
    let header = jsonwebtoken::decode_header(token)
        .ok()
        .filter(|it| it.alg == algorithm)
        .ok_or_else(wrong_algorithm)?;
    let mut rules = Validation::new(algorithm);
    rules.set_issuer(&[issuer]);
    rules.set_audience(&[audience]);
    rules.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
    rules.validate_nbf = true;
    // A first look, so that a token for somebody else gets its true cause and troubles no provider.
    let mut glance = rules.clone();
    glance.insecure_disable_signature_validation();
    jsonwebtoken::decode::<Claims>(token, &DecodingKey::from_secret(&[]), &glance)
        .map_err(|it| refuse(flaw(it.kind())))?;
    let keys = issuers.keys(issuer, header.kid.as_deref()).await?;
    let mut keys = keys.iter().filter_map(|key| DecodingKey::from_jwk(key).ok());
    let verified = keys.find_map(|key| jsonwebtoken::decode::<Claims>(token, &key, &rules).ok());
    Ok(verified
        .ok_or_else(|| refuse("has a signature that no present key of the issuer made"))?
        .claims)
}

/// In GitHub's words, or in GitLab's.
fn job(claims: &Claims) -> Job {
    let first = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| text(claims, name))
            .map(|it| printable(&it).chars().take(MAX_TEXT).collect())
    };
    Job {
        subject: first(&["sub"]).unwrap_or_default(),
        repository: first(&["repository", "project_path"]),
        git_ref: first(&["ref"]),
        run: first(&["run_id", "pipeline_id"]),
    }
}

fn text(claims: &Claims, name: &str) -> Option<String> {
    match claims.get(name)? {
        Value::String(text) => Some(text.clone()),
        plain @ (Value::Number(_) | Value::Bool(_)) => Some(plain.to_string()),
        _ => None,
    }
}

fn flaw(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::InvalidIssuer => "is from another issuer".into(),
        ErrorKind::InvalidAudience => "is for another audience".into(),
        ErrorKind::ExpiredSignature => "has expired".into(),
        ErrorKind::ImmatureSignature => "is not valid yet".into(),
        ErrorKind::MissingRequiredClaim(name) => format!("lacks the claim {name}"),
        _ => "is damaged".into(),
    }
}

fn refuse(flaw: impl std::fmt::Display) -> Error {
    Error::new(Kind::InvalidToken, format!("this token {flaw}"))
        .hint("`smm trust list` on the hub shows what a token must have")
}
