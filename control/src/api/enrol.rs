//! Trading a code, a key, a token or an older certificate, for a certificate.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::{Extension, Json};
use smm_api::{
    AgentEnrolled, Certificate, DeviceEnrolled, EnrollAgent, EnrollDevice, EnrollJob, KeyKind,
    KeyName, MAX_CLOCK_SKEW, Renew, TrustAudience, lapse_fix,
};
use smm_model::{NodeId, Time};

use super::connection::Connection;
use super::problem;
use super::wire::{Body, Path};
use crate::commands::enrol::{self, enrol};
use crate::commands::{Ask, Patience, keys};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::identity::authority::RequestedKey;
use crate::identity::caller::{Caller, Proof};
use crate::identity::codes::Application;
use crate::identity::job_tokens::{self, Proven};
use crate::lock::lock;
use crate::store::{Author, KeyRow};
use crate::views::{self, Extras};

const MAX_BODY: usize = 16 * 1024;
const BAD_CODES_A_MINUTE: u32 = 20;
const ORIGINS_TRACKED: usize = 10_000;

/// This minute's bad codes, by where they came from.
#[derive(Default)]
pub struct BadCodes(Mutex<(i64, BTreeMap<Option<IpAddr>, u32>)>);

/// Enrol an operator or an automation
#[utoipa::path(post, path = "/api/v1/device-enroll", operation_id = "enrollDevice", request_body = EnrollDevice, responses((status = 200, body = DeviceEnrolled)))]
pub async fn device(
    hub: Hub,
    connection: Connection,
    Extension(bad): Extension<Arc<BadCodes>>,
    Body(body): Body<EnrollDevice, MAX_BODY>,
) -> Result<Json<DeviceEnrolled>> {
    let key = RequestedKey::from_request(&body.certificate_signing_request_pem)?;
    let application = Application {
        name: body.device_id.clone(),
        token: body.token.clone(),
        key,
        wireguard: None,
    };
    let application = bad.screen(
        &connection,
        hub.read(move |db| application.check(db).map(|_| application)).await,
    )?;
    let ask = stranger(&connection).once("device-enroll", (), &body)?;
    let enrolled = ask.run(&hub, move |hub, change| enrol(change, &hub.registrar(), &application));
    let (role, certificate) = enrolled.await?.value;
    Ok(Json(DeviceEnrolled { device_id: body.device_id, role, certificate }))
}

/// Join a node
#[utoipa::path(post, path = "/api/v1/agent-enroll", operation_id = "enrollAgent", request_body = EnrollAgent, responses((status = 200, body = AgentEnrolled)))]
pub async fn agent(
    hub: Hub,
    connection: Connection,
    Extension(bad): Extension<Arc<BadCodes>>,
    Body(body): Body<EnrollAgent, MAX_BODY>,
) -> Result<Json<AgentEnrolled>> {
    let (name, secret) = (body.node_id, body.token);
    let reusable = body.key.map(|name| KeyName { kind: KeyKind::Key, name });
    let application = Application {
        name: name.clone(),
        token: if reusable.is_some() { format!("{secret} {name}") } else { secret.clone() },
        key: RequestedKey::from_request(&body.certificate_signing_request_pem)?,
        wireguard: Some(body.wireguard_public_key),
    };
    let checked = hub.read(move |db| {
        match &reusable {
            Some(id) => drop(enrol::check_key(db, id, &secret, &application)?),
            None => drop(application.check(db)?),
        }
        Ok((reusable, secret, application))
    });
    let (reusable, secret, application) = bad.screen(&connection, checked.await)?;
    body.sent_at.map_or(Ok(()), require_same_clock)?;
    let enrolled = joining(&connection).run(&hub, move |hub, change| match &reusable {
        Some(id) => enrol::by_key(change, &hub.registrar(), id, &secret, &application),
        None => Ok(enrol(change, &hub.registrar(), &application)?.1),
    });
    joined(&hub, name, enrolled.await?.value, body.wide).await
}

/// Join a CI job's machine, by its OIDC token
#[utoipa::path(post, path = "/api/v1/job-enroll", operation_id = "enrollJob", request_body = EnrollJob, responses((status = 200, body = AgentEnrolled)))]
pub async fn job(
    hub: Hub,
    connection: Connection,
    Extension(bad): Extension<Arc<BadCodes>>,
    Body(body): Body<EnrollJob, MAX_BODY>,
) -> Result<Json<AgentEnrolled>> {
    let (key, trust) = (
        RequestedKey::from_request(&body.certificate_signing_request_pem)?,
        trust(&hub, body.trust).await?,
    );
    let terms = trust.trust.ok_or_else(|| keys::unknown(&trust.id))?;
    let proven =
        bad.screen(&connection, job_tokens::prove(&hub.issuers, terms, body.token.trim()).await)?;
    body.sent_at.map_or(Ok(()), require_same_clock)?;
    let (name, token) = (job_name(&trust.id.name, &proven)?, hex::encode(proven.hash));
    let application =
        Application { name: name.clone(), token, key, wireguard: Some(body.wireguard_public_key) };
    let enrolled = joining(&connection).run(&hub, move |hub, change| {
        enrol::by_token(change, &hub.registrar(), &trust.id, proven, &application)
    });
    joined(&hub, name, enrolled.await?.value, true).await
}

/// Say which audience a trust's tokens must have
#[utoipa::path(get, path = "/api/v1/trusts/{id}", operation_id = "showTrustAudience", params(("id" = String, Path)), responses((status = 200, body = TrustAudience)))]
pub async fn audience(hub: Hub, Path(name): Path<NodeId>) -> Result<Json<TrustAudience>> {
    let audience = trust(&hub, name).await?.trust.map(|it| it.audience).unwrap_or_default();
    Ok(Json(TrustAudience { audience }))
}

/// Get a fresh certificate; an agent's may have expired, by default up to 90 days ago
#[utoipa::path(post, path = "/api/v1/renew", request_body = Renew, responses((status = 200, body = Certificate)))]
pub async fn renew(
    hub: Hub,
    caller: Caller,
    Body(body): Body<Renew, MAX_BODY>,
) -> Result<Json<Certificate>> {
    let Proof::Certificate(presented) = caller.proof.clone() else {
        return Err(Error::forbidden("the socket needs no certificate"));
    };
    let last = presented.expires_at + hub.settings.certificate_grace;
    if presented.is_agent && last < Time::now() {
        let detail = format!(
            "this certificate expired at {:.0}, and could be renewed only until {last:.0}",
            presented.expires_at
        );
        let error = Error::new(Kind::CertificateLapsed, detail);
        return Err(error.hint(lapse_fix(&caller.own_node()?)));
    }
    let key = RequestedKey::from_request(&body.certificate_signing_request_pem)?;
    let renewed = hub.run(move |hub| {
        let certificate = hub.store.read(|db| {
            let carried = hub.registrar().carry_over(db, &presented, &key)?;
            carried.map_or_else(|| hub.registrar().renew(db, presented.enrolment, &key), Ok)
        })?;
        if !presented.is_agent {
            hub.store.write(|db| db.note_renewal(presented.enrolment, certificate.expires_at))?;
        }
        Ok(certificate)
    });
    renewed.await.map(Json)
}

impl BadCodes {
    /// A good code always passes: tokens are too long to guess, and a flood may share a NAT with a node.
    pub fn screen<T>(&self, connection: &Connection, checked: Result<T>) -> Result<T> {
        let error = match checked {
            Err(error) if problem::status(error.kind) == StatusCode::UNAUTHORIZED => error,
            passed => return passed,
        };
        let (minute, counts) = &mut *lock(&self.0);
        let now = Time::now().millis();
        if minute.abs_diff(now) >= 60_000 || counts.len() >= ORIGINS_TRACKED {
            (*minute, *counts) = (now, BTreeMap::new());
        }
        let count = counts.entry(connection.origin).or_default();
        *count = count.saturating_add(1);
        if *count <= BAD_CODES_A_MINUTE {
            return Err(error);
        }
        let detail = format!(
            "over {BAD_CODES_A_MINUTE} bad codes came from this address in a minute; {error}"
        );
        Err(Error::new(Kind::TooManyAttempts, detail))
    }
}

/// The code says who it is.
fn stranger(connection: &Connection) -> Ask {
    Ask::by(Author { origin: connection.origin, ..Author::named("") })
}

/// The join stands even if the kernel has yet to confirm the peer: the reconciler sees to that.
fn joining(connection: &Connection) -> Ask {
    stranger(connection).waiting(Patience::UntilTried)
}

async fn joined(
    hub: &Hub,
    name: NodeId,
    certificate: Certificate,
    reads_wide: bool,
) -> Result<Json<AgentEnrolled>> {
    hub.silence.heard(&name);
    let roster = hub.failover.active_hub().borrow().roster.clone();
    let (mesh, extras) = (hub.mesh(), Extras { reads_wide, roster, ..Extras::default() });
    let view = hub.read(move |db| views::agent_view(db, &mesh, &name, extras)).await?;
    Ok(Json(AgentEnrolled { certificate, view }))
}

async fn trust(hub: &Hub, name: NodeId) -> Result<KeyRow> {
    let id = KeyName { kind: KeyKind::Trust, name };
    hub.read(move |db| keys::require_usable(db, db.key(&id)?.ok_or_else(|| keys::unknown(&id))?))
        .await
}

/// Such as `github-1f0c39e2ab`. It follows from the token, so that asking again finds the same node.
fn job_name(trust: &NodeId, proven: &Proven) -> Result<NodeId> {
    Ok(format!("{trust:.40}-{:.10}", hex::encode(proven.hash)).parse()?)
}

fn require_same_clock(theirs: Time) -> Result<()> {
    let ours = Time::now();
    if theirs.distance(ours) <= MAX_CLOCK_SKEW {
        return Ok(());
    }
    let detail = format!(
        "this machine's clock says {theirs:.0} and the hub's {ours:.0}, over 5 minutes apart"
    );
    Err(Error::new(Kind::ClockSkew, detail)
        .hint("turn on NTP with `timedatectl set-ntp true`; the code is still good"))
}
