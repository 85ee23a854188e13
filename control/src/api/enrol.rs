//! Trading a code, or an older certificate, for a certificate.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::{Extension, Json};
use smm_api::{
    AgentEnrolled, Certificate, DeviceEnrolled, EnrollAgent, EnrollDevice, MAX_CLOCK_SKEW, Renew,
    lapse_fix,
};
use smm_model::Time;

use super::connection::Connection;
use super::problem;
use super::wire::Body;
use crate::commands::enrol::enrol;
use crate::commands::{Ask, Patience};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::identity::authority::RequestedKey;
use crate::identity::caller::{Caller, Proof};
use crate::identity::codes::Application;
use crate::lock::lock;
use crate::store::Author;
use crate::views;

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
    let application = bad.screen(&hub, &connection, application).await?;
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
    let (name, key) =
        (body.node_id, RequestedKey::from_request(&body.certificate_signing_request_pem)?);
    let application = Application {
        name: name.clone(),
        token: body.token,
        key,
        wireguard: Some(body.wireguard_public_key),
    };
    let application = bad.screen(&hub, &connection, application).await?;
    body.sent_at.map_or(Ok(()), require_same_clock)?;
    // The join stands even if the kernel has yet to confirm the peer: the reconciler sees to that.
    let ask = stranger(&connection).waiting(Patience::UntilTried);
    let enrolled = ask.run(&hub, move |hub, change| enrol(change, &hub.registrar(), &application));
    let (_, certificate) = enrolled.await?.value;
    let mesh = hub.mesh();
    Ok(Json(AgentEnrolled {
        certificate,
        view: hub
            .read(move |db| views::agent_view(db, &mesh, &name, Vec::new(), None, None))
            .await?,
    }))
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
        let certificate =
            hub.store.read(|db| hub.registrar().renew(db, presented.enrolment, &key))?;
        if !presented.is_agent {
            hub.store.write(|db| db.note_renewal(presented.enrolment, certificate.expires_at))?;
        }
        Ok(certificate)
    });
    renewed.await.map(Json)
}

impl BadCodes {
    /// A good code always passes: tokens are too long to guess, and a flood may share a NAT with a node.
    async fn screen(
        &self,
        hub: &Hub,
        connection: &Connection,
        application: Application,
    ) -> Result<Application> {
        let error = match hub.read(move |db| application.check(db).map(|_| application)).await {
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
