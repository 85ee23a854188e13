//! Trades a code or a key for a place in the mesh, in a way that is safe to repeat.

use anyhow::Context;
use serde::{Deserialize, Serialize};
use smm_api::{AgentEnrolled, EnrollAgent};
use smm_client::terminal::Failure;
use smm_client::{Client, Error, TlsKey};
use smm_daemon::wireguard::PrivateKey;
use smm_model::code::{Code, CodeKind};
use smm_model::{NodeId, Time};
use tokio::time::Instant;
use uuid::Uuid;

use crate::membership::dismantle;
use crate::state::{MEMBERSHIP, Membership, PENDING, State, VIEW};
use crate::{proxy, retry};

#[derive(Serialize, Deserialize)]
struct Keys {
    tls: TlsKey,
    wireguard: String,
    /// A second `smm node add` prints no code, once the hub has taken the first. A reusable key
    /// is never stored.
    code: Option<String>,
}

/// That of a join whose answer has not come.
pub fn pending_code(state: &State) -> Option<Code> {
    Code::parse(&state.read::<Keys>(PENDING).ok()??.code?).ok()
}

pub async fn enrol(
    state: &State,
    code: &Code,
    name: NodeId,
    retry_until: Instant,
) -> Result<Membership, Failure> {
    let keys = pending_keys(state, code)?;
    let wireguard =
        PrivateKey::from_base64(&keys.wireguard).context("the stored key is damaged")?;
    let request = EnrollAgent {
        node_id: name,
        key: (code.kind == CodeKind::Key).then(|| code.name.clone()),
        wide: true,
        token: code.token.clone(),
        certificate_signing_request_pem: keys.tls.signing_request()?,
        wireguard_public_key: wireguard.public(),
        sent_at: None,
        idempotency_key: Uuid::new_v4(),
    };
    let client = Client::for_code(code)?;
    let answer = retry::until(retry_until, async || {
        let request = EnrollAgent { sent_at: Some(Time::now()), ..request.clone() };
        client.post::<AgentEnrolled>("/api/v1/agent-enroll", &request).await
    });
    let answer = match answer.await {
        Ok(answer) => answer,
        Err(error) => {
            // The keys may be those of a node that was removed before it heard its answer.
            if request.key.is_some() && error.problem().is_some() && !retry::may_pass(&error) {
                state.remove(PENDING)?;
            }
            return Err(advised(error));
        }
    };
    let membership = Membership::new(&client, keys.tls, &wireguard, &answer);
    let _lock = state.lock()?;
    // The old address would stay on the tunnel, with no guard.
    if state.membership()?.is_some_and(|before| before.address != membership.address) {
        dismantle().await?;
    }
    let stored = proxy::remember(state)
        .and_then(|()| state.write(VIEW, &answer.view))
        .and_then(|()| state.write(MEMBERSHIP, &membership));
    stored.map_err(|cause| Failure::from(cause).hint("mend that, and join with the same code"))?;
    state.remove(PENDING)?;
    Ok(membership)
}

pub fn advised(error: Error) -> Failure {
    let unanswered = matches!(error, Error::Unreachable { .. } | Error::TimedOut);
    let failure = Failure::from(error);
    if unanswered {
        failure.hint("the hub must let its API port in; the same code can be tried again")
    } else {
        failure
    }
}

/// On disk before the hub hears of them, and the same at every try.
fn pending_keys(state: &State, code: &Code) -> anyhow::Result<Keys> {
    let _lock = state.lock()?;
    let in_use = state.membership()?.map(|membership| membership.wireguard_private_key);
    let stored = state.read::<Keys>(PENDING).ok().flatten();
    let (tls, wireguard) = match stored.filter(|keys| Some(&keys.wireguard) != in_use.as_ref()) {
        Some(keys) => (keys.tls, keys.wireguard),
        None => (TlsKey::generate()?, PrivateKey::generate().to_base64()),
    };
    let keys = Keys { tls, wireguard, code: (code.kind == CodeKind::Node).then(|| code.encode()) };
    state.write(PENDING, &keys).map(|()| keys)
}
