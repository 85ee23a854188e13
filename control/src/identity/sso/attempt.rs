//! One sign-in, from the link to the provider to its response.
//!
//! The hub stores nothing meanwhile, so strangers have no table to fill. The state, the nonce and
//! PKCE's verifier all follow from a secret that the client holds and a key that the hub holds.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use ring::rand::SystemRandom;
use serde::Deserialize;
use smm_api::SsoBegun;
use smm_model::Time;
use smm_model::text::quoted;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::{Error, Kind, Result};
use crate::identity::codes::hash;
use crate::identity::issuers::checked_url;
use crate::identity::sessions::secret;
use crate::store::ProviderRow;

const LIFE: Duration = Duration::from_mins(10);
/// Anyone can have the hub call the provider.
const AT_ONCE: usize = 16;

pub struct Attempts {
    key: hmac::Key,
    turns: Semaphore,
}

/// A response that belongs to its attempt.
pub struct Authorized {
    pub code: String,
    pub verifier: String,
    pub nonce: String,
    pub redirect: String,
}

#[derive(Deserialize)]
struct Response {
    code: Option<String>,
    state: Option<String>,
    iss: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

impl Attempts {
    pub fn new() -> Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new());
        let key = key.map_err(|_| Error::internal("the system gives no random numbers"))?;
        Ok(Self { key, turns: Semaphore::new(AT_ONCE) })
    }

    pub fn begin(&self, provider: &ProviderRow, redirect: &str, now: Time) -> Result<SsoBegun> {
        let (settings, expires_at) = (&provider.settings, now + LIFE);
        let attempt = format!("{}.{}", expires_at.millis(), secret()?);
        let [state, nonce, verifier] = self.derive(&attempt, redirect);
        let mut url = checked_url(&provider.endpoints.authorization)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &settings.client_id),
            ("redirect_uri", redirect),
            ("scope", &settings.scopes.join(" ")),
            ("state", &state),
            ("nonce", &nonce),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(hash(&verifier))),
            ("code_challenge_method", "S256"),
        ]);
        // Without this, a provider that keeps to the standard gives no refresh token.
        if settings.scopes.iter().any(|scope| scope == "offline_access") {
            url.query_pairs_mut().append_pair("prompt", "consent");
        }
        Ok(SsoBegun { url: url.into(), state, attempt, expires_at })
    }

    pub fn accept(
        &self,
        issuer: &str,
        redirect: &str,
        attempt: &str,
        response: &str,
        now: Time,
    ) -> Result<Authorized> {
        let Response { code, state: given, iss, error, error_description } =
            serde_urlencoded::from_str(response)
                .map_err(|_| refuse("the provider's response is damaged"))?;
        let [state, nonce, verifier] = self.derive(attempt, redirect);
        if given.is_none_or(|given| hash(&given).as_ref() != hash(&state).as_ref()) {
            return Err(refuse(
                "this response is to another sign-in, or the hub has restarted since",
            ));
        }
        let end = attempt.split('.').next().and_then(|millis| millis.parse().ok());
        if end.map(Time::from_millis) < Some(now) {
            return Err(refuse("this sign-in began over 10 minutes ago"));
        }
        if iss.is_some_and(|iss| iss != issuer) {
            return Err(refuse("this response is from another provider"));
        }
        match (code, error_description.or(error)) {
            (_, Some(cause)) => Err(refuse(format!("the provider refused: {}", quoted(&cause)))),
            (Some(code), _) => Ok(Authorized { code, verifier, nonce, redirect: redirect.into() }),
            _ => Err(refuse("the provider's response has no code")),
        }
    }

    /// Hold it while calling the provider.
    pub fn turn(&self) -> Result<SemaphorePermit<'_>> {
        self.turns.try_acquire().map_err(|_| {
            Error::new(
                Kind::TooManyAttempts,
                format!("{AT_ONCE} sign-ins are waiting for the provider"),
            )
            .hint("try again shortly")
        })
    }

    fn derive(&self, attempt: &str, redirect: &str) -> [String; 3] {
        ["state", "nonce", "verifier"].map(|purpose| {
            let text = format!("{purpose}\n{redirect}\n{attempt}");
            URL_SAFE_NO_PAD.encode(hmac::sign(&self.key, text.as_bytes()))
        })
    }
}

pub(super) fn refuse(detail: impl std::fmt::Display) -> Error {
    Error::new(Kind::SsoRefused, detail).hint("begin the sign-in again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_is_taken_for_its_own_attempt_from_its_own_issuer_until_its_end() {
        let (attempts, attempt) = (Attempts::new().unwrap(), "600000.secret");
        let [state, ..] = attempts.derive(attempt, "back");
        let accepts = |redirect, attempt, more: &str, millis| {
            let response = format!("code=c&state={state}{more}");
            attempts.accept("own", redirect, attempt, &response, Time::from_millis(millis)).is_ok()
        };
        assert!(accepts("back", attempt, "&iss=own", 600_000));
        assert!(!accepts("back", attempt, "", 600_001));
        assert!(!accepts("back", "900000.secret", "", 0));
        assert!(!accepts("elsewhere", attempt, "", 0));
        assert!(!accepts("back", attempt, "&iss=other", 0));
        assert!(!accepts("back", attempt, "&error=access_denied", 0));
    }
}
